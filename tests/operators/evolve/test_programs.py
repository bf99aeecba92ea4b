"""The text of programs: what it means, and what is refused."""

import re

import pytest
import torch
from assertions import assert_stops_the_gpu
from support import ROOT

evolve = torch.ops.cudacourse.evolve
HEAD = "evolve 1\ngrid y x\nstate u float32 y x\n"
MANUAL = (ROOT / "docs/evolve-programs.md").read_text()
WAVE = re.findall(r"```text\n(evolve 1.*?)```", MANUAL, re.S)[0]

# Exported modules store such texts, so this one must keep its results.
VERSION_1 = """evolve 1
grid y x
periodic x
state f[2] int32 batch y-1 x
state clock int64
constant profile float16 y
points listed_ones
per_step gifts int32 listed_ones
output heard int32 listed_ones
output rows float32 y
left = shift f[0] 0 -1
below = shift f[1] 1 0
top = inside y 0 y-2
chosen = where top below -1
all = sum gifts
one = last gifts
here = listed listed_ones
both = add all one
given = where here both left
later = add clock 1
time = cast float32 later
row = mul profile time
set f[0] given
set f[1] chosen
set clock later
set heard given
set rows row
"""


def test_version_1_keeps_its_meaning(device):
    with torch.device(device):
        state = [torch.arange(12).int().view(1, 2, 2, 3), torch.tensor(5)]
        constants = [torch.tensor([1, 2, 0.5]).half(), torch.tensor([[0, 0], [1, 1], [2, 2]])]
        gifts = torch.tensor([[100, 200], [10, 20]]).int()
    f, clock, heard, rows = evolve(VERSION_1, state, constants, [gifts], steps=2, every=[1, 2])
    assert f.tolist() == [[[[1, 2, 0], [500, 5, 50]], [[-1, -1, -1], [-1, -1, -1]]]]
    assert (clock.item(), heard.tolist()) == (7, [[500, 500], [50, 50]])
    assert rows.tolist() == [[7, 14, 3.5]]


def wave_inputs(device="cpu", source=((3,), (4,))):
    u, points = torch.zeros(7, 9, device=device), torch.tensor(source, device=device)
    return [u, u], [u + 0.25, points, points + 1], [torch.ones(3, 1, device=device)]


@pytest.mark.parametrize(
    "text",
    [
        WAVE,
        "\ufeff" + WAVE.replace("\n", "\r\n"),
        WAVE.replace(" ", " \t").replace("\n", "# é; and more\n\n"),
        WAVE.replace("\n", "; "),
    ],
    ids=["plain", "windows", "spaces and comments", "one line"],
)
def test_the_manuals_wave_however_it_is_saved(text, device):
    traces = evolve(text, *wave_inputs(device), steps=3)[2]
    assert traces.tolist() == [[0], [0], [0.125]]


def test_the_operator_traces(device):
    torch.library.opcheck(evolve.default, (WAVE, *wave_inputs(device)), {"steps": 3})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there must be a grid"),
        ("grid x", "line 1 .* starts with 'evolve 1'"),
        ("evolve 2", "reads version 1, not 2"),
        ("evolve 1\ngrid z x", "line 2 .* 'grid y x'"),
        ("evolve 1\ngrid x\nperiodic y", "'y' is no axis"),
        ("evolve 1\ngrid x\nperiodic x\nstate u int8 x+1", "grid's size along x"),
        ("evolve 1\ngrid y x\nstate u int8 x\nset u u", "a dimension of some state"),
        (HEAD, "u or one of its channels is never set"),
        (HEAD + "set u u\nset u u", "line 5 .* set twice"),
        (HEAD + "state u int8", "u is already defined"),
        (HEAD + "state a,b int8", "'a,b' cannot be a name"),
        (HEAD + "state v complex64", "'complex64' is no dtype"),
        (HEAD + "state v int8 x y", "'y' was not expected"),
        (HEAD + "state v[0] int8", "'0' must be an integer from 1"),
        (HEAD + "state v[2] int8\na = neg v[2]", "'2' must be an integer from 0 to 1"),
        (HEAD + "state v[2] int8\na = neg v", "needs the index of a channel"),
        (HEAD + "state v int8\na = add v 128", "'128' must be an integer from -128 to 127"),
        (HEAD + "state v int8\na = add u v", "v must be float32, but is int8"),
        (HEAD + "state v float32 y\nset v u\nset u u", "v is set to a value that varies"),
        (HEAD + "output o float32\na = neg o", "o cannot be an operand"),
        (HEAD + "a = neg a", "'a' is not defined"),
        (HEAD + "a = add 1 2", "nothing gives 2 a dtype"),
        (HEAD + "a = add u", "ends where an operand should follow"),
        (HEAD + "a = and u u", "and does not take float32"),
        (HEAD + "a = system u", "no operation 'system'"),
        (HEAD + "a = shift u 1 0.5", "'0.5' must be an integer"),
        (HEAD + "a = sum u", "a value for each point"),
    ],
)
def test_a_wrong_text_is_explained(text, message):
    with pytest.raises(RuntimeError, match=f"cudacourse::evolve: .*{message}"):
        evolve(text, [torch.ones(2, 2)], [], [], steps=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "a = shift u 0 33\nset u a", "looks more than 32"),
        (HEAD + "a = shift u 20 0\nb = shift a 20 0\nset u b", "looks more than 32"),
        (HEAD + "".join(f"a{i} = neg u\n" for i in range(9000)), "more than 8192 values"),
        (HEAD + "".join(f"constant c{i} int8\n" for i in range(64)), "more than 64 tensors"),
    ],
    ids=["reach", "reach of two", "values", "tensors"],
)
def test_limits(text, message):
    with pytest.raises(NotImplementedError, match=message):
        evolve(text, [torch.ones(2, 2)], [], [], steps=1)


@pytest.mark.parametrize(
    ("group", "index", "tensor", "message"),
    [
        (0, 1, None, "state must have the program's 2 tensors, but has 1"),
        (0, 1, torch.zeros(7, 8), r"before must have the shape .* \[7, 9\], but has \[7, 8\]"),
        (1, 0, torch.zeros(9), "c2 must have 2 dimensions, but has 1"),
        (1, 0, torch.zeros(7, 9).double(), "c2 must be float32, but is float64"),
        (1, 0, torch.zeros(7, 9, device="meta"), "c2 must be on the device of the first state"),
        (1, 1, torch.zeros(3, 1).long(), "source must have 2 rows of coordinates"),
        (1, 1, torch.tensor([[7], [0]]), r"point 0 lies outside the grid, of \[7, 9\]"),
        (2, 0, torch.zeros(2, 1), "kick must have an entry for each of 3 steps, but has 2"),
    ],
)
def test_a_wrong_tensor_is_named(group, index, tensor, message):
    inputs = wave_inputs()
    inputs[group][index : index + 1] = [] if tensor is None else [tensor]
    with pytest.raises((RuntimeError, IndexError), match=message):
        evolve(WAVE, *inputs, steps=3)


@pytest.mark.gpu
def test_a_point_outside_the_grid_would_stop_the_gpu():
    inputs = "[u := torch.ones(2, 2), u], [u, p := torch.tensor([[0], [2]]), p], [u[:, :1]]"
    call = f"torch.ops.cudacourse.evolve({WAVE!r}, {inputs}, steps=1)"
    assert_stops_the_gpu(call, "cudacourse::evolve: a point lies outside the grid")
