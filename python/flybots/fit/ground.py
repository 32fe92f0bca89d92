"""Tells flight from time on the ground, and from what follows an accident."""

from collections.abc import Iterator

import numpy as np

from flybots.fit.columns import Log
from flybots.fit.kinematics import Clock, rotation
from flybots.model.vehicle import GRAVITY, Vehicle

_SLOW = 0.2  # m/s
_REST_SPAN = 0.5  # s
_DRIFT = 1.0  # m and m/s; by so much, an estimate may move while the drone spins up on the ground
_IMPACT_SPAN = 0.04  # s; over which vibration averages out
_FAILURE_SPAN = 0.3  # s; over which the motors' lag averages out

Accident = tuple[float, str, np.ndarray]
"""When, what, and the rows from just before it to the next landing: the drone may have changed."""


def in_the_air(log: Log, clock: Clock, vehicle: Vehicle | None, clearance: float) -> np.ndarray:
    resting = _is_resting(log, vehicle, clock)
    return _without_bounces(~_near_rest(log["position"], resting, clearance), clock.step)


def accidents(log: Log, derived: Log, clock: Clock, flying: np.ndarray) -> Iterator[Accident]:
    """The first impact or loss of control of each flight."""
    whole = log | derived
    moving = flying & (np.linalg.norm(whole["velocity"], axis=1) > _SLOW)
    if (throttle := _throttle(whole, moving if moving.any() else flying)) is None:
        return
    is_impact = np.zeros(len(flying), bool)
    if "specific_force" in log:  # a derived one also spikes where motion capture glitches
        is_impact = _is_impact(log["specific_force"], throttle, clock, flying)
    is_failing = _is_failing(whole, throttle, clock, flying)
    if is_impact[flying].mean() > 0.05 or is_failing[flying].mean() > 0.9:
        return  # so many are wrong units or axes, to be refused
    edges = np.flatnonzero(np.diff(flying, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        onset, what = end, "hits something"
        if is_impact[start:end].any():
            onset = start + is_impact[start:end].argmax()
        # An agile flight has such moments too, but it recovers from them.
        failing = np.r_[start + np.flatnonzero(is_failing[start:onset]), min(onset, end - 1)]
        recoveries = np.flatnonzero(np.diff(clock.time[failing]) > 1)
        failing = failing[recoveries[-1] + 1 :] if len(recoveries) else failing
        if len(failing) * clock.step > _FAILURE_SPAN:
            onset, what = failing[0], "loses thrust or control"
        if onset < end:
            time, rows = clock.time[onset], np.zeros(len(flying), bool)
            rows[start:end] = clock.time[start:end] > time - (0.2 if is_impact[onset] else 0.5)
            yield float(time), what, rows


def _throttle(log: Log, flying: np.ndarray) -> np.ndarray | None:
    """Each motor's command, or else its speed, as a multiple of that which hovers.

    Thrust is between linear and square in it, whatever the drone.
    """
    if (motors := log.get("commands", log.get("rotor_speeds"))) is None or not flying.any():
        return None
    if "commands" in log and 950 < np.quantile(motors[flying], 0.05) < 2200:
        motors = np.maximum(motors - 1000, 0)  # pulses
    load = np.linalg.norm(log["specific_force"][flying], axis=1).clip(1) / GRAVITY
    distance = abs(load - 1) + np.linalg.norm(log["velocity"][flying], axis=1) / 10
    hovers = np.sqrt(np.mean(motors[flying] ** 2, axis=1)) / load ** (2 / 3)
    hover = np.median(hovers[distance <= np.median(distance)])
    return np.asarray(motors / hover) if hover > 0 else None


def _is_impact(
    force: np.ndarray, throttle: np.ndarray, clock: Clock, flying: np.ndarray
) -> np.ndarray:
    """Over 3 g sideways or downwards, or an upward spike that is neither thrust nor vibration."""
    from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

    def rows(seconds: float) -> int:
        return int(seconds / clock.step + 0.1) | 1

    load = uniform_filter1d(force / GRAVITY, rows(_IMPACT_SPAN), axis=0)
    load[:, 2] = np.minimum(load[:, 2], 0)
    upward = uniform_filter1d(force[:, 2] / GRAVITY, rows(0.1))
    usual = median_filter(upward, rows(0.5))
    # The cube, as a square would allow for no error in the hover throttle.
    most = maximum_filter1d(np.maximum(throttle, throttle**3).mean(axis=1), rows(0.5))
    vibration = np.quantile(abs(upward - usual)[flying], 0.9)
    is_spike = upward - np.maximum(usual, most) > max(0.7, 5 * vibration)
    return np.asarray(is_spike | (np.linalg.norm(load, axis=1) > 3))


def _is_failing(log: Log, throttle: np.ndarray, clock: Clock, flying: np.ndarray) -> np.ndarray:
    """The motors are off, or give far too little thrust, or are driven far apart, as a controller
    does when one has failed."""
    windows = clock.windows(_FAILURE_SPAN)
    least = windows.mean(np.minimum(throttle, throttle**2)).mean(axis=1)
    inflow = rotation(log["quaternion"]).apply(log["velocity"], inverse=True)[:, 2].clip(0)
    load = windows.mean(log["specific_force"])[:, 2] / GRAVITY + inflow / 10  # up to 1 g at 10 m/s
    is_weak = load < 0.7 * least - 0.1
    spread = np.ptp(windows.mean(throttle), axis=1)
    is_lopsided = spread > max(0.8, 3 * np.median(spread[flying]))
    return np.asarray(is_weak | is_lopsided | (throttle.max(axis=1) < 0.05))


def _is_resting(log: Log, vehicle: Vehicle | None, clock: Clock) -> np.ndarray:
    """The origin may lie anywhere, and a log may begin in the air: so no height is the floor."""
    speed = np.linalg.norm(log["velocity"], axis=1)
    is_slow, is_still = speed < _SLOW, _is_still(log["position"], clock)
    if "specific_force" not in log:
        return np.asarray(is_slow & is_still)
    windows = clock.windows(_REST_SPAN)
    load = np.linalg.norm(windows.mean(log["specific_force"]), axis=1) / GRAVITY

    # These hold however far an estimate drifts.
    resting = log["landed"][:, 0].copy() if "landed" in log else np.zeros(len(load), bool)
    if "commands" in log:
        resting |= (windows.mean(log["commands"]).max(axis=1) < 0.06) & (load > 0.9)

    # Otherwise a drone rests where it is slow, and something other than its rotors carries it.
    if vehicle and "rotor_speeds" in log:
        thrust = vehicle.thrust_coefficient * np.square(log["rotor_speeds"]).sum(axis=1)
        carried = np.linalg.norm(log["specific_force"], axis=1) - thrust / vehicle.mass
        resting |= is_slow & (carried > 0.4 * GRAVITY)
        is_still[:] = False
    if (throttle := _throttle(log, ~resting & (~is_slow | ("landed" in log)))) is None:
        return np.asarray(resting | is_slow & is_still)
    effort = windows.mean(throttle**2).mean(axis=1) / np.maximum(load, 0.1)
    resting |= is_slow & (effort < np.where(is_still, 0.8, 0.4))
    is_light = (speed < _DRIFT) & (load > 0.93) & (effort < 0.8)
    return np.asarray(resting | is_light & _near_rest(log["position"], resting, _DRIFT))


def _is_still(position: np.ndarray, clock: Clock) -> np.ndarray:
    """Stiller than a hover, at its lowest or at either end of the log."""
    windows, height = clock.windows(_REST_SPAN), position[:, 2]
    way = np.linalg.norm(position[windows.last] - position[windows.first], axis=1)
    floors = np.array([height.min(), height[0], height[-1]])
    is_low = (abs(height[:, None] - floors) < 0.05).any(axis=1)
    return np.asarray(is_low & (way < 0.005))


def _near_rest(position: np.ndarray, resting: np.ndarray, clearance: float) -> np.ndarray:
    count = len(position)
    near = np.zeros(count, bool)
    for order in (slice(None), slice(None, None, -1)):  # the last rest, and then the next
        rest = np.maximum.accumulate(np.where(resting[order], np.arange(count), -1))
        distance = np.linalg.norm(position[order] - position[order][rest], axis=1)
        near[order] |= (rest >= 0) & (distance < clearance)
    return near


def _without_bounces(flying: np.ndarray, step: float) -> np.ndarray:
    """A hop of under half a second, from the ground to the ground, is not flight."""
    run = np.cumsum(np.diff(flying, prepend=flying[0]))
    is_brief = np.bincount(run)[run] * step < 0.5
    return np.asarray(flying & ~(is_brief & (run > 0) & (run < run[-1])))
