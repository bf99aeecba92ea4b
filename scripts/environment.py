"""Prints the path of a Python that has torch and the named extras of pyproject.toml.

That is the running Python if it has them all. Otherwise it is a venv, so that nothing is installed
into the user's own: one that borrows the running Python's packages if torch is among them, and
else .venv.
"""

import hashlib
import json
import re
import site
import subprocess
import sys
import venv
from pathlib import Path

from scripts.native import ROOT, find_cmake

_MISSING = """
import importlib.metadata, sys
for requirement in sys.argv[1:]:
    name, _, pin = requirement.partition("==")
    found = next(iter(importlib.metadata.distributions(name=name)), None)
    if found is None or pin not in ("", found.version):
        print(requirement)
"""


def requirements(extras: list[str]) -> list[str]:
    # Python 3.10 has no TOML reader, and these lists are JSON too.
    text = (ROOT / "pyproject.toml").read_text()
    lists = dict(re.findall(r"^(\w+) = (\[.*\])$", text, re.MULTILINE))
    return [name for extra in extras for name in json.loads(lists[extra])]


def missing(python: Path, names: list[str]) -> list[str]:
    return subprocess.check_output([python, "-c", _MISSING, *names], text=True).split()


def make_venv(folder: Path, borrowed: list[str]) -> Path:
    if not (folder / "bin" / "pip").exists():
        print(f"cudacourse: making {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    # From the plain line, pip learns to hide the folder from an isolated build.
    lines = (f"{path}\nimport site; site.addsitedir({path!r})\n" for path in borrowed)
    (packages / "borrowed.pth").write_text("".join(lines))
    return folder / "bin" / "python"


def provide(python: Path, names: list[str]) -> None:
    command = [str(python), "-m", "pip", "install", *names]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        sys.exit(f"cudacourse: could not install {', '.join(names)}")


def choose(extras: list[str]) -> Path:
    python = Path(sys.executable)
    names = ["torch", *requirements(extras), *([] if find_cmake() else ["cmake"])]
    lacking = missing(python, names)
    if not lacking:
        return python
    if "torch" in lacking:
        python = make_venv(ROOT / ".venv", [])
    else:
        own = [*site.getsitepackages(), site.getusersitepackages()]
        key = hashlib.sha256(sys.prefix.encode()).hexdigest()[:8]
        python = make_venv(ROOT / "build" / f"venv-{key}", [p for p in own if p in sys.path])
    if lacking := missing(python, names):
        provide(python, lacking)
    return python


if __name__ == "__main__":
    print(choose(sys.argv[1:]))
