"""Random calls of the operators that accelerate() overrides, from small to large."""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks.cases import segments
from benchmarks.survey.dice import Dice
from benchmarks.survey.problems import DRAWS

BITS = (14, 26)
Call = Callable[[], object]


def _of_segments(name: str, dice: Dice) -> Call:
    """The survey's peers for these are not the operators that are overridden."""
    x, index = DRAWS["scatter_reduce"](dice).inputs
    x, size = x.squeeze(1), int(index.max()) + 1
    if name == "segment_reduce":
        return partial(torch.segment_reduce, x, "sum", offsets=segments.offsets_of(index, size))
    return partial(getattr(x.new_zeros(size, *x.shape[1:]), name), 0, index, x)


def draw(name: str, dice: Dice) -> Call:
    dice.bits = BITS
    if name in ("segment_reduce", "index_add", "index_add_"):
        return _of_segments(name, dice)
    if "median" in name and dice.random() < 0.3:
        return getattr(dice.tensor(), name)  # type: ignore[no-any-return]
    problem = DRAWS[name](dice)
    return partial(problem.eager, *problem.inputs)


def declined() -> dict[str, Call]:
    """Calls that are too small to take, with few and with many arguments, and one that is not
    overridden."""
    x = torch.randn(4, 16)
    return {
        "topk": lambda: x.topk(2),
        "cumsum": lambda: x.cumsum(1),
        "var_mean": lambda: torch.var_mean(x, [1]),
        "sum, which is not overridden": x.sum,
    }
