"""`snapshot` and `restore`, also with arrays that are missing or wrong."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from flybots import Task, VecSim
from support.flight import EVERY_EFFECT, TASKS, random_actions, record

OPTIONS = EVERY_EFFECT | {"history": 3, "observation_delay": 0.04}
ACTIONS = random_actions(30, 11, limit=0.5)


class Fuelled(Task):
    base = "race"

    def spawn(self, random):
        return {"fuel": random.uniform(50, 90), "velocity": (0, 1, 0)}

    def observe(self, drones):
        return drones.observation | {"fuel": drones.fuel}

    def reward(self, drones):
        drones.fuel -= 1
        return np.square(drones.action - drones.previous_action).sum(axis=1)


def under_way(task, seed=3, steps=27):
    sim = VecSim(task, 11, seed, **OPTIONS)
    record(sim, ACTIONS[:steps])
    return sim


@pytest.mark.parametrize("task", [*TASKS, Fuelled])
def test_another_simulator_flies_on_from_a_snapshot(task):
    sim, other = under_way(task), under_way(task, seed=2**63 + 5, steps=4)
    other.restore(sim.snapshot())
    assert_equal(other.observe(), sim.observe())
    assert_equal(record(other, ACTIONS), record(sim, ACTIONS))


@pytest.mark.parametrize("task", ["waypoint", "trajectory", Fuelled])
def test_a_missing_array_is_as_its_episode_began(task):
    begun, whole = under_way(task, steps=0).snapshot(), under_way(task, steps=6).snapshot()
    for name in whole.keys() - {"seed", "episode", "past_frames", "task_action"}:
        sim = under_way(task, seed=77)
        sim.restore({key: array for key, array in whole.items() if key != name})
        found = sim.snapshot()
        del found["past_frames"]  # whose newest is observed anew
        found.pop("task_action", None)  # which is previous_action again
        assert_equal(found, {k: (begun if k == name else whole)[k] for k in found}, name)


@pytest.mark.parametrize("task", ["race", Fuelled])
def test_without_past_frames_the_present_one_has_always_held(task):
    sim = under_way(task)
    sim.restore({name: array for name, array in sim.snapshot().items() if name != "past_frames"})
    observation, parts = sim.observe(), sim.observation_slices
    assert_equal(observation[:, parts["position_2"]], observation[:, parts["position"]])
    np.testing.assert_allclose(
        observation[:, parts["position"]], sim.get_state(estimated=True)["position"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"velocity": np.zeros((10, 1, 3))}, "velocity has 30 numbers"),
        ({"velocty": np.zeros((11, 1, 3))}, "no array called velocty"),
        ({"steps": np.full((11, 1, 1), -1.0)}, "steps must hold 32-bit words"),
        ({"reason": np.full((11, 1, 1), 99.0)}, "reason holds the unknown code 99"),
        ({"task_fuel": np.zeros(1)}, r"task_fuel has shape \(1,\)"),
        ({"task_oil": np.zeros(11)}, "no array called task_oil"),
    ],
)
def test_a_wrong_array_is_named_and_changes_nothing(wrong, message):
    sim, untouched = under_way(Fuelled), under_way(Fuelled)
    with pytest.raises(ValueError, match=message):
        sim.restore(under_way(Fuelled, seed=8, steps=2).snapshot() | wrong)
    assert_equal(record(sim, ACTIONS), record(untouched, ACTIONS))


@pytest.mark.parametrize("gate", [-1, 99, 1e30, np.nan])
@pytest.mark.parametrize("track", ["train", "random"])
def test_a_gate_that_the_track_lacks_reads_no_foreign_memory(track, gate):
    sim = VecSim("race", 11, track=track, gates_ahead=2)
    sim.restore(sim.snapshot() | {"next_gate": np.full((11, 1, 1), gate)})
    assert np.isfinite(sim.step(ACTIONS[0])[0]).all()
