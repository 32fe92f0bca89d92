"""Tasks in Python that extend a built-in one, and that are named by their file or module."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import flybots
from flybots import Task, VecSim
from support.flight import EVERY_EFFECT, TASKS, attitude, random_actions, reasons, record
from support.racing import cross, race_sim

LOW_RACE = f"{Path(__file__).parents[2] / 'examples' / 'low_race.py'}:LowRace"
HANDING_ON = {
    "spawn": lambda _, random: {},
    "observe": lambda _, drones: drones.observation,
    "reward": lambda _, drones: drones.reward_terms,
    "ending": lambda _, drones: {},
}
IN_PYTHON = HANDING_ON | {"ending": lambda _, drones: {} if drones.time[0] >= 0 else None}
STILL = np.zeros((4, 4))


def extending(base, **members):
    return type("Mine", (Task,), {"base": base, **members})


@pytest.mark.parametrize("autoreset", [True, "next_step", False])
@pytest.mark.parametrize(
    "methods", [{}, HANDING_ON, IN_PYTHON], ids=["no methods", "handing on", "in Python"]
)
@pytest.mark.parametrize("base", TASKS)
def test_it_gives_the_bits_of_its_base(base, methods, autoreset):
    options = EVERY_EFFECT | {"history": 2, "observation_delay": 0.02, "max_episode_steps": 50}
    mine, plain = (
        VecSim(task, 19, 3, autoreset=autoreset, **options)
        for task in (extending(base, **methods), base)
    )
    assert mine.is_in_core == (methods is not IN_PYTHON)
    for name in ("observation_meanings", "observation_spread", "observation_centre", "reasons"):
        assert_equal(getattr(mine, name), getattr(plain, name))
    assert_equal(mine.reset(), plain.reset())
    for actions in random_actions(120, 19):
        got, expected = mine.step(actions), plain.step(actions)
        assert_equal(got, expected)
    assert_equal(mine.get_task_state(), plain.get_task_state())
    assert mine.get_scenery(5) == plain.get_scenery(5)


def test_the_example_adds_one_term_to_race():
    mine, plain = VecSim(LOW_RACE, 19, autoreset=False), VecSim("race", 19, autoreset=False)
    for actions in random_actions(10, 19, limit=0.2):
        (seen, reward, *_, info), (same, base_reward, *_) = mine.step(actions), plain.step(actions)
        low = -0.01 * plain.get_state()["position"][:, 2]
        assert_equal(seen, same)
        assert_allclose([info["reward_low"], reward], [low, base_reward + low], atol=1e-6)


def test_the_shipped_racer_is_judged_on_it_as_on_race():
    policy = flybots.pretrained("race")
    mine, plain = (
        flybots.evaluate(t, policy, 8, max_episode_steps=400) for t in (LOW_RACE, "race")
    )
    assert mine.keys() >= plain.keys()
    assert mine["pct_success"] == plain["pct_success"] > 50
    assert mine["mean_return"] < plain["mean_return"]


def test_methods_see_the_bases_measures_of_this_step():
    task = extending(
        "race",
        reward=lambda _, drones: {"gates": 10 * drones.info["gates_passed"]},
        observe=lambda _, drones: {"next": drones.info["next_gate"]},
    )
    sim = VecSim(task, **race_sim().options)
    assert [[part.item() for part in cross(sim, gate)[:2]] for gate in (0, 1)] == [[1, 10], [2, 20]]
    assert sim.reward_terms == ("reward_gates",)


def test_endings_add_to_the_bases_and_rank_below_them():
    def ending(_, drones):
        return {"east": drones.position[:, 0] > 2, "tumbled": drones.position[:, 1] > 2}

    sim = VecSim(extending("hover", ending=ending), 4, max_episode_steps=1, success_radius=9)
    sim.set_state(position=[(3, 3, 3), (7, 0, 3), (0, 3, 3), (0, 0, 3)])
    _, _, terminated, _, info = sim.step(STILL)
    assert reasons(sim, info) == ["east", "out_of_bounds", "tumbled", "time_limit"]
    assert terminated.tolist() == [True, True, True, False]
    assert info["is_success"].tolist() == [False, False, False, True]


def test_success_judges_the_time_limit_and_own_endings_but_never_a_crash():
    task = extending(
        "hover",
        ending=lambda _, drones: {"there": drones.position[:, 0] > 2},
        success=lambda _, drones: drones.position[:, 1] > 0,
    )
    sim = VecSim(task, 5, max_episode_steps=1)
    sim.set_state(position=[(3, 1, 3), (3, -1, 3), (0, 1, 3), (0, -0.1, 3), (0, 1, -1)])
    assert sim.step(np.zeros((5, 4)))[4]["is_success"].tolist() == [True, False, True, False, False]


def test_a_task_over_free_claims_success_only_if_it_says_what_that_is():
    reward = {"reward": lambda _, drones: 1.0}
    assert "is_success" not in VecSim(extending("free", **reward)).info_kinds
    judged = extending("free", success=lambda _, drones: drones.time > 0.015, **reward)
    sim = VecSim(judged, 4, autoreset=False)
    assert [sim.step(STILL)[4]["is_success"][0] for _ in range(2)] == [False, True]


@pytest.mark.parametrize("base", ["waypoint", "race"])
def test_spawn_overrides_parts_of_the_bases_start_in_every_episode(base):
    task = extending(base, spawn=lambda _, random: {"velocity": (1, 2, 3)})
    options = {"max_episode_steps": 2, "history": 2, "obs_noise": False}
    mine, plain = VecSim(task, 4, **options), VecSim(base, 4, **options)
    for _ in range(3):
        observation, _ = ([one.step(STILL)[0] for _ in range(2)][-1] for one in (mine, plain))
        plain.set_state(velocity=(1, 2, 3))
        assert_equal(mine.get_state(), plain.get_state())
        assert_equal(observation, plain.observe())


@pytest.mark.parametrize("base", ["hover", "waypoint"])
def test_spawn_can_give_each_episode_its_goal(base):
    def spawn(_, random):
        goal = random.uniform(1, 2, size=3)
        return {"goal": goal, "wanted": goal}

    sim = VecSim(extending(base, spawn=spawn), 4, max_episode_steps=2, history=2)
    for _ in range(3):
        observation = [sim.step(STILL)[0] for _ in range(2)][-1]
        offset = sim.snapshot()["task_wanted"] - sim.get_state()["position"]
        for part in ("goal", "goal_1"):
            seen = observation[:, sim.observation_slices[part]]
            assert_allclose(seen, attitude(sim.get_state()).inv().apply(offset), atol=1e-5)
    with pytest.raises(ValueError, match="goal"):
        VecSim(extending("landing", spawn=spawn))


def test_its_options_are_defaults_over_the_bases():
    task = extending("race", options={"track": "uzh", "history": 3})
    options = VecSim(task, history=2).options
    assert options == VecSim("race", track="uzh", history=2).options


def test_a_goal_can_be_set_and_flown_to_over_a_base_that_has_one():
    sim = VecSim(extending("hover", observe=lambda _, drones: drones.goal), 4)
    sim.set_goal((1, 2, 4))
    assert_equal(sim.observe(), [(1, 2, 4)] * 4)
    record(sim, (sim.cascaded_actions() for _ in range(400)))
    assert_allclose(sim.get_state()["position"], sim.observe(), atol=0.01)


SOURCE = """
import flybots
from climb_beside import HEIGHT

class Climb(flybots.Task):
    base = "hover"

    def reward(self, drones):
        return HEIGHT

class Needy(flybots.Task):
    def __init__(self, size): ...

class Baseless(flybots.Task):
    base = "hovre"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "climb_tasks.py").write_text(SOURCE)
    (tmp_path / "climb_beside.py").write_text("HEIGHT = 7")
    (tmp_path / "broken.py").write_text("import flybots\nflybots.Taks")
    (tmp_path / "unfinished.py").write_text("import flybots\nclass Climb(")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return tmp_path


def test_a_task_from_a_file_flies_also_in_another_process_and_folder(folder):
    stored = pickle.dumps(VecSim("climb_tasks.py:Climb"))
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).step([[0] * 4])[1])"
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, input=stored, cwd=folder.parent).strip() == b"[7.]"


def test_a_task_from_a_module(folder):
    sys.path.append(str(folder))
    assert VecSim("climb_tasks:Climb", 4).step(STILL)[1].tolist() == [7] * 4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.py:Climb", "there is no task file absent.py"),
        ("absent_module:Climb", "No module named 'absent_module'"),
        ("climb_tasks.py:Clim", "Did you mean 'Climb'.*Climb, Needy"),
        ("climb_tasks.py:", "Choose from: Climb"),
        ("climb_tasks.py", "FILE.py:Class"),
        ("climb_beside.py:HEIGHT", "no subclass of flybots.Task"),
        ("broken.py:Climb", "broken.py, line 2: .*Taks"),
        ("unfinished.py:Climb", "unfinished.py.*SyntaxError.*2"),
        ("climb_tasks.py:Needy", r"cannot make Needy\(\).*size"),
        ("climb_tasks.py:Baseless", "unknown base of Baseless 'hovre'. Did you mean 'hover'"),
    ],
)
def test_a_task_that_cannot_be_had_is_explained(source, message, folder):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        VecSim(source)


def test_spawn_sets_the_heading_that_the_base_observes():
    task = extending(
        "hover",
        spawn=lambda _, random: {"heading": 1.0, "goal": (1, 2, 3), "quaternion": (0, 0, 0, 1)},
        reward=lambda _, drones: drones.heading,
    )
    sim = VecSim(task, 4, observe_heading=True)
    assert_allclose(sim.reset()[:, sim.observation_slices["heading_error"]], 1, atol=1e-5)
    assert_allclose(sim.step(STILL)[1], 1)
    assert_allclose(sim.get_task_state()["goal"], [(1, 2, 3)] * 4)
