"""Imports one module as soon as anyone has imported another."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType


class _Watch:
    def __init__(self, leader: str, follower: str) -> None:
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
                importlib.import_module(follower)

        spec.loader = Loader(name, spec.loader.path)
        return spec


def follow(leader: str, follower: str) -> None:
    if leader in sys.modules:
        importlib.import_module(follower)
    else:
        sys.meta_path.insert(0, _Watch(leader, follower))
