"""Races from the floor, with a `Pilot` that sends its sticks to the firmware by MSP."""

import collections
from typing import Any, NamedTuple

import numpy as np

import flybots
from firmware.sitl import BARE_ROTORS, Rig, stick_frame
from flybots._flying.sticks import Sticks

GYRO_SAMPLES = 20  # in each of the policy's steps: 960 Hz at 48 Hz
LAPS = 3
TIME_LIMIT = 40  # s
SERIAL_WAIT = (0, 0.01)  # s, as the firmware polls at 100 Hz by default
GAINS = [f"{term}_{axis}" for term in ("p", "i", "d", "d_max", "f") for axis in ("roll", "pitch")]
GAINS += ["p_yaw", "i_yaw", "f_yaw"]


Range = tuple[float, float]


class Conditions(NamedTuple):
    """Each race draws from these ranges, uniformly."""

    mass: Range = (1, 1)
    thrust: Range = (1, 1)
    motor_lag: Range = (1, 1)
    tune: Range = (1, 1)
    """A factor for each single gain."""
    delay: Range = (0, 0)
    """Added to the firmware's own wait for its serial port, s."""

    def options(self) -> dict[str, Any]:
        """Those that the firmware's physics and our prediction share."""
        ranges = {f"{name}_range": getattr(self, name) for name in ("mass", "thrust", "motor_lag")}
        return ranges | {
            "laps": LAPS,
            "floor": True,
            "spawn_mid_course_prob": 0,
            "obs_noise": False,
        }


class Results(NamedTuple):
    endings: collections.Counter[str]
    lap_times: list[float]
    """Of the flying laps, s."""


def predicted_lap(policy: flybots.MLPPolicy, conditions: Conditions) -> float:
    """The median flying lap under our own model of the firmware, s."""
    exact = {f"{name}_range": (1, 1) for name in ("inertia", "drag", "rotor_thrust")}
    options = exact | conditions.options() | {"pose_dropout": 0, "centre_of_mass_jitter": 0}
    options["controller_gain_range"] = conditions.tune
    options["action_delay_range"] = tuple(np.add(conditions.delay, SERIAL_WAIT))
    return flybots.evaluate("race", policy, 200, threads=1, **options)["lap_time"]


def race(policy: flybots.MLPPolicy, conditions: Conditions, races: int, seed: int) -> Results:
    """Flies the policy's own track and vehicle. The policy sees the true state."""
    random = np.random.default_rng(seed)
    pilots = [flybots.Pilot(policy) for _ in range(races)]
    vehicle, rate = pilots[0].vehicle, pilots[0].options["control_rate"]
    nominal = flybots.VecSim("free", vehicle=vehicle, controller="betaflight").tune
    tunes = [
        {gain: round(nominal[gain] * random.uniform(*conditions.tune)) for gain in GAINS}
        for _ in pilots
    ]
    sim = flybots.VecSim(
        "race",
        races,
        seed,
        threads=1,
        autoreset=False,
        vehicle=vehicle,
        track=pilots[0].track,
        control_rate=GYRO_SAMPLES * rate,
        max_episode_steps=round(TIME_LIMIT * GYRO_SAMPLES * rate),
        **BARE_ROTORS,
        **conditions.options(),
    )
    sticks = Sticks(nominal, 9.81 * vehicle.mass * vehicle.thrust_to_weight)
    lateness = np.round(random.uniform(*conditions.delay, races) / sim.dt).astype(int)
    frames = collections.defaultdict(list)  # by the step in which they arrive
    laps, endings = [], collections.Counter[str]()
    with Rig(sim, tunes) as rig:
        rig.arm(rate)
        while (flying := rig.flying.copy()).any():
            if rig.steps % GYRO_SAMPLES == 0:
                state = sim.get_state()
                del state["rotor_speeds"]
                for drone in np.flatnonzero(flying):
                    command = pilots[drone].step(**{k: v[drone] for k, v in state.items()})
                    frame = stick_frame([*sticks.pulses(command.thrust, command.body_rates), 2000])
                    frames[rig.steps + lateness[drone]].append((drone, frame))
            for drone, frame in frames.pop(rig.steps, ()):
                rig.firmwares[drone].write(frame)
            info = rig.step()
            laps += info["lap_time"][flying & (info["lap_time"] > 0)].tolist()
            endings.update(sim.reasons[code] for code in info["reason"][flying & ~rig.flying])
    return Results(endings, laps)
