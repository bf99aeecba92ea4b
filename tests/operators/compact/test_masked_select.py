import pytest
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import around, misaligned, name_of, random, shapes, views
from table import check

import cudacourse


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64], ids=name_of)
@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_sizes_around_words_and_tiles(dtype, density, device):
    for n in [*around(1, 32, 1024, 8192, 8208, 16384), 300_007]:
        x, mask = random(n, dtype, device), torch.rand(n, device=device) < density
        kept = check("masked_select", x, mask)
        assert kept.untyped_storage().nbytes() == kept.nbytes
        check("masked_select", misaligned(x), misaligned(mask, 5))


@pytest.mark.parametrize("density", [0.02, 0.9])
def test_a_large_transposed_input(density, device):
    x = random((700, 300), device=device).T
    check("masked_select", x, torch.rand(300, 700, device=device) < density)
    check("masked_select", x, torch.rand(2, 300, 1, device=device) < density)


def test_more_tiles_than_one_block_adds_up(device):
    x = torch.arange(70_000_003, dtype=torch.int32, device=device)
    assert torch.equal(cudacourse.masked_select(x, x % 7 == 0), x[::7])


@pytest.mark.parametrize(
    "dtype",
    [torch.float8_e4m3fn, torch.uint16, torch.uint64, torch.complex64, torch.complex128],
    ids=name_of,
)
def test_any_dtype_moves_bit_for_bit(dtype, device):
    raw = random((9000, dtype.itemsize), torch.uint8, device)
    mask = random(9000, torch.bool, device)
    kept = cudacourse.masked_select(raw.view(dtype)[:, 0], mask)
    assert_same_bits(kept, raw[mask].view(dtype)[:, 0])


def test_complex_gradient_and_lazy_conjugate(device):
    x = torch.randn(4, dtype=torch.complex128, device=device, requires_grad=True)
    mask = random((3, 4), torch.bool, device)
    assert torch.equal(cudacourse.masked_select(x.conj(), mask), x.conj().masked_select(mask))
    assert torch.autograd.gradcheck(lambda x: cudacourse.masked_select(x.conj(), mask), x)


def test_order_is_logical(device):
    x = torch.tensor([[0, 1], [2, 3]], device=device).T
    assert cudacourse.masked_select(x, x >= 0).tolist() == [0, 2, 1, 3]


@given(st.data())
def test_any_strides(device, data):
    shape = data.draw(shapes())
    parts = [[data.draw(st.sampled_from([size, size, 1])) for size in shape] for _ in range(2)]
    x = data.draw(views(parts[0], lambda n: random(n, device=device)))
    check("masked_select", x, data.draw(views(parts[1], lambda n: random(n, torch.bool, device))))


def test_more_dimensions_than_a_layout_holds(device):
    check(
        "masked_select", random((2, 1) * 6, device=device), random((1, 2) * 6, torch.bool, device)
    )


def test_its_result_feeds_other_operators_under_compile(device):
    def function(x):
        kept = cudacourse.masked_select(x, x > 0)
        return cudacourse.sum(cudacourse.add(kept, kept))

    x = random(50, device=device).requires_grad_()
    torch.compile(function, backend="aot_eager", fullgraph=True)(x).backward()
    assert torch.equal(x.grad, 2.0 * (x > 0))


@pytest.mark.gpu
def test_graph_capture_is_refused():
    x = torch.ones(4, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        mask = x > 0
        with pytest.raises(RuntimeError, match="a CUDA graph cannot capture it"):
            cudacourse.masked_select(x, mask)
    assert cudacourse.masked_select(x, x > 0).numel() == 4
