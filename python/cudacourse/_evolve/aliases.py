"""Turns writes to tensors and their views into new nodes."""

from dataclasses import dataclass

from cudacourse._evolve import views
from cudacourse._evolve.graph import Node, Origin, View, ancestors, parts


@dataclass(eq=False)
class Memory:
    """What a tensor and its views hold at present."""

    node: Node
    # Whether it is the caller's.
    borrowed: bool = False
    written: Origin | None = None


@dataclass
class Alias:
    """A tensor, as the views that lead to it from its memory."""

    memory: Memory
    lenses: tuple[views.Lens, ...] = ()
    origin: Origin | None = None

    def through(self, lens: views.Lens, origin: Origin) -> "Alias":
        last = self.lenses[-1] if self.lenses else None
        if isinstance(last, View) and isinstance(lens, View):
            return Alias(self.memory, (*self.lenses[:-1], last.then(lens)), origin)
        return Alias(self.memory, (*self.lenses, lens), origin)

    def path(self) -> list[Node]:
        nodes = [self.memory.node]
        for lens in self.lenses:
            nodes.append(views.look(nodes[-1], lens))
        return nodes

    def read(self) -> Node:
        return stamped(self.path()[-1], self.origin)

    def write(self, new: Node, origin: Origin) -> None:
        for whole, lens in reversed(list(zip(self.path(), self.lenses, strict=False))):
            new = views.replace(whole, lens, new)
        self.memory.node, self.memory.written = stamped(new, origin), origin


def stamped(node: Node, origin: Origin | None) -> Node:
    """Gives that origin to the node, and to those behind it that have none."""
    for each in ancestors([node], lambda n: () if n.origin else (*parts(n), *n.operands)):
        each.origin = each.origin or origin
    return node
