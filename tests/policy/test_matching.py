"""A policy is refused any observation but the one that it was trained on, wherever it flies."""

import functools

import numpy as np
import pytest

import flybots
from flybots import VecSim

SHORT = {"max_episode_steps": 3, "threads": 1}
TINY = {"optimizer": "ars", "iterations": 1, "directions": 2, "episodes_per_candidate": 1, **SHORT}


class Renamed(flybots.Task):
    base = "race"

    def observe(self, drones):
        parts = dict(drones.observation)
        del parts["velocity"]
        return parts | {"body_velocity": drones.to_body(drones.velocity)}


class SameNames(flybots.Task):
    base = "race"

    def observe(self, drones):
        return drones.observation | {"velocity": drones.to_body(drones.velocity)}


class Unnamed(flybots.Task):
    base = "race"

    def observe(self, drones):
        return -np.hstack(list(drones.observation.values()))


class Reordered(flybots.Task):
    base = "race"

    def observe(self, drones):
        return dict(reversed(drones.observation.items()))


class Rewarded(flybots.Task):
    base = "race"

    def reward(self, drones):
        return drones.reward_terms | {"alive": 1.0}


@functools.cache
def policy_of(task):
    return flybots.train(task, **TINY).policy


ENTRIES = {
    "evaluate": lambda task, policy: flybots.evaluate(task, policy, 1, **SHORT),
    "transfer": lambda task, policy: flybots.evaluate(task, policy, 1, transfer=True, **SHORT),
    "rollout": lambda task, policy: flybots.rollout(flybots.make(task, **SHORT), policy),
    "record": lambda task, policy: flybots.record(VecSim(task, **SHORT), policy),
    "rival": lambda task, policy: flybots.evaluate(task, "cascaded", 1, rivals=[policy], **SHORT),
    "resume": lambda task, policy: flybots.train(task, resume=policy, **TINY),
}


def observe_state(policy):
    state = np.ones(3), np.ones(3), (0, 0, 0, 1)
    return flybots.race_observation(*state, None, np.zeros(4), policy=policy, next_gate=0)


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("task", [Renamed, SameNames, Unnamed, Reordered])
def test_a_policy_with_its_own_observation_flies_only_with_that(task, entry):
    policy = policy_of(task)
    assert policy.observation_size == VecSim("race").observation_size
    assert ENTRIES[entry](task, policy)
    with pytest.raises(ValueError, match=f"trained to observe .* Fly it on {task.__name__}"):
        ENTRIES[entry]("race", policy)


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("task", [Renamed, Unnamed, Reordered])
def test_the_bases_policy_is_refused_another_observation(task, entry):
    with pytest.raises(ValueError, match="trained to observe position"):
        ENTRIES[entry](task, flybots.pretrained("race"))


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_task_that_keeps_the_parts_shares_its_policies_with_its_base(entry):
    assert ENTRIES[entry]("race", policy_of(Rewarded))
    assert ENTRIES[entry](Rewarded, flybots.pretrained("race"))
    assert ENTRIES[entry](SameNames, flybots.pretrained("race"))  # as when a task adds noise


@pytest.mark.parametrize("task", [Renamed, SameNames, Unnamed, Reordered])
def test_nor_is_the_bases_observation_built_or_exported_for_it(task, tmp_path):
    with pytest.raises(ValueError, match="trained to observe"):
        observe_state(policy_of(task))
    with pytest.raises(ValueError, match=task.__name__):
        flybots.export.export_policy(policy_of(task), tmp_path / "a.h", task="race")
    assert np.array_equal(observe_state(policy_of(Rewarded)), observe_state(policy_of("race")))


def test_a_live_sb3_model_is_checked_too():
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.PPO("MlpPolicy", flybots.sb3.VecEnv(Renamed, 1, **SHORT), device="cpu")
    for entry in ("evaluate", "rollout"):
        assert ENTRIES[entry](Renamed, model)
        with pytest.raises(ValueError, match="body_velocity"):
            ENTRIES[entry]("race", model)
