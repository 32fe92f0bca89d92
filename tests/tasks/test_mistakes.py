"""Slips in a task in Python that could pass in silence give the right result or an error."""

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
    ("slip", "meant"),
    [("positon", "position"), ("pos", "position"), ("Velocity", "velocity"), ("vel", "velocity")],
)
def test_a_misspelt_part_of_the_state_is_named(slip, meant):
    task = type("Mine", (Task,), {"spawn": lambda _, random: {slip: random.normal(size=3)}})
    with pytest.raises(ValueError, match=f"{slip!r}.*Did you mean {meant!r}"):
        VecSim(task)


@pytest.mark.parametrize("name", ["goal", "info", "observation", "reward_terms", "last_position"])
def test_an_own_array_may_have_a_name_that_a_base_also_gives(name):
    members = {
        "spawn": lambda _, random: {name: np.full((random.count, 3), 5.0)},
        "observe": lambda _, drones: getattr(drones, name),
    }
    assert fly(with_members(**members))[0].tolist() == [[5] * 3] * 3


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
