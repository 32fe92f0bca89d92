"""One open-loop flight of 2 s, fast and turning, for comparisons with other integrators."""

import numpy as np
from scipy.spatial.transform import Rotation

from flybots import Vehicle
from support.flight import commanded_speeds, exact_sim, rotor_actions, state_after

HOLD = 10
"""Steps of 10 ms for which each command holds."""
WIND = (3.0, -2.0, 1.0)
START = {
    "position": (0.0, 0.0, 0.1),
    "velocity": (9.0, -6.0, 0.0),
    "quaternion": Rotation.from_rotvec((0.2, -0.3, 0.9)).as_quat(),
    "body_rates": (1.0, -2.0, 3.0),
    "rotor_speeds": (1100.0, 1200.0, 1150.0, 1050.0),
}


def open_loop(vehicle: Vehicle) -> tuple[np.ndarray, np.ndarray]:
    """The actions, as command x step x 1 x 4, and the rotor speeds that they command."""
    thrust = 7 if vehicle.battery else 2.6  # N, enough to meet the voltage's limit
    thrusts = thrust * np.random.default_rng(0).uniform(0.85, 1.15, (20, 4))
    thrusts[1::2] *= 0.6
    actions = rotor_actions(vehicle, thrusts)
    return np.repeat(actions[:, None, None], HOLD, 1), commanded_speeds(vehicle, actions)


def miss(vehicle: Vehicle, expected: np.ndarray, **options) -> float:
    """The greatest distance from the positions that are expected after each command."""
    has_drag = any((*vehicle.drag, *vehicle.rotor_drag, *vehicle.quadratic_drag))
    options |= {"wind": WIND} if has_drag or vehicle.translational_lift else {}
    sim = exact_sim(vehicle=vehicle, ground_effect=vehicle.rotor_radius > 0, **options)
    sim.set_state(**START)
    ours = [state_after(sim, held)["position"][0] for held in open_loop(vehicle)[0]]
    return float(np.linalg.norm(ours - expected, axis=1).max())
