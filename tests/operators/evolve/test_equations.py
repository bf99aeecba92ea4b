"""Real equations fuse, and agree with the loop in float64."""

from dataclasses import replace

import pytest
import torch
from assertions import assert_same_bits
from equations import EQUATIONS
from problems import fused
from support import name_of

SMALL = {1: (45,), 2: (19, 22), 3: (11, 13, 14)}
SEVERAL_TILES = {1: (1300,), 2: (70, 540), 3: (12, 37, 72)}
# Tiles are a power of two less a halo, so their edges can lie anywhere just below one.
WIDTHS = [*range(1, 132), *range(204, 260), *range(460, 516), 927, 960, 1021, 1026]
HEIGHTS = [*range(1, 70), *range(96, 132, 3), 255, 257, 1000]
SWEPT = [
    *("wave_1d", "wave_2d", "wave_3d"),
    *("gray_scott_1d", "gray_scott_2d", "gray_scott_3d"),
    *("yee_with_pml_2d", "wave_with_points_2d", "heat_between_walls_2d"),
]


def for_each(names):
    return pytest.mark.parametrize("equation", [EQUATIONS[name] for name in names], ids=names)


every_equation = for_each(list(EQUATIONS))


@every_equation
def test_float32_over_several_tiles(equation, device):
    equation.check(SEVERAL_TILES[equation.rank], 13, device=device)


@every_equation
def test_float64_in_a_batch(equation, device):
    equation.check(SMALL[equation.rank], 7, (3,), torch.float64, device)


@every_equation
def test_a_grid_smaller_than_the_halo(equation, device):
    equation.check([max(n, equation.least) for n in (2, 3, 4)[-equation.rank :]], 13, device=device)


@for_each(SWEPT)
def test_sizes_around_every_tile_edge(equation, device):
    *others, width = (5, 7, 12)[-equation.rank :]
    shapes = [(*others, n) for n in WIDTHS]
    if equation.rank > 1:
        shapes += [(*others[:-1], n, width) for n in HEIGHTS]
    if equation.rank > 2:
        shapes += [(n, others[-1], width) for n in HEIGHTS[::3]]
    for shape in shapes[:: 1 if device == "cuda" else 29]:
        if min(shape) >= equation.least:
            equation.check(shape, 37 if equation.rank < 3 else 7, device=device)


@for_each(["wave_1d", "wave_with_points_2d", "fisher_circular_3d"])
def test_step_counts_that_are_no_multiple_of_a_pass(equation, device):
    for steps in (1, 2, 3, 5, 8, 17, 31, 33, 67):
        equation.check(SEVERAL_TILES[equation.rank], steps, device=device)


@for_each(["wave_with_points_1d", "yee_with_pml_2d", "spins_2d", "gray_scott_3d"])
@pytest.mark.parametrize("batch", [(1,), (2, 1, 3)], ids=str)
def test_any_batch_dimensions(equation, batch, device):
    equation.check(SMALL[equation.rank], 7, batch, torch.float64, device)


@for_each(["burgers_upwind_1d", "wave_with_points_2d", "neural_automaton_2d", "runge_kutta_3d"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name_of)
def test_half_types(equation, dtype, device):
    equation.check([n + 1 for n in SEVERAL_TILES[equation.rank]], 3, (), dtype, device)


@for_each(
    [
        *("driven_string_1d", "hodgkin_huxley_cable_1d", "wave_with_points_2d", "gray_scott_2d"),
        *("yee_with_pml_2d", "total_variation_2d", "wave_of_order_8_2d", "heat_between_walls_3d"),
    ]
)
def test_two_runs_have_the_bits_of_one(equation, device):
    whole = equation.problem(SEVERAL_TILES[equation.rank], 13, device=device)
    fields, expected = len(whole.state), whole.run(fused, 13)
    for first in (1, 8):
        early = whole.run(fused, first)
        rest = replace(whole, state=early[:fields], per_step=[p[first:] for p in whole.per_step])
        late = rest.run(fused, 13 - first)
        outputs = map(torch.cat, zip(early[fields:], late[fields:], strict=True))
        for joined, at_once in zip((*late[:fields], *outputs), expected, strict=True):
            assert_same_bits(joined, at_once)
