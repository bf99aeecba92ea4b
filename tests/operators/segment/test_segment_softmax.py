"""softmax and log_softmax with offsets, and the graph-attention layer that the manual builds."""

import re

import pytest
import torch
from assertions import assert_gradients_match, assert_same_bits
from support import ROOT, name_of, random
from table import ROWS, check
from table.row import call
from test_segments import skewed
from torch.testing import assert_close

import cudacourse

both = pytest.mark.parametrize("name", ["softmax", "log_softmax"])


@both
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=name_of)
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((30_001,), 0), ((5000, 8), 0), ((170, 1001), 0), ((3, 9001), 1), ((3, 700, 5), -2)],
    ids=str,
)
def test_every_skew(shape, dim, dtype, name, device):
    for offsets in skewed(shape[dim]):
        sample = call(random(shape, dtype), dim, offsets).to(device)
        ROWS[name].check(sample)
        if dtype == torch.float32 and len(offsets) != shape[dim] + 1:  # else the gradient is 0
            assert_gradients_match(ROWS[name], sample)


@both
def test_segments_are_those_of_a_loop(name, device):
    x, cuts = random((4, 50), device=device), [-3, 0, 7, 7, 8, 31]
    expected = [getattr(part, name)(1) for part in x.tensor_split([7, 8, 31], 1)]
    found = getattr(cudacourse, name)(x, 1, torch.tensor(cuts, device=device))
    assert_close(found, torch.cat(expected, 1))


@both
@pytest.mark.parametrize("bad", [torch.nan, torch.inf], ids=str)
def test_nothing_crosses_a_cut(bad, name, device):
    offsets = torch.tensor([5, 9000], device=device)
    x, seed = random((2, 12_000, 2), device=device)
    spoiled = x.clone()
    spoiled[[5, 8999], 0] = bad
    found = []
    for each in (x.clone().requires_grad_(), spoiled.requires_grad_()):
        y = getattr(cudacourse, name)(each, 0, offsets)
        found.append(torch.stack([y, *torch.autograd.grad(y, each, seed)]))
    assert found[1][:, 5:9000, 0].isnan().all()
    found[1][:, 5:9000, 0] = found[0][:, 5:9000, 0]
    assert_same_bits(*found)


@both
@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32], ids=name_of)
@pytest.mark.parametrize("result", [torch.float32, torch.float64], ids=name_of)
def test_a_dtype_for_the_result(dtype, result, name, device):
    x, offsets = (random((900, 3)) * 3).to(device, dtype), torch.tensor([9, 400], device=device)
    assert check(name, x, 0, offsets, dtype=result).dtype == result


def test_the_attention_layer_of_the_manual_trains_twice_to_the_same_bits(device):
    page = (ROOT / "docs/operators/segments.md").read_text(encoding="utf-8")
    (sample,) = [s for s in re.findall(r"```python\n(.*?)```", page, re.S) if "def attend" in s]

    def train():
        torch.manual_seed(0)
        names = {"torch": torch, "cudacourse": cudacourse, "device": device}
        exec(sample, names)
        features, layer = names["features"], names["layer"]
        optimiser, losses = torch.optim.Adam(layer.parameters(), 0.02), []
        for _ in range(12):
            optimiser.zero_grad()
            losses.append((names["attend"](features) - features).square().mean())
            losses[-1].backward()
            optimiser.step()
        assert losses[-1] < 0.98 * losses[0]
        return torch.nn.utils.parameters_to_vector(layer.parameters())

    assert_same_bits(train(), train())


@pytest.mark.gpu
@pytest.mark.parametrize("width", [1, 7])
def test_segments_that_fill_the_device(width):
    """A block then takes several tiles, and carries segments from one to the next."""
    n = 90_000_000 // width
    x = torch.randn(n + 1, width, device="cuda")[1:]
    ids = (torch.rand(n, device="cuda").double() ** 3 * (n // 200)).long().sort().values
    offsets = torch.searchsorted(ids, torch.arange(n // 200 + 1, device="cuda"))
    terms = x.double().exp()
    totals = terms.new_zeros(n // 200, width).index_add_(0, ids, terms)
    assert_close(cudacourse.softmax(x, 0, offsets).double(), terms / totals[ids], rtol=1e-5, atol=0)
