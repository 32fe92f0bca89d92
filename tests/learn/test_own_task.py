"""What a task's class chooses holds in training, unless the caller chooses otherwise."""

import pickle

import gymnasium
import numpy as np
import pytest

import flybots
from flybots.cli.main import main
from flybots.episodes.evaluation import evaluation_options
from flybots.learn.training.plan import make_plan

QUICK = {"iterations": 1, "directions": 2, "episodes_per_candidate": 1, "threads": 1}


def rising(seconds):
    return np.array([(t, 0, 0, 2 + t / 10) for t in range(seconds + 1)])


class Follow(flybots.Task):
    base = "trajectory"
    options = {"path": rising(12)}


class OnUzh(flybots.Task):
    base = "race"
    options = {"track": "uzh", "gate_bonus": 0}


@pytest.mark.parametrize(("recipe", "resume"), [("generalist", None), (None, "race")])
def test_its_options_outrank_a_recipes_and_another_tasks_policys(recipe, resume):
    options = make_plan(OnUzh, None, recipe, resume, {}).training_options
    assert (options["track"].name, options["gate_bonus"]) == ("uzh", 0)
    assert (
        make_plan(OnUzh, None, recipe, resume, {"track": "eval"}).task_options["track"].name
        == "eval"
    )


def test_none_in_place_of_its_path_holds_wherever_the_options_go():
    policy = flybots.train(Follow, path="none", **QUICK).policy
    sim = flybots.VecSim(Follow, **policy.options)
    sim.set_options(gravity=9)
    everywhere = [
        policy.options,
        make_plan(Follow, None, None, policy, {}).training_options,
        flybots.VecSim(Follow, **evaluation_options(Follow(), policy, {})).options,
        pickle.loads(pickle.dumps(sim)).options,
    ]
    assert [options["path"] for options in everywhere] == [None] * 4


def test_it_is_registered_with_the_time_that_its_path_takes():
    flybots.register("mine/Follow-v0", Follow)
    assert gymnasium.registry.pop("mine/Follow-v0").max_episode_steps == 12 * 50


def test_options_that_are_no_dict_are_refused():
    with pytest.raises(ValueError, match="options must be a dict"):
        flybots.VecSim(type("Mine", (flybots.Task,), {"options": ["history"]}))


@pytest.mark.parametrize("optimizer", ["ars", "cem", "ppo", "bptt"])
def test_training_reaches_the_end_of_a_path(optimizer):
    plan = make_plan("trajectory", None, None, None, {"path": rising(8), "optimizer": optimizer})
    options = plan.training_options
    assert options["max_episode_steps"] >= 8 * 50 or options["path_variation"] > 0


def test_a_resumed_run_judges_its_best_policy_by_the_reward_as_it_is_now(tmp_path):
    class Paid(flybots.Task):
        options = {"max_episode_steps": 10}
        wage = 100.0

        def reward(self, drones):
            return self.wage

    assert (
        flybots.train(Paid, optimizer="ars", checkpoint_dir=tmp_path, **QUICK).best_return == 1000
    )
    Paid.wage = 1.0
    assert flybots.train(Paid, resume=tmp_path, iterations=2, threads=1).best_return == 10


def test_a_command_is_known_again_by_what_the_tasks_objects_hold():
    tasks = [Follow(), Follow(), Follow()]
    for task, seed in zip(tasks, (0, 0, 1), strict=True):
        task.random = np.random.default_rng(seed)
    first, again, other = (make_plan(task, None, None, None, {}).command for task in tasks)
    assert first == again != other


class Lucky(flybots.Task):
    options = {"max_episode_steps": 10}

    def spawn(self, random):
        return {"is_lucky": random.uniform() < 0.5}

    def reward(self, drones):
        return 1.0

    def ending(self, drones):
        return {"success": drones.is_lucky}


def test_an_ending_called_success_is_the_success_of_a_task_with_no_other(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    budget = "--iterations 1 --directions 2 --episodes 1 --threads 1 --eval-episodes 20"
    assert main(["train", f"{__file__}:Lucky", *budget.split()]) == 0
    verdict = capsys.readouterr().out.partition("Not solved")[2]
    assert "end by time_limit" in verdict
    assert "end by success" not in verdict


def test_over_a_base_an_ending_called_success_needs_the_method_and_yields_to_it():
    over_hover = type("Mine", (Lucky,), {"base": "hover"})
    with pytest.raises(ValueError, match="would count as a failure"):
        flybots.VecSim(over_hover)
    over_hover.success = lambda _, drones: drones.time > 0
    assert flybots.evaluate(over_hover, "hover", 20)["pct_success"] == 100


def test_a_policy_is_refused_what_it_observed_in_another_order():
    class Reversed(flybots.Task):
        base = "hover"

        def observe(self, drones):
            return dict(reversed(drones.observation.items()))

    with pytest.raises(ValueError, match="in another order: body_rates, rotation"):
        flybots.evaluate(Reversed, "hover", 1)
