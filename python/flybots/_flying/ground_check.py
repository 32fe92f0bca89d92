"""`--check`: compares the pose with the drone's own IMU, while someone carries the drone about."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots._flying.link import Telemetry
from flybots._flying.pose_sources import Pose
from flybots._support import quaternions
from flybots._support.rotations import rotation_matrix
from flybots._support.tables import interpolate

SECONDS = 15.0
LONGEST_DELAY = 0.2  # s, that is searched for
SPARE_DELAY = 0.01  # s beyond the policy's training, for the error of the measurement
SPAN = 0.2  # s on each side, over which an acceleration is averaged


@dataclasses.dataclass
class Recording:
    steps: int = 0
    poses: list[Pose] = dataclasses.field(default_factory=list)
    reports: list[tuple[float, Telemetry]] = dataclasses.field(default_factory=list)
    """With the time at which a command would have been sent to arrive as the report was made."""

    def add(self, now: float, pose: Pose | None, report: Telemetry | None) -> None:
        self.steps += 1
        if pose and pose.is_valid:
            self.poses.append(pose)
        if report:
            self.reports.append((now - report.round_trip, report))


def judge(recording: Recording, options: Mapping[str, Any]) -> tuple[dict[str, float], list[str]]:
    """The measurements, and what is wrong."""
    steps, rate = recording.steps, options["control_rate"]
    figures = {
        "pct_steps_with_pose": 100 * len(recording.poses) / steps,
        "pct_steps_with_report": 100 * len(recording.reports) / steps,
    }
    faults = [
        f"only {share:.0f}% of the control steps had a {what}; they run at {rate:g} Hz"
        for what, share in zip(("valid pose", "report"), figures.values(), strict=True)
        if share < 90
    ]
    if min(len(recording.poses), len(recording.reports)) < max(steps / 2, 2 * rate):
        return figures, faults or ["the check was too short: give it 5 s or more"]

    times, positions, attitudes = (np.array(part) for part in zip(*recording.poses, strict=True))
    sent = np.array([time for time, _ in recording.reports])
    gyro = np.array([report.gyro for _, report in recording.reports])
    forces = np.array([report.accelerometer for _, report in recording.reports])
    order = sent.argsort()
    sent, gyro, forces = sent[order], gyro[order], forces[order]

    turns = np.array([*map(quaternions.turn_between, attitudes[:-1], attitudes[1:])])
    rates, middles = turns / np.diff(times)[:, None], (times[1:] + times[:-1]) / 2
    delay = _find_delay(middles, rates, sent, gyro)
    wrong = _compare("body rate about", rates, interpolate(middles - delay, sent, gyro), least=0.4)
    if wrong:
        return figures, faults + wrong

    figures["delay"] = delay
    trained = max(*options["action_delay_range"], options["action_delay"])
    if delay > trained + options["observation_delay"] + SPARE_DELAY:
        faults.append(
            f"the pose and the link delay a command by {delay:.3f} s, and the policy was trained "
            f"for {trained:g} s: train with a longer --action-delay-range"
        )
    if not (unit := np.median(np.linalg.norm(forces, axis=1))):
        return figures, [*faults, "the accelerometer is off, so the position cannot be checked"]
    felt = np.einsum(
        "nij,nj->ni", rotation_matrix(attitudes), interpolate(times - delay, sent, forces)
    )
    felt *= options["gravity"] / unit
    if (up := felt.mean(axis=0))[2] < 0.98 * math.hypot(*up):
        way = ", ".join(f"{x:z.1f}" for x in up / math.hypot(*up))
        return figures, [*faults, f"up is along ({way}) in the pose's world, and must be along z"]
    moved, felt = _accelerations(times, positions, felt)
    return figures, faults + _compare("acceleration along world", moved, felt, least=0.4)


def _linear_fit(found: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, float]:
    """The matrix that takes `truth` to `found`, and the share of the variance that it misses."""
    found, truth = found - found.mean(axis=0), truth - truth.mean(axis=0)
    matrix = np.linalg.lstsq(truth, found)[0]
    return matrix.T, float(((found - truth @ matrix) ** 2).sum() / ((found**2).sum() + 1e-12))


def _find_delay(times: np.ndarray, rates: np.ndarray, sent: np.ndarray, gyro: np.ndarray) -> float:
    """How far the pose lags the gyro, whatever their axes. Since a report is dated by its command,
    that is the whole delay of the loop, from the drone's motion back to its flight controller."""
    delays = np.arange(-20, 1000 * LONGEST_DELAY) / 1000
    misses = [_linear_fit(rates, interpolate(times - delay, sent, gyro))[1] for delay in delays]
    return max(float(delays[np.argmin(misses)]), 0.0)


def _accelerations(
    times: np.ndarray, positions: np.ndarray, felt: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A second difference of the positions is the acceleration under a triangular window."""
    shifts = np.linspace(-SPAN, SPAN, 21)
    weights = (SPAN - abs(shifts)) / (SPAN - abs(shifts)).sum()
    inner = times[(times > times[0] + SPAN) & (times < times[-1] - SPAN)]
    before, now, after = (
        interpolate(inner + shift, times, positions) for shift in (-SPAN, 0, SPAN)
    )
    averaged = np.tensordot(
        weights, [interpolate(inner + shift, times, felt) for shift in shifts], 1
    )
    return (before - 2 * now + after) / SPAN**2, averaged


def _compare(what: str, by_pose: np.ndarray, by_imu: np.ndarray, least: float) -> list[str]:
    """`least` is the standard deviation that the motion must have in every direction."""
    matrix, missed = _linear_fit(by_pose, by_imu)
    if np.linalg.eigvalsh(np.cov(by_imu.T))[0] < least**2:
        weakest = "xyz"[by_imu.std(axis=0).argmin()]
        return [f"the IMU felt too little {what} {weakest}: move the drone briskly, every way"]
    if missed > 0.3:
        return [
            f"the pose's {what} x, y and z does not follow the IMU's: is it the right rigid body, "
            "with its quaternion as x, y, z, w, from body to world?"
        ]
    faults = []
    for axis, row, wanted in zip("xyz", matrix, np.eye(3), strict=True):
        if abs(row - wanted).max() > 0.2:
            terms = [(x, name) for x, name in zip(row, "xyz", strict=True)]
            mix = " ".join(f"{x:+.3g} {name}" for x, name in terms if abs(x) > abs(row).max() / 6)
            unit = ": positions must be in metres" if abs(row).max() > 2.5 else ""
            faults.append(f"the pose's {what} {axis} is the IMU's {mix or 'nothing'}{unit}")
    return faults
