"""No option is silently ignored. One with no case here is doubled, or raised from 0 to 1."""

import numpy as np
import pytest

from flybots import VecSim
from flybots.sim.options import declared
from support.flight import TASKS, random_actions, record
from support.flight_logs import made_up_residuals

CHANGED = {
    "vehicle": "x500",
    "action_mode": "velocity",
    "action_smoothing": 0.5,
    "action_delay": 0.02,
    "max_episode_steps": 9,
    "gravity": 5,
    "residuals": made_up_residuals(),
    "randomize": 0.1,
    "wind": (1, 0, 0),
    "max_tilt_deg": 10,
    "arena_half_width": 1,
    "arena_height": 3,
    "ground_height": 3,
    "deadline": 1,
    "track": "eval",
    "num_gates": 2,
    "gate_offset": (0, 0, 1),
    "spawn_mid_course_prob": 0.3,
    "frame_width": 1,
    "frame_depth": 1,
    "bounds_margin": 0.1,
    "goal_radius": 0.01,
    "pad_radius": 0.01,
    "landing_speed": 0.01,
}

# What has to be in force for the option to have a say.
PRECONDITIONS = {
    "wrench_thrust": {"action_mode": "wrench"},
    "wrench_angular_acceleration": {"action_mode": "wrench"},
    "max_speed": {"action_mode": "velocity"},
    "residual_scale": {"obs_noise": True},
    "residuals": {"vehicle": "racer", "obs_noise": True},
    "gust_time": {"gust_speed": 1},
}


def flight(task: str, options: dict) -> np.ndarray:
    if task != "race":
        sim = VecSim(task, 16, **options)
        noise = random_actions(250, 16, limit=0.05)
        return record(sim, (sim.cascaded_actions() + one for one in noise))
    sim = VecSim(task, 64, **options)
    at_gate = np.arange(64) % 2 == 0
    spread = np.linspace((-1, 3.5, 1.5), (1, 3.5, 1.5), 64)
    sim.set_state(mask=at_gate, position=spread, velocity=(0, 8, 0))
    return record(sim, random_actions(60, 64))


@pytest.mark.parametrize("task", TASKS)
def test_every_option_changes_an_output(task):
    usual = flight(task, {})
    np.testing.assert_array_equal(flight(task, {}), usual)
    ignored = []
    for name, option in declared(task).items():
        if name in CHANGED:
            value = CHANGED[name]
        elif option.kind == "flag":
            value = not option.default
        elif option.default == 0:
            value = 1
        else:
            value = np.multiply(option.default, 1.25 if name.endswith("_range") else 2)
        base = PRECONDITIONS.get(name, {})
        if np.array_equal(
            flight(task, base | {name: value}), flight(task, base) if base else usual
        ):
            ignored.append(name)
    assert ignored == []
