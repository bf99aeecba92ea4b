"""Builds the package with CMake, against the torch that the user already has."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent))
from scripts import installed, native, toolkit

ANY_TORCH = "torch>=2.11"


class BuildWithCMake(build_ext):
    def run(self) -> None:
        in_place = bool(self.inplace or self.editable_mode)
        prefix = native.PACKAGE if in_place else Path(self.build_lib).resolve() / "cudacourse"
        native.build_package(prefix, relocatable=not in_place)

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


class AnyPythonWheel(bdist_wheel):
    """The library does not link Python, so one wheel serves every version of it."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


torch = installed.find_torch()
# With no torch of the user's to build against, the wheel must bring the one it was built for.
pinned = f"torch=={torch.version.partition('+')[0]}" if torch and not torch.is_installers else None

setup(
    ext_modules=[Extension("cudacourse.library", sources=[])],
    cmdclass={"build_ext": BuildWithCMake, "bdist_wheel": AnyPythonWheel},
    setup_requires=[
        *([] if torch else [ANY_TORCH]),
        *([] if native.find_cmake() else ["cmake"]),
        *toolkit.wheels_needed(torch),
    ],
    install_requires=[pinned or ANY_TORCH, "tqdm"],
)
