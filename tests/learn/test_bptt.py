"""Learning by gradients through the physics: which runs it takes, its gradient, and going on."""

import functools

import numpy as np
import pytest

import flybots
from flybots.learn.algorithms import bptt
from flybots.learn.algorithms.registry import LEARNERS
from flybots.learn.training.plan import make_plan

TINY = {"timesteps": 640, "n_envs": 8, "n_steps": 16, "hidden_sizes": (8,)}
BARE_RACE = {"look_weight": 0, "guided": 0}
STOPPED_TERMS = ("frames", "obstacles", "bounds", "detour")
AMONG_POLES = {"track": "lsy", "vehicle": "crazyflie-brushless", "action_delay_range": (0.01, 0.05)}


class Rewarded(flybots.Task):
    base = "race"

    def reward(self, drones):
        return drones.reward_terms | {"low": -drones.position[:, 2]}


class Weighted(flybots.Task):
    base = "race"
    options = {"crash_penalty": 1.0}


class Elsewhere(flybots.Task):
    base = "race"
    options = {"track": "uzh"}


def config_of(task, resume=None, recipe=None, **keywords):
    return make_plan(task, None, recipe, resume, keywords).config


def learner_for(task, resume=None, **keywords):
    return make_plan(task, None, None, resume, keywords).make_learner()


@pytest.mark.parametrize(
    ("task", "keywords", "cause"),
    [
        (Weighted, {}, "no gradient in crash_penalty"),
        ("race", {"gate_bonus": 1}, "no gradient in gate_bonus"),
        ("free", {"max_episode_steps": 9}, "free has none"),
    ],
)
def test_what_it_cannot_serve_goes_to_ppo_unless_it_was_asked_for(task, keywords, cause):
    assert config_of(task, **keywords).optimizer == "ppo"
    with pytest.raises(ValueError, match=f"{cause}; use the optimizer ppo"):
        config_of(task, optimizer="bptt", **keywords)
    with pytest.raises(ValueError, match=cause):
        flybots.train(task, flybots.TrainConfig("bptt"), **keywords)


@pytest.mark.parametrize("task", [Elsewhere, Rewarded])
def test_a_task_in_python_is_served(task):
    assert flybots.train(task, **TINY).config.optimizer == "bptt"


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("hover", {"observe_heading": True, "action_mode": "wrench"}),
        ("waypoint", {"history": 2, "action_delay": 0.03, "observation_delay": 0.02}),
        ("trajectory", {"action_mode": "velocity", "wind": (1, 2, 0), "randomize": 0.1}),
        ("race", BARE_RACE),
        ("race", BARE_RACE | AMONG_POLES),
    ],
)
def test_the_gradient_is_that_of_central_differences(task, options, monkeypatch):
    for name, value in (("GOAL_GRADIENT_LIMIT", 1e9), ("IS_EXACT", True)):
        monkeypatch.setattr(bptt, name, value)
    learner = learner_for(task, optimizer="bptt", backend="reference", **TINY, **options)
    if learner.race:  # the core's own test covers the terms that have stop-gradients
        weights = learner.race.weights(0) | dict.fromkeys(STOPPED_TERMS, 0)
        monkeypatch.setattr(type(learner.race), "gradient_limit", lambda *_: 1e9)
        monkeypatch.setattr(learner.race, "weights", lambda _: weights)
    random = np.random.default_rng(0)
    middle = learner.current.parameters + random.normal(0, 0.05, learner.current.parameter_count)
    start = learner.sim.snapshot()

    def loss_at(parameters):
        learner.sim.restore(start)
        learner.current.parameters = parameters
        return learner.fly_horizon()

    loss_at(middle)
    gradient = learner.gradient.astype(float)
    length = np.linalg.norm(gradient)
    for direction in (gradient, *random.normal(size=(4, len(middle)))):
        step = 3e-4 * direction / np.linalg.norm(direction)  # long: the loss is summed in float32
        difference = (loss_at(middle + step) - loss_at(middle - step)) / 2
        assert difference == pytest.approx(gradient @ step, abs=3e-3 * length * 3e-4)


def test_a_seed_decides_the_run_whatever_the_threads():
    def parameters(**keywords):
        learner = learner_for("race", n_envs=70, n_steps=16, **keywords)
        for _ in range(3):
            learner.improve()
            learner.iteration += 1
        return learner.policy().parameters

    assert np.array_equal(parameters(threads=1), parameters(threads=3))
    assert not np.array_equal(parameters(), parameters(seed=1))


def test_a_policy_goes_on_with_its_own_learner_and_its_regard_for_the_camera(tmp_path):
    path = tmp_path / "fast.npz"
    flybots.train("race", recipe="fast", save_path=path, **TINY)
    fresh, tuning = config_of("race"), config_of("race", path)
    assert (tuning.optimizer, tuning.look_weight, tuning.guided) == ("bptt", 0, 0)
    assert tuning.lr < fresh.lr
    assert config_of("race", path, "default").look_weight == fresh.look_weight > 0
    assert config_of("race", path, track="uzh").guided == fresh.guided > 0

    by_ppo = flybots.train("race", resume=path, optimizer="ppo", timesteps=64, n_envs=2).policy
    assert (by_ppo.output, config_of("race", by_ppo).optimizer) == ("tanh", "ppo")
    by_bptt = flybots.train("hover", optimizer="bptt", **TINY).policy
    assert config_of("hover", by_bptt).optimizer == "bptt"


@pytest.mark.parametrize("hidden_sizes", [(), (16,)])
def test_it_learns_to_hover_and_neither_it_nor_ppo_undoes_that(hidden_sizes):
    good = flybots.train("hover", optimizer="bptt", hidden_sizes=hidden_sizes)
    assert good.best_return > 650
    for settings in ({}, {"optimizer": "ppo", "n_envs": 64}):
        history = flybots.train("hover", resume=good.policy, timesteps=20_000, **settings).history
        assert history[0]["mean_return"] == good.best_return
        assert history[-1]["mean_return"] != good.best_return
        assert min(row["mean_return"] for row in history) > good.best_return - 15


def test_ppo_takes_the_gradient_of_a_squashed_output():
    start = flybots.pretrained("hover")
    ppo = learner_for("hover", start, optimizer="ppo", n_envs=4, bfloat16=False, clip_range=10)
    random = np.random.default_rng(0)
    observations = random.normal(0, 0.3, (32, start.observation_size)).astype("f")
    ppo.log_std[:] = 0
    noise, advantages = random.normal(size=(4, 32)).astype("f"), random.normal(size=32).astype("f")
    log_probs = flybots.learn.algorithms.ppo.log_probability(noise, ppo.log_std)
    samples = flybots.learn.algorithms.ppo.Samples(
        start(observations).T + noise, log_probs, advantages
    )
    loss = functools.partial(ppo.actor_loss, samples)
    gradient = ppo.actor.gradient(observations, loss, np.arange(32))[1][: len(ppo.weights)]

    def loss_at(parameters):
        means = start.forward(observations, parameters).T
        return flybots.learn.algorithms.ppo.policy_loss(means, ppo.log_std, samples, 10, 0)[0]

    step = 1e-5 * random.normal(size=len(gradient))
    difference = (loss_at(start.parameters + step) - loss_at(start.parameters - step)) / 2
    assert difference == pytest.approx(gradient @ step, rel=1e-3)


@pytest.mark.parametrize("settings", [{}, {"optimizer": "ppo", "n_envs": 128}])
def test_the_shipped_racer_still_flies_after_fine_tuning(settings, monkeypatch):
    for learner in LEARNERS.values():
        monkeypatch.setattr(learner, "evaluations", 1)
    start = flybots.pretrained("race")
    first, last = flybots.train("race", resume=start, timesteps=65_536, **settings).history
    assert last["mean_return"] != first["mean_return"]
    assert last["pct_success"] > 90
    assert last["lap_time"] < 1.05 * first["lap_time"]
