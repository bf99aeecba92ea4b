"""Finds an nvcc for torch's CUDA version: the machine's, or the one in NVIDIA's wheels."""

import os
import re
import shutil
import sys
from pathlib import Path

from scripts.installed import Torch, output

WHEELS = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvtx,nvrtc]"
OLDEST_WITH_WHEELS = 13  # those of CUDA 12 have only ptxas
OLDEST_CARD = 7.5


def is_turned_off() -> bool:
    """The words are those that CMake takes for false."""
    return os.environ.get("CUDACOURSE_CUDA", "").upper() in ("OFF", "0", "NO", "FALSE", "N")


def is_asked_for() -> bool:
    named = os.environ.get("CUDACOURSE_CUDA", "").upper() not in ("", "AUTO")
    return not is_turned_off() and (named or bool(os.environ.get("TORCH_CUDA_ARCH_LIST")))


def has_gpu() -> bool:
    listed = output(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"])
    return any(float(card) >= OLDEST_CARD for card in re.findall(r"^\d+\.\d+$", listed, re.M))


def _major(torch: Torch) -> int:
    return int(torch.cuda.partition(".")[0])


def find_nvcc(torch: Torch) -> str | None:
    """The machine's own, if it has the major version of torch's CUDA."""
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    named = [os.environ.get("CUDACXX", ""), *(f"{home}/bin/nvcc" for home in homes)]
    nvcc = next(filter(None, map(shutil.which, [*named, "nvcc", "/usr/local/cuda/bin/nvcc"])), None)
    return nvcc if nvcc and f"release {_major(torch)}." in output([nvcc, "--version"]) else None


def nvcc_of_wheels(torch: Torch, folders: list[str] = sys.path) -> str | None:
    found = (Path(folder, f"nvidia/cu{_major(torch)}/bin/nvcc") for folder in folders)
    return next((str(nvcc) for nvcc in found if nvcc.exists()), None)


def wheels_needed(torch: Torch | None) -> list[str]:
    """What to fetch for the kernels. If torch is yet to come, its pins set the version."""
    if is_turned_off():
        return []
    if torch is None:
        return [WHEELS]
    if not torch.cuda or _major(torch) < OLDEST_WITH_WHEELS or find_nvcc(torch):
        return []
    return [f"{WHEELS}=={torch.cuda}.*"]
