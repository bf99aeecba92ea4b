"""Rewrites a program's text for a slab: some rows of its first axis."""

from typing import NamedTuple

from cudacourse._evolve.text import ROLES


class Line(NamedTuple):
    """A tensor that the text declares."""

    role: str
    name: str
    # Each is "batch", an axis, the name of some points, or "" for steps and channels.
    dims: list[str]
    excess: int  # along the first axis


def _split(word: str) -> tuple[str, int]:
    """A size such as y-1."""
    return word[0], int(word[1:] or 0)


class Slabs:
    """It reads a traced text in its one-line form, with a `;` after each line."""

    def __init__(self, text: str) -> None:
        self._lines = [line.split() for line in text.split(";") if line.strip()]
        self.axis = self._lines[1][1]
        self.ring = self._lines[2][:2] == ["periodic", self.axis]
        self.tensors = [self._declared(words) for words in self._lines if words[0] in ROLES]
        # How far a step looks along the axis, either way.
        reaches: dict[str, int] = {}
        for name, _, operation, *operands in (w for w in self._lines if w[1:2] == ["="]):
            own = abs(int(operands[1])) if operation == "shift" else 0
            reaches[name] = own + max(reaches.get(operand, 0) for operand in operands)
        self.reach = max(reaches.values(), default=0)

    def _declared(self, words: list[str]) -> Line:
        role, name, sizes = words[0], words[1], words[3:]
        own = dict(_split(word) if word[0] in "zyx" else (word, 0) for word in sizes)
        dims = [*own]
        if "[" in name:
            dims.insert("batch" in own, "")
        rows = [""] * (role in ("per_step", "output"))
        return Line(role, name, rows + dims, own.get(self.axis, 0))

    def rows(self, excess: int, slab: range, size: int) -> range:
        """What a slab holds of a tensor. The slab at the grid's end also has any rows past that."""
        if self.ring:
            return slab
        return range(
            slab.start, size + excess if slab.stop == size else min(slab.stop, size + excess)
        )

    def laps(self, slab: range, size: int) -> range:
        """The positions at which the grid begins. A slab of a ring may go round it."""
        return range(slab.start // size * size, slab.stop, size) if self.ring else range(1)

    def text(self, slab: range, size: int) -> str:
        lines = []
        for words in self._lines:
            if words[0] == "periodic":
                words = [word for word in words if word != self.axis]
            elif words[0] in ROLES:
                words = [*words[:3], *(self._size(word, slab, size) for word in words[3:])]
            elif words[1:4] == ["=", "inside", self.axis]:
                lines += self._inside(words[0], words[4:], slab, size)
                continue
            lines.append(" ".join(words))
        return "\n".join(lines)

    def _size(self, word: str, slab: range, size: int) -> str:
        if word[0] != self.axis:
            return word
        return f"{self.axis}{len(self.rows(_split(word)[1], slab, size)) - len(slab):+}"

    def _inside(self, name: str, bounds: list[str], slab: range, size: int) -> list[str]:
        begin, end = (size + _split(b)[1] if b[0] == self.axis else int(b) for b in bounds)
        first, *others = (
            f"inside {self.axis} {begin + lap - slab.start} {end + lap - slab.start}"
            for lap in self.laps(slab, size)
        )
        lines = []
        for k, other in enumerate(others):
            lines += [f"{name}_a{k} = {first}", f"{name}_b{k} = {other}"]
            first = f"or {name}_a{k} {name}_b{k}"
        return [*lines, f"{name} = {first}"]
