"""More than 2^32 elements. The CPU runs the calls whose input can be an expanded tensor."""

import pytest
import torch
from support import wide
from table import for_each_operator

import cudacourse

pytestmark = pytest.mark.large
N = 2**32 + 5


@pytest.fixture
def marked():
    """Zeros, but for a 1 at the front and a 2 at the back."""
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 30 << 30:
        pytest.skip("needs 30 GiB of free GPU memory")
    x = torch.zeros(N, dtype=torch.uint8, device="cuda")
    x[0], x[-1] = 1, 2
    return x


def test_expanded_input(device):
    x = torch.ones(1 << 16, dtype=torch.uint8, device=device).expand((1 << 16) + 1, -1)
    assert cudacourse.sum(x).item() == x.numel()
    assert cudacourse.bincount(x, 2).tolist() == [0, x.numel()]
    assert cudacourse.bincount2d(x, x, 2, 2).tolist() == [[0, 0], [0, x.numel()]]


@pytest.mark.gpu
def test_dense_bytes(marked):
    assert cudacourse.sum(marked).item() == 3
    assert cudacourse.sum(marked[1:].view(-1, 2), 0).tolist() == [0, 2]
    assert cudacourse.bincount(marked, 3).tolist() == [N - 2, 1, 1]
    assert cudacourse.bincount(marked, 1 << 20)[:3].tolist() == [N - 2, 1, 1]
    assert cudacourse.histc(marked, 3).tolist() == [N - 2, 1, 1]
    assert cudacourse.histogram(marked, torch.arange(4)).tolist() == [N - 2, 1, 1]
    assert cudacourse.histogramdd(marked[:, None], [torch.arange(3)], marked).tolist() == [0, 3]
    total = cudacourse.add(marked[1:], marked[:-1])
    assert (total[0], total[-1], cudacourse.sum(total)) == (1, 2, 3)
    assert cudacourse.masked_select(marked, marked != 0).tolist() == [1, 2]
    kept = cudacourse.masked_select(marked, marked != 1)
    assert (len(kept), kept[-1], cudacourse.sum(kept)) == (N - 1, 2, 2)


@pytest.mark.gpu
def test_nonzero_of_false_near_two_to_the_31():
    x = torch.zeros(2**20, 2**11, dtype=torch.bool, device="cuda")
    assert cudacourse.nonzero(x).shape == (0, 2)


@pytest.mark.gpu
def test_compaction(marked):
    assert cudacourse.select_if(marked, "gt", 0).tolist() == [1, 2]
    assert cudacourse.nonzero(marked).tolist() == [[0], [N - 1]]
    assert cudacourse.nonzero(marked[1:].view(-1, 2)).tolist() == [[N // 2 - 1, 1]]
    (rows,), index, count = cudacourse.compact([marked], marked != 0, 3)
    assert (rows.tolist(), index.tolist(), count) == ([1, 2, 0], [0, N - 1, -1], 2)
    assert torch.equal(cudacourse.uncompact(rows, index, N), marked)
    for matrix in (marked[1:].view(4, -1), marked[1:].view(-1, 1300)):
        (rows,), index, _ = cudacourse.compact([matrix], torch.ones_like(matrix[:, 0]).bool())
        assert torch.equal(cudacourse.uncompact(rows, index, len(matrix)), matrix)


@pytest.mark.gpu
def test_selection(marked):
    assert cudacourse.topk(marked, 3).indices.tolist() == [N - 1, 0, 1]
    assert cudacourse.topk(marked, 9000).indices[[0, -1]].tolist() == [N - 1, 8998]
    assert cudacourse.median(marked, 0).indices == N // 2 + 1
    assert cudacourse.kthvalue(marked, N - 2).indices == N - 2
    assert cudacourse.quantile(marked, [0.5, 1 - 0.5 / N]).tolist() == pytest.approx([0, 1.5], 1e-5)
    assert cudacourse.topk(marked[1:].view(-1, 20), 1).indices[-2:].tolist() == [[0], [19]]
    logits = marked[1:].half().view(-1, 1300)
    assert cudacourse.sample(logits, top_k=1)[-2:].tolist() == [0, 1299]


@pytest.mark.gpu
def test_group_by_key(marked):
    if torch.cuda.mem_get_info()[0] < 9 * N:
        pytest.skip("needs 40 GiB of free GPU memory")
    order, offsets = cudacourse.group_by_key(marked, 2)
    assert offsets.tolist() == [0, N - 2, N - 1]
    assert (order[0], order[-3:].tolist()) == (1, [N - 2, 0, N - 1])


@pytest.mark.gpu
def test_group_by_the_most_keys(marked):
    most = 2**31 - 1
    keys = torch.tensor([most - 1, 5, most, 2**27, 5], device="cuda")
    order, offsets = cudacourse.group_by_key(keys, most)
    assert order.tolist() == [1, 4, 3, 0, 2]
    assert offsets[[5, 6, 2**27, 2**27 + 1, -2, -1]].tolist() == [0, 2, 2, 3, 3, 4]


@pytest.mark.gpu
def test_segments(marked):
    offsets = torch.tensor([0, 7, N], device="cuda")
    assert cudacourse.segment_reduce(marked, offsets, "sum").tolist() == [1, 2]
    assert cudacourse.segment_reduce(marked, offsets, "argmax").tolist() == [0, N - 1]
    matrix, last = marked[1:].view(-1, 1300), torch.tensor([N // 1300 - 1] * 3, device="cuda")
    assert cudacourse.gather_rows(matrix, last)[:, -1].tolist() == [2] * 3
    assert cudacourse.segment_reduce(matrix.half(), offsets, "sum", order=last)[0, -1] == 6
    cuts = torch.tensor([1, N - 2], device="cuda")
    ends = cudacourse.softmax(marked, 0, cuts, dtype=torch.float16)[[0, -2, -1]]
    assert ends.tolist() == pytest.approx([1, 0.1192, 0.8808], 1e-3)


@pytest.mark.gpu
def test_elementwise_and_transpose(marked):
    assert cudacourse.sum(cudacourse.muladd(marked, marked, marked)).item() == 8
    assert cudacourse.sum(cudacourse.mul(marked, marked)).item() == 5
    assert cudacourse.sum(cudacourse.axpby(marked, marked, 2, 3)).item() == 15
    assert cudacourse.gated(marked.half(), marked, "relu")[-1] == 4
    for columns in (2, 1300):
        matrix = marked[1:].view(-1, columns)
        turned = cudacourse.transpose(matrix, 0, 1)
        assert (turned[-1, -1], cudacourse.sum(turned)) == (2, 2)
        assert torch.equal(cudacourse.transpose(turned, 0, 1), matrix)


@pytest.mark.gpu
def test_imaging(marked):
    x = marked[1:].half().view(1, 1, -1, 1300)
    shift = torch.tensor([[1.0, 0, 1], [0, 1, 0]], device="cuda")
    moved = cudacourse.warp_affine(x, shift)
    assert (moved[-1, 0, -1, -2], cudacourse.sum(moved)) == (2, 2)
    scores = cudacourse.ssim(x, x, mode="replicate")
    assert scores.tolist() == [1]
    (gradient,) = torch.autograd.grad(
        cudacourse.ssim(x, moved.requires_grad_()), moved, scores * 1e9
    )
    assert gradient[0, 0, -11:, -11:].any() and not gradient[0, 0, :-11].any()


@pytest.mark.gpu
def test_reductions_and_scans(marked):
    assert cudacourse.argmax(marked).item() == N - 1
    assert cudacourse.argmax(marked[1:].view(-1, 2), 0).tolist() == [0, N // 2 - 1]
    assert cudacourse.argmin(2 - marked).item() == N - 1
    assert (cudacourse.amin(2 - marked), cudacourse.amax(marked)) == (0, 2)
    assert cudacourse.logsumexp(100 * marked).item() == 200
    assert torch.stack(cudacourse.aminmax(marked)).tolist() == [0, 2]
    assert cudacourse.mean(marked, dtype=torch.float64).item() == 3 / N
    offsets = torch.tensor([0, N - 3, N], device="cuda")
    sums = cudacourse.cumsum(marked, 0, offsets, dtype=torch.uint8)
    assert sums[-5:].tolist() == [1, 1, 0, 0, 2]
    assert cudacourse.sum(sums).item() == N - 1
    del sums
    x = marked.half()
    assert cudacourse.dot(x, x).item() == 5
    moments = torch.stack(cudacourse.var_mean(x * 1024)).tolist()
    assert moments == pytest.approx([5 * 1024**2 / N, 3 * 1024 / N], rel=1e-2, abs=2**-24)
    y = cudacourse.linear_scan(1, x, 0, reverse=True)
    assert (y[0], y[1], y[-1]) == (3, 2, 2)


@pytest.mark.gpu
@for_each_operator(lambda operator: operator.name in ("cumsum", "cumprod"))
def test_the_last_segment_of_a_scan(operator, marked):
    marked[-3:-1] = 3
    y = operator.function(marked, 0, torch.tensor([0, N - 3, N], device="cuda"), dtype=torch.uint8)
    assert y[-3:].tolist() == operator.reference(wide(marked[-3:]), 0).tolist()


@pytest.mark.gpu
def test_softmax_and_the_gradients_of_reductions(marked):
    x = marked.bfloat16().mul_(100).requires_grad_()
    p = cudacourse.softmax(x.detach(), 0)
    assert (p[-1], cudacourse.sum(p)) == (1, 1)
    del p
    for loss in (
        cudacourse.amax,
        cudacourse.logsumexp,
        lambda x: -cudacourse.token_stats(x, torch.tensor(0, device="cuda")).logprob,
    ):
        assert torch.autograd.grad(loss(x), x)[0][-3:].tolist() == [0, 0, 1]


@pytest.mark.gpu
def test_the_indices_of_a_running_extreme(marked):
    if torch.cuda.mem_get_info()[0] < 10 * N:
        pytest.skip("needs 45 GiB of free GPU memory")
    values, indices = cudacourse.cummax(marked, 0)
    assert (values[-2:].tolist(), indices[-2:].tolist()) == ([1, 2], [0, N - 1])


@pytest.mark.gpu
@pytest.mark.parametrize("window", [(3,), (3, 3), (1, 1, 3)], ids=str)
def test_stencil(marked, window):
    x = marked[1:].half().view(*{1: [-1], 2: [-1, 1300], 3: [2, -1, 650]}[len(window)])
    result = cudacourse.stencil(x, torch.ones(window), "circular")
    assert result.flatten()[-2:].tolist() == [2, 2]
    assert cudacourse.sum(result).item() == 2 * torch.ones(window).numel()


@pytest.mark.gpu
def test_separable_windows(marked):
    x = marked[1:].view(-1, 1300)
    for blur in (
        lambda: cudacourse.box_sum(x, [1, 1], "circular"),
        lambda: cudacourse.separable_stencil(x.half(), [torch.ones(3)] * 2, "circular"),
    ):
        result = blur()
        assert (result[0, 0], result[-1, -1], cudacourse.sum(result)) == (2, 2, 18)
        del result


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(-1,), (-1, 1300), (2, -1, 650)], ids=str)
def test_evolve(marked, shape):
    x, dims = marked[1:].view(shape), tuple(range(len(shape)))

    def step(x):
        return x + x.roll([1] * len(dims), dims)

    assert cudacourse.explain(step, x).fused
    y = cudacourse.evolve(step, x, steps=2)
    assert [y[(i,) * len(dims)] for i in (-1, 0)] == [2, 4]
    assert cudacourse.sum(y).item() == 8
