"""How a learner is chosen, and how it treats the process that it runs in."""

import math
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import flybots
from flybots.learn.algorithms import learner, ppo
from flybots.learn.algorithms.registry import LEARNERS
from flybots.learn.recipes.catalogue import RECIPES
from flybots.learn.settings import USERS
from flybots.learn.training.plan import make_plan
from flybots.sim.options import built_in_tasks, declared
from support.echo import Echo

TINY_PPO = {"timesteps": 256, "n_envs": 8, "n_steps": 16, "hidden_sizes": (8,)}


@pytest.mark.parametrize(
    ("task", "recipe", "keywords", "optimizer"),
    [
        ("trajectory", None, {"hidden_sizes": (64, 64), "iterations": 200}, "ars"),
        ("trajectory", None, {"iterations": 200, "population": 8}, "cem"),
        ("race", None, {"ent_coef": 0.01}, "ppo"),
        ("race", None, {"timesteps": 99, "lr": 0.1, "hidden_sizes": (8,), "n_envs": 4}, "bptt"),
        ("race", None, {"n_steps": 8, "wind": (1, 0, 0), "shaping": {}}, "bptt"),
        ("race", "fast", {}, "bptt"),
        ("race", "time-optimal", {}, "bptt"),
        ("race", "time-optimal", {"gamma": 0.99}, "ppo"),
        ("race", None, {"crash_penalty": 3}, "ppo"),
        ("race", None, {"shaping": {"gate_bonus": 3}}, "ppo"),
        ("trajectory", None, {"tilt_weight": 1}, "bptt"),
        ("trajectory", None, {"alive_bonus": 1}, "ppo"),
        ("free", None, {"max_episode_steps": 9}, "ppo"),
        ("hover", None, {"ent_coef": 0.01}, "ppo"),
        ("hover", None, {"ent_coef": 0.01, "device": "cpu"}, "sb3-ppo"),
        ("landing", None, {"hidden_sizes": (8,), "seed": 1}, "ars"),
        ("landing", "swift", {}, "ppo"),
        ("race", "generalist", {"device": "cpu"}, "sb3-ppo"),
    ],
)
def test_settings_and_recipes_choose_their_learner(task, recipe, keywords, optimizer):
    chosen = make_plan(task, None, recipe, None, keywords)
    assert chosen == make_plan(task, None, recipe, None, keywords | {"optimizer": optimizer})
    assert chosen.config.optimizer == optimizer


def test_every_recipe_makes_a_plan_and_no_plan_makes_a_simulator(monkeypatch):
    monkeypatch.delattr(flybots.VecSim, "__init__")
    for name, recipes in RECIPES.items():
        for recipe in recipes:
            assert recipe.task is None or recipe.task in built_in_tasks()
            asked = {"optimizer": name} | ({"sensing": "pixels"} if name == "dagger" else {})
            plan = make_plan(recipe.task or "race", None, recipe.name, None, asked)
            ratio = plan.task_options["control_rate"] / declared(plan.task)["control_rate"].default
            for setting, value in recipe.settings.items():
                if setting in ("timesteps", "n_steps"):  # which last as many seconds at any rate
                    value = round(value * ratio)
                if setting == "shaping" and (limit := value.get("max_episode_steps")):
                    value = value | {"max_episode_steps": math.ceil(limit * ratio)}
                found = getattr(plan.config, setting)
                if setting == "shaping" and recipe.fit:  # which adds to it
                    found = {key: found[key] for key in value}
                # Its history makes it observe from the next gate.
                if (name, recipe.name, recipe.task) == ("bptt", "hardware", "race"):
                    value = {"hidden_sizes": (48, 32), "lr": 0.011}.get(setting, value)
                assert name not in USERS[setting] or found == value
    assert make_plan("race", None, None, "race", {"track": "uzh"}).start


def test_declaring_the_learners_imports_no_heavy_library():
    heavy = {"torch", "stable_baselines3", "tensorboard", "matplotlib"}
    code = f"import sys, flybots.cli.train; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_learner_says_how_often_it_is_judged(monkeypatch):
    monkeypatch.setattr(LEARNERS["ars"], "evaluations", 2)
    history = flybots.train(Echo, iterations=10).history
    assert [row["iteration"] for row in history] == [0, 5, 10]


def test_sb3_leaves_the_process_as_it_found_it(tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("stable_baselines3")

    def state():
        seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002
        return seeds, torch.get_num_threads(), list(warnings.filters)

    def train():
        more = {"threads": torch.get_num_threads() + 1, "batch_size": 50}
        path = tmp_path / "p.npz"
        return flybots.train("hover", optimizer="sb3-ppo", save_path=path, **more, **TINY_PPO)

    before = state()
    first = train()
    assert state() == before
    torch.rand(1)
    assert train().history[-1]["mean_return"] == first.history[-1]["mean_return"]


def test_each_thread_that_descends_limits_its_own_blas(monkeypatch):
    limited, descending = set(), set()
    limit, step = learner._thread_pools().limit, ppo.Soap.step

    def noting(threads, function):
        return lambda *a, **k: (threads.add(threading.current_thread()), function(*a, **k))[1]

    monkeypatch.setattr(learner._thread_pools(), "limit", noting(limited, limit))
    monkeypatch.setattr(ppo.Soap, "step", noting(descending, step))
    flybots.train("hover", threads=2, **TINY_PPO)
    assert descending
    assert descending <= limited


@pytest.mark.filterwarnings("ignore::RuntimeWarning:stable_baselines3", "ignore:overflow")
@pytest.mark.parametrize("optimizer", ["ppo", "sb3-ppo"])
def test_rewards_that_overflow_are_named_as_the_cause(optimizer):
    pytest.importorskip("stable_baselines3")

    class Huge(Echo):
        def reward(self, drones):
            return 1e30 * drones.action[:, 0]

    with pytest.raises(ValueError, match=r"broke down in iteration 1.*reward"):
        flybots.train(Huge, optimizer=optimizer, **TINY_PPO)
