"""Learning with several drones: which steps count, and who flies the other seats."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flybots
from flybots import VecSim
from flybots.episodes.experience import collect
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

SMALL = {"optimizer": "ppo", "n_envs": 24, "n_steps": 8, "batch_size": 64, "hidden_sizes": (8,)}


class PythonRace(flybots.Task):
    base = "race"

    def reward(self, drones):
        return drones.reward_terms


class Staggered(flybots.Task):
    """A step pays 1, and an episode ends at random: it is worth 1 / (1 - gamma x 0.7)."""

    options = {"drones": 4, "max_episode_steps": 40, "control_rate": 500}

    def spawn(self, random):
        return {"life": np.log(random.uniform(1e-9, 1)) / np.log(0.7)}

    def observe(self, drones):
        return drones.time * 0 + 1

    def reward(self, drones):
        return drones.time * 0 + 1

    def ending(self, drones):
        return {"over": drones.time * 500 > drones.life}


def learner_for(task, **keywords):
    return Run(make_plan(task, None, None, None, SMALL | keywords)).learner


@pytest.mark.parametrize("task", ["race", PythonRace])
def test_a_rollout_by_seats_is_what_stepping_gives_and_marks_who_flew(task):
    policy, deviation = flybots.pretrained("race"), np.full(4, 0.8, np.float32)
    seats = np.array([policy.parameters, flybots.pretrained("race-fast").parameters] * 2)[:3]
    inside, outside = (VecSim(task, 9, drones=3, max_episode_steps=70) for _ in range(2))
    waiting, flew = np.zeros((9, 3), bool), []
    for _ in range(3):
        seen = collect(inside, policy, deviation, 50, np.random.default_rng(0), True, seats)
        for seat, parameters in enumerate(seats):
            means = policy.forward(seen.observations[:-1, seat::3], parameters)
            noise = deviation * seen.noise[:, seat::3]
            assert_allclose(seen.actions[:, seat::3], means + noise, atol=1e-4)
        for step, actions in enumerate(seen.actions):
            observation, reward, terminated, truncated, info = outside.step(actions)
            assert_array_equal(seen.flew[step], ~waiting.ravel())
            assert_array_equal(seen.observations[step + 1], observation)
            assert_array_equal([seen.rewards[step], seen.reasons[step]], [reward, info["reason"]])
            cut = truncated & seen.flew[step]
            assert_array_equal(seen.final_observations[step, cut], info["final_obs"][cut])
            waiting = (terminated | truncated).reshape(9, 3)
            waiting &= ~waiting.all(axis=1, keepdims=True)
        flew.append(seen.flew)
    assert not flew[1][0].all()


def test_the_steps_of_waiting_drones_teach_the_critic_nothing():
    """They look as any other step does here, and earn nothing."""
    ppo = learner_for(Staggered, n_envs=256, batch_size=256, timesteps=60_000, gamma=0.8, lr=0.03)
    for ppo.iteration in range(29):
        figures = ppo.improve()
    assert ppo._values(np.ones((1, 1), np.float32))[0] == pytest.approx(1 / (1 - 0.56), rel=0.08)
    assert figures[ppo.sim.reward_terms[0]] == 1


@pytest.mark.parametrize(("asked", "past"), [(0, 0), (1, 1), (7, 2)])
def test_the_last_seats_fly_earlier_policies(asked, past, monkeypatch):
    ppo, flown = learner_for("race", drones=3, past_seats=asked), []

    def watched(sim, policy, *arguments):
        flown.append((policy.parameters, arguments[-1]))
        return collect(sim, policy, *arguments)

    monkeypatch.setattr("flybots.learn.algorithms.ppo.collect", watched)
    ppo.past._gap = 2
    for ppo.iteration in range(12):
        ppo.improve()
    if not past:
        assert all(seats is None for _, seats in flown)
        return
    versions = [own.tobytes() for own, _ in flown]
    ages = np.array([[n - versions.index(row.tobytes()) for row in flown[n][1]] for n in range(12)])
    assert not ages[:, :-past].any()
    assert ages.min() == 0
    assert (ages[3:, -past:].mean(axis=0) > 2).all()


def test_an_interrupted_run_of_self_play_goes_on_bit_for_bit(tmp_path):
    def interrupt(run):
        if run.learner.iteration == 7:
            raise KeyboardInterrupt

    asked = SMALL | {"drones": 3, "rivals_observed": 1, "downwash": True, "timesteps": 24 * 8 * 12}
    asked |= {"max_episode_steps": 30, "privileged_critic": True}
    whole = flybots.train("race", **asked)
    with pytest.raises(KeyboardInterrupt):
        flybots.train("race", checkpoint_dir=tmp_path, on_progress=interrupt, **asked)
    resumed = flybots.train("race", resume=tmp_path)
    assert resumed.history[-1] | {"seconds": 0} == whole.history[-1] | {"seconds": 0}


@pytest.mark.parametrize(
    "view",
    [
        {"drones": 2, "rivals_observed": 1},
        {"sensing": "detections", "history": 2, "history_span": 4},
        {"sensing": "pixels", "camera": "8x8", "mask_pooling": 2, "drones": 2},
    ],
    ids=["rivals", "detections", "pixels"],
)
@pytest.mark.parametrize(
    "learner",
    [
        SMALL | {"timesteps": 400, "privileged_critic": True},
        {"optimizer": "ars", "iterations": 1, "directions": 3, "episodes_per_candidate": 2},
        {"optimizer": "cem", "iterations": 1, "population": 5, "episodes_per_candidate": 2},
    ],
    ids=["ppo", "ars", "cem"],
)
def test_every_learner_takes_every_view(learner, view):
    result = flybots.train("race", max_episode_steps=12, **learner | view)
    before, *_, after = (row["mean_return"] for row in result.history)
    assert np.isfinite(after)
    assert after != before
    assert VecSim("race", **view).observation_slices.keys() <= {
        name for name, _, _ in result.policy.observation_parts
    }
