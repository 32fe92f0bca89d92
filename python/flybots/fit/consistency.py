"""Checks a log's signals against one another, as wrong axes or units would still give a fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flybots.fit.columns import QUANTITIES, Log
from flybots.fit.kinematics import FLIP_Y_AND_Z, UP, Clock, other_frame, rotation, to_enu
from flybots.model.vehicle import GRAVITY

_ESTIMATOR_NOISE = 5  # times a check's: an estimator's corrections move its states apart
SPAN = 0.1
"""Seconds over which one signal's change is compared with another's mean."""


class Check(NamedTuple):
    """Two measurements of one quantity. Their error may be `noise` plus a share of it."""

    what: str
    unit: str
    noise: float
    usual_share: float
    """With more error than this, a cause is looked for."""
    worst_share: float
    """With more than this, the log is wrong even if none is found."""


# Only drag pushes sideways, but nothing says how much: so that alone never refuses a log.
_THRUST = Check("the thrust that the motion needs is off body z", "m/s^2", 0.6, 0.25, math.inf)
_VELOCITY = Check("vx, vy, vz differ from how px, py, pz change", "m/s", 0.1, 0.05, 0.5)
_RATES = Check("wx, wy, wz differ from how the attitude changes", "rad/s", 0.15, 0.1, 0.7)
_FORCE = Check("ax, ay, az differ from how the velocity changes", "m/s^2", 0.6, 0.1, 0.75)
_ESTIMATE = Check("the estimated attitude differs from the true one", "rad", 0.5, 0, 0)


class Mismatch(NamedTuple):
    """Upper quartiles over the flight: its agile parts count, and a few impacts do not."""

    check: Check
    error: float
    size: float

    @property
    def severity(self) -> float:
        return self.error / (self.check.noise + self.check.usual_share * self.size)

    @property
    def is_gross(self) -> bool:
        return self.error > self.check.noise + self.check.worst_share * self.size

    def __str__(self) -> str:
        return f"{self.check.what} by {self.error:.3g} {self.check.unit}"


def check_signals(logged: Log, frame: str, clock: Clock, flying: np.ndarray) -> None:
    """Refuses a mismatch that a known mistake explains, or that is too large for any sensor."""
    found = _mismatches(to_enu(logged, frame), clock, flying)
    if all(mismatch.severity < 1 for mismatch in found):
        return
    corrected = [
        (_mismatches(to_enu(logged | changes, frame), clock, flying), cause)
        for cause, changes in _mistakes(logged, frame)
    ]
    left, cause = min(corrected, key=lambda candidate: _total(candidate[0]))
    cured = [
        a for a, b in zip(found, left, strict=True) if a.severity > 1 and b.error < a.error / 2
    ]
    if cured and _total(left) < _total(found) and not any(b.is_gross for b in left):
        worst = max(cured, key=lambda mismatch: mismatch.severity)
        raise ValueError(f"{worst}. The likely cause: {cause}")
    for mismatch in found:
        if mismatch.is_gross and not np.ptp(logged["quaternion"], axis=0).any():
            raise ValueError(f"{mismatch}. The likely cause: the logged attitude never changes")
        if mismatch.is_gross:
            raise ValueError(
                f"{mismatch}. Positions and velocities must be in the world frame and in metres, "
                "rates and forces in the body frame, angles in rad, and t in seconds"
            )


def check_estimator(log: Log, clock: Clock, flying: np.ndarray) -> list[str]:
    """An autopilot's units and axes are known, so a mismatch is its estimator's. Returns notes."""
    found = _mismatches(log, clock, flying)
    for check, error, size in found:
        if error > _ESTIMATOR_NOISE * check.noise + check.worst_share * size:
            raise ValueError(
                f"the autopilot's state estimate is inconsistent: {Mismatch(check, error, size)}. "
                "Vibration, a bad compass or a poor position fix can cause that"
            )
    return [f"its estimate is rough, and so is the drag: {m}" for m in found if m.is_gross]


def force_in_body_frame(
    logged: Log, frame: str, clock: Clock, flying: np.ndarray
) -> np.ndarray | None:
    """The specific force, if it was logged in the world frame, as a Crazyflie's estimator does.

    A wrong attitude can look alike, so the gyro and the direction of thrust must confirm it.
    """
    if "specific_force" not in logged:
        return None
    turned = rotation(logged["quaternion"]).apply(logged["specific_force"], inverse=True)
    before, after = (
        {found.check: found for found in _mismatches(to_enu(log, frame), clock, flying)}
        for log in (logged, logged | {"specific_force": turned})
    )
    is_confirmed = after and all(
        after[check].severity < 1 for check in after.keys() & {_THRUST, _RATES}
    )
    return turned if is_confirmed and after[_FORCE].error < before[_FORCE].error / 2 else None


def _total(mismatches: list[Mismatch]) -> float:
    return sum(mismatch.severity for mismatch in mismatches)


def _mismatches(log: Log, clock: Clock, flying: np.ndarray) -> list[Mismatch]:
    windows, attitude = clock.windows(SPAN), rotation(log["quaternion"])
    if not (rows := flying & windows.is_whole).any():
        return []
    velocity = log["velocity"] if "velocity" in log else windows.derivative(log["position"])
    acceleration = windows.derivative(velocity)
    force = attitude.apply(acceleration + GRAVITY * UP, inverse=True)
    pairs = [(_THRUST, force - np.linalg.norm(force, axis=1, keepdims=True) * UP, acceleration)]
    if "velocity" in log:
        pairs.append(
            (_VELOCITY, windows.derivative(log["position"]) - windows.mean(velocity), velocity)
        )
    if "body_rates" in log:
        turning = windows.body_rates(attitude)
        pairs.append((_RATES, turning - windows.mean(log["body_rates"]), turning))
    if "specific_force" in log:
        measured = windows.mean(attitude.apply(log["specific_force"])) - GRAVITY * UP
        pairs.append((_FORCE, measured - acceleration, acceleration))
    if "estimated_quaternion" in log:
        turn = (attitude.inv() * rotation(log["estimated_quaternion"])).as_rotvec()
        pairs.append((_ESTIMATE, turn, turn))
    return [
        Mismatch(check, *(_upper_quartile(v[rows]) for v in vectors)) for check, *vectors in pairs
    ]


def _upper_quartile(vectors: np.ndarray) -> float:
    return float(np.quantile(np.linalg.norm(vectors, axis=1), 0.75))


def _mistakes(log: Log, frame: str) -> Iterator[tuple[str, Log]]:
    """Each with the signals as they would be without it, in the log's own axes."""
    attitude, turned = rotation(log["quaternion"]), other_frame(log)
    if frame == "ned":
        yield "the log is not in north-east-down axes. Leave out --frame ned", turned
    else:
        yield "the log is in north-east-down axes. Give --frame ned", turned
    if frame == "enu" and "specific_force" in log:
        cause = "the log is in north-east-down axes, but for az. Leave az as logged"
        force = turned["specific_force"] * [1, 1, -1]
        yield f"{cause} and give --frame ned", turned | {"specific_force": force}

    for name in [name for name in log if name.endswith("quaternion")]:
        (x, y, z, w), what = QUANTITIES[name], f"the {name.replace('_', ' ')}"
        cause = f"{what} has w first. Give --columns {w}={x} {x}={y} {y}={z} {z}={w}"
        yield cause, {name: np.roll(log[name], -1, axis=1)}
        cause = f"{what} turns world to body. Give --columns '{w}={w}*-1'"
        yield cause, {name: log[name] * [1, 1, 1, -1]}
    for quaternion in (log["quaternion"] * [1, -1, -1, 1], turned["quaternion"]):
        yield "the attitude is in other axes than the rest", {"quaternion": quaternion}

    # Any signal agrees with a constant one if it is scaled down, so only large ones are.
    for factor, unit in ((1e-3, "mm"), (1e-2, "cm")):
        if np.ptp(log["position"], axis=0).max() * factor > 0.3:
            yield _scaled(log, "position", f"are in {unit}", factor)
    if "velocity" in log:
        yield _scaled(log, "velocity", "are in other axes than the rest", FLIP_Y_AND_Z)
        yield _replaced("velocity", "are in the body frame", attitude.apply(log["velocity"]))
    for name in [name for name in ("body_rates", "specific_force") if name in log]:
        yield _scaled(log, name, "are in other axes than the rest", FLIP_Y_AND_Z)
        yield _replaced(name, "are in the world frame", attitude.apply(log[name], inverse=True))
    if "body_rates" in log and abs(log["body_rates"]).max() > 10:
        yield _scaled(log, "body_rates", "are in degrees a second", math.radians(1))
    if "specific_force" in log:
        yield _scaled(log, "specific_force", "are in g", GRAVITY)
        at_rest = attitude.apply(GRAVITY * (UP if frame == "enu" else -UP), inverse=True)
        yield _replaced("specific_force", "leave out gravity", log["specific_force"] + at_rest)


def _scaled(log: Log, quantity: str, fault: str, factors: float | np.ndarray) -> tuple[str, Log]:
    names = QUANTITIES[quantity]
    pairs = zip(names, np.broadcast_to(factors, 3), strict=True)
    advice = " ".join(f"'{name}={name}*{factor:g}'" for name, factor in pairs if factor != 1)
    cause = f"{', '.join(names)} {fault}. Give --columns {advice}"
    return cause, {quantity: log[quantity] * factors}


def _replaced(quantity: str, fault: str, values: np.ndarray) -> tuple[str, Log]:
    names = QUANTITIES[quantity]
    advice = " ".join(f"{name}=" for name in names)
    cause = f"{', '.join(names)} {fault}. To derive them instead, give --columns {advice}"
    return cause, {quantity: values}
