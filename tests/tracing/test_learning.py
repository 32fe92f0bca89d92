"""A task in Python under `bptt`: its gradient, its cost, and what is said when there is none."""

from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots import Obstacle, Task, VecSim
from flybots.learn.training.plan import make_plan
from support.gradients import cost_gradient_and_difference

EXAMPLES = Path(__file__).parents[2] / "examples"


class Remembering(Task):
    base = "hover"
    options = {"drones": 2, "obs_noise": True, "history": 2, "action_delay": 0.03}
    options |= {"obstacles": [Obstacle("cylinder", (0, 5, 3), radius=2, height=6)]}

    def spawn(self, random):
        return {"way": random.normal(0, 1, 3), "mass_factor": random.uniform(0.8, 1.2)}

    def observe(self, drones):
        rival = drones.to_body(drones.others(drones.position)[:, 0])
        return drones.observation | {"way": drones.way, "rival": rival}

    def force(self, drones):
        return -2 * drones.way + drones.rotation[:, 0]

    def reward(self, drones):
        drones.way = 0.9 * drones.way + drones.velocity
        terms = {name: 2 * term for name, term in drones.reward_terms.items() if name != "tilt"}
        return terms | {
            "way": -0.01 * (drones.way**2).sum(1) * drones.info["distance"],
            "jerk": -((drones.action - drones.previous_action) ** 2).sum(1),
            "clear": drones.clearance + drones.get_ranges([(0.2, 0, -1)])[:, 0],
        }

    def ending(self, drones):
        return {"fast": (drones.velocity[:, 0] > 3) | (drones.velocity[:, 2] < -3)}


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (Remembering, {"obstacles": "none"}),
        (f"{EXAMPLES}/own_task.py:Orbit", {}),
        (f"{EXAMPLES}/flip_task.py:Flip", {}),
        (f"{EXAMPLES}/low_race.py:LowRace", {}),
        (f"{EXAMPLES}/energy_race.py:EnergyRace", {}),
        ("race", {"smoothness_weight": 0.1, "perception_weight": 1, "approach_weight": 2}),
        ("race", {"rate_weight": 0.1, "progress_limit": 0.5, "action_mode": "attitude"}),
        ("race", {"pose_dropout": 0.3, "vehicle": "fpv", "progress_weight": 2}),
    ],
)
def test_the_gradient_agrees_with_central_differences(task, options):
    is_race = VecSim(task, **options).has_gates
    only_added = {"progress": 0} if is_race else None  # the race's own terms have stop-gradients
    found, expected = cost_gradient_and_difference(task, cost=only_added, **options)
    assert abs(expected) > 1e-5
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_term_adds_its_own_size_to_the_bases_cost():
    class Taxed(Task):
        base = "race"

        def reward(self, drones):
            return drones.reward_terms | {
                "tax": -0.25 + 0 * drones.time,
                "low": -drones.position[:, 2],
            }

    def mean_cost(task):
        learner = make_plan(
            task, None, None, None, {"n_steps": 1, "optimizer": "bptt"}
        ).make_learner()
        return learner.fly_horizon(), learner.sim.get_state()["position"][:, 2].mean()

    (plain, _), (taxed, height) = mean_cost("race"), mean_cost(Taxed)
    assert taxed - plain == pytest.approx(0.25 + height, rel=1e-4)


def test_a_failure_is_kept_away_from_and_a_success_is_not():
    class Rising(Task):
        options = {"control_rate": 25, "max_episode_steps": 50}

        def reward(self, drones):
            return 0.1 * drones.position[:, 2] + 1

        def ending(self, drones):
            return {"high": drones.position[:, 2] > 2}

    class Winning(Rising):
        def success(self, drones):
            return drones.position[:, 2] > 1.9

    for task, share in ((Rising, 0), (Winning, 100)):
        policy = flybots.train(task, timesteps=300_000, keep="last", threads=1).policy
        assert flybots.evaluate(task, policy, 8)["pct_high"] == share


@pytest.mark.parametrize(
    "example",
    ["flip_task.py:Flip", "catch.py:Catch", "weak_rotor.py:WeakRotor", "forest.py:Forest"],
)
def test_an_example_trains_by_gradients_and_succeeds(example):
    result = flybots.train(f"{EXAMPLES}/{example}", threads=1)
    assert result.config.optimizer == "bptt"
    assert flybots.evaluate(f"{EXAMPLES}/{example}", result.policy, 300)["pct_success"] >= 95


def test_an_energy_term_saves_energy():
    task = f"{EXAMPLES}/energy_race.py:EnergyRace"
    tuned = flybots.train(task, resume="race", timesteps=1_500_000, threads=1)
    before, after = (flybots.evaluate(task, one, 100) for one in ("race", tuned.policy))
    assert tuned.config.optimizer == "bptt"
    assert after["reward_energy"] > 0.97 * before["reward_energy"]


def branching(self, drones):
    if drones.position[0, 2] > 100:
        return drones.time
    return drones.position[:, 2]


def sorting(self, drones):
    return np.argsort(drones.position, axis=1)[:, 0] * drones.position[:, 2]


def counting(self, drones):
    self.calls = getattr(self, "calls", 0) + 1
    return drones.position[:, 2]


def noisy(self, drones):
    return drones.position[:, 2] + np.random.default_rng().normal(0, 1e-9, len(drones))


def seeing(self, drones):
    return drones.get_images()["depth"].mean(axis=(1, 2))


@pytest.mark.parametrize(
    ("reward", "why"),
    [
        (branching, r"line \d+ of test_learning.py, `if drones.position.*`, branches .*np.where"),
        (sorting, r"line \d+ of test_learning.py, .*calls np.argsort"),
        (counting, "changes its own attributes or globals as it runs; keep what changes in spawn"),
        (noisy, "draws random numbers of its own; draw them in spawn"),
        (seeing, r"line \d+ .* reads images"),
        (lambda self, drones: {"up": drones.position[:, 2] > 0}, "no gradient in its reward's up"),
    ],
)
def test_a_run_that_goes_to_ppo_says_why_in_one_line(reward, why, caplog):
    task = type("Mine", (Task,), {"reward": reward, "options": {"max_episode_steps": 5}})
    learner = make_plan(task, None, None, None, {"n_envs": 4}).make_learner()
    (line,) = caplog.messages
    assert learner.config.optimizer == "ppo"
    assert line.startswith("Training by ppo, since bptt") and "\n" not in line
    with pytest.raises(ValueError, match=f"{why}.*use the optimizer ppo"):
        flybots.train(task, optimizer="bptt")


def test_a_weight_with_no_gradient_goes_to_ppo_and_the_others_do_not(caplog):
    assert (
        make_plan("race", None, None, None, {"smoothness_weight": 1e-3}).config.optimizer == "bptt"
    )
    make_plan("race", None, None, None, {"gate_bonus": 1}).make_learner()
    assert caplog.messages == ["Training by ppo, since bptt has no gradient in gate_bonus"]


def test_a_term_with_no_gradient_is_named_before_training_starts(caplog):
    class Bonus(Task):
        base = "hover"

        def reward(self, drones):
            near = drones.info["distance"] < 0.1
            return drones.reward_terms | {"alive": 1, "near": near, "low": -drones.position[:, 2]}

    make_plan(Bonus, None, None, None, {}).make_learner()
    assert "The reward of Bonus has no gradient in near." in caplog.text


def test_a_reward_that_builds_on_what_training_lacks_is_not_learnt_from_zeros():
    class Scaled(Task):
        base = "trajectory"

        def reward(self, drones):
            return -drones.info["tracking_error"] * drones.velocity[:, 0]

    with pytest.raises(ValueError, match="builds on the base's tracking_error"):
        flybots.train(Scaled, optimizer="bptt")


def test_a_stopped_run_goes_on_as_it_would_have(tmp_path):
    whole = flybots.train(
        Remembering, timesteps=30_000, threads=1, keep="last", checkpoint_dir=tmp_path
    )
    resumed = flybots.train(Remembering, resume=sorted(tmp_path.glob("*.npz"))[0], threads=1)
    np.testing.assert_array_equal(resumed.policy.parameters, whole.policy.parameters)


def test_threads_change_no_bit():
    one, two = (
        flybots.train(Remembering, n_envs=128, timesteps=80_000, keep="last", threads=count)
        for count in (1, 2)
    )
    np.testing.assert_array_equal(one.policy.parameters, two.policy.parameters)
