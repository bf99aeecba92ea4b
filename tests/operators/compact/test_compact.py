"""compact and uncompact."""

import pytest
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import around, misaligned, name_of, poison, random, shapes, views
from table import check
from torch.testing import assert_close

import cudacourse


def check_round_trip(xs, mask, capacity=None):
    """Checks each result of compact to the bit, and then uncompact of those."""
    poison(mask.device)
    rows, index, count = cudacourse.compact(xs, mask, capacity)
    room = len(mask) if capacity is None else capacity
    kept = mask.nonzero()[:room, 0]
    assert_same_bits(count, mask.sum())
    assert_same_bits(index, torch.cat([kept, kept.new_full([room - len(kept)], -1)]))
    for x, packed in zip(xs, rows, strict=True):
        assert packed.is_contiguous()
        assert_same_bits(packed, torch.cat([x[kept], x.new_zeros(room - len(kept), *x.shape[1:])]))
        poison(mask.device)
        restored = cudacourse.uncompact(packed, index, len(x))
        assert_same_bits(restored, torch.zeros_like(x).index_put_((kept,), x[kept]))


@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_capacity_of_zero_too_small_exact_and_too_large(density, device):
    for n in [0, 1, 33, *around(8192), 20_011]:
        mask = torch.rand(n, device=device) < density
        xs = [random(n, torch.int16, device), random((n, 3), device=device)]
        count = int(mask.sum())
        for capacity in {None, 0, count // 2, max(count - 1, 0), count, count + 1, n + 9000}:
            check_round_trip(xs, mask, capacity)


@pytest.mark.parametrize("offset", [0, 1, 2, 4, 8])
def test_rows_of_every_width_and_alignment(offset, device):
    widths = [
        *range(1, 18),
        *around(32, 64, 96, 128, 4096, 8192, 16384),
        130,
        132,
        136,
        8190,
        40_001,
    ]
    for width in widths:
        n = 5 + 50_000 // width
        x = misaligned(random((n, width), torch.uint8, device), offset)
        mask = random(n, torch.bool, device)
        mask[-1] = True
        check_round_trip([x], mask, int(mask.sum()) + width % 2)


@pytest.mark.gpu
@pytest.mark.parametrize("width", [1, 6, 12, 8, 16])
def test_narrow_rows_in_several_tiles_for_each_multiprocessor(width):
    n, device = 4 * 8192 * torch.cuda.get_device_properties().multi_processor_count + 11, "cuda"
    x = torch.randint(256, (n, width + width % 4), dtype=torch.uint8, device=device)[:, :width]
    mask = torch.rand(n, device=device) < torch.linspace(-0.5, 0.6, n, device=device)
    count = int(mask.sum())
    for capacity in (count // 2, n + 9000):
        check_round_trip([x], mask, capacity)


@pytest.mark.parametrize(
    "dtype", [torch.float8_e4m3fn, torch.uint16, torch.complex64, torch.complex128], ids=name_of
)
def test_any_dtype_moves_bit_for_bit(dtype, device):
    raw = random((900, 3 * dtype.itemsize), torch.uint8, device)
    mask = random(900, torch.bool, device)
    (rows,), index, count = cudacourse.compact([raw.view(dtype)], mask)
    assert_same_bits(rows[:count], raw[mask].view(dtype))
    assert_same_bits(cudacourse.uncompact(rows, index, 900), (raw * mask[:, None]).view(dtype))


def test_no_tensors_many_tensors_and_empty_rows(device):
    mask = random(100, torch.bool, device)
    check_round_trip([], mask)
    check_round_trip([random((100, width), device=device) for width in range(40)], mask)


@given(st.data())
def test_any_strides(device, data):
    shape = data.draw(shapes(min_rank=1))
    dtype = data.draw(st.sampled_from([torch.uint8, torch.float16, torch.float64]))
    x = data.draw(views(shape, lambda n: random(n, dtype, device)))
    mask = data.draw(views(shape[:1], lambda n: random(n, torch.bool, device)))
    check_round_trip([x], mask)
    index = torch.randperm(len(x), device=device)
    assert_same_bits(cudacourse.uncompact(x, index, len(x))[index], x)


def test_more_dimensions_than_a_layout_holds(device):
    x = random((5,) + (2,) * 10, device=device).permute(0, *range(10, 0, -1))
    check_round_trip([x], random(5, torch.bool, device))


@pytest.mark.parametrize("width", [1, 3, 200, 201])
@pytest.mark.parametrize("size", [0, 300, 30_000])
def test_uncompact_skips_any_index_out_of_range(width, size, device):
    wild = torch.tensor([-1, -1, -(2**63), size, 2**32, 2**63 - 1])
    index = torch.cat([torch.randperm(size)[:250], wild]).flip(0).to(device)
    rows = random((len(index), width), torch.bfloat16, device).requires_grad_()
    poison(rows.device)
    out = cudacourse.uncompact(rows, index, size)
    assert_same_bits(out, torch.zeros_like(out).index_put_((index[6:],), rows[6:]))
    out.backward(out.detach())
    assert_same_bits(rows.grad, torch.cat([torch.zeros_like(rows[:6]), rows[6:]]))


def test_only_the_tensors_that_ask_get_a_gradient(device):
    x = torch.randn(6, 2, dtype=torch.complex128, device=device, requires_grad=True)
    others = [random(6, device=device), random(6, torch.int64, device)]
    mask = torch.arange(6, device=device) % 3 > 0
    rows = cudacourse.compact([x, *others], mask)[0]
    assert [each.requires_grad for each in rows] == [True, False, False]
    assert torch.autograd.gradcheck(lambda x: cudacourse.compact([x.conj()], mask, 3)[0][0], x)


def test_one_tensor_is_not_a_list():
    with pytest.raises(TypeError, match="xs must be a list of tensors"):
        cudacourse.compact(torch.ones(2, 2), torch.ones(2, dtype=torch.bool))


def test_vmap_leaves_the_count_of_a_shared_mask_readable(device):
    def unpadded(x):
        (rows,), _, count = cudacourse.compact([x], mask)
        return rows[: count.item()]

    x, mask = random((3, 20, 2), device=device), random(20, torch.bool, device)
    assert torch.equal(torch.vmap(unpadded)(x), x[:, mask])


def test_per_sample_gradients_with_a_mask_each(device):
    def loss(x, mask):
        (rows,), index, _ = cudacourse.compact([x], mask, 4)
        return cudacourse.uncompact(rows.square(), index, len(x)).sum()

    x, masks = random((5, 9, 2), device=device), random((5, 9), torch.bool, device)
    kept = masks & (masks.cumsum(1) <= 4)
    assert_close(torch.vmap(torch.func.grad(loss))(x, masks), 2 * x * kept[..., None])


def route(x, keys, mask, capacity):
    """Scales each kept row by its place in the order of the keys, and puts it back."""
    (rows, kept_keys), index, count = cudacourse.compact([x, keys], mask, capacity)
    order, offsets = cudacourse.group_by_key(torch.where(index < 0, -1, kept_keys), 700)
    places = torch.arange(capacity, device=x.device)[:, None]
    return cudacourse.uncompact(rows[order] * places, index[order], len(x)), offsets[-1], count


def check_route(results, gradient, x, keys, mask, capacity):
    kept = mask.nonzero()[:capacity, 0]
    places = torch.zeros_like(x)
    places[kept] = keys[kept].argsort(stable=True).argsort()[:, None].float()
    assert_close(results[0], x * places)
    assert [result.item() for result in results[1:]] == [len(kept), mask.sum().item()]
    assert_close(gradient, places)


def draw(density, device):
    n = 20_000
    return torch.randint(700, (n,), device=device), torch.rand(n, device=device) < density


@pytest.mark.parametrize("capacity", [0, 5000, 30_000])
def test_forward_and_backward_compiled_on_new_masks(capacity, device):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(route, backend=backend, fullgraph=True)
    x = random((20_000, 3), device=device).requires_grad_()
    for density in (0.5, 0, 0.1, 1):
        keys, mask = draw(density, device)
        results = compiled(x, keys, mask, capacity)
        check_route(results, *torch.autograd.grad(results[0].sum(), x), x, keys, mask, capacity)


@pytest.mark.gpu
@pytest.mark.parametrize("capacity", [0, 5000, 30_000])
def test_forward_and_backward_in_a_graph_on_new_masks(capacity):
    x = random((20_000, 3), device="cuda").requires_grad_()
    keys, mask = draw(0.5, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = route(x, keys, mask, capacity)
        (gradient,) = torch.autograd.grad(results[0].sum(), x)
    for density in (0.5, 0, 0.1, 1):
        for held, fresh in zip((keys, mask), draw(density, "cuda"), strict=True):
            held.copy_(fresh)
        graph.replay()
        check_route(results, gradient, x.detach(), keys, mask, capacity)


def test_the_last_of_a_repeated_index_wins(device):
    rows = torch.tensor([1.0, 2, 3], device=device, requires_grad=True)
    out = cudacourse.uncompact(rows, torch.tensor([0, 0, 1], device=device), 2)
    assert out.tolist() == [2, 3]
    assert torch.autograd.grad(out.sum(), rows)[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize("gap", [0, 1], ids=["adjacent", "across a skipped entry"])
def test_one_repeat_where_cpu_threads_meet(gap):
    count = 2**20
    for seam in (count // 2, count // 4):
        index = torch.arange(count)
        index[seam - gap : seam] = -1
        index[seam] = seam - gap - 1
        assert cudacourse.uncompact(torch.arange(count), index, count)[index[seam]] == seam


@pytest.mark.parametrize("width", [1, 200])
@pytest.mark.parametrize(("count", "size"), [(1024, 7), (1025, 7), (900, 16_385), (30_000, 40_000)])
def test_many_repeats(count, size, width, device):
    index = torch.randint(-1, min(size, count // 3), (count,), device=device) * (size // count + 1)
    check("uncompact", random((count, width), torch.int16, device), index, size)
