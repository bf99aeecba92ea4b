"""Random shapes, dtypes and layouts, of the kinds that programs have."""

import math
import random
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

SIDES = [2, 3, 4, 5, 8, 12, 16, 21, 32, 33, 49, 64, 100, 128, 197, 256, 768, 1000, 4096, 50257]
IMAGE_SIDES = [28, 64, 224, 257, 512, 1080]
FLOATS = [*[torch.float32] * 3, torch.bfloat16, torch.bfloat16, torch.float16, torch.float64]
LAYOUTS = [*["contiguous"] * 4, "channels last", "cut"]
BITS = (22, 26)  # the base-2 logarithm of a problem's elements lies between these

Choice = TypeVar("Choice")


class Dice(random.Random):
    """Makes tensors on the default device, and notes what it has drawn."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.bits: tuple[float, float] = BITS
        self.floats = FLOATS
        self.notes: list[str] = []

    def pick(self, name: str, choices: Sequence[Choice]) -> Choice:
        choice = self.choice(choices)
        self.notes.append(f"{name} {choice}")
        return choice

    def elements(self) -> int:
        return int(2 ** self.uniform(*self.bits))

    def shape(self, ranks: Sequence[int] = (2, 2, 3, 4)) -> list[int]:
        """One side takes up what the others leave, and is most often the first."""
        elements, rank = self.elements(), self.choice(ranks)
        while math.prod(sides := self.choices(SIDES, k=rank - 1)) > elements // 2:
            pass
        sides.insert(self.choice([0, 0, self.randrange(rank)]), elements // math.prod(sides))
        return sides

    def tensor(
        self, shape: Sequence[int] = (), dtype: torch.dtype | None = None, layout: str = ""
    ) -> Tensor:
        """Standard normal, or integers below 100. A cut tensor lacks a wider one's last column."""
        shape, dtype = shape or self.shape(), dtype or self.choice(self.floats)
        layout = layout or (self.choice(LAYOUTS) if len(shape) > 1 else "contiguous")
        self.notes.append(f"{str(dtype)[6:]} {'x'.join(map(str, shape))} {layout}")
        if layout == "cut":
            x = torch.empty(*shape[:-1], shape[-1] + 1, dtype=dtype)[..., :-1]
        else:
            order = list(range(len(shape)))
            if layout == "channels last":
                order.append(order.pop(1 if len(shape) > 2 else 0))
            x = torch.empty_permuted(shape, order, dtype=dtype)
        return x.normal_() if dtype.is_floating_point else x.random_(100)

    def like(self, x: Tensor) -> Tensor:
        """Another operand, which repeats along some dimensions."""
        return self.tensor([n if self.random() < 0.6 else 1 for n in x.shape], x.dtype)

    def images(self) -> Tensor:
        elements = self.elements()
        side = self.choice([n for n in IMAGE_SIDES if n * n <= elements])
        channels = self.choice([n for n in (1, 3, 3, 16, 64) if n * side * side <= elements])
        shape = [elements // (channels * side * side), channels, side, side]
        return self.tensor(shape, layout=self.choice([*["contiguous"] * 3, "channels last"]))

    def labels(self, count: int, kinds: int) -> Tensor:
        """Even, or by a power law."""
        power = self.pick("skew", [1, 3])
        self.notes.append(f"{count} labels of {kinds}")
        return (torch.rand(count, dtype=torch.float64) ** power * kinds).long()

    def dim(self, x: Tensor) -> int:
        return self.pick("dim", [x.dim() - 1, self.randrange(x.dim())])
