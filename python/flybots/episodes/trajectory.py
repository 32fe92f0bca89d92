"""One episode, with every step of it."""

import dataclasses
from typing import Any

import numpy as np

from flybots.sim.descriptions import Scenery
from flybots.sim.vecsim import VecSim
from flybots.track import Track


@dataclasses.dataclass(frozen=True)
class Trajectory:
    """An episode of n steps. States have n + 1 rows, from the start; the rest have n.

    As an array it is the path: `np.asarray(trajectory)` gives the positions.
    """

    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    body_rates: np.ndarray
    rotor_speeds: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    info: dict[str, np.ndarray]
    reason: str
    track: Track | None
    scenery: Scenery
    task_state: dict[str, np.ndarray]
    """The keys of `VecSim.get_task_state`, with a row for each state."""
    sight: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """What the camera gave the policy, with a row for each state: see `sight_of`."""
    rivals: tuple["Trajectory", ...] = ()
    """The other drones of its world, in the order of their seats, each to its own end."""
    ranks: np.ndarray | None = None
    """In a race of several: state x seat, until the last drone has ended. The leader has 0."""

    @property
    def goal(self) -> np.ndarray | None:
        """Where the goal was, if the task has one."""
        return self.task_state.get("goal")

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    def __len__(self) -> int:
        return len(self.time)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.position, dtype)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Upgrades a pickle of the first release, which had no `scenery` or `task_state`."""
        if "scenery" not in fields:
            goal, track, info = fields.pop("goal"), fields["track"], fields["info"]
            task_state = {} if goal is None else {"goal": goal}
            for name in ("next_gate", "gates_passed", "laps") if track else ():
                task_state[name] = np.append(info[name][:1], info[name])  # the start was not kept
            fields = vars(Trajectory(**fields, scenery=Scenery.of(track), task_state=task_state))
        vars(self).update(fields)


def sight_of(sim: VecSim, observations: np.ndarray) -> dict[str, np.ndarray]:
    """The camera's part of the newest frame in rows of observations, or nothing.

    With detections it is `corners` (4 x 2) and `corners_seen` (4 flags). With pixels it is `mask`,
    an image of bytes.
    """
    parts = {name: observations[:, where] for name, where in sim.observation_slices.items()}
    sensing = sim.options.get("sensing")
    if sensing == "detections" and {"corners", "corners_seen"} <= parts.keys():
        corners = parts["corners"].reshape(-1, 4, 2).copy()
        return {"corners": corners, "corners_seen": parts["corners_seen"] > 0.5}
    if sensing == "pixels" and "mask" in sim.observation_shapes:
        images = parts["mask"].reshape(-1, *sim.observation_shapes["mask"])
        return {"mask": np.rint(255 * images).astype(np.uint8)}
    return {}
