"""Builds into python/cudacourse for the machine that this runs on. Every `make` target does."""

import sys

from scripts import native, toolkit
from scripts.environment import make_venv, provide
from scripts.installed import Torch


def fetch_nvcc(torch: Torch) -> str | None:
    """Into a venv that borrows nothing, since nvcc looks for its headers beside itself."""
    if not (wheels := toolkit.wheels_needed(torch)):
        return None
    folder = native.ROOT / "build" / f"nvcc-{torch.cuda}"

    def fetched() -> str | None:
        return toolkit.nvcc_of_wheels(torch, list(map(str, folder.glob("lib/*/site-packages"))))

    if not fetched():
        provide(make_venv(folder, []), wheels)
    return fetched()


def main() -> None:
    torch = native.require_torch()
    cuda = not toolkit.is_turned_off()
    if cuda and torch.cuda and not (toolkit.is_asked_for() or toolkit.has_gpu()):
        cuda = False
        print(
            f"cudacourse: skipping the CUDA kernels, since nvidia-smi shows no GPU of capability "
            f"{toolkit.OLDEST_CARD} or newer. CUDACOURSE_CUDA=ON builds them anyway.",
            file=sys.stderr,
        )
    nvcc = (toolkit.find_nvcc(torch) or fetch_nvcc(torch)) if cuda and torch.cuda else None
    native.configure(torch, cuda=cuda, nvcc=nvcc, relocatable=False)
    native.install(torch, native.PACKAGE)


if __name__ == "__main__":
    main()
