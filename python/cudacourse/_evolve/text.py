"""Simplifies a program's values, and writes it out as in docs/evolve-programs.md."""

from collections.abc import Hashable, Sequence
from functools import reduce

import torch

from cudacourse._evolve.graph import Unfusable, ancestors
from cudacourse._evolve.layout import Axis, Layout
from cudacourse._evolve.tensors import Declared
from cudacourse._evolve.values import Value

ROLES = ("state", "points", "constant", "per_step", "output")
_AT_POINTS = ("listed", "last", "sum")


class Simplifier:
    """Makes equal values one, and drops shifts and choices that change nothing."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.known: dict[Hashable, Value] = {}
        # The axes along which each value varies.
        self.axes: dict[Value, frozenset[Axis]] = {}

    def run(self, results: Sequence[Declared]) -> None:
        simple: dict[Value, Value] = {}
        for value in ancestors(value for result in results for value in result.values):
            simple[value] = self._simple(value, [simple[x] for x in value.operands])
        for result in results:
            result.values = [simple[value] for value in result.values]
            own = {*result.lengths, *(self.layout.batch if result.batched else ())}
            if not (result.points or all(self.axes[value] <= own for value in result.values)):
                raise Unfusable("a result of the step lacks an axis along which it is computed")

    def _simple(self, value: Value, operands: list[Value]) -> Value:
        match value.operation, operands:
            case "later", [x]:
                return x
            case "shift", [x]:
                return self._shift(x, value.detail)
            case "inside", _:
                return self._inside(*value.detail[:2])
            case "where", [_, a, b] if a is b or self._pads_itself(value.operands[0], a, b):
                return a
        return self._make(value.operation, value.dtype, operands, value.detail)

    def _make(
        self, operation: str, dtype: torch.dtype, operands: Sequence[Value], detail: Hashable = None
    ) -> Value:
        key = (operation, dtype, *operands, detail)
        if key not in self.known:
            value = self.known[key] = Value(operation, dtype, tuple(operands), detail)
            self.axes[value] = frozenset(self._own_axes(value)).union(
                *(self.axes[x] for x in operands)
            )
        return self.known[key]

    def _own_axes(self, value: Value) -> Sequence[Axis]:
        if value.operation == "tensor":
            return [*value.detail[0].lengths, *self.layout.batch * value.detail[0].batched]
        if value.operation in _AT_POINTS:
            return [*self.layout.batch, *self.layout.grid]
        return value.detail[:1] if value.operation == "inside" else ()

    def _unshifted(self, x: Value) -> tuple[Value, dict[Axis, int]]:
        if x.operation == "shift":
            return x.operands[0], dict(zip(self.layout.grid, x.detail, strict=True))
        return x, dict.fromkeys(self.layout.grid, 0)

    def _shift(self, x: Value, by: dict[Axis, int]) -> Value:
        x, before = self._unshifted(x)
        offsets = [
            a.wrapped(n + by.get(a, 0)) if a in self.axes[x] else 0 for a, n in before.items()
        ]
        return self._make("shift", x.dtype, [x], tuple(offsets)) if any(offsets) else x

    def _inside(self, axis: Axis, span: range) -> Value:
        start = span.start % axis.size if axis.ring else span.start
        bounds = [(start, start + len(span))]
        if axis.ring and start + len(span) > axis.size:
            bounds = [(start, axis.size), (0, start + len(span) - axis.size)]
        tests = (self._make("inside", torch.bool, [], (axis, *pair)) for pair in bounds)
        return reduce(lambda a, b: self._make("or", torch.bool, [a, b]), tests)

    def _pads_itself(self, condition: Value, x: Value, zero: Value) -> bool:
        """Whether `x` is beyond the ends of a tensor, and so is 0, wherever the condition fails."""
        x, offsets = self._unshifted(x)
        if (condition.operation, x.operation, zero.operation) != ("inside", "tensor", "number"):
            return False
        (axis, span, used), lengths = condition.detail, x.detail[0].lengths
        if zero.detail[1] not in ("0", "0.0", "False") or axis.ring or axis not in lengths:
            return False
        first, last = -offsets[axis], lengths[axis] - offsets[axis]
        return bool(max(first, used.start) >= span.start and min(last, used.stop) <= span.stop)


def _dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _from_end(axis: Axis, position: int) -> str:
    return axis.name if position == axis.size else f"{axis.name}{position - axis.size:+}"


def _bound(axis: Axis, position: int) -> str:
    """From the nearer end, and from the start about the middle, so that sizes share a text."""
    return _from_end(axis, position) if position > 0.6 * axis.size else str(position)


def write(
    layout: Layout, results: Sequence[Declared], has_gradient: bool
) -> tuple[str, list[Declared]]:
    """The text that sets those tensors, and all the tensors that it declares, in order."""
    Simplifier(layout).run(results)
    values = ancestors(value for result in results for value in result.values)
    read = [v.detail[0] for v in values if v.operation == "tensor"]
    read += [v.detail for v in values if v.operation in _AT_POINTS]
    used = ancestors([*results, *read], lambda tensor: [tensor.points] if tensor.points else [])
    tensors = sorted(used, key=lambda tensor: ROLES.index(tensor.role))
    names = {tensor: f"{tensor.role}{k}" for k, tensor in enumerate(tensors)}

    def channel(tensor: Declared, k: int) -> str:
        return f"{names[tensor]}[{k}]" if tensor.channels != 1 else names[tensor]

    lines = ["evolve 1", "grid " + " ".join(axis.name for axis in layout.grid)]
    if rings := [axis.name for axis in layout.grid if axis.ring]:
        lines.append("periodic " + " ".join(rings))
    lines += [] if has_gradient else ["no_gradient"]
    for tensor in tensors:
        line = [tensor.role, channel(tensor, tensor.channels)]
        line += [_dtype(tensor.dtype)] * (tensor.role != "points") + ["batch"] * tensor.batched
        line += [_from_end(axis, length) for axis, length in tensor.lengths.items()]
        lines.append(" ".join([*line, names[tensor.points]] if tensor.points else line))

    words: dict[Value, str] = {}

    def define(value: Value, *definition: object) -> str:
        words[value] = f"v{len(words)}"
        lines.append(" ".join(map(str, [words[value], "=", value.operation, *definition])))
        return words[value]

    def word(value: Value, typed: bool = False) -> str:
        """A number may be written in place if another operand gives its dtype."""
        if value.operation == "tensor":
            return channel(*value.detail)
        if value.operation != "number":
            return words[value]
        digits = repr(value.number).lower()
        return digits if typed else words.get(value) or define(value, _dtype(value.dtype), digits)

    for value in values:
        peers = value.operands[value.operation == "where" :]
        typed = any(x.operation != "number" for x in peers)
        operands = [word(x, typed and x in peers and x.dtype != torch.bool) for x in value.operands]
        match value.operation:
            case "number" | "tensor":
                pass
            case "shift":
                define(value, *operands, *value.detail)
            case "inside":
                axis, *bounds = value.detail
                define(value, axis.name, *(_bound(axis, position) for position in bounds))
            case "cast":
                define(value, _dtype(value.detail), *operands)
            case _:
                define(value, *([names[value.detail]] if value.detail else operands))
    sets = [f"set {channel(r, k)} {word(v)}" for r in results for k, v in enumerate(r.values)]
    return "\n".join([*lines, *sets, ""]), tensors
