"""Random compositions of the idioms fuse, and agree with the loop in float64."""

import random

import pytest
import torch
from random_steps import random_equation

LONGEST = {1: (1500,), 2: (90, 600), 3: (12, 40, 140)}


def random_run(seed, rank):
    """The shape, the steps, the batch and the dtype."""
    rng = random.Random(seed)
    shape = [rng.randint(3, rng.choice([8, most, most])) for most in LONGEST[rank]]
    dtype = rng.choice([torch.float32, torch.float64])
    return shape, rng.randint(1, 21), rng.choice([(), (), (2,), (2, 3)]), dtype


@pytest.mark.parametrize("seed", range(60))
def test_a_random_step(seed, device):
    equation = random_equation(seed)
    print(equation.name)
    equation.check(*random_run(seed, equation.rank), device)
