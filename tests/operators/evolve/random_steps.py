"""Seeded random steps, as the source of a function in plain torch.

Every idiom keeps floats within [-1, 1] and never widens a difference, and conditions either come
from integers or choose between values that meet. So rounding errors only add up.
"""

import random

import torch
import torch.nn.functional as F
from equations import pad
from problems import Equation, Problem

POINTWISE = [
    "({a} + {b}) / 2",
    "0.3 * {a} - 0.6 * {b}",
    "{a} * {b} / 2",
    "torch.addcmul(0.5 * {a}, {b}, coefficient, value=0.25)",
    "torch.sub(0.5 * {a}, {b}, alpha=0.5)",
    "torch.lerp({a}, {b}, 0.25)",
    "{a} / (2 + {b} ** 2)",
    "torch.hypot({a}, {b}) / 1.5",
    "torch.where({a} > {b}, {a}, {b})",
    "torch.minimum({a}, -{b})",
    "{a}.clamp(-0.5, 0.25)",
    "{a}.abs() * -1",
    "{a}.pow(3) / 3",
    "torch.tanh({a})",
    "torch.sin({a} + clock)",
    "torch.exp({a} - 1)",
    "torch.log(2 + {a}) / 2",
    "torch.sqrt(1 + {a} ** 2) - 1",
    "torch.atan2({a}, 2 + {b}) / 2",
    "torch.sigmoid({a}) + F.leaky_relu({b}) / 4",
    "torch.where({mask}, {a}, {b})",
    "{a}.masked_fill({mask}, 0.5)",
    "{a} * {mask}",
    "0.5 * {a} + (count % 4).to({a}.dtype) / 8",
    "0.5 * {a} + 0.5 * profile",
    "gain * {a}",
    "0.75 * {a} + 0.25 * forcing",
]
MASKS = ["wall.expand_as(flag)", "~flag", "(wall ^ flag)", "(count > 50)", "(count & 1).bool()"]
INTEGER = [
    "count * 5 + flag",
    "(count >> 1) ^ (count << 2)",
    "count // 3 + count % 7",
    "torch.where(wall, count, 100 - count)",
    "count.clamp(10, 90) + 1",
]
INTEGER_TYPES = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
OTHER_ARGUMENTS = (
    "faces, stack, count, flag, clock, "  # state
    "coefficient, wall, profile, gain, sources, receivers, "  # constants
    "kick, forcing"  # per step
)


class Writer:
    """Each idiom is a method that gives the lines which make a new field `x` of `a` and `b`."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.rank = 1 + seed % 3
        self.dims = range(-self.rank, 0)
        self.rings = [d for d in self.dims if rng.random() < 0.4]
        self.profile_dim, self.integers = rng.choice(self.dims), rng.choice(INTEGER_TYPES)
        self.staggered_dim = rng.choice([d for d in self.dims if d not in self.rings] or [None])
        self.fields = [f"u{i}" for i in range(rng.randint(1, 3))]
        self.every = tuple(rng.choice([1, 1, 2, 5]) for _ in range(rng.randint(0, 2)))

    def at(self, dim, part):
        return f"[..., {part}{', :' * (-1 - dim)}]"

    def widths(self, dim, before, after):
        return [0, 0] * (-1 - dim) + [before, after]

    def pointwise(self, x, a, b, d):
        return f"{x} = " + self.rng.choice(POINTWISE).format(a=a, b=b, mask=self.rng.choice(MASKS))

    def neighbour(self, x, a, b, d):
        k = self.rng.choice([1, 1, 2])
        head, tail = self.at(d, f":{k}"), self.at(d, f"{k}:")
        forms = [
            f"F.pad({a}, {self.widths(d, 0, k)}, value=0.5){tail}",
            f"F.pad({a}, {self.widths(d, k, -k)})",
            f"torch.cat([{a}{head}, {a}{self.at(d, f':-{k}')}], {d})",
            f"torch.gradient({a}, dim={d})[0] / 2",
            f"torch.diff({a}, dim={d}, prepend={b}{self.at(d, ':1')}) / 2",
        ]
        if d in self.rings:
            forms += [f"{a}.roll({k}, {d})", f"{a}.roll(-{k}, {d})"] * 2
            forms += [f"torch.cat([{a}{tail}, {a}{head}], {d})"]
        return f"{x} = 0.75 * ({self.rng.choice(forms)}) + 0.25 * {b}"

    def padded(self, x, a, b, d):
        modes = ["constant", "reflect", "replicate"] + ["circular"] * (len(self.rings) == self.rank)
        parts = [", ".join(self.rng.choices([":-2", "1:-1", "2:"], k=self.rank)) for _ in range(2)]
        return f"""p = pad({a}, {self.rank}, {self.rng.choice(modes)!r})
            {x} = 0.5 * (p[..., {parts[0]}] - p[..., {parts[1]}])"""

    def assignment(self, x, a, b, d):
        inner, mask = self.at(d, "1:-1"), self.rng.choice(MASKS)
        forms = [
            f"{x}{inner} = ({b}{self.at(d, '2:')} + {x}{self.at(d, ':-2')}) / 2",
            f"{x}{inner} *= {b}{inner}.cos() / 2",
            f"{x}{self.at(d, 0)} = {x}{self.at(d, 1)}",
            f"{x}{self.at(d, -1)} = -{b}{self.at(d, -3)}",
            f"{x}{self.at(d, self.rng.choice([0, 2, -1, ':2', '-2:']))} = 0.25",
            f"{x}[{mask}] = gain",
            f"{x}[{mask}] *= 0.5",
            f"{x}[{mask}] = {b}[{mask}]",
        ]
        return "\n".join([f"{x} = {a}.clone()", *self.rng.sample(forms, 2)])

    def staggered(self, x, a, b, d):
        if (d := self.staggered_dim) is None:
            return self.neighbour(x, a, b, self.rings[0])
        return f"""faces{self.at(d, "1:-1")} *= 0.5
            faces{self.at(d, "1:-1")} += {a}.diff(dim={d}) / 4
            {x} = {b} / 2 + faces.diff(dim={d}) / 4"""

    def window(self, x, a, b, d):
        n, image = self.rank, f"{a}.reshape(-1, 1, *{a}.shape[-{self.rank}:])"
        forms = [f"F.conv{n}d({image}, kernel, padding=1)"]
        forms += [f"F.{kind}_pool{n}d({image}, 3, 1, 1)" for kind in ("max", "avg")]
        return f"{x} = {self.rng.choice(forms)}.reshape({a}.shape)"

    def channels(self, x, a, b, d):
        axes, dim = "zyx"[-self.rank :], -1 - self.rank
        forms = [
            f"torch.einsum('ij,...j{axes}->...i{axes}', mixing, stack)",
            f"torch.stack([{a}, *stack.unbind({dim})[:2]], {dim})",
            f"(stack{self.at(dim, [2, 0, 1])} + {b}.unsqueeze({dim})) / 2",
        ]
        joins = [f"sum({dim}) / 3", f"mean({dim})", f"amax({dim})", f"norm(dim={dim}) / 2"]
        return f"""stack = {self.rng.choice(forms)}
            {x} = ({a} + stack.{self.rng.choice([*joins, f"select({dim}, 1)"])}) / 2"""

    def points(self, x, a, b, d):
        return f"{x} = (0.5 * {a}).index_put(tuple(sources), kick / 8, accumulate=True)"

    def integer(self, x, a, b, d):
        moved = (
            f"count.roll(1, {d})" if d in self.rings else f"F.pad(count, {self.widths(d, 1, -1)})"
        )
        return f"""count = ({self.rng.choice(INTEGER)} + {moved}) % 101
            flag = flag ^ (count % 3 == 0)
            {x} = torch.where(flag, {a}, {b})"""

    def write(self):
        """The step's source. Each stage reads the one before it, and any other."""
        rng, values, lines = self.rng, list(self.fields), []
        idioms = [self.pointwise] * 4 + [self.neighbour] * 3 + [self.padded, self.assignment] * 2
        idioms += [self.staggered, self.window, self.channels, self.points, self.integer]
        for i in range(rng.randint(3, 12 - 2 * self.rank)):
            text = rng.choice(idioms)(
                f"x{i}", values[-1], rng.choice(values), rng.choice(self.dims)
            )
            lines += [line.strip() for line in text.splitlines()]
            values.append(f"x{i}")
        results = [values[-1], *rng.choices(values, k=len(self.fields) - 1)]
        seen = rng.choice(values)
        outputs = rng.sample([seen, f"{seen}[tuple(receivers)]", "count > 9"], len(self.every))
        results += ["faces", "stack", "count", "flag", "clock + 0.125", *outputs]
        head = f"def step({', '.join(self.fields)}, {OTHER_ARGUMENTS}):"
        return "\n    ".join([head, *lines, f"return {', '.join(results)}"])


def random_equation(seed):
    """Its name is its source. Whatever a step does not use passes through it unchanged."""
    writer = Writer(seed)
    source = writer.write()

    def make(g):
        kernel = g.uniform((1, 1, *[3] * g.rank), 0, 3.0**-g.rank)
        names = {"kernel": kernel, "mixing": g.uniform((3, 3), -0.33, 0.33)}
        names |= {"torch": torch, "F": F, "pad": pad}
        exec(source, names)
        faces = g.field(grow=[d == writer.staggered_dim for d in g.dims])
        state = *(g.field() for _ in writer.fields), faces, g.field(channels=[3])
        state += g.integers(101, writer.integers), g.integers(2, torch.bool), g.tensor(0.0)
        profile = g.uniform([g.shape[writer.profile_dim]] + [1] * (-1 - writer.profile_dim))
        constants = g.shared(), g.mask(0.3), profile, g.tensor(0.75), g.points(4), g.points(9)
        return Problem(names["step"], state, constants, (g.series(4), g.series()), writer.every)

    return Equation(source, make, writer.rank, least=3)
