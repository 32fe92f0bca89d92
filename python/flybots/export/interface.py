"""What a policy's inputs and outputs mean: all that a flight controller needs besides it."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import TaskLike, as_task, built_in_tasks, inherited, task_name
from flybots.sim.vecsim import VecSim
from flybots.vehicle import Vehicle

_CORNERS = (
    "relative to the drone, body frame, m: x, y, z of the top-right, top-left, bottom-left and "
    "bottom-right corner, as seen flying through"
)


class Part(NamedTuple):
    """A run of the observation."""

    name: str
    start: int
    size: int
    meaning: str


class Channel(NamedTuple):
    """What one number of the smoothed action commands. It is linear on each side of 0."""

    name: str
    unit: str
    at_minus_one: float
    at_zero: float
    at_one: float


@dataclasses.dataclass(frozen=True)
class Interface:
    task: str
    vehicle: str | None
    """None if nobody has said. Then the action's mode, start and channels are unknown too."""
    track: str | None
    observation: list[Part]
    control_rate: float
    """Hz."""
    action_mode: str | None
    action_smoothing: float
    initial_action: list[float]
    """What the smoothing starts from: the action that hovers."""
    action: list[Channel]
    from_policy: bool
    """False if the policy names no task: the rest is then as given at export, or the default."""

    def to_dict(self) -> dict[str, Any]:
        rows = {k: [row._asdict() for row in getattr(self, k)] for k in ("observation", "action")}
        return vars(self) | rows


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
        "Observation, unscaled (the policy scales it):",
        *(
            f"  [{part.start}..{part.start + part.size - 1}] {part.name}: {part.meaning}"
            for part in interface.observation
        ),
        *_describe_action(interface),
    ]


def _origin(interface: Interface) -> str:
    flown = f"the vehicle {interface.vehicle}"
    flown += f" and the track {interface.track}" if interface.track else ""
    if interface.from_policy:
        return f"A flybots policy for {interface.task}, trained on {flown}."
    return (
        f"A policy that does not say what it was trained on, exported for {interface.task}"
        + (f" with {flown}" if interface.vehicle else "")
        + ". What follows holds if the options not given at export were the task's defaults."
    )


def _describe_action(interface: Interface) -> list[str]:
    if not interface.action:
        return [
            "What its actions command is unknown. To have their units, export it with both "
            "--vehicle and --action-mode, and any other option that it was trained with."
        ]
    alpha = interface.action_smoothing
    start = ", ".join(f"{value:.6g}" for value in interface.initial_action)
    return [
        "The action is clipped to -1..1. "
        + (
            f"Smooth it: applied = {alpha:g} x action + {1 - alpha:g} x previous applied, "
            f"starting from ({start})."
            if alpha < 1
            else "It is applied as it is, with no smoothing."
        ),
        f"What an applied action of -1, 0 and 1 commands (mode {interface.action_mode}); it is "
        "linear in between:",
        *(
            f"  [{i}] {c.name}: {c.at_minus_one:.6g}, {c.at_zero:.6g}, {c.at_one:.6g} {c.unit}"
            for i, c in enumerate(interface.action)
        ),
    ]


def interface_of(
    policy: MLPPolicy, task: TaskLike | None = None, **options: Any
) -> Interface | None:
    """`task` and `options` stand in for what the policy does not say. None if nothing does."""
    if task is None and policy.task is None:
        if options:
            raise ValueError(
                f"the options {', '.join(options)} need a task, and the policy has none"
            )
        return None
    # Of a task written in Python, a file keeps the options but not the observation.
    is_known = task is not None or policy.task in built_in_tasks()
    chosen = as_task(task or (policy.task if is_known else None) or "free")
    name = task_name(chosen) if is_known else str(policy.task)
    if policy.task not in (None, name):
        raise ValueError(f"the policy was trained on {policy.task}, not on {name}")
    trained: dict[str, Any] = {"gravity": policy.options.get("gravity")}
    sim = VecSim(chosen, **trained | inherited(chosen, policy.options, options))

    size = sim.observation_size if is_known else policy.observation_size
    if (policy.observation_size, policy.action_size) != (size, sim.action_size):
        raise ValueError(
            f"the policy maps {policy.observation_size} observations to {policy.action_size} "
            f"actions, but {name} with these options has {size} and {sim.action_size}"
        )
    meanings = _meanings(sim) if name in built_in_tasks() else {}
    slices = sim.observation_slices if is_known else {"observation": slice(0, size)}
    parts = [
        Part(key, at.start, at.stop - at.start, meanings.get(key, "as the task's observe() gives"))
        for key, at in slices.items()
    ]
    from_policy = policy.task is not None
    said = {name for name, value in options.items() if value is not None}
    knows_vehicle = from_policy or said >= {"vehicle", "action_mode"}
    track = sim.options.get("track") if from_policy or "track" in said else None
    return Interface(
        task=name,
        vehicle=sim.vehicle.name if knows_vehicle else None,
        track=getattr(track, "name", track),
        observation=parts,
        control_rate=sim.options["control_rate"],
        action_mode=sim.options["action_mode"] if knows_vehicle else None,
        action_smoothing=sim.options["action_smoothing"],
        initial_action=_hover_action(sim.options) if knows_vehicle else [],
        action=list(_channels(sim.options)) if knows_vehicle else [],
        from_policy=from_policy,
    )


def _meanings(sim: VecSim) -> dict[str, str]:
    options = sim.options
    frame = "world frame"
    if options.get("relative_heading"):
        frame = "axes turned about the vertical to the next gate's right, forward and up"
    origin = "the drone minus the next gate's centre, " * bool(options.get("relative_position"))
    has_goal = "goal" in sim.observation_slices
    return {
        "position": f"{origin}{frame}, m",
        "velocity": f"{'body frame' if has_goal else frame}, m/s",
        "rotation": f"the matrix from the body frame to the {frame}, row by row",
        "body_rates": "body frame, rad/s",
        "goal": "the goal minus the position, body frame, m",
        "goal_ahead": f"the same for where the goal will be in {options.get('lookahead', 0):g} s",
        "gate_corners": f"the next gate's opening {_CORNERS}",
        "later_corners": "the same for each of the gates after it, in order",
        "previous_action": "the policy's last output, before smoothing; zeros at the start",
    }


def _channels(options: Mapping[str, Any]) -> Iterator[Channel]:
    vehicle: Vehicle = options["vehicle"]
    mode, weight = options["action_mode"], vehicle.mass * options["gravity"]
    axes = ("roll", "pitch", "yaw")

    def symmetric(name: str, unit: str, limit: float) -> Channel:
        return Channel(name, unit, -limit, 0.0, limit)

    if mode == "rates":
        yield Channel("collective thrust", "N", 0.0, weight, vehicle.max_thrust)
        for axis, letter, limit in zip(axes, "xyz", vehicle.max_body_rates, strict=True):
            yield symmetric(f"{axis} rate, about body {letter}", "rad/s", limit)
    elif mode == "wrench":
        span = weight * options["wrench_thrust"]
        yield Channel("collective thrust", "N", weight - span, weight, weight + span)
        for axis, letter, inertia in zip(axes, "xyz", vehicle.inertia, strict=True):
            limit = inertia * options["wrench_angular_acceleration"]
            yield symmetric(f"{axis} torque, about body {letter}", "N m", limit)
    elif mode == "rotors":
        top = vehicle.max_rotor_speed
        for x, y, _ in vehicle.rotor_positions:
            yield Channel(f"speed of the rotor at x={x:g}, y={y:g} m", "rad/s", 0.0, top / 2, top)
    else:
        for letter in "xyz":
            yield symmetric(f"velocity along world {letter}", "m/s", options["max_speed"])
        yield symmetric("yaw rate", "rad/s", vehicle.max_body_rates[2])


def _hover_action(options: Mapping[str, Any]) -> list[float]:
    if options["action_mode"] != "rotors":
        return [0.0] * VecSim.action_size
    vehicle = options["vehicle"]
    at_hover = VecSim("free", vehicle=vehicle, gravity=options["gravity"]).get_state()
    return [float(2 * speed / vehicle.max_rotor_speed - 1) for speed in at_hover["rotor_speeds"][0]]
