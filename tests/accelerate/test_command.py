"""python -m cudacourse"""

import subprocess
import sys

import pytest

SCRIPT = """
import pickle, sys, torch, beside

class Mine: pass

pickle.dumps(Mine())
print(__name__, sys.argv[1:], beside.NAME, torch.arange(100_000.0).quantile(0.5).item())
torch.ones(3).cumsum(0)
sys.exit(3)
"""


def command(*arguments, cwd=None):
    return subprocess.run(
        [sys.executable, "-m", "cudacourse", *arguments], text=True, capture_output=True, cwd=cwd
    )


@pytest.mark.parametrize("as_module", [False, True])
def test_a_program_runs_as_under_python_and_the_counts_follow(as_module, tmp_path):
    (tmp_path / "my_script.py").write_text(SCRIPT)
    (tmp_path / "beside.py").write_text("NAME = 'beside'")
    program = ["-m", "my_script"] if as_module else [str(tmp_path / "my_script.py")]
    own = ["--help", "-m", "--", "--device", "x"]
    done = command("--device", "cpu", *program, *own, cwd=tmp_path if as_module else None)
    assert (done.returncode, done.stdout) == (3, f"__main__ {own} beside 49999.5\n")
    rows = [line.split() for line in done.stderr.splitlines()]
    assert rows == [
        ["cudacourse", "taken", "declined"],
        ["cumsum", "0", "1"],
        ["quantile", "1", "0"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "required: program"), (["none.py"], "there is no file none.py")]
)
def test_bad_arguments(arguments, message):
    done = command(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
