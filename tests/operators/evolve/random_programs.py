"""Seeded program texts that use all of the format, also in ways that the tracer never writes.

Their values are whole numbers that every dtype of a program holds, so results are exact.
"""

import random
from dataclasses import dataclass

import torch

LONGEST = {1: [700], 2: [60, 300], 3: [14, 45, 90]}
DTYPES = ["uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


@dataclass
class Value:
    name: str
    varies: frozenset


class RandomProgram:
    AT_POINTS = ("last", "sum")
    JOINS = ("add", "add", "sub", "maximum", "minimum")
    POINTS = (0, 1, 3, 40, 40, 9000)
    COMPARES = 0.3  # the share of the values

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.axes = ["z", "y", "x"][-(1 + seed % 3) :]
        lengths = LONGEST[len(self.axes)]
        self.sizes = {
            axis: rng.choice(
                [rng.randint(2, 5), rng.randint(n // 2, n), rng.randint(n // 8, n // 4) * 4]
            )
            for axis, n in zip(self.axes, lengths, strict=True)
        }
        self.dims = ["batch"] * (rng.random() < 0.3) + self.axes
        self.sizes["batch"] = 2
        self.periodic = [axis for axis in self.axes if rng.random() < 0.3]
        self.steps = rng.randint(1, 19 if len(self.axes) < 3 else 7)
        self.dtype, self.stored = self.choose_dtypes()
        self.lines = [
            "evolve 1",
            "grid " + " ".join(self.axes),
            "periodic " + " ".join(self.periodic),
        ]
        self.tensors = {"state": [], "constant": [], "per_step": []}
        self.every, self.values, self.targets = [], [], []

        self.declare("state", self.dims, same_size=True)
        for role in ("state", "constant", "per_step", "output"):
            for _ in range(rng.randint(0, 2)):
                self.declare(role, [d for d in self.dims if rng.random() < 0.75])
        if rng.random() < 0.5:
            self.add_points()
        for _ in range(rng.randint(3, 12)):
            self.compute()
        for target in self.targets:
            self.set(*target)

    def choose_dtypes(self):
        """That of the values, and those that tensors may have."""
        dtype = self.rng.choice(["uint8", "int32", "int64", "float32", "float64"])
        return dtype, ["uint8"] * 3 + ["bool"] if dtype == "uint8" else DTYPES + [dtype] * 9

    def run(self, device, **options):
        text = "\n".join(self.lines)
        lists = ([x.to(device) for x in tensors] for tensors in self.tensors.values())
        return torch.ops.cudacourse.evolve(
            text, *lists, steps=self.steps, every=self.every, **options
        )

    def define(self, *words):
        self.lines.append(f"v{len(self.lines)} = " + " ".join(map(str, words)))
        return f"v{len(self.lines) - 1}"

    def declare(self, role, dims, same_size=False, points=None):
        """Returns the operands of its channels."""
        rng, name = self.rng, f"t{len(self.lines)}"
        dtype, channels = rng.choice(self.stored), rng.choice([0, 0, 0, 2])
        fixed = self.dims if same_size else ["batch", *self.periodic]
        excess = {d: 0 if d in fixed else rng.choice([0, 0, 0, -1, 1, 4]) for d in dims}
        words = points[:1] if points else [f"{d}{e:+}" if e else d for d, e in excess.items()]
        self.lines.append(" ".join([role, f"{name}[2]" if channels else name, dtype, *words]))
        shape = [self.sizes[d] + e for d, e in excess.items()] + [*(points or [])[1:]]
        shape[int("batch" in dims) : int("batch" in dims)] = [channels] if channels else []
        operands = [f"{name}[0]", f"{name}[1]"] if channels else [name]
        if role in ("state", "output"):
            self.targets += [(o, dtype, frozenset(self.dims if points else dims)) for o in operands]
        if role == "output":
            self.every.append(rng.choice([1, 1, 2, 5]))
            return
        shape = [self.steps, *shape] if role == "per_step" else shape
        tensor = torch.randint(64, shape, generator=self.generator)
        self.tensors[role].append(tensor.to(getattr(torch, dtype)))
        for operand in operands:
            read = (
                self.define("last" if dtype == "bool" else rng.choice(self.AT_POINTS), operand)
                if points
                else operand
            )
            varies = frozenset(self.dims if points else dims)
            self.values.append(Value(self.define("cast", self.dtype, read), varies))

    def add_points(self):
        count = self.rng.choice(self.POINTS)
        sizes = torch.tensor([self.sizes[d] for d in self.dims])[:, None]
        points = (torch.rand(len(sizes), count, generator=self.generator) * sizes).long()
        self.lines.append("points p")
        self.tensors["constant"].append(torch.cat([points, points[:, :2]], 1))
        count = self.tensors["constant"][-1].shape[1]
        for role in (self.rng.choice(["constant", "per_step"]), "output"):
            self.declare(role, [], points=("p", count))
        chosen = self.define(
            "where", self.define("listed", "p"), self.values[-1].name, self.values[0].name
        )
        self.values.append(Value(chosen, frozenset(self.dims)))

    def neighbour(self, value):
        offsets = [self.rng.choice([0, 0, 0, 0, -1, 1, -1, 1, -2, 3]) for _ in self.axes]
        return self.define("shift", value.name, *offsets)

    def compute(self):
        rng = self.rng
        a, b = rng.choice(self.values), rng.choice(self.values[-3:])
        varies = a.varies | b.varies
        first, second = self.neighbour(a), self.neighbour(b) if rng.random() < 0.3 else b.name
        if rng.random() < 0.3:
            axis = rng.choice(self.axes)
            begin, end = rng.choice(
                [(0, 1), (1, f"{axis}-1"), (f"{axis}-2", axis), (-3, 7), (0, axis)]
            )
            name = self.define("where", self.define("inside", axis, begin, end), first, second)
            varies |= {axis}
        elif rng.random() < self.COMPARES:
            test = self.define(rng.choice(["eq", "ne", "lt", "le", "gt", "ge"]), first, b.name)
            other = self.define("not", self.define("cast", "bool", a.name))
            test = self.define(rng.choice(["and", "or", "xor"]), test, other)
            name = self.define("where", test, second, self.define("cast", self.dtype, other))
        else:
            scaled = self.define("mul", first, rng.randint(1, 3))
            name = self.define(rng.choice(self.JOINS), scaled, second)
        self.values.append(Value(name, varies))

    def set(self, operand, dtype, dims):
        """To the sum of the latest values that it can hold."""
        allowed = [value.name for value in self.values if value.varies <= dims]
        total = self.define("number", self.dtype, self.rng.randint(1, 9))
        for name in allowed[-self.rng.randint(1, 3) :]:
            total = self.define("add", total, name)
        self.lines.append(f"set {operand} {self.bounded(total, dtype)}")

    def bounded(self, value, dtype):
        if self.dtype.startswith("float"):
            value = self.define("cast", "int32", value)
        return self.define("cast", dtype, self.define("and", value, 63))


class SmoothProgram(RandomProgram):
    """It has a gradient everywhere, and its values are not whole numbers."""

    AT_POINTS, JOINS, POINTS, COMPARES = ("sum",), ("add", "sub", "mul"), (0, 1, 3, 40), 0

    def __init__(self, seed):
        super().__init__(seed)
        self.steps = min(self.steps, 7)
        for tensors in self.tensors.values():
            tensors[:] = [x / 64 if x.is_floating_point() else x for x in tensors]
        self.inputs = [x for xs in self.tensors.values() for x in xs if x.is_floating_point()]

    def choose_dtypes(self):
        return "float64", ["float64"]

    def define(self, *words):
        """Products of products would be too steep for differences to follow."""
        name = super().define(*words)
        return super().define("atan", name) if words[0] == "mul" else name

    def bounded(self, value, dtype):
        return self.define("atan", self.define("div", value, 8))

    def loss(self, device="cpu", **options):
        generator = torch.Generator().manual_seed(0)
        results = [x.cpu() for x in self.run(device, **options)]
        return sum((x * torch.rand(x.shape, generator=generator)).sum() for x in results)

    def gradients(self, device="cpu", **options):
        inputs = [x.requires_grad_() for x in self.inputs]
        return torch.autograd.grad(self.loss(device, **options), inputs, materialize_grads=True)
