"""`record`, against single episodes and against the simulator stepped by hand."""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import flybots


def tumbling(observations):
    return np.tile(np.float32([-0.6, 2, 0.1, 0]), (*observations.shape[:-1], 1))


@pytest.mark.parametrize(
    ("task", "options"), [("race", {"track": "random", "sensing": "detections"}), ("hover", {})]
)
def test_a_batch_is_recorded_as_its_episodes_are_alone(task, options):
    batch = flybots.record(flybots.VecSim(task, 3, **options), tumbling, seed=5)
    assert len({len(flown) for flown in batch}) > 1
    for seed, flown in enumerate(batch, 5):
        alone = flybots.rollout(flybots.make(task, **options), tumbling, seed)
        for field in dataclasses.fields(flown):
            assert_equal(getattr(flown, field.name), getattr(alone, field.name), field.name)


def test_each_rival_is_kept_to_its_own_end_and_the_ranks_to_the_last():
    def pilot(_):
        return np.float32([[-1, 0, 0, 0], [0.2, 0, 0.1, 0], [-0.5, 0, 0, 0]] * 2)

    options = {"drones": 3, "max_episode_steps": 30, "autoreset": False}
    sim, twin = (flybots.VecSim("race", 2, **options) for _ in range(2))
    _, first = flybots.record(sim, pilot)
    steps = [(twin.step(pilot(0))[4], twin.get_state()["position"]) for _ in range(30)]
    assert_equal(first.ranks[1:], [info["rank"][3:] for info, _ in steps])
    for row, flown in enumerate([first, *first.rivals], 3):
        end = next(n for n, (info, _) in enumerate(steps, 1) if info["reason"][row])
        assert_equal(flown.position[1:], [position[row] for _, position in steps[:end]])
        assert flown.reason == twin.reasons[steps[-1][0]["reason"][row]]
    assert len(first) < len(first.rivals[0])


def test_no_more_steps_are_flown_than_asked_for():
    calls = []
    sim = flybots.VecSim("free")  # it has no time limit
    (flown,) = flybots.record(sim, lambda o: calls.append(1) or tumbling(o), steps=4)
    assert (len(calls), len(flown.rewards), flown.reason) == (4, 4, "flying")
    with pytest.raises(ValueError, match="no time limit"):
        flybots.record(sim, tumbling)
    with pytest.raises(ValueError, match="use rollout"):
        flybots.record(flybots.make("hover"), tumbling)


def test_a_lean_record_drops_the_observations_and_reduces_a_large_mask():
    sim = flybots.VecSim("race", sensing="pixels", camera="320x180", spawn_mid_course_prob=0)
    (lean,), (full,) = (flybots.record(sim, "cascaded", 0, steps=1, lean=x) for x in (True, False))
    assert lean.observations.size == 0
    mask = full.observations[:, sim.observation_slices["mask"]].reshape(2, 90, 2, 160, 2)
    assert mask.any()
    assert_equal(lean.sight["mask"], 255 * mask.max(axis=(2, 4)))


def test_trajectories_that_the_first_release_pickled_open_and_are_filmed(tmp_path):
    path = Path(__file__).parents[1] / "stored/format_1/trajectories.pickle"
    stored = pickle.loads(path.read_bytes())
    assert stored["race"].track == flybots.Track.load("train")
    assert len(stored["race"].scenery.gates) == 5
    assert stored["landing"].goal.shape == (4, 3)
    for task, flown in stored.items():
        assert type(flown) is flybots.Trajectory and (len(flown), flown.rivals) == (4, ())
        env, film = flybots.make(task), tmp_path / "a.gif"
        assert flybots.render.render_episode(env, flown, film, size=(120, 120), fps=1).exists()
