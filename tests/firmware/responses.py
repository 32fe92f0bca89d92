"""Steps and sweeps of the commanded body rates, under the firmware and under our model of it."""

import dataclasses

import numpy as np

import flybots
from firmware.sitl import BARE_ROTORS, Rig, stick_frame
from flybots._flying.sticks import Sticks

LINK_RATE = 48  # Hz
GYRO_RATE = 1920  # Hz, at which the physics feeds the firmware
SETTLING = 24  # frames of hover before a manoeuvre
BENCH_SETTINGS = {
    # At the default 100 Hz, a frame waits up to 10 ms for the firmware to poll its serial port.
    # That is the link's delay, which `action_delay` models.
    "serial_update_rate_hz": 2000,
    # It disarms a drone whose first manoeuvre saturates the loop for 75 ms.
    "runaway_takeoff_prevention": "OFF",
}


def manoeuvres() -> dict[str, np.ndarray]:
    """Rows of the thrust over the weight and the three body rates in rad/s, one for each frame."""
    time = np.arange(2 * LINK_RATE) / LINK_RATE
    steps = np.select([time < 0.4, time < 0.8, time < 1.2], [1, -1, 0.5])
    sweep = np.sin(2 * np.pi * (0.5 * time + 9.5 * time**2 / 4))  # from 0.5 to 10 Hz
    found = {}
    for axis, name in enumerate(["roll", "pitch", "yaw"], 1):
        for size, rate in [("small", 1.0), ("saturating", 11.0)]:
            for kind, shape in [("steps", steps), ("sweep", sweep)]:
                commands = np.tile([1.0, 0, 0, 0], (len(time), 1))
                commands[:, axis] = rate * shape
                found[f"{name} {size} {kind}"] = commands
    phases = np.outer(2 * np.pi * time, [1.3, 2.1, 1.7, 0.9])
    found["all at once"] = (1.4, 0, 0, 0) + (1.3, 8, 8, 3) * np.sin(phases)
    return found


def with_settling(vehicle: flybots.Vehicle, commands: np.ndarray) -> np.ndarray:
    """(frames, drones, 4) in N and rad/s, from (drones, frames, 4) as `manoeuvres` has them."""
    hover = np.tile([1.0, 0, 0, 0], (SETTLING, len(commands), 1))
    return np.concatenate([hover, np.swapaxes(commands, 0, 1)]) * (9.81 * vehicle.mass, 1, 1, 1)


def under_firmware(vehicle: flybots.Vehicle, commands: np.ndarray, tune=None) -> np.ndarray:
    """The body rates, as (drones, frames, 3)."""
    options = BARE_ROTORS | {"control_rate": GYRO_RATE}
    sim = flybots.VecSim("free", len(commands), vehicle=vehicle, threads=1, **options)
    sticks = Sticks(tune or {}, 9.81 * vehicle.mass * vehicle.thrust_to_weight)
    rates = []
    with Rig(sim, [BENCH_SETTINGS | (tune or {})] * len(commands)) as rig:
        rig.arm(LINK_RATE)
        for frame in with_settling(vehicle, commands):
            for firmware, (thrust, *body_rates) in zip(rig.firmwares, frame, strict=True):
                firmware.write(stick_frame([*sticks.pulses(thrust, body_rates), 2000]))
            rig.advance(1 / LINK_RATE)
            rates.append(sim.get_state()["body_rates"])
    return np.stack(rates[SETTLING:], axis=1)


def relative_error(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each drone, the RMS of the difference over the RMS of the firmware's body rates."""
    return np.linalg.norm(ours - theirs, axis=(1, 2)) / np.linalg.norm(theirs, axis=(1, 2))


def under_model(vehicle: flybots.Vehicle, commands: np.ndarray, tune=None) -> np.ndarray:
    """The same under the controller `betaflight`, at its default physics rate."""
    controller = flybots.Controller("betaflight", tune or {})
    vehicle = dataclasses.replace(vehicle, controller=controller, max_body_rates=(12, 12, 12))
    sim = flybots.VecSim("free", len(commands), vehicle=vehicle, control_rate=LINK_RATE, threads=1)
    rates = []
    for frame in with_settling(vehicle, commands):
        channels = zip(frame.T, sim.action_channels, strict=True)
        sim.step(np.transpose([np.interp(x, one[-3:], (-1, 0, 1)) for x, one in channels]))
        rates.append(sim.get_state()["body_rates"])
    return np.stack(rates[SETTLING:], axis=1)
