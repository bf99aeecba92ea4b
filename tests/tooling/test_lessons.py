"""The programs of lessons/, which check their own results."""

import subprocess

import pytest

import cudacourse
import lessons
from benchmarks.harness import charts

for_each_lesson = pytest.mark.parametrize("name", lessons.NAMES)


@pytest.fixture(scope="module")
def folder():
    if not cudacourse.built_with_cuda():
        pytest.skip("needs a CUDA build")
    return lessons.build()


@pytest.mark.gpu
@for_each_lesson
@pytest.mark.parametrize("side", ["64", "1024"])
def test_every_rung_is_right(name, side, folder):
    found = lessons.run(folder / name, side)
    if reasons := [note for note in found["notes"] if note.startswith("Skipped")]:
        pytest.skip(reasons[0])
    assert found["ladders"] and all(len(rungs) > 1 for rungs in found["ladders"].values())


@for_each_lesson
def test_a_bad_side_or_no_gpu_gets_one_line(name, folder):
    for arguments, message in [(["100"], "a power of two"), ([], "This lesson needs a GPU.")]:
        command, env = [folder / name, *arguments], {"CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr and done.stderr.count("\n") == 1


def test_what_a_lesson_prints_becomes_a_chart(tmp_path):
    found = lessons.parse("a note\nsum\tslow\t900.5\nsum\tcudacourse\t90\ndot\tslow\t1000\n")
    ladders = {"sum": {"slow": 900.5, "cudacourse": 90}, "dot": {"slow": 1000}}
    assert found == {"ladders": ladders, "notes": ["a note"]}
    charts.draw_lesson(ladders, "card", tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
