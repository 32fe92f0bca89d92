"""What a policy's inputs and outputs mean: all that a flight controller needs besides it."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from flybots._support.checks import unknown, without_none
from flybots.model.camera import Camera
from flybots.policy.conditions import deployed_options
from flybots.policy.matching import check_fit
from flybots.policy.mlp import MLPPolicy, observation_parts
from flybots.sim.codes import COMPUTED_IN_PYTHON
from flybots.sim.descriptions import Channel
from flybots.sim.options import TaskLike, as_task, built_in_tasks, task_name
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim
from flybots.track import Track

SENSOR_NOISE = {
    "gyro_noise_density": ("gyro", "rad/s/sqrt(Hz)"),
    "gyro_bias": ("gyro", "rad/s"),
    "accelerometer_noise_density": ("accelerometer", "m/s^2/sqrt(Hz)"),
    "accelerometer_bias": ("accelerometer", "m/s^2"),
    "pixel_noise": ("corners", "pixels"),
    "detection_dropout": ("corners", "for each corner and step"),
}
"""For each option, the part of the observation that it acts on, and its unit."""


class Part(NamedTuple):
    """A named slice of the observation."""

    name: str
    start: int
    size: int
    meaning: str


@dataclasses.dataclass(frozen=True)
class Interface:
    task: str
    base: str
    """The built-in task that it is, or extends."""
    from_policy: bool
    """False if the policy names no task: the rest is then as given at export, or the default."""
    vehicle: str | None
    """None if nobody has said. Then the action's mode, start and channels are unknown too."""
    track: str | None
    gates: list[list[list[float]]]
    """Of a fixed track: gate x corner x axis, in the world frame and in the order raced."""
    path: str | None
    observation: list[Part]
    history: int
    ages: list[int]
    """In steps, 0 first. Each entry of the history is the mean since the age before its own."""
    frame_size: int
    """How much of the observation is the newest moment's."""
    sensing: str
    camera: Camera | None
    """None unless the policy sees through one."""
    mask_shape: list[int]
    """Rows and columns after pooling; empty without a mask."""
    mask_pooling: int
    fill_corners: bool
    sensor_flaws: dict[str, float]
    """The noise options that acted on its observation in training."""
    observation_delay: float
    """Seconds, as is `action_delay`."""
    action_delay: float
    action_delay_range: list[float]
    """The least and the most, if it was drawn for each episode in place of `action_delay`."""
    control_rate: float
    """Hz."""
    controller: str | None
    """What turned its commands into motor speeds in training."""
    tune: dict[str, float]
    """Every setting of that controller, under its firmware's names."""
    action_mode: str | None
    action_smoothing: float
    initial_action: list[float]
    """What the smoothing starts from: the action that hovers."""
    action: list[Channel]
    options: Mapping[str, Any] = dataclasses.field(repr=False)
    """All that are in force. `to_dict` leaves them out."""

    @property
    def frame(self) -> list[Part]:
        return [part for part in self.observation if part.start < self.frame_size]

    def to_dict(self) -> dict[str, Any]:
        rows = {k: [row._asdict() for row in getattr(self, k)] for k in ("observation", "action")}
        facts = {name: value for name, value in vars(self).items() if name != "options"}
        return facts | rows | {"camera": self.camera and self.camera.to_dict()}


def interface_of(
    policy: MLPPolicy, task: TaskLike | None = None, **options: Any
) -> Interface | None:
    """`task` and `options` stand in for what the policy does not say. None if nothing does."""
    given = without_none(options)
    if task is None and policy.task is None:
        if given:
            raise ValueError(f"the options {', '.join(given)} need a task, and the policy has none")
        return None
    # A task in Python is never imported by the name in a file: its base stands in for it.
    lacks_class = task is None and policy.task not in built_in_tasks()
    chosen = as_task(task) if task else _built_in_base(policy)
    name = str(policy.task) if lacks_class else task_name(chosen)
    if policy.task not in (None, name):
        raise ValueError(f"the policy was trained on {policy.task}, not on {name}")
    sim = VecSim(chosen, threads=1, **deployed_options(chosen, policy, given))
    if lacks_class:
        parts = _stored_parts(policy, given)
    else:
        check_fit(sim, policy)
        parts = observation_parts(sim)

    from_policy = policy.task is not None
    knows_vehicle = from_policy or given.keys() >= {"vehicle", "action_mode"}
    track = sim.options.get("track") if from_policy or "track" in given else None
    # The scenery has those that are raced, but with one episode's jitter.
    raced = len(sim.get_scenery().gates)
    gates = sim.get_track().placed_gates()[:raced] if isinstance(track, Track) else []
    history, stride = sim.options["history"], sim.action_size
    actions = (re.fullmatch(r"action_(\d+)", name) for name in sim.observation_slices)
    past = [int(action[1]) for action in actions if action]
    sensing = sim.options.get("sensing", "state")
    observed = {name for name, _, _ in parts}
    noise = [name for name, (part, _) in SENSOR_NOISE.items() if part in observed]
    starts = itertools.accumulate((size for _, size, _ in parts), initial=0)
    return Interface(
        task=name,
        base=sim.base,
        from_policy=from_policy,
        vehicle=sim.vehicle.name if knows_vehicle else None,
        track=getattr(track, "name", track),
        gates=[gate.corners.tolist() for gate in gates],
        path=getattr(sim.options.get("path"), "name", None),
        observation=[Part(p[0], start, *p[1:]) for p, start in zip(parts, starts, strict=False)],
        history=history,
        ages=[0, *past[len(past) + 1 - history :]],
        frame_size=(policy.observation_size + stride) // history - stride,
        sensing=sensing,
        camera=None if sensing == "state" else sim.options["camera"],
        mask_shape=list(sim.observation_shapes.get("mask", ())),
        mask_pooling=sim.options.get("mask_pooling", 1),
        fill_corners=sim.options.get("fill_corners", False),
        sensor_flaws={name: sim.options[name] for name in noise if sim.options.get(name)},
        observation_delay=sim.options["observation_delay"],
        action_delay=sim.options["action_delay"],
        action_delay_range=list(sim.options["action_delay_range"]),
        control_rate=sim.options["control_rate"],
        controller=sim.options["controller"] if knows_vehicle else None,
        tune=sim.tune if knows_vehicle else {},
        action_mode=sim.options["action_mode"] if knows_vehicle else None,
        action_smoothing=sim.options["action_smoothing"],
        initial_action=list(sim.hover_action) if knows_vehicle else [],
        action=sim.action_channels if knows_vehicle else [],
        options=dict(sim.options),
    )


def _built_in_base(policy: MLPPolicy) -> str:
    base = policy.task if policy.task in built_in_tasks() else policy.base or Task.base
    if base not in built_in_tasks():
        raise unknown(f"base of {policy.task}", base, built_in_tasks())
    return base


def _stored_parts(policy: MLPPolicy, given: Mapping[str, Any]) -> list[tuple[str, int, str]]:
    if given.keys() & {"history", "history_span"}:
        raise ValueError(f"to change the history of {policy.task}, give its class as the task")
    whole = "observation", policy.observation_size, COMPUTED_IN_PYTHON
    parts = policy.observation_parts or [whole]
    size = sum(size for _, size, _ in parts)
    if (policy.observation_size, policy.action_size) != (size, VecSim.action_size):
        raise ValueError(
            f"the policy maps {policy.observation_size} observations to {policy.action_size} "
            f"actions, but its file says that {policy.task} has {size} and {VecSim.action_size}"
        )
    return parts
