"""Loads the shared library, if it was built for the torch that is running."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import torch

_LIB = Path(__file__).resolve().parent / "lib"
_REBUILD = (
    "Rebuild it from its source folder with "
    "`pip install --force-reinstall --no-deps --no-cache-dir .` (or the same after `uv`), "
    "or with `make build`."
)


def _check_torch(record: dict[str, str]) -> None:
    same_release = re.findall(r"\d+", torch.__version__)[:3] == record["torch"].split(".")
    cuda = record["cuda"].partition(".")[0]
    same_cuda = not cuda or cuda == (torch.version.cuda or "").partition(".")[0]
    if not (same_release and same_cuda):
        built_for = record["torch"] + (f" with CUDA {cuda}" if cuda else "")
        raise ImportError(
            f"cudacourse was built for torch {built_for}, but this is torch {torch.__version__}. "
            + _REBUILD
        )


try:
    build: dict[str, str] = json.loads((_LIB / "cudacourse" / "build.json").read_text())
except FileNotFoundError:
    raise ImportError(f"cudacourse has no compiled library in {_LIB}. {_REBUILD}") from None
_check_torch(build)
torch.ops.load_library(_LIB / "libcudacourse.so")

ops = torch.ops.cudacourse
# One overload, such as ops.add.default. A typed function keeps its own to spare a look-up per call.
Op = Callable[..., torch.Tensor]
cmake_prefix_path = str(_LIB / "cmake")

# The operators that only a Python program has.
python_operators = torch.library.Library("cudacourse_python", "DEF")

# The library's long loops call this now and then, which lets Python raise KeyboardInterrupt.
python_operators.define("handle_signals() -> ()")
python_operators.impl("handle_signals", lambda: None, "CPU")
