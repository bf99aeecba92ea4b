"""The reduction engine's kernels, with each functor."""

import itertools
import math
import statistics
from fractions import Fraction

import numpy as np
import pytest
import torch
from assertions import assert_accurate
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, REALS, around, misaligned, name_of, random, remade, shapes, views, wide
from table import check, for_each_operator, reduce
from torch import inf, nan
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close

import cudacourse


def check_each_functor(x, dim):
    for row in reduce.OPERATORS:
        row.check_sweep(x, dim)
    if x.is_floating_point():  # small whole numbers add up exactly in any order
        whole = remade(x, lambda x: (8 * x).round())
        assert_accurate(cudacourse.sum(whole, dim), wide(whole).sum(dim))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, *FLOATS], ids=name_of)
@pytest.mark.parametrize("log2_packs", range(15))
def test_lengths_around_groups_and_tiles(log2_packs, dtype, device):
    for n in around(16 // dtype.itemsize << log2_packs):
        x = random((3, n), dtype, device)
        check_each_functor(x, 1)
        check_each_functor(misaligned(x[0]), 0)


@pytest.mark.parametrize("columns", [2, 3, 33, 128, 129, 1030])
def test_columns_around_blocks_and_tiles(columns, device):
    for rows in around(2, 4, 16, 64, 1024, 1 << 17):
        if rows * columns < 2_000_000:
            check("sum", random((rows, columns), torch.int32, device), 0)
    for dtype, rows in itertools.product(
        (torch.bfloat16, torch.float32), (3, 21, 200_000 // columns)
    ):
        check_each_functor(random((rows, columns), dtype, device), 0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float64], ids=name_of)
def test_short_rows(dtype, device):
    for n in around(*(16 * packs // dtype.itemsize for packs in range(1, 8))):
        check_each_functor(random((131, n + 1), dtype, device)[:, 1:], 1)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float16], ids=name_of)
@pytest.mark.parametrize("columns", [4, 5, 7, 32, 35])
def test_quads_that_end_within_a_row(columns, dtype, device):
    for length in (5, 17, 300):
        x = random((9, length, columns + 1), dtype, device)
        check_each_functor(x[..., 1:], 1)
        check_each_functor(x[..., 1:].contiguous(), 1)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=name_of)
def test_many_short_lines_in_another_order_than_their_results(dtype, device):
    x = random((70, 2, 211, 9), dtype, device).movedim(3, 1)
    check_each_functor(x, 2)
    kept = cudacourse.amax(x, 2, keepdim=True)
    assert kept.is_contiguous()
    assert torch.equal(kept, x.amax(2, keepdim=True))


@pytest.mark.parametrize("columns", [100, *around(256, 768), 2000])
def test_brief_lines_in_rows_that_end_within_a_block(columns, device):
    check_each_functor(random((5, 3, columns), torch.bfloat16, device), 1)
    for length in (5, 8, 9):
        check_each_functor(random((2, length, columns), torch.float64, device), 1)


@pytest.mark.parametrize("shape", [(15, 3000), (49, 20_001), (3000, 49)], ids=str)
def test_dot_of_a_matrix_and_a_transposed_one(shape, device):
    a, b = (torch.randint(-3, 4, size, device=device).float() for size in (shape, shape[::-1]))
    for dim in (0, 1):
        assert torch.equal(cudacourse.dot(a, b.T, dim), (a * b.T).sum(dim))
        assert torch.equal(cudacourse.dot(b.T, a, dim), (a * b.T).sum(dim))


def test_strided_lines_and_many_short_ones(device):
    check_each_functor(random(300_001, device=device)[::2], 0)
    check_each_functor(random((9, 2001), device=device)[:, ::2], 1)
    check("sum", random((70_000, 2), torch.int32, device), 1)


def test_every_result_dtype(device):
    values = torch.tensor([[0.0, 0.5, 3.0, 1.5] * 10, [0.0] * 40], device=device)
    for source, result, dim in itertools.product(REALS, REALS, (0, 1)):
        x = values.to(source)
        through = torch.int32 if result == torch.uint16 else result
        assert_close(cudacourse.sum(x, dim, dtype=result), x.sum(dim, dtype=through).to(result))
        for row in reduce.OPERATORS:
            if result in FLOATS and row.takes("dtype"):
                assert check(row.name, x, dim, dtype=result).dtype == result


def test_half_partial_sums_do_not_overflow(device):
    ones = torch.ones(1 << 20, dtype=torch.float16, device=device)
    assert cudacourse.sum(torch.cat([ones, -ones])).item() == 0
    assert cudacourse.mean(ones).item() == 1


@for_each_operator(lambda row: row.takes("x") and row.infinities_as_in_torch, reduce.OPERATORS)
@pytest.mark.parametrize("length", [3, 40, 40_000])
def test_nan_and_infinity_mean_what_they_do_in_torch(operator, length, device):
    x = torch.tensor([0.5, -inf, inf, nan], device=device)[:, None].repeat(16, length)
    specials = torch.tensor(list(itertools.product([2, -inf, inf, nan], repeat=2)))
    x[:, [1, -1]] = specials.repeat_interleave(4, 0).to(device)
    expected = operator.reference(wide(x), 1).double()
    for actual in (operator.function(x, 1), operator.function(x.T.contiguous(), 0)):
        assert_close(actual.cpu().double(), expected, equal_nan=True, rtol=1e-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.bfloat16], ids=name_of)
def test_ties_go_to_the_first_index(dtype, device):
    assert cudacourse.argmax(torch.tensor([0, 1, 1, 1], device=device).to(dtype)).item() == 1
    x = (torch.rand(300, 701, device=device) < 0.01).to(dtype)
    for view, dim in itertools.product((x, x.T, x[:, 5:]), (None, 0, 1)):
        check("argmax", view, dim)
        check("argmin", 1 - view, dim)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=name_of)
def test_the_ends_of_an_integer_type(dtype, device):
    info = torch.iinfo(dtype)
    x = torch.tensor([[info.min] * 9, [info.max] * 9, [0] * 7 + [info.max, info.min]], dtype=dtype)
    for name in ("aminmax", "argmax", "argmin"):
        check(name, x.to(device), 1)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_too_few_elements(device):
    nothing, x = torch.ones(0, 3, device=device), torch.tensor([[1.0, 1], [1, 2]], device=device)
    for name in ("mean", "var_mean", "logsumexp"):
        actual, expected = (getattr(module, name)(nothing, 0) for module in (cudacourse, torch))
        assert_close(actual, expected, equal_nan=True)
    for correction in (2, 3, 1.5, -1):
        actual, expected = (m.var_mean(x, 1, correction=correction) for m in (cudacourse, torch))
        assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=name_of)
def test_a_variance_overflows_only_if_it_must(dtype, device):
    most = torch.finfo(dtype).max
    outlier = torch.zeros(100_000, dtype=torch.float64)
    outlier[777] = 100
    for unit in (random(100_000, torch.float64) / 2, outlier):
        x = (unit * most**0.5).to(device, dtype)
        expected = statistics.variance(x.tolist()) / most
        variance = cudacourse.var_mean(x)[0].item() / most
        assert variance == pytest.approx(expected, rel=8 * torch.finfo(dtype).eps, abs=0)
    constant = torch.full((5000,), most, dtype=dtype, device=device)
    assert torch.stack(cudacourse.var_mean(constant)).tolist() == [0, most]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("n", [3, 7, 33, 5000])
def test_huge_elements_beside_ordinary_ones(dtype, n, device):
    huge = 2.0 ** (30 if dtype == torch.float32 else 478)  # from where elements are shrunk
    ordinary = random(n, torch.float64)
    for x in (huge * ordinary / 2, huge * (1 + ordinary / 1000), ordinary.sort()[0].exp2() * huge):
        exact = [Fraction(value) for value in x.to(dtype).tolist()]
        for found in along_rows_and_columns(
            lambda x, dim: torch.stack(cudacourse.var_mean(x, dim)), x.to(device, dtype)
        ):
            (var, mean), slack = found.tolist(), 8 * torch.finfo(dtype).eps
            assert var == pytest.approx(float(statistics.variance(exact)), rel=slack)
            assert mean == pytest.approx(float(statistics.mean(exact)), abs=slack * huge)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("n", [3, 100, 200_000])
def test_a_variance_of_what_is_not_finite_is_nan(dtype, n, device):
    for first, last in itertools.product([1, nan, inf, -inf], [nan, inf, -inf]):
        x = random(n, dtype, device)
        x[0], x[-1] = first, last
        for variance, mean in along_rows_and_columns(
            lambda x, dim: torch.stack(cudacourse.var_mean(x, dim)), x
        ):
            assert variance.isnan()
            assert_close(mean.item(), first + last, equal_nan=True)


def along_rows_and_columns(function, x):
    return [function(x, 0), function(x[:, None].repeat(1, 40), 0)[..., 7]]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("n", [4, 100, 200_000])
def test_a_mean_neither_overflows_nor_loses_tiny_elements(dtype, n, device):
    info = torch.finfo(dtype)
    for scale, signs in itertools.product((0.6 * info.max, 3 * info.tiny), ([1, 1], [1, 1, 1, -1])):
        x = (scale * torch.tensor(signs, dtype=torch.float64)).repeat(n // len(signs))
        x = x.to(device, dtype)
        expected = x[0].item() * statistics.mean(signs)
        for mean in (cudacourse.mean, lambda x, dim: cudacourse.var_mean(x, dim).mean):
            for found in along_rows_and_columns(mean, x):
                assert found.item() == pytest.approx(expected, rel=16 * info.eps, abs=0)
    huge = torch.tensor([info.max, -info.max], dtype=dtype, device=device).repeat(n)
    assert cudacourse.var_mean(huge).var == inf


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
def test_a_tiny_variance_keeps_its_digits(dtype, device):
    unit, info = random(200_000, dtype), torch.finfo(dtype)
    scale = 16 * info.tiny**0.5
    for found in along_rows_and_columns(
        lambda x, dim: cudacourse.var_mean(x, dim).var, (unit * scale).to(device)
    ):
        assert found.item() / scale**2 == pytest.approx(
            unit.double().var().item(), rel=8 * info.eps
        )


@pytest.mark.parametrize("n", [2, 40, 40_000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
def test_logsumexp_keeps_terms_far_below_the_peak(n, dtype, device):
    low = -20 if dtype == torch.float32 else -50
    x = torch.full((n,), low, dtype=dtype, device=device)
    x[n // 2] = 0
    for found in along_rows_and_columns(cudacourse.logsumexp, x):
        expected = math.log1p((n - 1) * math.exp(low))
        assert found.item() == pytest.approx(expected, rel=40 * torch.finfo(dtype).eps, abs=0)


def test_a_row_of_minus_infinity_sends_back_zeros(device):
    mask = torch.tensor([[0, 0], [-inf, -inf]], device=device)
    bias = torch.zeros(2, device=device, requires_grad=True)
    for rows in (0, slice(None)):
        total = cudacourse.logsumexp(bias + mask, 1)[rows].sum()
        (gradient,) = torch.autograd.grad(total, bias, create_graph=True)
        assert gradient.tolist() == [0.5, 0.5]
        assert torch.autograd.grad(gradient[0], bias)[0].tolist() == [0.25, -0.25]
    _, change = torch.func.jvp(lambda x: cudacourse.logsumexp(x, 1), (mask,), (mask.exp() + 1,))
    assert change.tolist() == [2, 0]


@pytest.mark.parametrize("unbiased", [False, True])
def test_a_bool_after_x_means_unbiased(unbiased, device):
    x = random((5, 4), device=device)
    assert_close(tuple(cudacourse.var_mean(x, unbiased)), torch.var_mean(x, unbiased))


@pytest.mark.gpu
def test_sums_of_halves_widen_under_autocast():
    ones = torch.ones(70_000, device="cuda").half()
    with torch.autocast("cuda"):
        assert cudacourse.sum(ones) == cudacourse.cumsum(ones, 0)[-1] == 70_000
        assert cudacourse.sum(ones, dtype=torch.float16) == inf


def test_dot_takes_two_dtypes_under_autocast(device):
    a, b = random(100, torch.bfloat16, device), random(100, device=device).requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        product = cudacourse.dot(a, b)
    assert torch.equal(product, cudacourse.dot(a, b.bfloat16()))
    assert torch.equal(torch.autograd.grad(product, b)[0], a.float())


def test_the_gradient_of_logsumexp_beside_infinities(device):
    x = torch.tensor([-inf, -inf, 2], device=device, requires_grad=True)
    cudacourse.logsumexp(x).backward()
    assert x.grad.tolist() == [0, 0, 1]


@pytest.mark.parametrize("used", [0, 1])
def test_two_results_share_a_node_that_saves_them(used, device):
    x = torch.tensor([1.0, 3, 0, 3], device=device, requires_grad=True)
    results = cudacourse.aminmax(x)
    assert results.min.grad_fn is results.max.grad_fn
    (gradient,) = torch.autograd.grad(results[used], x, retain_graph=True)
    assert gradient.tolist() == [[0, 0, 1, 0], [0, 0.5, 0, 0.5]][used]
    results[used].detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        results[used].backward()
    # The node and its saved results do not keep each other alive.
    storage = StorageWeakRef(results[used].untyped_storage())
    del results
    assert storage.expired()


def test_equal_extremes_share_the_gradient(device):
    x = torch.tensor([1.0, 3, 0, 3], device=device, requires_grad=True)
    ends = cudacourse.aminmax(x)
    (ends.max - ends.min).backward()
    assert x.grad.tolist() == [0, 0.5, -1, 0.5]


def test_numpy_dims():
    x = torch.ones(2, 3)
    assert cudacourse.sum(x, np.int64(1)).tolist() == [3, 3]
    assert cudacourse.sum(x, (np.int32(0), np.int64(1))).item() == 6
    assert cudacourse.argmax(x, np.int64(1)).tolist() == [0, 0]
    assert cudacourse.var_mean(x, np.int64(1), correction=np.int64(0))[0].tolist() == [0, 0]


@given(st.data())
def test_any_dims_and_strides(device, data):
    shape = data.draw(shapes(max_rank=5))
    dtype = data.draw(st.sampled_from([torch.int16, torch.float32]))
    x = data.draw(views(shape, lambda n: random(n, dtype, device)))
    dims = [d for d in range(len(shape)) if data.draw(st.booleans())]
    keepdim = data.draw(st.booleans())
    check("sum", x, dims, keepdim)
    if x.numel() > 0:
        check("aminmax", x, dims, keepdim)
        check("argmax", x, dims[0] if dims else None, keepdim)
    if x.numel() > 0 and x.is_floating_point():
        check("var_mean", x, dims, correction=0, keepdim=keepdim)
        other = data.draw(views(shape, lambda n: random(n, dtype, device)))
        check("dot", x, other, dims[0] if dims else -1)


def test_more_dimensions_than_a_layout_holds(device):
    x = random((2,) * 12, device=device)
    check("sum", x, [0, 2, 4, 6, 8, 10])
    check("argmax", x.permute(*reversed(range(12))))
    check("dot", x, random((2, 1) * 6, device=device), 3)


@pytest.mark.gpu
def test_graph_replay_sees_new_values():
    x = torch.ones(1024, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = cudacourse.sum(x)
    x.fill_(2)
    graph.replay()
    assert total.item() == 2048
