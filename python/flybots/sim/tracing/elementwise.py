"""NumPy's elementwise functions, in the few operations that the core has."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from flybots.sim.tracing.graph import Node, Value, apply

sqrt, exp, log, floor, atan2, select, less, absolute, least, most = (
    functools.partial(apply, name)
    for name in ["sqrt", "exp", "log", "floor", "atan2", "select", "less", "abs", "min", "max"]
)


def divide(a: Value, b: Value) -> Value:
    return apply("divide", a, b)


def negation(truth: Value) -> Value:
    return 1.0 - truth


def is_nonzero(x: Value) -> Value:
    return negation(apply("equal", x, 0.0))


def truncate(x: Value) -> Value:
    return select(less(x, 0.0), -floor(-x), floor(x))


def _power(x: Value, exponent: Value) -> Value:
    if isinstance(exponent, Node) or abs(exponent) > 16 or (2 * exponent) % 1:
        return exp(exponent * log(x))
    if exponent < 0:
        return divide(1.0, _power(x, -exponent))
    return math.prod([x] * int(exponent), start=sqrt(x) if exponent % 1 else 1.0)


def _other_side(x: Value) -> Value:
    """Rounding may take a sine or a cosine just past 1."""
    return sqrt(most(1.0 - x * x, 0.0))


def _round(x: Value) -> Value:
    """Halves go to the even number."""
    up = floor(x + 0.5)
    return select(apply("equal", up, x + 0.5), 2.0 * floor(0.5 * up), up)


def _log_add_exp(a: Value, b: Value) -> Value:
    return most(a, b) + log(1.0 + exp(-absolute(a - b)))


_SAME = "sqrt exp log tanh cos sin floor less less_equal equal divide"
FUNCTIONS: dict[Any, Callable[..., Value]] = {
    **{getattr(np, name): functools.partial(apply, name) for name in _SAME.split()},
    **dict.fromkeys([np.minimum, np.fmin], least),
    **dict.fromkeys([np.maximum, np.fmax], most),
    **dict.fromkeys([np.absolute, np.fabs], absolute),
    **dict.fromkeys([np.power, np.float_power], _power),
    **dict.fromkeys([np.radians, np.deg2rad], lambda x: x * (math.pi / 180)),
    **dict.fromkeys([np.degrees, np.rad2deg], lambda x: x * (180 / math.pi)),
    **dict.fromkeys([np.isnan, np.isinf], lambda x: 0.0),  # a drone with such a state has ended
    np.isfinite: lambda x: 1.0,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.reciprocal: lambda x: divide(1.0, x),
    np.square: lambda x: x * x,
    np.hypot: lambda a, b: sqrt(a * a + b * b),
    np.sign: lambda x: less(0.0, x) - less(x, 0.0),
    np.copysign: lambda a, b: select(less(b, 0.0), -absolute(a), absolute(a)),
    np.heaviside: lambda x, at_zero: select(x, less(0.0, x), at_zero),
    np.ceil: lambda x: -floor(-x),
    np.trunc: truncate,
    np.rint: _round,
    np.floor_divide: lambda a, b: floor(_exact_quotient(a, b)),
    np.remainder: lambda a, b: a - b * floor(_exact_quotient(a, b)),
    np.fmod: lambda a, b: a - b * truncate(_exact_quotient(a, b)),
    np.exp2: lambda x: exp(x * math.log(2)),
    np.expm1: lambda x: exp(x) - 1.0,
    np.log1p: lambda x: log(1.0 + x),
    np.log2: lambda x: log(x) / math.log(2),
    np.log10: lambda x: log(x) / math.log(10),
    np.logaddexp: _log_add_exp,
    np.tan: lambda x: divide(apply("sin", x), apply("cos", x)),
    np.sinh: lambda x: (exp(x) - exp(-x)) / 2,
    np.cosh: lambda x: (exp(x) + exp(-x)) / 2,
    np.arctan2: atan2,
    np.arctan: lambda x: atan2(x, 1.0),
    np.arcsin: lambda x: atan2(x, _other_side(x)),
    np.arccos: lambda x: atan2(_other_side(x), x),
    np.greater: lambda a, b: less(b, a),
    np.greater_equal: lambda a, b: apply("less_equal", b, a),
    np.not_equal: lambda a, b: negation(apply("equal", a, b)),
}
LOGIC: dict[Any, Callable[..., Value]] = {
    **dict.fromkeys([np.logical_and, np.bitwise_and, np.multiply, np.minimum], least),
    **dict.fromkeys([np.logical_or, np.bitwise_or, np.add, np.maximum], most),
    **dict.fromkeys([np.logical_xor, np.bitwise_xor], lambda a, b: absolute(a - b)),
    **dict.fromkeys([np.logical_not, np.invert], negation),
}
"""What these do where their result is a truth."""


def _exact_quotient(a: Value, b: Value) -> Value:
    """A product with the reciprocal could fall just short of a whole number."""
    nodes = [one for one in (a, b) if isinstance(one, Node)]
    return nodes[0].graph.add("divide", a, b) if nodes else divide(a, b)
