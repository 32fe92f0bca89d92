"""Mistakes in a task in Python that could pass in silence give the right result or an error."""

import pickle

import cloudpickle
import numpy as np
import pytest

import flybots
from flybots import Task, VecSim

STILL = np.zeros((3, 4))


class Scattered(Task):
    def spawn(self, random):
        return {"position": random.normal(size=3), "count": np.zeros(random.count, int)}

    def observe(self, drones):
        return drones.count


def with_members(**members):
    return type("Mine", (Scattered,), members)


def fly(task, steps=10):
    sim = VecSim(task, 3)
    return [sim.step(STILL) for _ in range(steps)][-1]


@pytest.mark.parametrize(
    "members",
    [
        {"reward": lambda _, d: -np.linalg.norm(d.position)},
        {"reward": lambda _, d: {"near": d.position[:, 2] - np.linalg.norm(d.position)}},
        {"reward": lambda _, d: float(np.square(d.position).sum())},
        {"reward": lambda _, d: -np.square(d.action).sum()},
        {"observe": lambda _, d: d.position / np.linalg.norm(d.position)},
        {"ending": lambda _, d: {"far": np.abs(d.position).max() > 50}},
        {"success": lambda _, d: np.linalg.norm(d.position) < 1},
    ],
)
def test_a_forgotten_axis_is_named(members):
    with pytest.raises(ValueError, match="Is an axis=1 missing"):
        fly(with_members(**members))


def test_a_forgotten_axis_is_named_also_where_it_is_nothing_at_first():
    def reward(_, drones):
        return -np.maximum(np.linalg.norm(drones.position, axis=1) - 50, 0).sum()

    sim = VecSim(with_members(reward=reward), 3)
    assert not sim.is_in_core
    sim.step(STILL)
    sim.set_state(mask=[True, False, False], position=(60, 0, 0))
    with pytest.raises(ValueError, match="Is an axis=1 missing"):
        sim.step(STILL)


def test_a_constant_may_follow_a_schedule_and_is_then_asked_for_once_a_step():
    calls = []
    sim = VecSim(with_members(reward=lambda *_: calls.append(0) or len(calls)), 3)
    rewards = [sim.step(STILL)[1][0] for _ in range(8)]
    assert np.diff(rewards[2:]).tolist() == [1] * 5


@pytest.mark.parametrize("method", ["spawn", "observe", "reward", "ending", "success"])
def test_a_forgotten_return_is_named(method):
    with pytest.raises(ValueError, match=f"Mine.{method} returned None"):
        fly(with_members(**{method: lambda *_: None}))


def test_flags_with_no_name_end_an_episode_as_ended():
    sim = VecSim(with_members(ending=lambda _, drones: drones.time > 0), 3)
    assert [sim.reasons[code] for code in sim.step(STILL)[4]["reason"]] == ["ended"] * 3


@pytest.mark.parametrize("constant", [2, 2.0, np.float32(2), np.sqrt(4), np.array(2.0)])
def test_a_constant_is_every_drones(constant):
    assert fly(with_members(reward=lambda *_: {"alive": constant}))[1].tolist() == [2] * 3


@pytest.mark.parametrize("method", ["reward", "ending", "observe"])
def test_a_name_that_appears_later_is_not_dropped(method):
    def results(_, drones):
        late = {"late": drones.time * 0} if drones.time.max() > 0.05 else {}
        return {"always": drones.time * 0} | late

    with pytest.raises(ValueError, match=rf"{method} must always name \['always'\].*'late'"):
        fly(with_members(**{method: results}))


def assigned(_, drones):
    drones.count = drones.count + 1
    return 0


def in_place(_, drones):
    drones.count += 1
    return 0


def by_mask(_, drones):
    drones.count[drones.time > 0] += 1
    return 0


@pytest.mark.parametrize("reward", [assigned, in_place, by_mask])
def test_every_way_to_change_an_own_array_holds_until_the_episode_ends(reward):
    task = with_members(reward=reward, options={"max_episode_steps": 7})
    assert fly(task)[0].tolist() == [[3]] * 3


@pytest.mark.parametrize(
    "members",
    [
        {"observe": lambda _, d: in_place(_, d) + d.count},
        {"observe": lambda _, d: assigned(_, d) + d.count},
        {"reward": lambda _, d: setattr(d, "velocity", 0)},
        {"reward": lambda _, d: d.position.fill(0)},
    ],
)
def test_a_change_that_would_be_lost_is_refused(members):
    with pytest.raises(ValueError, match=r"read-only|cannot be changed here"):
        fly(with_members(**members))


@pytest.mark.parametrize(
    ("typo", "meant"),
    [("positon", "position"), ("pos", "position"), ("Velocity", "velocity"), ("vel", "velocity")],
)
def test_a_misspelt_part_of_the_state_is_named(typo, meant):
    task = type("Mine", (Task,), {"spawn": lambda _, random: {typo: random.normal(size=3)}})
    with pytest.raises(ValueError, match=f"{typo!r}.*Did you mean {meant!r}"):
        VecSim(task)


@pytest.mark.parametrize("name", ["goal", "info", "observation", "reward_terms", "last_position"])
def test_an_own_array_may_have_a_name_that_a_base_also_gives(name):
    members = {
        "spawn": lambda _, random: {name: np.full((random.count, 3), 5.0)},
        "observe": lambda _, drones: getattr(drones, name),
    }
    assert fly(with_members(**members))[0].tolist() == [[5] * 3] * 3


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("rewards", "reward"),
        ("compute_reward", "reward"),
        ("reward_fn", "reward"),
        ("Reward", "reward"),
        ("terminated", "ending"),
        ("is_done", "ending"),
        ("endings", "ending"),
        ("get_obs", "observe"),  # though the parent has its own
        ("observation", "observe"),
        ("reset", "spawn"),
        ("spwan", "spawn"),
        ("is_success", "success"),
        ("sucess", "success"),
    ],
)
def test_a_misspelt_method_is_named(name, meant):
    with pytest.raises(ValueError, match=f"Mine.{name} is never used. Did you mean '{meant}'"):
        VecSim(with_members(**{name: lambda _, drones: drones.observation}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"option": {"gravity": 3}}, "Did you mean 'options'"),
        ({"bases": "hover"}, "Did you mean 'base'"),
        ({"max_episode_steps": 7}, "options = {'max_episode_steps': ...}"),
    ],
)
def test_a_setting_in_the_wrong_place_is_named(members, message):
    with pytest.raises(ValueError, match=message):
        VecSim(type("Mine", (Task,), members))


def test_helpers_and_constants_are_left_alone():
    class Parts(Task):
        gravity, wind, label = 3.0, 2.0, "mine"
        options = {"gravity": gravity}

        def rewards(self, drones):  # a subclass has the real one
            return self.wind

        def done(self, drones):
            return drones.time > 0

        def _terminated(self, drones): ...
        def reset(self): ...
        def distance(self, drones): ...
        def plot(self, trajectory): ...

    class Whole(Parts):
        def __init__(self, scale):
            self.scale = scale

        def reward(self, drones):
            flags = {name: self.done(drones) for name in "ab"}
            return self.scale * Parts.rewards(self, drones) * flags["a"]

    assert fly(pickle.loads(cloudpickle.dumps(Whole(4))))[1].tolist() == [8] * 3


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("mass_factor", -1, "must give a mass_factor of at least 0.01"),
        ("wind", 2, r"wind must have shape \(5, 3\)"),
        ("action_delay", 0.02, "give an action_delay_range that holds it"),
        ("capacity_factor", 0.5, "the vehicle has no battery"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(key, value, message):
    with pytest.raises(ValueError, match=message):
        VecSim(with_members(spawn=lambda _, random: {key: value}))


@pytest.mark.parametrize(
    ("base", "key"),
    [("free", "gravity"), ("free", "mass"), ("free", "goal"), ("hover", "heading")],
)
def test_an_unread_key_of_spawn_that_names_a_setting_is_refused(base, key):
    task = type("Mine", (Task,), {"base": base, "spawn": lambda _, r: {key: r.uniform()}})
    with pytest.raises(ValueError, match=f"{key!r}.*no method reads. spawn sets position"):
        VecSim(task)


def test_an_own_array_that_is_read_only_late_in_an_episode_is_accepted():
    task = with_members(
        spawn=lambda _, random: {"mass": np.full(random.count, 2.0)},
        observe=lambda _, d: d.mass if d.time.max() > 0.08 else d.time,
    )
    assert fly(task)[0].tolist() == [[2]] * 3


def test_the_cascaded_controller_refuses_a_task_whose_goal_it_cannot_know():
    with pytest.raises(ValueError, match="flies to a goal"):
        flybots.rollout(flybots.make(Scattered), "cascaded")


def test_a_simulator_flies_on_after_a_method_has_raised():
    def reward(_, drones):
        if (drones.position > 50).any():
            raise KeyError("mine")
        return 1

    sim = VecSim(with_members(reward=reward), 3)
    sim.set_state(position=(60, 0, 0))
    with pytest.raises(KeyError, match="mine"):
        sim.step(STILL)
    sim.reset()
    assert sim.step(STILL)[1].tolist() == [1] * 3
