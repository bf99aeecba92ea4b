"""Inputs, result types and messages that rows share."""

import torch
from support import random


def number(dtype):
    """A 0-dim tensor for the place of a number."""
    return (torch.rand(()) + 1).to(dtype)


def mask(*shape):
    return random(shape, torch.bool)


def int64_unless_float(dtype):
    return dtype if dtype.is_floating_point else torch.int64


X = torch.ones(2, 3)
COMPLEX = X.to(torch.complex64)
LABELS = X.long()
W = torch.ones(3)
NO_SUCH_DIM = "dim must be from -2 to 1, but is 2"
NOT_REAL = "x must be .*, but is complex64"
