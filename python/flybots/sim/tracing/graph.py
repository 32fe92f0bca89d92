"""Expressions over single numbers: their simplification, their gradients and their code."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

MAX_NODES = 50_000
BRANCHES = "branches on a drone's value; compute both sides, and choose with np.where"


class Untraceable(Exception):
    """Its message says what the code does, and the way forward."""


class Port(NamedTuple):
    """One number of one drone of a world, in an array of the core's."""

    array: str
    seat: int
    place: int


class Node:
    """A number that differs from drone to drone. True is 1, and false is 0."""

    __slots__ = ("graph", "operands", "operation", "order")
    __hash__ = object.__hash__

    def __init__(self, graph: "Graph", operation: str, operands: tuple[Any, ...]) -> None:
        self.graph, self.operation, self.operands = graph, operation, operands
        self.order = len(graph.nodes)

    def __bool__(self, *_: Any) -> bool:
        raise Untraceable(BRANCHES)

    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __bool__

    # With these, NumPy's own products and sums work on arrays of nodes.
    def __add__(self, other: "Value") -> "Value":
        return apply("add", self, other)

    def __sub__(self, other: "Value") -> "Value":
        return apply("subtract", self, other)

    def __rsub__(self, other: "Value") -> "Value":
        return apply("subtract", other, self)

    def __mul__(self, other: "Value") -> "Value":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Value") -> "Value":
        return apply("divide", self, other)

    def __rtruediv__(self, other: "Value") -> "Value":
        return apply("divide", other, self)

    def __neg__(self) -> "Value":
        return apply("subtract", 0.0, self)

    __radd__, __rmul__ = __add__, __mul__


Value: TypeAlias = Node | float


class Graph:
    """The same operation on the same operands is the same node."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[Any, ...], Node] = {}

    def add(self, operation: str, *operands: Any) -> Node:
        key = (operation, *map(identity, operands))
        if key not in self.nodes:
            if len(self.nodes) > MAX_NODES:
                raise Untraceable(f"takes over {MAX_NODES:,} operations for each world")
            self.nodes[key] = Node(self, operation, operands)
        return self.nodes[key]

    def read(self, port: Port) -> Node:
        return self.add("read", port)


def identity(value: Any) -> Any:
    """What compares equal for equal values, as a node itself refuses to."""
    return (value.order,) if isinstance(value, Node) else value


_FOLDS: dict[str, Callable[..., Any]] = {
    "min": np.minimum,
    "max": np.maximum,
    "atan2": np.arctan2,
    "select": np.where,
    "stop_gradient": operator.pos,
}
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}


def apply(operation: str, *given: Any) -> Value:
    values = [one if isinstance(one, Node) else float(one) for one in given]
    nodes = [one for one in values if isinstance(one, Node)]
    if not nodes:
        return float((_FOLDS.get(operation) or getattr(np, operation))(*values))
    first, last = values[0], values[-1]
    if operation in ("add", "multiply") and not isinstance(first, Node):
        values = [first, last] = [last, first]
    if not isinstance(last, Node):
        if last == _NEUTRAL.get(operation):
            return first
        if operation == "multiply" and last == 0:
            return 0.0
        if operation == "divide" and last != 0:
            return first * (1 / last)
    if operation == "select" and not isinstance(first, Node):
        return values[1] if first else last
    if operation == "select" and identity(values[1]) == identity(last):
        return last
    if (operation == "subtract" and first is last) or (
        operation == "divide" and identity(first) == 0
    ):
        return 0.0
    return nodes[0].graph.add(operation, *values)


def ancestors(values: Iterable[Value]) -> list[Node]:
    """All nodes that these are computed from, themselves included, in the order of computing."""
    found: dict[int, Node] = {}
    waiting = list(values)
    while waiting:
        node = waiting.pop()
        if isinstance(node, Node) and node.order not in found:
            found[node.order] = node
            waiting += node.operands
    return [found[order] for order in sorted(found)]


def ports_of(values: Iterable[Value]) -> list[Port]:
    return [node.operands[0] for node in ancestors(values) if node.operation == "read"]


def substitute(value: Value, replace: Callable[[Node], Value | None]) -> Value:
    """The value with other nodes in place of those for which `replace` gives one."""
    new: dict[int, Value] = {}
    for node in ancestors([value]):
        given = replace(node)
        if given is None and node.operation != "read":
            operands = (new[one.order] if isinstance(one, Node) else one for one in node.operands)
            given = apply(node.operation, *operands)
        new[node.order] = node if given is None else given
    return new[value.order] if isinstance(value, Node) else value


def _inverse(x: Value) -> Value:
    """1 / x, but 0 at 0: there a norm is taken to be flat, and an unselected side stays finite."""
    return apply("select", x, apply("divide", 1.0, x), 0.0)


def _split(condition: Value, gradient: Value) -> tuple[Value, Value]:
    return apply("select", condition, gradient, 0.0), apply("select", condition, 0.0, gradient)


def _sign(x: Value) -> Value:
    return apply("less", 0.0, x) - apply("less", x, 0.0)


_PULL_BACKS: dict[str, Callable[..., Sequence[Value]]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g * _inverse(b), -(g * _inverse(b)) * (a * _inverse(b))),
    "min": lambda g, y, a, b: _split(apply("less_equal", a, b), g),
    "max": lambda g, y, a, b: _split(apply("less_equal", b, a), g),
    "select": lambda g, y, condition, a, b: (0.0, *_split(condition, g)),
    "abs": lambda g, y, a: (g * _sign(a),),
    "sqrt": lambda g, y, a: (apply("select", apply("less", 0.0, a), 0.5 * g / y, 0.0),),
    "exp": lambda g, y, a: (g * y,),
    "log": lambda g, y, a: (g * _inverse(a),),
    "tanh": lambda g, y, a: (g * (1.0 - y * y),),
    "cos": lambda g, y, a: (-g * apply("sin", a),),
    "sin": lambda g, y, a: (g * apply("cos", a),),
    "atan2": lambda g, y, a, b: [g * _inverse(a * a + b * b) * side for side in (b, -a)],
}
"""From the gradient g in a result y, and the operands, to the gradients in those."""


def gradients(
    seeds: Iterable[tuple[Value, Value]], varies: Callable[[Port], bool]
) -> dict[Port, Value]:
    """From the gradients in some values, those in the ports that `varies` names. None is zero."""
    seeds = list(seeds)
    nodes, active = ancestors(value for value, _ in seeds), set()
    for node in nodes:
        if node.operation == "read":
            is_active = varies(node.operands[0])
        else:
            operands = (one for one in node.operands if isinstance(one, Node))
            is_active = node.operation in _PULL_BACKS and any(x.order in active for x in operands)
        if is_active:
            active.add(node.order)
    sums: dict[int, Value] = {}

    def accumulate(pairs: Iterable[tuple[Value, Value]]) -> None:
        for value, part in pairs:
            if isinstance(value, Node) and value.order in active:
                sums[value.order] = sums.get(value.order, 0.0) + part

    accumulate(seeds)
    found = {}
    for node in reversed(nodes):
        if identity(gradient := sums.get(node.order, 0.0)) == 0:
            continue
        if node.operation == "read":
            found[node.operands[0]] = gradient
        else:
            parts = _PULL_BACKS[node.operation](gradient, node, *node.operands)
            accumulate(zip(node.operands, parts, strict=True))
    return found
