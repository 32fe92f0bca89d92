"""A task's own force, conditions and obstacles, in the core and in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flybots
from flybots import Obstacle, Task, VecSim
from support.flight import FULL, IDEAL, generic_state, random_actions, reasons, state_after

POLE = Obstacle("cylinder", (2, 0, 3), radius=0.2, height=6)


@pytest.fixture(params=["core", "python"])
def make(request, in_python):
    return VecSim if request.param == "core" else in_python


def test_a_steady_force_accelerates_a_spinning_drone_in_the_world_frame(make):
    class Pushed(Task):
        def force(self, drones):
            return [0.9, -1.8, 0.45]

    actions = random_actions(30, 2)
    options = {"vehicle": IDEAL, "backend": "reference"}
    sim, plain = make(Pushed, 2, **options), VecSim("free", 2, **options)
    felt = sim.get_conditions()["force"] - plain.get_conditions()["force"]
    assert_allclose(felt, [[0.9, -1.8, 0.45]] * 2)
    pushed, free = state_after(sim, actions), state_after(plain, actions)
    assert_allclose(pushed["velocity"] - free["velocity"], [[0.3, -0.6, 0.15]] * 2, atol=1e-9)
    assert_allclose(pushed["position"] - free["position"], [[0.045, -0.09, 0.0225]] * 2, atol=1e-9)


def test_a_spring_swings_at_its_own_frequency(make):
    class Tethered(Task):
        def force(self, drones):
            return -IDEAL.mass * np.pi**2 * drones.position

    sim = make(Tethered, vehicle=IDEAL, control_rate=1000, max_episode_steps=2000)
    sim.set_state(position=(1, 0, 0))
    assert state_after(sim, np.zeros((1000, 1, 4)))["position"][0, 0] == pytest.approx(-1, abs=0.01)


SET = {
    "mass_factor": (1.2, "mass_range"),
    "inertia_factor": (0.8, "inertia_range"),
    "thrust_factor": (0.9, "thrust_range"),
    "motor_lag_factor": (1.5, "motor_lag_range"),
    "drag_factor": (2.0, "drag_range"),
    "rotor_drag_factor": (0.5, "rotor_drag_range"),
    "charge_factor": (0.4, "charge_range"),
    "controller_gain_factor": (0.7, "controller_gain_range"),
}


def test_conditions_from_spawn_fly_as_the_options_do(make):
    class Given(Task):
        options = {"action_delay_range": (0, 0.05)}

        def spawn(self, random):
            others = {
                "wind": (3, -1, 0),
                "action_delay": 0.0325,
                "rotor_thrust_factors": [0.95] * 4,
            }
            return {name: value for name, (value, _) in SET.items()} | others

    common = {"vehicle": FULL, "backend": "reference", "max_episode_steps": 7}
    ranges = {option: (value, value) for value, option in SET.values()}
    ranges |= {"wind": (3, -1, 0), "action_delay": 0.0325, "rotor_thrust_range": (0.95, 0.95)}
    sim, plain = make(Given, 3, **common), VecSim("free", 3, **common, **ranges)
    for name, value in plain.get_conditions().items():
        assert_allclose(sim.get_conditions()[name], value, err_msg=name)
    for one in (sim, plain):
        one.set_state(**generic_state(3))
        one.reset(mask=np.arange(3) == 1)
    flown, expected = (state_after(one, random_actions(12, 3)) for one in (sim, plain))
    assert_allclose(flown["position"], expected["position"], atol=1e-9)


@pytest.mark.parametrize("task", ["free", "hover", "waypoint", "landing", "trajectory", "race"])
def test_every_task_takes_obstacles_and_ends_at_one(task):
    sim = VecSim(task, 2, obstacles=[POLE], autoreset=False)
    sim.set_state(position=[(1.5, 0, 3), (1.5, 1, 3)], velocity=(20, 0, 0), quaternion=(0, 0, 0, 1))
    assert_allclose(sim.get_clearance()[0], 0.3, atol=1e-5)
    assert_allclose(sim.get_ranges([(1, 0, 0)], 1)[:, 0], [0.3, 1], atol=1e-5)
    assert reasons(sim, sim.step(np.zeros((2, 4)))[-1]) == ["obstacle_collision", "flying"]


def test_obstacles_come_from_a_file_move_and_are_stored_with_a_policy(tmp_path):
    file = tmp_path / "poles.toml"
    file.write_text(
        '[[obstacles]]\nshape = "cylinder"\nposition = [2, 0, 3]\nradius = 0.2\nheight = 6'
    )
    options = {"obstacles": file, "obstacle_jitter": (0.5, 0.5, 0)}
    flybots.train("hover", iterations=1, **options).policy.save(tmp_path / "policy.npz")
    sim = VecSim("hover", 200, **flybots.MLPPolicy.load(tmp_path / "policy.npz").options)
    assert sim.options["obstacles"].obstacles == (POLE,)
    places = np.array([sim.get_scenery(i).obstacles[0].position for i in range(200)])
    assert_allclose([places.min(0), places.max(0)], [(1.5, -0.5, 3), (2.5, 0.5, 3)], atol=0.03)


def test_added_obstacles_may_not_block_a_race():
    with pytest.raises(ValueError, match="obstacle 1 blocks gate 1"):
        VecSim(
            "race",
            obstacles=[Obstacle("sphere", flybots.Track.load("train").gates[0].position, radius=1)],
        )
