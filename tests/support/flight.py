"""Vehicles, states and actions with no symmetry for a mistake to hide behind."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from flybots import Battery, VecSim, Vehicle

GRAVITY = 9.81
PRESETS = ("quad", "racer", "crazyflie", "crazyflie-brushless", "x500", "cpc")
MODES = ("rates", "wrench", "rotors", "velocity", "attitude")
TASKS = ("free", "hover", "trajectory", "waypoint", "landing", "race")

LOPSIDED = Vehicle(
    mass=0.9,
    inertia=(0.0031, 0.0044, 0.0063),
    rotor_positions=((0.11, -0.09, 0.01), (-0.08, -0.12, 0), (-0.10, 0.10, 0.02), (0.09, 0.13, 0)),
    rotor_spins=(1, -1, 1, -1),
    thrust_coefficient=1.7e-6,
    torque_per_thrust=0.02,
    max_rotor_speed=2200,
    motor_time_constant=0.03,
    drag=(0.2, 0.3, 0.45),
    radius=0.15,
    max_body_rates=(12, 10, 4),
)
IDEAL = replace(LOPSIDED, motor_time_constant=0, drag=(0, 0, 0))
AIR = {
    "rotor_drag": (5e-5, 8e-5),
    "translational_lift": 3e-3,
    "quadratic_drag": (0.008, 0.012, 0.03),
}
OPTIONAL = AIR | {
    "rotor_inertia": 8e-6,
    "motor_time_constant_down": 0.05,
    "rotor_radius": 0.09,
    "battery": Battery(6, 1.3),
}
FULL = replace(LOPSIDED, **OPTIONAL)
SAGGING = replace(FULL, max_rotor_speed=1350)  # its voltage limits it even in gentle flight

REAL = {
    "betaflight": {"vehicle": "fpv", "controller": "betaflight"},
    "pid-rates": {"vehicle": "crazyflie-brushless", "controller": "crazyflie-pid"},
    "pid-attitude": {
        "vehicle": "crazyflie",
        "controller": "crazyflie-pid",
        "action_mode": "attitude",
    },
    "mellinger": {"vehicle": "crazyflie", "controller": "crazyflie-mellinger"},
}
"""Each real controller, in each of its modes."""

EVERY_EFFECT = {
    "obs_noise": True,
    "randomize": 0.1,
    "gust_speed": 1.0,
    "action_delay": 0.03,
    "action_smoothing": 0.7,
    "max_episode_steps": 20,
}


def exact_sim(num_envs: int = 1, **options) -> VecSim:
    """Physics alone, in doubles, with the rotors commanded directly unless told otherwise."""
    defaults = {"vehicle": LOPSIDED, "action_mode": "rotors", "backend": "reference"}
    sim = VecSim("free", num_envs, **defaults | options)
    sim.reset()
    return sim


def generic_state(count: int, seed: int = 0) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    return {
        "position": random.uniform(-2, 2, (count, 3)),
        "velocity": random.uniform(-5, 5, (count, 3)),
        "quaternion": Rotation.from_quat(random.normal(size=(count, 4))).as_quat(),
        "body_rates": random.uniform(-5, 5, (count, 3)),
        "rotor_speeds": random.uniform(800, 1500, (count, 4)),
    }


def random_actions(steps: int, count: int, seed: int = 0, limit: float = 1) -> np.ndarray:
    return np.random.default_rng(seed).uniform(-limit, limit, (steps, count, 4)).astype(np.float32)


def attitude(state: dict[str, np.ndarray]) -> Rotation:
    return Rotation.from_quat(state["quaternion"])


def rotor_actions(vehicle: Vehicle, thrusts: np.ndarray) -> np.ndarray:
    speeds = np.sqrt(np.maximum(thrusts, 0) / vehicle.thrust_coefficient)
    return (2 * speeds / vehicle.max_rotor_speed - 1).astype(np.float32)


def commanded_speeds(vehicle: Vehicle, actions: np.ndarray) -> np.ndarray:
    return (np.asarray(actions, float) + 1) / 2 * vehicle.max_rotor_speed


def rotor_wrench(vehicle: Vehicle, speeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Body force and torque, summed rotor by rotor."""
    pushes = vehicle.thrust_coefficient * speeds[..., None] ** 2 * np.array([0, 0, 1])
    reactions = -np.array(vehicle.rotor_spins)[:, None] * vehicle.torque_per_thrust * pushes
    return pushes.sum(-2), (np.cross(vehicle.rotor_positions, pushes) + reactions).sum(-2)


def state_after(sim: VecSim, actions: np.ndarray) -> dict[str, np.ndarray]:
    for action in actions:
        sim.step(action)
    return sim.get_state()


def record(sim: VecSim, actions: np.ndarray) -> np.ndarray:
    """Every output of every step, as step x drone x number."""
    rows = []
    for action in actions:
        *outputs, info = sim.step(action)
        rows.append(np.column_stack([*outputs, *info.values()]))
    return np.array(rows)


def reasons(sim: VecSim, info: dict[str, np.ndarray]) -> list[str]:
    return [sim.reasons[code] for code in info["reason"]]


def worst(got, expected=0.0) -> float:
    """The largest difference. It is NaN if any is."""
    return float(np.max(np.abs(np.subtract(got, expected))))


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
