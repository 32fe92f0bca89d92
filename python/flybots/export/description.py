"""An interface in words, for the header's comment, the ONNX model and the terminal."""

from collections.abc import Iterator

from flybots.checks import counted
from flybots.export.interface import Interface


def describe(interface: Interface | None) -> list[str]:
    """Paragraphs of plain text; those that begin with two spaces are a list's items."""
    if interface is None:
        return [
            "A flybots policy. It scales its observation, and keeps its action within its bounds.",
            "Its file does not name its task, so the observation's layout, the control rate, the "
            "smoothing and the action's units are unknown. To have them, export it with --task, "
            "--vehicle, --action-mode and any other option that it was trained with.",
        ]
    return [
        _origin(interface),
        f"Run it at {interface.control_rate:g} Hz. Units are SI, world z is up, and the body axes "
        "are forward, left, up.",
        *_observation(interface),
        *_delays(interface),
        *_action(interface),
    ]


def _origin(interface: Interface) -> str:
    task = interface.task
    if interface.base != task:
        task += f", which extends {interface.base}"
    flown = f"the vehicle {interface.vehicle}"
    if interface.track:
        flown += f" and the track {interface.track}"
    if interface.gates:
        flown += f" ({counted(len(interface.gates), 'gate')})"
    if interface.path:
        flown += f" and the path {interface.path}"
    if interface.from_policy:
        return f"A flybots policy for {task}, trained on {flown}."
    return (
        f"A policy that does not say what it was trained on, exported for {task}"
        + (f" with {flown}" if interface.vehicle else "")
        + ". What follows holds if the options not given at export were the task's defaults."
    )


def _observation(interface: Interface) -> Iterator[str]:
    yield "Observation, unscaled (the policy scales it):"
    for part in interface.frame:
        yield f"  [{part.start}..{part.start + part.size - 1}] {part.name}: {part.meaning}"
    if interface.history > 1:
        last = sum(part.size for part in interface.observation) - 1
        yield (
            f"  [{interface.frame_size}..{last}] the history of "
            f"{counted(interface.history - 1, 'earlier step')}, newest first: for each, the "
            "policy's output before smoothing, then the numbers above as they were. At the start, "
            "the outputs are zeros and the rest repeats the first observation."
        )


def _delays(interface: Interface) -> Iterator[str]:
    delays = {"sensing": interface.observation_delay, "commands": interface.action_delay}
    lags = [f"{seconds:g} s in {what}" for what, seconds in delays.items() if seconds]
    least, most = interface.action_delay_range
    if most:
        lags.append(f"{least:g} to {most:g} s in commands")
    if lags:
        yield f"It expects the drone to lag by {' and '.join(lags)}. The export adds no delay."


def _action(interface: Interface) -> Iterator[str]:
    if not interface.action:
        yield (
            "What its actions command is unknown. To have their units, export it with both "
            "--vehicle and --action-mode, and any other option that it was trained with."
        )
        return
    alpha = interface.action_smoothing
    start = ", ".join(f"{value:.6g}" for value in interface.initial_action)
    yield "The action is clipped to -1..1. " + (
        f"Smooth it: applied = {alpha:g} x action + {1 - alpha:g} x previous applied, "
        f"starting from ({start})."
        if alpha < 1
        else "It is applied as it is, with no smoothing."
    )
    yield (
        f"What an applied action of -1, 0 and 1 commands (mode {interface.action_mode}); it is "
        "linear in between:"
    )
    for i, c in enumerate(interface.action):
        yield f"  [{i}] {c.name}: {c.at_minus_one:.6g}, {c.at_zero:.6g}, {c.at_one:.6g} {c.unit}"
