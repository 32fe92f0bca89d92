"""Commands for the Crazyflie's controllers, which bench/ also gives to other implementations.

A command is the thrust over the weight, and then three angles or rates, in rad or rad/s.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from flybots import VecSim

RECORDS = Path(__file__).parents[1] / "control" / "recorded"
RATE = 50  # Hz
TIME = np.arange(2 * RATE) / RATE
SHAPES = {"step": 1.0 * (TIME < 1), "sweep": np.sin(2 * np.pi * (0.5 * TIME + 1.125 * TIME**2))}
"""A step and its return, and a sweep from 0.5 to 5 Hz."""
AXES = "roll", "pitch", "yaw"
CASES = [f"{a} {shape}, {size}" for a in AXES for shape in SHAPES for size in ("small", "large")]
CASES.append("all at once")

ANGLE = np.radians([5, 60, 15])
SIZES = {
    ("crazyflie-mellinger", "attitude"): [ANGLE, ANGLE, ANGLE],
    ("crazyflie-pid", "attitude"): [ANGLE, ANGLE, (0.5, 4, 1)],
    ("crazyflie-pid", "rates"): [(0.5, 10, 2), (0.5, 10, 2), (0.5, 4, 1)],
}
"""For each axis: small, large enough to saturate the motors, and that of the random commands."""


def commands(controller, mode):
    """Step x case x channel. The last case draws every channel anew each 0.1 s."""
    sizes = np.array(SIZES[controller, mode])
    flights = [
        np.outer(size * shape, np.eye(4)[1 + axis])
        for axis in range(3)
        for shape in SHAPES.values()
        for size in sizes[axis, :2]
    ]
    draws = np.random.default_rng(0).uniform(-1, 1, (len(TIME) // 5, 4)).repeat(5, axis=0)
    rows = np.stack([*flights, draws * [0.3, *sizes[:, 2]]], axis=1) + np.eye(4)[0]
    if mode == "rates":  # a flip through the very pole would leave the heading's jump to rounding
        rows[:, CASES.index("pitch step, large"), 1] = 0.3
        rows[:, CASES.index("pitch sweep, large"), 1] = 0.3
    return rows


def our_flights(vehicle, controller, mode):
    """From a hover: step x case x (quaternion, body rates)."""
    options = {"vehicle": vehicle, "controller": controller, "action_mode": mode}
    options |= {"max_tilt_deg": 60} if mode == "attitude" else {}
    sim = VecSim("free", len(CASES), threads=1, control_rate=RATE, **options)
    wanted = commands(controller, mode) * [9.81 * sim.vehicle.mass, 1, 1, 1]
    channels = enumerate(sim.action_channels)
    actions = [np.interp(wanted[..., i], channel[2:], [-1, 0, 1]) for i, channel in channels]
    flight = sim.unroll(np.stack(actions, axis=-1))
    return np.concatenate([flight.quaternion, flight.body_rates], axis=-1)


def differences(ours, theirs):
    """Case x (attitude, body rates): the RMS difference on all axes, over the RMS of theirs."""
    theirs = np.float64(theirs)
    attitudes = [Rotation.from_quat(x[..., :4].reshape(-1, 4)) for x in (ours, theirs)]
    angles = (attitudes[0].inv() * attitudes[1]).magnitude(), attitudes[1].magnitude()
    rates = (np.linalg.norm(x[..., 4:], axis=-1) for x in (ours - theirs, theirs))
    errors, sizes = (
        np.linalg.norm(np.stack([angle.reshape(rate.shape), rate], axis=-1), axis=0)
        for angle, rate in zip(angles, rates, strict=True)
    )
    return errors / sizes


def print_table(columns):
    """Each column has a name, and the result of `differences`."""
    print("| command |" + "".join(f" {name}: attitude | rates |" for name in columns))
    print("|---|" + "--:|--:|" * len(columns))
    for case, row in zip(CASES, np.hstack(list(columns.values())), strict=True):
        print(f"| {case} |" + "".join(f" {share:.1%} |" for share in row))
