"""Brings a log's signals into our axes, and derives those that it lacks."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from flybots.fit.columns import Log
from flybots.model.vehicle import GRAVITY

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

FRAMES = ("enu", "ned")
DIFFERENCE_SPAN = 0.04
"""Seconds over which a signal is derived: longer blurs a racer's moves, and shorter is noisy."""
UP = np.array([0.0, 0.0, 1.0])
FLIP_Y_AND_Z = np.array([1, -1, -1])


class Clock(NamedTuple):
    time: np.ndarray
    step: float
    """The usual time between samples."""
    piece: np.ndarray
    """How many gaps lie before each sample. Nothing is worked out across one."""

    def windows(self, seconds: float) -> "Windows":
        half, rows = max(1, round(seconds / 2 / self.step)), np.arange(len(self.time))
        first, last = np.maximum(rows - half, 0), np.minimum(rows + half, rows[-1])
        is_whole = (last - first == 2 * half) & (self.piece[first] == self.piece[last])
        return Windows(self.time, first, last, is_whole)


class Windows(NamedTuple):
    """A window of the log around each sample."""

    time: np.ndarray
    first: np.ndarray
    last: np.ndarray
    is_whole: np.ndarray

    def derivative(self, values: np.ndarray) -> np.ndarray:
        return self._per_second(values[self.last] - values[self.first])

    def mean(self, values: np.ndarray) -> np.ndarray:
        from scipy.integrate import cumulative_trapezoid

        return self.derivative(cumulative_trapezoid(values, self.time, axis=0, initial=0))

    def body_rates(self, attitude: "Rotation") -> np.ndarray:
        return self._per_second((attitude[self.first].inv() * attitude[self.last]).as_rotvec())

    def _per_second(self, change: np.ndarray) -> np.ndarray:
        return np.asarray(change / (self.time[self.last] - self.time[self.first])[:, None])


def rotation(quaternions: np.ndarray) -> "Rotation":
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(quaternions)


def from_angles(angles: np.ndarray) -> np.ndarray:
    """Quaternions from roll, pitch and yaw, which turn by yaw, then pitch, then roll."""
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_euler("xyz", angles).as_quat())


def with_quaternion(log: Log) -> Log:
    if "angles" not in log:
        return log
    others = {name: values for name, values in log.items() if name != "angles"}
    return others | {"quaternion": from_angles(log["angles"])}


def to_enu(log: Log, frame: str) -> Log:
    return other_frame(log) if frame == "ned" else log


def other_frame(log: Log) -> Log:
    """From north-east-down with a forward-right-down body to ours, or back."""
    world, body = rotation(np.array([1.0, 1, 0, 0])), rotation(np.array([1.0, 0, 0, 0]))
    turned = dict(log)
    for name, values in log.items():
        if name.endswith(("position", "velocity")):
            turned[name] = world.apply(values)
        elif name.endswith("quaternion"):
            turned[name] = (world * rotation(values) * body).as_quat()
        elif name in ("body_rates", "specific_force"):
            turned[name] = values * FLIP_Y_AND_Z
    return turned


def derive(log: Log, clock: Clock) -> tuple[Log, np.ndarray]:
    """The signals that the log lacks, and the samples far enough from any gap to have them."""
    windows, attitude = clock.windows(DIFFERENCE_SPAN), rotation(log["quaternion"])
    derived: Log = {}
    if "velocity" not in log:
        derived["velocity"] = windows.derivative(log["position"])
    if "body_rates" not in log:
        derived["body_rates"] = windows.body_rates(attitude)
    if log.keys() & {"rotor_speeds", "commands"} and "specific_force" not in log:
        acceleration = windows.derivative((log | derived)["velocity"])
        derived["specific_force"] = attitude.apply(acceleration + GRAVITY * UP, inverse=True)
    if not derived:
        return derived, np.ones(len(clock.time), bool)
    # The force may be a difference of differences, which reaches twice as far.
    return derived, windows.is_whole[windows.first] & windows.is_whole[windows.last]
