"""What the families' rules share, and the code that hands those rules to torch.

A family enters its rules in `tables`, and writes them with `batch` and `axes`. Then `vmap`,
`tracing`, `cuda_graphs` and `dtensor` each register one feature's rules. Only those four import
private names, which any release of torch may change: that must cost only the one feature.
"""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

import torch


def register(module: str, feature: str) -> None:
    try:
        importlib.import_module(f"{__name__}.{module}")
    except Exception as error:
        warnings.warn(
            f"cudacourse has no rules for {feature} with torch {torch.__version__}: {error!r}. "
            "All else works. Upgrade cudacourse, or use an earlier torch.",
            stacklevel=2,
        )


class _Watch:
    """An import hook that calls `follower` once the module named `leader` has been imported."""

    def __init__(self, leader: str, follower: Callable[[], None]) -> None:
        self.leader, self.follower, self.searching = leader, follower, False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.leader or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return spec
        follower = self.follower

        class Loader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                follower()

        spec.loader = Loader(name, spec.loader.path)
        return spec


def register_after(leader: str, module: str, feature: str) -> None:
    """As soon as anyone has imported `leader`."""
    if leader in sys.modules:
        register(module, feature)
    else:
        sys.meta_path.insert(0, _Watch(leader, lambda: register(module, feature)))
