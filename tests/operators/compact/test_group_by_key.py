import pytest
import torch
from support import around
from table import check

import cudacourse


def draw(n, num_keys, device):
    """Keys that are mostly in range."""
    return torch.randint(-1 - num_keys // 9, num_keys + 1 + num_keys // 9, (n,), device=device)


@pytest.mark.parametrize(
    "num_keys", [0, 1, 2, *around(32, 256, 512, 1024), 5000, *around(2**16, 2**18), 3_000_001]
)
def test_numbers_of_keys_around_the_digits(num_keys, device):
    for n in (0, 700, 13_001):
        check("group_by_key", draw(n, num_keys, device), num_keys)


@pytest.mark.parametrize("num_keys", [8, 600])
def test_sizes_around_warps_and_tiles(num_keys, device):
    for n in around(1, 32, 256, 4096, 8192):
        check("group_by_key", draw(n, num_keys, device), num_keys)


@pytest.mark.parametrize("num_keys", [256, 65536, 2**19])
def test_keys_that_fill_the_device_however_skewed(num_keys, device):
    keys = draw(3_000_017, num_keys, device)
    for skewed in (keys, keys.sort()[0], keys * (keys % 7 == 0), torch.full_like(keys, 5)):
        check("group_by_key", skewed, num_keys)


def test_a_block_that_sorts_several_tiles(device):
    check("group_by_key", draw(1_100_003, 3, device).to(torch.int8), 3)


def test_more_entries_than_go_with_that_many_keys_are_refused():
    keys = torch.zeros(1, dtype=torch.int8).expand(2**33 + 1)
    with pytest.raises(
        RuntimeError, match="num_keys must be at most 65536 for more than 8589934592"
    ):
        cudacourse.group_by_key(keys, 65537)


def test_wide_keys_do_not_wrap_into_range(device):
    keys = torch.tensor([2**32 + 1, 1, -(2**63), 0, 2**17, 1], device=device)
    order, offsets = cudacourse.group_by_key(keys, 2)
    assert (order.tolist(), offsets.tolist()) == ([3, 1, 5, 0, 2, 4], [0, 1, 3])


def test_vmap_over_many_samples(device):
    keys = torch.randint(4, (70_000, 3), device=device)
    order, offsets = torch.vmap(lambda keys: cudacourse.group_by_key(keys, 3))(keys)
    assert torch.equal(order, keys.argsort(dim=1, stable=True))
    assert torch.equal(offsets, (keys[..., None] < torch.arange(4, device=device)).sum(1))
