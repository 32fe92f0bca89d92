"""Tells flight from time on the ground, and from a crash."""

import numpy as np

from flybots.fit.columns import Log
from flybots.fit.signals import Clock
from flybots.vehicle import GRAVITY, Vehicle

_SLOW = 0.2  # m/s
_REST_SPAN = 0.5  # s
_KNOCK = 3 * GRAVITY
_KNOCK_SPAN = 0.04  # s; over which vibration averages out


def in_the_air(log: Log, clock: Clock, vehicle: Vehicle | None, clearance: float) -> np.ndarray:
    resting = _is_resting(log, vehicle, clock)
    return _without_bounces(~_near_rest(log["position"], resting, clearance), clock.step)


def crashes(log: Log, clock: Clock, flying: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """The samples from each knock to the next landing, as the drone may no longer be what it was;
    and the times of the knocks."""
    crashed = np.zeros(len(flying), bool)
    if "specific_force" not in log:
        return crashed, []
    force = clock.windows(_KNOCK_SPAN).mean(log["specific_force"])
    force[:, 2] = np.minimum(force[:, 2], 0)  # the rest is what no rotor can give
    is_knock = flying & (np.linalg.norm(force, axis=1) > _KNOCK)
    if is_knock.sum() > 0.05 * flying.sum():  # so many are wrong units or axes, to be refused
        return crashed, []
    flight = np.cumsum(~flying)
    firsts = np.flatnonzero(is_knock)[np.unique(flight[is_knock], return_index=True)[1]]
    for row in firsts:
        crashed |= (flight == flight[row]) & (clock.time > clock.time[row] - 0.2)
    return crashed, clock.time[firsts].tolist()


def _is_resting(log: Log, vehicle: Vehicle | None, clock: Clock) -> np.ndarray:
    """The origin may lie anywhere, and a log may begin in the air: so no height is the floor."""
    is_slow = np.linalg.norm(log["velocity"], axis=1) < _SLOW
    if vehicle and "rotor_speeds" in log:  # something other than the rotors carries it
        thrust = vehicle.thrust_coefficient * np.square(log["rotor_speeds"]).sum(axis=1)
        carried = np.linalg.norm(log["specific_force"], axis=1) - thrust / vehicle.mass
        resting = carried > 0.4 * GRAVITY
    else:
        resting = _is_still(log["position"], clock) | _is_idling(log, clock, ~is_slow)
    resting &= is_slow
    # These hold however far an estimate drifts.
    if "commands" in log:
        is_off = clock.windows(_REST_SPAN).mean(log["commands"]).max(axis=1) < 0.06
        resting |= is_off & (np.linalg.norm(log["specific_force"], axis=1) > 0.9 * GRAVITY)
    if "landed" in log:
        resting |= log["landed"][:, 0]
    return np.asarray(resting)


def _is_still(position: np.ndarray, clock: Clock) -> np.ndarray:
    """Stiller than a hover, at its lowest or at either end of the log."""
    windows, height = clock.windows(_REST_SPAN), position[:, 2]
    way = np.linalg.norm(position[windows.last] - position[windows.first], axis=1)
    floors = np.array([height.min(), height[0], height[-1]])
    is_low = (abs(height[:, None] - floors) < 0.05).any(axis=1)
    return np.asarray(is_low & (way < 0.005))


def _is_idling(log: Log, clock: Clock, moving: np.ndarray) -> np.ndarray:
    """The motors do far less for the force that is felt than they do while the drone moves."""
    motors = log.get("rotor_speeds", log.get("commands"))
    if motors is None or not moving.any():
        return np.zeros(len(moving), bool)
    windows = clock.windows(_REST_SPAN)
    felt = np.linalg.norm(windows.mean(log["specific_force"]), axis=1)
    effort = windows.mean(motors**2).sum(axis=1) / np.maximum(felt, 1)
    return np.asarray(effort < 0.4 * np.median(effort[moving]))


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
