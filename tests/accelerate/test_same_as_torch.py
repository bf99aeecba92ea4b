"""Torch's own OpInfo samples give the same results with accelerate() on as with it off."""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import hypothesis
import pytest
import torch
from assertions import assert_stops_the_gpu
from support import deterministic
from torch.utils._pytree import tree_leaves, tree_map_only

import cudacourse

# Importing these would change the profile, and freeze torch's flags, for all other tests.
hypothesis.settings.register_profile("before", hypothesis.settings.default)
with patch("torch.backends.disable_global_flags"):
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.opinfo.core import SampleInput
hypothesis.settings.load_profile("before")

with cudacourse.accelerate(["cpu"]) as nothing:
    OVERRIDDEN = sorted({name.rstrip("_") for name in nothing.counts})
INFOS = [info for info in op_db if info.name.lstrip("_") in OVERRIDDEN]
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64]
# Of equal elements, torch does not say whose index these give.
RANKED = {"topk", "kthvalue", "median", "nanmedian"}


def outcome(info, sample):
    """The results or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs))
        except Exception as error:
            found = type(error), str(error)
    return found, [str(w.message) for w in caught]


def widened(sample):
    return sample.transform(
        lambda x: x.double() if isinstance(x, torch.Tensor) and x.is_floating_point() else x
    )


def assert_as_near(ours, theirs, exact):
    """Our error is within twice torch's, and a few roundings of the largest result."""
    assert (ours.shape, ours.dtype, ours.stride()) == (theirs.shape, theirs.dtype, theirs.stride())
    if torch.equal(ours, theirs):
        return
    assert ours.is_floating_point() or ours.is_complex()
    same = (ours == theirs) | (ours.isnan() & theirs.isnan()) | (ours == exact.to(ours.dtype))
    if same.all():
        return
    errors = [(each - exact)[~same].abs().nan_to_num(torch.inf).max() for each in (ours, theirs)]
    size = exact[~same].abs().max().clamp(min=1)
    assert errors[0] <= 2 * errors[1] + 4 * torch.finfo(ours.dtype).eps * size
    assert errors[0].isfinite()


def assert_indices_fit(name, sample, values, indices):
    bound = dict(
        zip(["k", "dim"] if name in ("topk", "kthvalue") else ["dim"], sample.args, strict=False)
    )
    dim, x = {**bound, **sample.kwargs}.get("dim", -1), sample.input
    if indices.dim() < x.dim():
        values, indices = values.unsqueeze(dim), indices.unsqueeze(dim)
    torch.testing.assert_close(x.gather(dim, indices), values, rtol=0, atol=0, equal_nan=True)
    assert (indices.sort(dim).values.diff(dim=dim) > 0).all()


def is_unsorted_head(info, sample):
    return info.name == "topk" and not sample.kwargs.get("sorted", (*sample.args, 1, 1, 1, 1)[3])


def compare(info, sample, device, all_sizes=True):
    """Returns how many calls our kernels took."""
    theirs, warned = outcome(info, sample)
    with cudacourse.accelerate(device, all_sizes=all_sizes) as handle:
        ours, also_warned = outcome(info, sample)
    assert set(also_warned) <= set(warned)
    if isinstance(theirs, tuple) or isinstance(ours, tuple):
        assert ours == theirs
        return 0
    exact, _ = outcome(info, widened(sample))
    if info.name in RANKED and len(ours) == 2 and not torch.equal(ours[1], theirs[1]):
        assert_indices_fit(info.name, sample, *ours)
        ours[1].copy_(theirs[1])
        if is_unsorted_head(info, sample):
            dim = sample.kwargs.get("dim", (*sample.args, -1)[1])
            for each in (ours, theirs, exact):
                each[0] = each[0].sort(dim).values
    for each in zip(ours, theirs, theirs if isinstance(exact, tuple) else exact, strict=True):
        assert_as_near(*each)
    return sum(calls.taken for name, calls in handle.counts.items() if name in info.name)


def samples_of(info, device, dtype, **kwargs):
    """Those for another dtype, converted, where torch does not support this one."""
    if info.supports_dtype(dtype, device):
        return list(info.reference_inputs(device, dtype, **kwargs))
    known = torch.float32 if info.supports_dtype(torch.float32, device) else torch.int64
    return [
        SampleInput(s.input.to(dtype), args=s.args, kwargs=s.kwargs)
        for s in list(info.sample_inputs(device, known))[:12]
    ]


def mode_for(info):
    return deterministic() if info.name == "index_add" else nullcontext()


each_operator = pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)


def test_every_override_has_samples():
    assert sorted({info.name.lstrip("_") for info in INFOS}) == OVERRIDDEN


@each_operator
@pytest.mark.parametrize("all_sizes", [True, False], ids=["all sizes", "where faster"])
def test_results(info, device, all_sizes):
    with mode_for(info):
        taken = sum(
            compare(info, sample, device, all_sizes)
            for dtype in (DTYPES if all_sizes else [torch.float32, torch.int64])
            for sample in samples_of(info, device, dtype)
        )
    assert taken > 0 or not all_sizes


@each_operator
def test_results_in_deterministic_mode(info, device):
    samples = [s for dtype in (torch.float32, torch.int64) for s in samples_of(info, device, dtype)]
    with deterministic():
        for sample in samples:
            compare(info, sample, device)


@each_operator
def test_other_strides_and_special_values(info, device):
    specials = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1], device=device)
    for sample in samples_of(info, device, torch.float32):
        x = sample.input
        # With an infinity, torch's mean is that or NaN, depending on where it lies.
        kinds = specials[specials.isinf().logical_not()] if info.name == "var_mean" else specials
        odd = kinds[torch.randint(len(kinds), x.shape, device=device)]
        reverse = list(range(x.dim()))[::-1]
        transposed = x.permute(reverse).contiguous().permute(reverse)
        for other in (transposed, x.round().where(torch.rand_like(x) < 0.8, odd)):
            with mode_for(info):
                compare(info, SampleInput(other, args=sample.args, kwargs=sample.kwargs), device)


@pytest.mark.parametrize(
    "info", [info for info in INFOS if info.error_inputs_func], ids=lambda info: info.full_name
)
def test_errors(info, device):
    for bad in info.error_inputs(device):
        assert compare(info, bad.sample_input, device) == 0


@pytest.mark.parametrize(
    "info", [info for info in INFOS if info.supports_autograd], ids=lambda info: info.full_name
)
def test_gradients(info, device):
    def gradients(sample):
        torch.manual_seed(0)
        leaves = [
            x
            for x in tree_leaves([sample.input, sample.args])
            if getattr(x, "requires_grad", False)
        ]
        results = tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs))
        power = 2 if is_unsorted_head(info, sample) else 1
        loss = sum(
            (y**power * (1 if power == 2 else torch.randn_like(y))).sum()
            for y in results
            if y.requires_grad
        )
        return torch.autograd.grad(loss, leaves, allow_unused=True)

    taken = 0
    for sample in info.sample_inputs(device, torch.float64, requires_grad=True):
        if info.name == "index_add" and sample.input.dim() == 0:
            continue  # torch's own raises for it in deterministic mode on CUDA
        if "quantile" in info.name:  # with a gradient for q, the call is declined
            sample.args = tree_map_only(torch.Tensor, torch.Tensor.detach, sample.args)
        with mode_for(info), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = gradients(sample)
            with cudacourse.accelerate(device, all_sizes=True) as handle:
                ours = gradients(sample)
        torch.testing.assert_close(ours, theirs, equal_nan=True, check_stride=True)
        taken += sum(calls.taken for calls in handle.counts.values())
    assert taken > 0


def compare_call(name, device, x, *args, **kwargs):
    info = next(info for info in INFOS if info.name == name)
    assert compare(info, SampleInput(x, args=args, kwargs=kwargs), device) == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("bounds", [(0, 0), (-0.3, 0.7), (1e4, 1e4 + 1)])
def test_histc_rounds_at_its_edges_as_torch_does(bounds, dtype, device):
    for bins in (7, 100, 2048):
        edges = torch.linspace(*(bounds if any(bounds) else (-1, 2)), bins + 1, dtype=dtype)
        x = torch.cat([edges, edges.nextafter(edges + 1), edges.nextafter(edges - 1)]).to(device)
        for view in (x, x.repeat_interleave(2)[::2]):
            expected = view.histc(bins, *bounds)
            with cudacourse.accelerate(device, all_sizes=True) as handle:
                assert torch.equal(view.histc(bins, *bounds), expected)
            assert handle.counts["histc"] == (1, 0)


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_have_torchs_ranks_and_bits(interpolation, device):
    q = torch.arange(21, device=device) / 20
    for length in (11, 101, 100_001):
        x = torch.randn(2, length, device=device)
        x[1, :3] = x.new_tensor([torch.inf, -torch.inf, torch.nan])
        for function in (torch.quantile, torch.nanquantile):
            expected = function(x, q, 1, interpolation=interpolation)
            with cudacourse.accelerate(device, all_sizes=True) as handle:
                found = function(x, q, 1, interpolation=interpolation)
            torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
            assert handle.counts[function.__name__] == (1, 0)


def test_a_quantile_of_a_very_long_line_is_refused_only_if_torch_refuses_it(device):
    info = next(info for info in INFOS if info.name == "quantile")
    sample = SampleInput(torch.arange(2**24 + 2.0, device=device), args=(0.3,))
    assert compare(info, sample, device) == (torch.__version__ >= "2.14")


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("initial", [None, 0])
def test_empty_segments(reduce, initial, device):
    x, lengths = torch.randn(9, 3, device=device), torch.tensor([0, 4, 0, 5], device=device)
    compare_call("_segment_reduce", device, x, reduce, lengths=lengths, initial=initial)


@pytest.mark.gpu
def test_an_index_out_of_range_still_stops_the_gpu():
    call = """
torch.use_deterministic_algorithms(True)
cudacourse.accelerate(all_sizes=True)
torch.zeros(2, 3).index_add(0, torch.tensor([2]), torch.ones(1, 3))
"""
    assert_stops_the_gpu(call, "index_add: an index is out of range")
