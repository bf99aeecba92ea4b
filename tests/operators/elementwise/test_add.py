import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TORCH_REALS, around, misaligned, name_of, random, shapes, views
from table import check

import cudacourse

WIDTHS = [torch.uint8, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", WIDTHS, ids=name_of)
def test_sizes_around_packs_and_blocks(dtype, device):
    for n in around(2, 4, 8, 16, 32, 256, 512, 1024, 2048, 4096, 8192):
        a, b = random(n, dtype, device), random(n, dtype, device)
        check("add", a, b)
        check("add", misaligned(a), b)
        check("add", misaligned(a, 3), misaligned(b, 2))


@pytest.mark.parametrize("dtype", WIDTHS, ids=name_of)
def test_rows_and_columns(dtype, device):
    for width in around(4, 16, 32, 64, 128, 256, 1000):
        x = random((19, width), dtype, device)
        check("add", x, random(width, dtype, device))
        check("add", random((19, 1), dtype, device), x)
        check("add", x[:, 1:], x[:, :-1])


def test_promotion_follows_torch(device):
    for first, second, shape in itertools.product(TORCH_REALS, TORCH_REALS, [(), (9,)]):
        a, b = torch.arange(9, device=device).to(first), torch.full(shape, 3).to(second)
        for other in (b.to(device), b) if not shape else (b.to(device),):
            torch.testing.assert_close(cudacourse.add(a, other), a + other, rtol=0, atol=0)
            torch.testing.assert_close(cudacourse.add(other, a), other + a, rtol=0, atol=0)


@pytest.mark.parametrize("number", [True, 3, -1, 300, 2.5, np.int32(3), np.float32(2.5)], ids=repr)
def test_numbers(number, device):
    for dtype, shape in itertools.product(TORCH_REALS, [(), (9,)]):
        x = torch.ones(shape, dtype=dtype, device=device)
        torch.testing.assert_close(cudacourse.add(x, number), torch.add(x, number))
        torch.testing.assert_close(cudacourse.add(number, x), torch.add(x, number))


def test_a_number_keeps_its_precision(device):
    half = torch.tensor([-1000.0], dtype=torch.float16, device=device)
    assert cudacourse.add(half, 1000.25).item() == 0.25
    assert cudacourse.add(torch.tensor([1], device=device), 2**62 + 1).item() == 2**62 + 2
    assert cudacourse.add(half, half, alpha=np.int64(2)).item() == -3000


def test_numbers_compile():
    compiled = torch.compile(cudacourse.add, backend="aot_eager", fullgraph=True)
    for number in (2, 3, 0.5, 1.5):
        assert torch.equal(compiled(torch.ones(3), number), torch.ones(3) + number)


def test_other_operands_are_refused():
    with pytest.raises(TypeError, match="a tensor or a real number, but is list"):
        cudacourse.add(torch.ones(1), [1.0])


def test_vmap_promotes_by_sample(device):
    half, numbers = torch.ones(3, 4, device=device).half(), torch.ones(3, device=device).double()
    assert torch.vmap(cudacourse.add)(half, numbers).dtype == torch.float16


@given(st.data())
def test_any_strides_and_the_memory_format_of_torch(device, data):
    shape = data.draw(shapes())
    other = [data.draw(st.sampled_from([size, size, 1])) for size in shape]
    other = other[data.draw(st.integers(0, len(shape))) :]
    operands = [data.draw(views(s, lambda n: random(n, device=device))) for s in (shape, other)]
    a, b = data.draw(st.permutations(operands))
    result, expected = check("add", a, b), a + b
    for d, size in enumerate(shape if result.numel() else []):
        assert size == 1 or result.stride(d) == expected.stride(d)


def test_more_dimensions_than_a_layout_holds(device):
    check("add", random((2, 1) * 6, device=device), random((1, 2) * 6, device=device))
