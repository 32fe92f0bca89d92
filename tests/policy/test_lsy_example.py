"""examples/lsy_controller.py, with a stand-in for the competition's package."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import VecSim
from support.pilots import EXACT, state_of, untrained

EXAMPLE = Path(__file__).parents[2] / "examples" / "lsy_controller.py"
CONFIG = SimpleNamespace(env=SimpleNamespace(control_mode="attitude", freq=50))


class Base:
    def __init__(self, obs, info, config):
        pass


@pytest.fixture
def controller_for(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "lsy_drone_racing.control", SimpleNamespace(Controller=Base))
    monkeypatch.setenv("FLYBOTS_POLICY", str(tmp_path / "policy.npz"))

    def make(policy):
        policy.save(tmp_path / "policy.npz")
        return runpy.run_path(str(EXAMPLE))["FlybotsController"]({}, {}, CONFIG)

    return make


def as_they_report(sim):
    """A gate's x is the way through and its y is left. A pole's position is its top."""
    scenery = sim.get_scenery()
    gates, poles = scenery.gates[:4], scenery.obstacles[:4]
    axes = [np.c_[through, -right, up] for right, through, up in (gate.axes for gate in gates)]
    return dict(zip(("pos", "vel", "quat", "ang_vel"), state_of(sim), strict=True)) | {
        "gates_pos": np.array([gate.position for gate in gates]),
        "gates_quat": Rotation.from_matrix(axes).as_quat(),
        "obstacles_pos": np.array([np.add(p.position, (0, 0, p.half_extent[2])) for p in poles]),
    }


def test_it_shows_the_policy_what_the_simulator_does(controller_for):
    options = {"track": "lsy-5", "vehicle": "crazyflie-lsy", "control_rate": 50, **EXACT}
    options |= {"gates_ahead": 5, "observe_obstacles": True, "relative_heading": True}
    options |= {"gate_jitter": (0.15, 0.15, 0.1), "obstacle_jitter": (0.15, 0.15, 0.05)}
    options |= {"gate_yaw_jitter_deg": 11, "gate_tilt_jitter_deg": 6, "spawn_mid_course_prob": 0}
    policy = untrained("race", action_smoothing=1, **options)
    controller, sim = controller_for(policy), VecSim("race", **policy.options)
    observation = sim.reset()
    for _ in range(3):
        given = controller.compute_control(as_they_report(sim))
        np.testing.assert_allclose(controller.pilot.observation, observation[0], atol=2e-5)
        action = policy.act(observation)
        channels = zip(action[0], sim.action_channels, strict=True)
        thrust, *angles = (np.interp(x, [-1, 0, 1], channel[2:]) for x, channel in channels)
        np.testing.assert_allclose(given, [*angles, thrust], atol=1e-5)
        observation = sim.step(action)[0]


def test_it_refuses_a_policy_for_another_controller(controller_for):
    with pytest.raises(ValueError, match="use --recipe lsy"):
        controller_for(untrained("race", track="lsy"))
