"""The rules that the families declare, by operator.

A name such as "histc" stands for all of an operator's overloads, and "histc.range" for one.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from cudacourse._library import ops

Rule = Callable[..., Any]
Function = TypeVar("Function", bound=Rule)


def overloads(*names: str) -> list[Any]:
    found = []
    for name in names:
        base, _, variant = name.partition(".")
        packet = getattr(ops, base)
        found += [getattr(packet, each) for each in ([variant] if variant else packet.overloads())]
    return found


class Table(dict[Any, Rule]):
    """A rule for each overload. As a decorator, ``@table("name", ...)`` enters one."""

    def __call__(self, *names: str) -> Callable[[Function], Function]:
        def enter(rule: Function) -> Function:
            self.update(dict.fromkeys(overloads(*names), rule))
            return rule

        return enter


# Takes the overload and then its arguments, each tensor as a Batch. It returns tensors that have
# the batch in dimension 0, or a Batch for a result that may be the same for all samples.
vmap_rule = Table()
# Takes the arguments by name, each tensor as a Spec, and returns their Axes.
sharding_rule = Table()
# For what Axes cannot say. Takes the overload and then its arguments by name, each tensor as a
# DTensor, and computes the result.
dtensor_handler = Table()
# Takes the arguments, and returns an empty result whose size depends on the data.
fake_rule = Table()

# The names of the operators that take a 0-dim tensor on the CPU beside tensors on the GPU.
with_cpu_numbers: list[str] = []
# Those whose second argument, weights or edges of any shape, may be on the CPU.
with_cpu_constants: list[str] = []


def kind(*, vmap: Rule, sharding: Rule) -> Callable[[Function], Function]:
    """A decorator for typed functions, which gives these rules to the operator of the same name.

    A rule that is written for that operator alone takes precedence.
    """

    def declare(function: Function) -> Function:
        for op in overloads(function.__name__):
            vmap_rule.setdefault(op, vmap)
            sharding_rule.setdefault(op, sharding)
        return function

    return declare
