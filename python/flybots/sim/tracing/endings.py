"""An ending has no gradient, so a barrier before each failure stands in for it in training."""

from collections.abc import Callable, Iterator

from flybots.sim.tracing.graph import Node, Port, Value, apply, gradients, identity, substitute

SOFTNESS = 0.08
"""Over which a barrier falls to 1/e, as a share of its threshold, or of 1 if that is less."""
_CERTAIN = 50.0  # softnesses


def barrier(ending: Value, varies: Callable[[Port], bool]) -> Value:
    """It is 1 where the ending begins to hold."""
    return apply("exp", apply("min", _depth(ending, varies), 1.0))


def is_failure(ending: Value, success: Value, reward: Value) -> bool:
    """Unless it tests what success does, or the reward rises when it holds."""
    tests = list(_tests(ending))
    if {_subject(*test) for test in tests} & {_subject(*test) for test in _tests(success)}:
        return False

    def reward_if(holds: bool) -> Value:
        truths = {node.order: float(is_true == holds) for node, is_true in tests}
        return substitute(reward, lambda n: 0.3 if n.operation == "read" else truths.get(n.order))

    return not reward_if(True) > reward_if(False)


def _is_negation(node: Node) -> bool:
    return node.operation == "subtract" and identity(node.operands[0]) == 1


def _tests(truth: Value, is_true: bool = True) -> Iterator[tuple[Node, bool]]:
    """The comparisons that a truth is made of, each with the outcome that makes it hold."""
    if not isinstance(truth, Node):
        return
    if _is_negation(truth):
        yield from _tests(truth.operands[1], not is_true)
    elif truth.operation in ("min", "max"):
        for part in truth.operands:
            yield from _tests(part, is_true)
    else:
        yield truth, is_true


def _subject(test: Node, is_true: bool) -> tuple[object, ...]:
    """What it compares, and which way, whatever the threshold."""
    if test.operation not in ("less", "less_equal"):
        return test.order, is_true
    sides = [one.order if isinstance(one, Node) else None for one in test.operands]
    return tuple(sides if is_true else sides[::-1])


def _depth(truth: Value, varies: Callable[[Port], bool]) -> Value:
    """How far a drone is into the states where it holds, in softnesses. Negative outside."""
    if isinstance(truth, Node) and _is_negation(truth):
        return -_depth(truth.operands[1], varies)
    if isinstance(truth, Node) and truth.operation in ("min", "max"):
        return apply(truth.operation, *(_depth(part, varies) for part in truth.operands))
    if isinstance(truth, Node) and truth.operation in ("less", "less_equal"):
        low, high = truth.operands
        if gradients([(high - low, 1.0)], varies):
            threshold = max(abs(one) if isinstance(one, float) else 0.0 for one in (low, high))
            return apply("multiply", high - low, 1 / (SOFTNESS * max(threshold, 1.0)))
    return apply("select", truth, _CERTAIN, -_CERTAIN)
