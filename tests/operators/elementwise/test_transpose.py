import itertools

import pytest
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import misaligned, name_of, poison, random, shapes, views

import cudacourse

SIZES = [torch.uint8, torch.bfloat16, torch.float32, torch.complex64, torch.complex128]


def noise(shape, dtype, device):
    """Any bits, NaNs too."""
    raw = torch.randint(256, (*shape, dtype.itemsize), dtype=torch.uint8, device=device)
    return raw.view(dtype)[..., 0]


def check(x, dim0=-1, dim1=-2):
    poison(x.device)
    out = cudacourse.transpose(x, dim0, dim1)
    assert out.is_contiguous()
    assert_same_bits(out, x.transpose(dim0, dim1))


@pytest.mark.parametrize("dtype", SIZES, ids=name_of)
def test_sizes_around_tiles(dtype, device):
    for shape in itertools.product([47, 48, 63, 64, 113, 127, 128, 129, 255, 272], repeat=2):
        check(noise(shape, dtype, device))


@pytest.mark.parametrize("dtype", SIZES, ids=name_of)
def test_batches_of_slices_at_any_alignment(dtype, device):
    x = noise((3, 144, 288), dtype, device)
    for offset in range(16 // dtype.itemsize):
        check(misaligned(x, offset))
        check(x[:, offset:, offset:])


@pytest.mark.parametrize("dtype", SIZES, ids=name_of)
def test_skinny_matrices_there_and_back(dtype, device):
    for few, many in itertools.product([2, 3, 4, 7, 16, 32, 33, 65], [5, 130, 2049, 10_752]):
        check(noise((2, few, many), dtype, device))
        check(noise((2, many, few), dtype, device))
        check(misaligned(noise((2, many, few), dtype, device)))


@pytest.mark.parametrize("inner", [1, 2, 3, 4, 16, 24, 300, 301])
def test_every_pair_of_dimensions(inner, device):
    x = noise((50, 3, 18, inner), torch.uint8, device)
    for dims in itertools.combinations(range(4), 2):
        check(x, *dims)


@pytest.mark.parametrize("dtype", SIZES, ids=name_of)
def test_a_short_side_shares_its_tile_with_the_middle_dimension(dtype, device):
    for few, many in itertools.product([2, 3, 7, 15, 33, 63], [2, 16, 33, 82, 700]):
        middles = 2, 9, 10_000 // (few * many) + 3  # the last takes several tiles
        for middle, (first, last) in itertools.product(middles, [(few, many), (many, few)]):
            check(noise((first, middle, last), dtype, device), 0, 2)
            check(noise((2, first, 2, middle, last + 1), dtype, device)[..., 1:], 1, 4)


def test_more_batches_than_a_grid_dimension_holds(device):
    x = noise((70_000, 16, 18), torch.uint8, device)
    check(x)
    check(x[..., 1:])


@given(st.data())
def test_any_strides(device, data):
    shape = data.draw(shapes(min_rank=1))
    dtype = data.draw(st.sampled_from(SIZES))
    dims = [data.draw(st.integers(-len(shape), len(shape) - 1)) for _ in range(2)]
    check(data.draw(views(shape, lambda n: noise((n,), dtype, device))), *dims)


def test_more_dimensions_than_a_layout_holds(device):
    check(random((2,) * 11, device=device).permute(*range(10, -1, -1)), 2, 7)


def test_complex_gradient_and_lazy_conjugate(device):
    x = torch.randn(3, 4, dtype=torch.complex128, device=device, requires_grad=True)
    assert torch.equal(cudacourse.transpose(x.conj(), 0, 1), x.mH)
    assert torch.autograd.gradcheck(lambda x: cudacourse.transpose(x.conj(), 0, 1), x)
