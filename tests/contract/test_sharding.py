"""The operators on DTensors. The functions that take a mesh run on every rank."""

import itertools
import sys

import pytest
import torch
from ranks import Collectives, shard
from support import random, run
from table import ALONG_A_DIM, ROWS, for_each_operator
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.experimental import implicit_replication
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import cudacourse


def results_and_gradients(function, tensors, varying, seed):
    """`seed` turns the plain gradient of a result into one of the result's kind."""
    for i in varying:
        tensors[i].requires_grad_()
    results = tree_leaves(function(*tensors))
    moving = [result for result in results if result.requires_grad]
    if not moving:
        return results
    ramps = [torch.linspace(1, 2, y.numel(), dtype=y.dtype).view(y.shape) for y in moving]
    seeds = [seed(ramp, y) for ramp, y in zip(ramps, moving, strict=True)]
    return [*results, *torch.autograd.grad(moving, [tensors[i] for i in varying], seeds)]


def like(ramp, result):
    placements = [Replicate() if p.is_partial() else p for p in result.placements]
    return shard(ramp, result.device_mesh, *placements)


def layouts(tensors, mesh):
    """All tensors cut along one dimension from the end; then each cut alone, along its first."""
    most = max(x.ndim for x in tensors)
    for backs in itertools.product(range(1, max(most, 1) + 1), repeat=mesh.ndim):
        yield [[Shard(x.ndim - b) if x.ndim >= b else Replicate() for b in backs] for x in tensors]
    for cut in tensors if len(tensors) > 1 and mesh.ndim == 1 else ():
        yield [[Shard(0) if x is cut and x.ndim else Replicate()] for x in tensors]


def agrees_with_one_device(mesh, name, count=None):
    operator = ROWS[name]
    dtype = torch.float64 if torch.float64 in operator.dtypes else torch.int64
    samples = [*operator.samples(dtype, 14), *operator.degenerate(dtype)]
    for sample in samples[:count]:
        sample = sample.map(lambda x: x.to(mesh.device_type).contiguous())
        function, tensors = sample.partial(operator.overload)
        floats = {x.data_ptr() for x in sample.differentiable(None)[1] if x.numel()}
        varying = [i for i, x in enumerate(tensors) if x.data_ptr() in floats]
        plain = [x.detach() for x in tensors]
        expected = results_and_gradients(function, plain, varying, lambda x, y: x.to(y.device))
        for layout in layouts(tensors, mesh):
            sharded = [shard(x, mesh, *p) for x, p in zip(tensors, layout, strict=True)]
            found = results_and_gradients(function, sharded, varying, like)
            assert_close(
                [x.full_tensor() for x in found],
                expected,
                equal_nan=True,
                msg=lambda text, layout=layout, sample=sample: f"{text}\n{layout}\n{sample}",
            )


@for_each_operator()
def test_results_and_gradients_equal_those_of_one_device(operator, ranks):
    ranks.run(agrees_with_one_device, operator.name)


@for_each_operator(lambda operator: operator.tested_on_2d_mesh)
def test_a_mesh_of_two_dimensions(operator, two_by_two):
    two_by_two.run(agrees_with_one_device, operator.name, 3)


def test_every_operator_has_a_rule():
    dispatcher = DTensor._op_dispatcher
    ruled = {*dispatcher.sharding_propagator.op_strategy_funcs, *dispatcher._custom_op_handlers}
    names = {n for n in torch._C._dispatch_get_all_op_names() if n.startswith("cudacourse::")}
    unruled = names - {op.name() for op in ruled}
    exempt = ("_mapped", "_live_textures", "_histc_as_torch", "evolve", "_evolve")
    assert all(name.removeprefix("cudacourse::").startswith(exempt) for name in unruled)
    assert torch.ops.cudacourse.sum.default in ruled


def batch_calls(whole):
    """Each takes a [7, 2, 12, 12] tensor. `whole` makes a constant."""
    c, edges = cudacourse, whole(torch.linspace(-2, 2, 5))
    return [
        *(lambda x, f=f: f(x, x) for f in (c.add, c.mul, c.gated, c.dot, c.ssim)),
        lambda x: c.axpby(x, x, 2, 3),
        lambda x: c.muladd(x, 2.0, x),
        lambda x: c.transpose(x, 1, 3),
        *(lambda x, f=row.public: f(x, 2) for row in ALONG_A_DIM),
        lambda x: c.linear_scan(x, x, -1, x[..., 0]),
        lambda x: c.token_stats(x, c.argmax(x, -1)),
        lambda x: c.softmax(x, 2, whole(torch.tensor([3, 7]))),
        lambda x: c.topk(x, 3, 2),
        lambda x: c.median(x, 1),
        lambda x: c.quantile(x, 0.3, (2, 3)),
        lambda x: c.sample(x, uniform=c.mean(x * 0, -1), top_p=0.5),
        lambda x: c.bincount(x > 0, 2, x, dim=1),
        lambda x: c.histc(x, 5, weights=x, dim=3),
        lambda x: c.histc(x, 5, -1, 1, dim=3),
        lambda x: c.histc(x, 5, -1, c.amax(x, 3).detach(), dim=3),
        lambda x: c.histogram(x, edges, x, dim=2),
        lambda x: c.stencil(x, whole(torch.ones(3, 3)), "reflect", 0, x, x > 1, steps=3),
        lambda x: c.separable_stencil(x, [edges, edges], "valid"),
        lambda x: c.box_sum(x, [1, 1, 1]),
        lambda x: c.warp_affine(x, whole(torch.eye(2, 3) * 0.7), (5, 6)),
    ]


def batch_shards_pass_through(mesh):
    for i, function in enumerate(batch_calls(lambda x: shard(x, mesh, Replicate()))):
        x = shard(random((3 * mesh.size() + 1, 2, 12, 12)), mesh, Shard(0))
        with Collectives() as seen:
            found = results_and_gradients(function, [x], [0], like)
        assert not seen.calls, (i, seen.calls)
        assert all(each.placements == (Shard(0),) for each in found), i


def test_batch_shards_need_no_communication_forward_or_backward(ranks):
    ranks.run(batch_shards_pass_through)


def sums_are_partial(mesh):
    x = shard(random((4 * mesh.size() + 1, 2)), mesh, Shard(0))
    edges, labels = shard(torch.linspace(-2, 2, 5), mesh, Replicate()), (x > 0).long()
    with Collectives() as seen:
        found = [
            cudacourse.sum(x),
            cudacourse.sum(x, 0),
            cudacourse.dot(x, x, 0),
            cudacourse.bincount(labels, 2, dim=0),
            cudacourse.bincount2d(labels, labels, 2, 2),
            cudacourse.histc(x, 4, -1, 1),
            cudacourse.histogram(x, edges, x),
            cudacourse.histogramdd(x, [edges, edges]),
        ]
    assert not seen.calls
    assert [each.placements for each in found] == [(Partial(),)] * len(found)


def test_sums_and_histograms_over_shards_are_partial(ranks):
    ranks.run(sums_are_partial)


def only_partial_results_travel(mesh):
    """Of three ranks, the last has none of four columns."""
    c, nan, inf = cudacourse, torch.nan, torch.inf
    for columns in (4, 1001):
        x = random((6, columns)).round()
        x[1, -1], x[2], x[3, 1:], x[4, ::2] = nan, -inf, -inf, 9
        targets = torch.tensor([0, 1, 2, columns - 1, columns, -100])
        for function in (
            *(lambda x, _, f=f: f(x, 1) for f in (c.amax, c.aminmax, c.argmax, c.argmin)),
            *(lambda x, _, f=f: f(x) for f in (c.amin, c.argmax)),
            lambda x, _: c.logsumexp(x, 1),
            lambda x, _: c.argmax(x[::4], keepdim=True),
            lambda x, targets: c.token_stats(x, targets, temperature=0.7),
        ):
            expected = results_and_gradients(function, [x.clone(), targets], [0], lambda v, _: v)
            sharded = [shard(x, mesh, Shard(1)), shard(targets, mesh, Replicate())]
            with Collectives() as seen:
                found = results_and_gradients(function, sharded, [0], like)
            assert len(seen.calls) <= 1
            assert all(size <= 4 * len(x) for _, size in seen.calls), seen.calls
            assert_close([y.full_tensor().cpu() for y in found], expected, equal_nan=True)


def test_reductions_over_shards_exchange_only_partial_results(ranks):
    ranks.run(only_partial_results_travel)


def float16_is_added_whole(mesh):
    """The sum of each shard would overflow."""
    signs = torch.tensor([1, -1]).repeat_interleave(6)
    x, labels = ((30_000 * signs).half(), signs * 0)
    x, labels = (shard(v, mesh, Shard(0)) for v in (x, labels))
    for total in (
        cudacourse.sum(x),
        cudacourse.dot(x, x.abs().sign()),
        cudacourse.bincount(labels, 1, x),
        cudacourse.histc(labels, 1, weights=x),
    ):
        assert total.full_tensor().item() == 0
    assert cudacourse.mean(2 * x.abs()).full_tensor().item() == 60_000
    assert cudacourse.sum(x, dtype=torch.float32).placements == (Partial(),)


def test_float16_has_no_partial_sums(ranks):
    ranks.run(float16_is_added_whole)


def range_is_global(mesh):
    nan, inf = torch.nan, torch.inf
    # Of three ranks, the last has none of four rows.
    x = torch.tensor([[nan, 1, nan, 7], [inf, 2, inf, 7], [-3, -inf, nan, 7], [5, 9, -inf, 7]])
    for values, dim in itertools.product(
        [x, torch.arange(16).view(4, 4) ** 2 + 2**60], [None, 0, -2]
    ):
        with Collectives() as seen:
            counts = cudacourse.histc(shard(values, mesh, Shard(0)), 4, dim=dim)
        assert mesh.size() == 1 or seen.calls == [("all_reduce", 2 if dim is None else 8)]
        assert counts.placements == (Partial(),)
        assert torch.equal(counts.full_tensor().cpu(), cudacourse.histc(values, 4, dim=dim))


def test_an_automatic_range_is_global(ranks):
    ranks.run(range_is_global)


def calls_differ_in_one_argument(mesh):
    c, values = cudacourse, random((6, 6, 12, 12), device=mesh.device_type)
    eye, ones = values.new_ones(2, 3).triu(), values.new_ones(3)
    families = [
        (lambda x, _, v: c.sum(x, v), [[0], [1], [0, 1], [1, 2], None]),
        (lambda x, _, v: c.sum(x, 0, v), [False, True]),
        (lambda x, _, v: c.sum(x, 1, dtype=v), [None, torch.float64]),
        (lambda x, _, v: c.amax(x, v), [[0], [1], [2]]),
        (lambda x, _, v: c.box_sum(x, v), [[1], [1, 1, 1]]),
        (lambda x, _, v: c.box_sum(x, v, "valid"), [[1, 2], [2, 1]]),
        (lambda x, w, v: c.stencil(x, w(ones), v), ["constant", "valid"]),
        (lambda x, w, v: c.stencil(x, w(ones), "valid", steps=v), [1, 2]),
        (lambda x, w, v: c.separable_stencil(x, [w(ones)] * v), [1, 3]),
        (lambda x, _, v: c.bincount(x > 0, v), [2, 3]),
        (lambda x, _, v: c.bincount(x > 0, 2, dim=v), [0, 1, None]),
        (lambda x, w, v: c.warp_affine(x, w(eye), v), [(4, 5), (5, 4), None]),
        (lambda x, _, v: c.add(x > 0, v), [1, 1.0]),
    ]
    integers = shard(values.long(), mesh, Shard(1))
    for factor in (2, 2.0, 2):
        total = c.axpby(integers, integers, factor, factor + 1)
        assert total.dtype == total.to_local().dtype == (values.long() * factor).dtype
        assert_close(total.double().mean().full_tensor(), 5 * values.long().double().mean())
    for function, choices in families:
        for choice in choices:
            x = shard(values, mesh, Shard(1))
            found = function(x, lambda w: shard(w, mesh, Replicate()), choice)
            expected = function(values, lambda w: w, choice)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), choice
            assert_close(found.full_tensor(), expected, rtol=1e-4, atol=1e-4)


def test_consecutive_calls_that_differ_in_one_argument(ranks):
    ranks.run(calls_differ_in_one_argument)


def mixes_with_plain_tensors(mesh):
    values, weights = random((6, 9), device=mesh.device_type), torch.ones(3)
    x = shard(values, mesh, Shard(0))
    for call in (
        lambda x: cudacourse.stencil(x, weights),
        lambda x: cudacourse.masked_select(x, values > 0),
    ):
        with pytest.raises(RuntimeError, match=r"mixed torch\.Tensor and DTensor"):
            call(x)
        with implicit_replication():
            assert_close(call(x).full_tensor(), call(values))
    with pytest.raises(RuntimeError, match="dim must be from -2 to 1, but is 2"):
        cudacourse.sum(x, 2)
    with pytest.raises(RuntimeError, match="min must not be above max"):
        cudacourse.histc(x, 4, 1, 0)
    parts = DTensor.from_local(values, mesh, [Partial()])
    assert_close(cudacourse.amax(parts).full_tensor(), mesh.size() * values.max())
    assert cudacourse.histc(parts, 3).full_tensor().sum() == values.numel()


def test_plain_tensors_partial_inputs_and_bad_arguments(ranks):
    ranks.run(mixes_with_plain_tensors)


def compiles(mesh):
    def function(x):
        stats = cudacourse.token_stats(x.T, cudacourse.argmin(x, 0))
        total = cudacourse.sum(cudacourse.cumsum(cudacourse.gated(x, x), 1), 0)
        return total, cudacourse.logsumexp(x, 0), cudacourse.amax(x, 0), *stats

    x = shard(random((7, 5)), mesh, Shard(0))
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    found, expected = (results_and_gradients(f, [x], [0], like) for f in (compiled, function))
    assert_close([y.full_tensor() for y in found], [y.full_tensor() for y in expected])


def test_torch_compile(ranks):
    ranks.run(compiles)


@pytest.mark.parametrize(
    "imports",
    [
        "import torch.distributed.tensor, cudacourse",
        "import cudacourse; assert 'torch.distributed.tensor' not in sys.modules; "
        "importlib.util.find_spec('torch.distributed.tensor'); import torch.distributed.tensor",
        "import cudacourse; cudacourse.distributed.stencil",
    ],
    ids=["DTensor first", "DTensor later", "by attribute"],
)
def test_the_rules_are_there_once_dtensor_is(imports):
    handlers = "torch.distributed.tensor.DTensor._op_dispatcher._custom_op_handlers"
    check = f"print(torch.ops.cudacourse.histc.default in {handlers})"
    program = f"import importlib.util, sys, torch; {imports}; {check}"
    assert run(sys.executable, "-c", program).splitlines()[-1] == "True"
