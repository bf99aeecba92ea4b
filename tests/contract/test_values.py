"""Types, layouts, repeatability and bad input."""

import inspect
import itertools

import pytest
import torch
from assertions import assert_same_bits
from support import LAYOUTS, deterministic, misaligned, name_of, wide
from table import OPERATORS, for_each_operator
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import cudacourse

for_each_dtype = pytest.mark.parametrize(
    ("operator", "dtype"),
    [pytest.param(o, t, id=f"{o.name}-{name_of(t)}") for o in OPERATORS for t in o.dtypes],
)


def test_the_table_covers_every_public_operator():
    names = torch._C._dispatch_get_all_op_names()
    registered = {n.removeprefix("cudacourse::") for n in names if n.startswith("cudacourse::")}
    public = {name for name in registered if not name.startswith("_")}
    # Evolve takes a program, which no row can describe. Its promises are in operators/evolve.
    assert public - {"evolve"} == {operator.name for operator in OPERATORS}
    assert {operator.base for operator in OPERATORS} <= set(cudacourse.__all__)


@for_each_dtype
def test_matches_the_reference(operator, dtype, device):
    samples = [sample for n in (3, 37, 1025) for sample in operator.calls(device, dtype, n)]
    for sample in samples + [sample.to(device) for sample in operator.degenerate(dtype)]:
        result = operator.check(sample)
        assert (result.dtype, result.device.type) == (operator.result_dtype(dtype), device)


@for_each_dtype
def test_any_layout_and_inputs_are_never_written(operator, dtype, device):
    for sample in operator.calls(device, dtype, 300):
        for layout in LAYOUTS:
            strided = sample.map(layout)
            result = operator.check(strided)
            for before, after in zip(sample.tensors(), strided.tensors(), strict=True):
                assert_same_bits(after, before)
                assert not torch._C._is_alias_of(result, after)


@for_each_dtype
def test_alignment_does_not_change_the_bits(operator, dtype, device):
    with deterministic(operator.float_atomics):
        for sample in operator.calls(device, dtype, 1024) + operator.calls(device, dtype, 1025):
            expected = sample.on(operator.op)
            for elements in range(1, 16 // dtype.itemsize):
                shifted = sample.map(lambda x, elements=elements: misaligned(x, elements))
                assert_same_bits(shifted.on(operator.op), expected)


@for_each_operator()
def test_any_nonzero_byte_is_true(operator, device):
    def loosen(x):
        if x.dtype != torch.bool:
            return x
        return (x.byte() << torch.randint_like(x.byte(), 8)).view(torch.bool)

    dtype = torch.bool if torch.bool in operator.dtypes else torch.float32
    for sample in operator.calls(device, dtype, 9000):
        loose = sample.map(loosen).on(operator.op)
        if loose.dtype == torch.bool:
            loose = loose.view(torch.uint8) != 0
        assert torch.equal(loose, sample.on(operator.op))


def replacing(sample, old, new):
    return sample.map(lambda x: new if x is old else x)


@for_each_operator()
def test_uint16_is_taken_wherever_int16_is(operator, device):
    assert (torch.int16 in operator.dtypes) == (torch.uint16 in operator.dtypes)
    for dtype in (torch.float32, torch.int16):
        for sample in operator.calls(device, dtype if dtype in operator.dtypes else torch.float32):
            for x in sample.tensors():
                small = x.double().clamp(0, 9)
                try:
                    expected = replacing(sample, x, small.short()).on(operator.overload)
                except RuntimeError:
                    continue
                if operator.integers_must_match and dtype == torch.int16:
                    continue
                found = replacing(sample, x, small.to(torch.uint16)).on(operator.overload)
                if operator.promotes_integers:
                    found = found.to(expected.dtype)
                assert_close(*tree_map(wide, (found, expected)), equal_nan=True)


def with_gradients(operator, sample):
    function, inputs = sample.differentiable(operator.op)
    out = function(*inputs)
    return [out, *(torch.autograd.grad(out, inputs, out.detach()) if out.requires_grad else ())]


def integers_of(operator, device):
    samples = operator.calls(device)
    return [(s, x) for s in samples for x in s.tensors() if x.dtype == torch.int64]


@for_each_operator(lambda operator: integers_of(operator, "cpu"))
def test_int32_is_taken_for_offsets_indices_and_labels(operator, device):
    for sample, x in integers_of(operator, device):
        for layout in (torch.clone, *LAYOUTS):
            narrow = replacing(sample, x, layout(x.int()))
            assert_close(with_gradients(operator, narrow), with_gradients(operator, sample))


def dims_of(operator):
    return [name for name in ("dim", "dim0", "dim1") if operator.takes(name)]


@for_each_operator(dims_of)
def test_a_bool_is_no_dimension(operator):
    function, sample = operator.public, operator.calls("cpu")[0]
    for name, flag in itertools.product(dims_of(operator), (False, True, [True])):
        if operator.dim_may_be_bool and flag != [True]:
            continue
        arguments = sample.on(inspect.signature(function).bind).arguments | {name: flag}
        with pytest.raises(TypeError, match=f"cudacourse::{operator.base}: dim must be an integer"):
            function(**arguments)


@for_each_operator()
def test_several_results_have_the_names_of_the_schema(operator):
    result = operator.calls("cpu")[0].on(operator.public)
    names = [each.name for each in operator.overload._schema.returns]
    assert getattr(result, "_fields", ("",)) == tuple(names)


@for_each_operator()
def test_same_bits_on_every_run_and_thread_count(operator, device):
    def forward_and_backward(sample, threads):
        torch.set_num_threads(threads)
        return with_gradients(operator, sample)

    threads_before = torch.get_num_threads()
    try:
        with deterministic(operator.float_atomics):
            for sample in operator.calls(device, n=70_001):
                first = forward_and_backward(sample, 1)
                for threads in (2, 5):
                    for again, expected in zip(
                        forward_and_backward(sample, threads), first, strict=True
                    ):
                        assert_same_bits(again, expected)
    finally:
        torch.set_num_threads(threads_before)


@for_each_operator()
def test_bad_input_raises_and_the_next_call_works(operator, device):
    for sample, message in operator.bad:
        with pytest.raises(
            (RuntimeError, IndexError), match=f"cudacourse::{operator.base}: .*{message}"
        ):
            sample.to(device).on(operator.function)
    operator.check(operator.calls(device)[0])


@pytest.mark.gpu
@for_each_operator(lambda operator: len(operator.calls("cpu")[-1].tensors()) > 1)
def test_mixed_devices_raise(operator):
    sample = operator.calls("cuda")[-1]
    sample.args = (sample.to("cpu").args[0], *sample.args[1:])
    with pytest.raises(RuntimeError, match=r"must be on .*device of .*cpu, but is on cuda:0"):
        sample.on(operator.function)
