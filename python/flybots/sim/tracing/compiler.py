"""Lays expressions out as the core's programs. `api/script.hpp` in the core has their form."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from flybots._core_baseline import OPERATIONS
from flybots.sim.tracing.graph import (
    Graph,
    Node,
    Port,
    Value,
    ancestors,
    gradients,
    identity,
    ports_of,
)


class Code(NamedTuple):
    constants: list[float]
    steps: list[tuple[int, ...]]
    results: list[int]


class Program(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    forward: Code
    backward: Code
    differentiated: list[int]


def compile_program(
    graph: Graph, outputs: Mapping[Port, Value], varies: Callable[[Port], bool]
) -> Program:
    """`varies` names the inputs that have a gradient."""
    inputs = ports_of(outputs.values())
    seeds = [Port("gradient", 0, i) for i in range(len(outputs))]
    found = gradients(zip(outputs.values(), map(graph.read, seeds), strict=True), varies)
    return Program(
        inputs,
        list(outputs),
        _code(inputs, list(outputs.values())),
        _code(inputs + seeds, list(found.values())),
        [inputs.index(port) for port in found],
    )


def _code(arguments: Sequence[Port], results: Sequence[Value]) -> Code:
    """A register is used again once its value has had its last use, so that few are in cache."""
    nodes = ancestors(results)
    steps = _fused([node for node in nodes if node.operation != "read"], results)
    used = [*results, *(one for _, _, operands in steps for one in operands)]
    constants = list(dict.fromkeys(float(one) for one in used if not isinstance(one, Node)))
    places = {port: place for place, port in enumerate(arguments)}
    registers = {identity(n): places[n.operands[0]] for n in nodes if n.operation == "read"}
    registers |= {value: len(arguments) + i for i, value in enumerate(constants)}
    size, uses_left = len(arguments) + len(constants), collections.Counter(map(identity, used))
    free: list[int] = []
    lines = []
    for node, operation, operands in steps:
        keys = [identity(one) for one in operands]
        uses_left.subtract(keys)
        free += [registers[key] for key in set(keys) if not uses_left[key]]
        if not free:
            free, size = [size], size + 1
        registers[identity(node)] = free.pop()
        sources = [registers[key] for key in keys] + [0, 0]
        lines.append((OPERATIONS.index(operation), registers[identity(node)], *sources[:3]))
    return Code(constants, lines, [registers[identity(one)] for one in results])


def _fused(nodes: list[Node], results: Sequence[Value]) -> list[tuple[Node, str, Sequence[Any]]]:
    """Each node with its operation and operands. A product that only one sum uses joins that."""
    uses = collections.Counter(identity(x) for node in nodes for x in node.operands)
    uses.update(map(identity, results))
    steps = {node.order: (node, node.operation, node.operands) for node in nodes}
    for node in nodes:
        if node.operation == "stop_gradient":
            steps[node.order] = node, "add", (*node.operands, 0.0)
        for product, other in (node.operands, node.operands[::-1]) * (node.operation == "add"):
            is_product = isinstance(product, Node) and product.operation == "multiply"
            if is_product and uses[identity(product)] == 1:
                del steps[product.order]
                steps[node.order] = node, "multiply_add", (*product.operands, other)
                break
    return list(steps.values())
