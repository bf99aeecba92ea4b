"""Types, layouts, repeatability and bad input."""

import pytest
import torch
from support import LAYOUTS, assert_same_bits, deterministic, misaligned, name_of
from table import OPERATORS, for_each_operator

import cudacourse

for_each_dtype = pytest.mark.parametrize(
    ("operator", "dtype"),
    [pytest.param(o, t, id=f"{o.name}-{name_of(t)}") for o in OPERATORS for t in o.dtypes],
)


def test_the_table_covers_every_public_operator():
    names = torch._C._dispatch_get_all_op_names()
    registered = {n.removeprefix("cudacourse::") for n in names if n.startswith("cudacourse::")}
    public = {name for name in registered if not name.startswith("_")}
    assert public == {operator.name for operator in OPERATORS}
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


@for_each_operator()
def test_same_bits_on_every_run_and_thread_count(operator, device):
    def forward_and_backward(sample, threads):
        torch.set_num_threads(threads)
        function, inputs = sample.differentiable(operator.op)
        out = function(*inputs)
        return [out, *(torch.autograd.grad(out, inputs, out.detach()) if out.requires_grad else ())]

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
