"""Torch's pointwise operators, as formulas on values that already have the dtype to compute in."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch

from cudacourse._evolve.graph import Node, Unfusable
from cudacourse._evolve.ties import extreme, share_of_first
from cudacourse._evolve.values import (
    COMPARISONS,
    INTEGERS,
    Value,
    apply,
    cast,
    number,
    promote,
    stored_number,
    surrogate,
    where,
)

Formula = Callable[..., Value]


def _on_floats(operation: str, *operands: Value) -> Value:
    if not operands[0].dtype.is_floating_point:
        raise Unfusable("is fused only for floats")
    return apply(operation, *operands)


def _rounding(operation: str, x: Value, decimals: Value | None = None) -> Value:
    if decimals is not None:
        raise Unfusable("rounds to decimals")
    return apply(operation, x) if x.dtype.is_floating_point else x


def _dividing(operation: str, a: Value, b: Value) -> Value:
    if not (a.dtype.is_floating_point or b.number):
        raise Unfusable("divides integers by a tensor, which may hold a zero")
    return apply(operation, a, b)


def _divide(a: Value, b: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return _on_floats("div", a, b)
    if rounding_mode == "floor":
        return _dividing("floor_divide", a, b)
    return _rounding("trunc", _dividing("div", a, b))


def power(x: Value, exponent: Value) -> Value:
    n = exponent.number
    if n in (0.5, -0.5):
        return apply("sqrt" if n == 0.5 else "rsqrt", x)
    if n is None or n not in range(-4 if x.dtype.is_floating_point else 0, 9):
        return _on_floats("pow", x, exponent)
    product = reduce(Value.__mul__, [x] * abs(int(n))) if n else number(1, x.dtype)
    return 1 / product if n < 0 else product


def _scaled(x: Value, factor: Value | None) -> Value:
    return x if factor is None else x * factor


def _clamp(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    for operation, bound in (("maximum", low), ("minimum", high)):
        if bound is not None:
            x = extreme(operation, x, bound, share_of_first("clamp", bound.number is not None))
    return x


def _hardtanh(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = extreme("maximum", x, low or number(-1, x.dtype), 0)
    return extreme("minimum", x, high or number(1, x.dtype), 0)


def _lerp(a: Value, b: Value, weight: Value) -> Value:
    near_a = apply("abs", weight) < 0.5
    return where(near_a, a + weight * (b - a), b - (b - a) * apply("sub", 1, weight))


def _sign(x: Value) -> Value:
    return x if x.dtype == torch.bool else cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def _sigmoid(x: Value) -> Value:
    return 1 / (apply("exp", -x) + 1)


def _softplus(x: Value, beta: Value | float = 1, threshold: Value | float = 20) -> Value:
    return where(x * beta > threshold, x, apply("log1p", apply("exp", x * beta)) / beta)


def _gelu(x: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        return x * 0.5 * (apply("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (apply("erf", x * math.sqrt(0.5)) + 1)


def _elu(
    x: Value, alpha: Value | float = 1, scale: Value | float = 1, inner: Value | float = 1
) -> Value:
    return where(x > 0, x, apply("expm1", x * inner) * alpha) * scale


def _log_add_exp(a: Value, b: Value) -> Value:
    gap = where(apply("eq", a, b), 0, apply("abs", a - b))
    return apply("maximum", a, b) + apply("log1p", apply("exp", -gap))


def _is_nan(x: Value) -> Value:
    return apply("ne", x, x)


def _is_infinite(x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return number(False, torch.bool)
    return apply("eq", apply("abs", x), math.inf)


def _nan_to_num(
    dtype: torch.dtype,
    x: Value,
    nan: Value | None = None,
    high: Value | None = None,
    low: Value | None = None,
) -> Value:
    if not dtype.is_floating_point:
        return x
    limits = torch.finfo(dtype)
    end = where(x > 0, high or number(limits.max, dtype), low or number(limits.min, dtype))
    return where(_is_nan(x), nan or 0, where(_is_infinite(x), end, x))


def _ignoring_nan(operation: str, a: Value, b: Value) -> Value:
    either = extreme(operation, a, b, share_of_first("fmax"))
    return where(_is_nan(a), b, where(_is_nan(b), a, either))


def _xlogy(x: Value, y: Value) -> Value:
    product, is_zero = x * apply("log", y), apply("eq", x, 0)
    value = where(is_zero & apply("eq", y, y), 0, product)
    return surrogate(value, where(y > 0, product, value))


_FOR_FLOATS = (
    "sqrt rsqrt hypot copysign exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan "
    "atan2 sinh cosh tanh asinh acosh atanh erf erfc"
)
_LOGIC = ("and", "or", "xor", "not")
FORMULAS: dict[str, Formula] = {
    **{name: partial(apply, name) for name in (*COMPARISONS, "mul", "neg", "minimum", "maximum")},
    **{name: partial(_on_floats, name) for name in _FOR_FLOATS.split()},
    **{name: partial(_rounding, name) for name in ("floor", "ceil", "trunc", "round")},
    **{name: partial(_dividing, name) for name in ("floor_divide", "fmod", "remainder")},
    **{
        f"{kind}_{name}": partial(apply, name) for name in _LOGIC for kind in ("bitwise", "logical")
    },
    **dict.fromkeys(
        ["bitwise_left_shift", "__lshift__", "__ilshift__"], partial(apply, "left_shift")
    ),
    **dict.fromkeys(
        ["bitwise_right_shift", "__rshift__", "__irshift__"], partial(apply, "right_shift")
    ),
    "abs": lambda x: x if x.dtype == torch.bool else apply("abs", x),
    "add": lambda a, b, alpha=None: a + _scaled(b, alpha),
    "sub": lambda a, b, alpha=None: a - _scaled(b, alpha),
    "rsub": lambda a, b, alpha=None: b - _scaled(a, alpha),
    "addcmul": lambda x, a, b, value=None: x + _scaled(a, value) * b,
    "addcdiv": lambda x, a, b, value=None: x + _scaled(a, value) / b,
    "div": _divide,
    "reciprocal": lambda x: _divide(number(1, x.dtype), x),
    "pow": power,
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "hardtanh": _hardtanh,
    "fmin": partial(_ignoring_nan, "minimum"),
    "fmax": partial(_ignoring_nan, "maximum"),
    "lerp": _lerp,
    "sign": _sign,
    "sgn": _sign,
    "heaviside": lambda x, at_zero: where(apply("eq", x, 0), at_zero, cast(x > 0, x.dtype)),
    "frac": lambda x: x - apply("trunc", x),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "sinc": lambda x: where(apply("eq", x, 0), 1, apply("sin", x * math.pi) / (x * math.pi)),
    "xlogy": _xlogy,
    "logaddexp": _log_add_exp,
    "isnan": _is_nan,
    "isinf": _is_infinite,
    "relu": lambda x: extreme("maximum", x, number(0, x.dtype), 0),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "threshold": lambda x, threshold, value: where(apply("le", x, threshold), value, x),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": _softplus,
    "gelu": _gelu,
    "elu": _elu,
    "nan_to_num": _nan_to_num,
}
# These give bool, whatever they compute in.
PREDICATES = (*COMPARISONS, "isnan", "isinf")
# These first convert a number to the tensors' dtype. The others keep float32 beside a half type.
_STORING = (*COMPARISONS, "masked_fill")
# These wrap a number that is out of range. What the others do depends on the release of torch.
_WRAPPING = ("add", "sub", "rsub", "mul", "bitwise_and", "bitwise_or", "bitwise_xor")


def formula(
    name: str, arguments: dict[str, Any], common: torch.dtype, result: torch.dtype
) -> Formula:
    """The operator as a function of its tensors' values, which it converts to `common`."""
    function = partial(_nan_to_num, common) if name == "nan_to_num" else FORMULAS[name]
    common = torch.bool if name.startswith("logical") else common
    fixed = {}
    for key, x in arguments.items():
        if isinstance(x, complex):
            raise Unfusable("takes a complex number")
        if isinstance(x, int | float):
            fixed[key] = (stored_number if name in _STORING else number)(x, common, object())
            if common in INTEGERS and fixed[key].number != x and name not in _WRAPPING:
                raise Unfusable(f"takes {x}, which {common} cannot hold")

    def compute(*values: Value) -> Value:
        tensors = iter(values)
        operands = [
            promote(next(tensors), torch.bool if key in ("condition", "mask") else common)
            if isinstance(x, Node)
            else fixed.get(key, x)
            for key, x in arguments.items()
        ]
        return promote(function(*operands), result)

    return compute


def mapped(function: Formula, dtype: torch.dtype, *operands: Node) -> Node:
    """A part of a composite, whose operands are promoted to `dtype` and broadcast."""

    def compute(*values: Value) -> Value:
        return function(*(promote(value, dtype) for value in values))

    shape = broadcast([x.shape for x in operands])
    return Node("map", shape, dtype, operands[0].device, operands, compute)


def broadcast(shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
    """As torch.broadcast_shapes, whose first call spends seconds on imports."""
    return tuple(
        next((shape[d] for shape in shapes if len(shape) >= -d and shape[d] != 1), 1)
        for d in range(-max(map(len, shapes)), 0)
    )


def converted(x: Node, dtype: torch.dtype, device: torch.device) -> Node:
    if (x.dtype, x.device) == (dtype, device):
        return x

    def compute(value: Value) -> Value:
        return value if x.dtype == dtype else cast(value, dtype)

    def run(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(device, dtype)

    known = x.known if dtype == torch.int64 else None
    return Node("map", x.shape, dtype, device, (x,), compute, run, (dtype, device), known=known)


def filled(x: float, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Node:
    def run() -> torch.Tensor:
        return torch.full((), x, dtype=dtype, device=device).expand(shape)

    value = number(0, dtype) if repr(x) == "0" else stored_number(x, dtype)
    return Node("fill", shape, dtype, device, (), value, run, (x, shape, dtype))
