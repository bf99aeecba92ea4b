"""What the rows' tolerances are made of.

A tolerance is the number of roundings that a result may collect, which follows from a length, times
a bound on the partial results. `assert_accurate` multiplies it by the epsilon of the accumulator,
which follows from the dtype.
"""

import math

import torch
from torch.utils._pytree import tree_map

EXACT = None  # for an operator that never rounds


def magnitude(reference, *args, **kwargs):
    """The reference on the absolute values of its floats, which bounds each partial result."""

    def absolute(x):
        is_float = x.is_floating_point() if isinstance(x, torch.Tensor) else isinstance(x, float)
        return abs(x) if is_float else x

    return reference(*tree_map(absolute, args), **tree_map(absolute, kwargs))


def tree_levels(x):
    """A sum by a tree rounds once at each level. Rounding costs at most half an epsilon, so there
    is room for a tree twice as deep as the balanced one."""
    return math.log2(x.numel() + 2)
