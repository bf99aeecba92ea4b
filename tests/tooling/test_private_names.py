"""A release of torch that renames a private name costs only the rules that use it."""

import sys

import pytest
from support import run

# Torch's own modules keep the name, as they would have the new one.
PROGRAM = """
import builtins, warnings
import torch

def renaming_import(name, globals=None, locals=None, fromlist=(), level=0):
    if {renamed!r} in (fromlist or ()) and globals["__name__"].startswith("cudacourse"):
        raise ImportError("cannot import name {renamed}")
    return real(name, globals, locals, fromlist, level)

real, builtins.__import__ = builtins.__import__, renaming_import
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import cudacourse
    x = torch.ones(4, requires_grad=True)
    loss = torch.compile(lambda x: cudacourse.sum(x * x), backend="aot_eager", fullgraph=True)
    loss(x).backward()
    import torch.distributed.tensor
    cudacourse.distributed.stencil
assert x.grad.tolist() == [2] * 4
print(*(w.message for w in caught if "cudacourse" in str(w.message)), sep="\\n")
"""


@pytest.mark.parametrize(
    ("renamed", "lost"),
    [
        ("expand_to_full_mesh_op_strategy", "DTensor"),
        ("tree_map", "torch.vmap"),
        ("FakeTensorMode", "tracing CPU weights"),
        ("ProxyTorchDispatchMode", "operands on the CPU"),
    ],
)
def test_one_warning_names_what_is_lost(renamed, lost):
    printed = run(sys.executable, "-c", PROGRAM.format(renamed=renamed))
    assert printed.count("has no rules for") == printed.count(f"has no rules for {lost}") == 1
