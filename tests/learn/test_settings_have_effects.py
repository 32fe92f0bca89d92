"""Every declared setting either changes the run or is refused."""

import dataclasses

import pytest

import flybots
from flybots.learn.algorithms.registry import LEARNERS
from flybots.learn.settings import SETTINGS, USERS
from flybots.learn.training.plan import make_plan
from support.echo import Echo

SEARCH = {"iterations": 3, "episodes_per_candidate": 2}
ROLLOUTS = {"timesteps": 256, "n_envs": 8, "n_steps": 8, "hidden_sizes": (4,)}
BUDGETS = {
    "ars": SEARCH | {"directions": 4},
    "cem": SEARCH | {"population": 8},
    "ppo": ROLLOUTS | {"lr": 0.05},
    "bptt": ROLLOUTS,
    "dagger": ROLLOUTS,
}
AT_THE_GATES = {"resume": "race", "hidden_sizes": None, "n_steps": 64, "timesteps": 2048}
AT_THE_GATES |= {"max_episode_steps": 100}
CASES = {
    "hover": ("hover", {}),
    "pair": ("hover", {"drones": 2}),
    "race": ("race", AT_THE_GATES),
    "rivals": ("race", AT_THE_GATES | {"drones": 2}),
    "camera": ("race", {"resume": "race-detections", "hidden_sizes": None}),
    "no success": (Echo, {}),
}
RUNS = [
    *(("ars", "hover"), ("cem", "hover"), ("dagger", "camera")),
    *(("ppo", case) for case in ("hover", "pair", "no success")),
    *(("bptt", case) for case in ("hover", "pair", "race", "rivals")),
]
OTHER_VALUES = {
    **{
        "seed": 1,
        "hidden_sizes": (5,),
        "shaping": {"max_episode_steps": 3},
        "overtime": 1,
        "lr": 0.011,
    },
    **{"iterations": 4, "noise": 0.5, "episodes_per_candidate": 3, "input_limit": 0.01},
    **{"directions": 6, "top_directions": 1, "step_size": 0.5, "population": 9},
    **{"elite_fraction": 0.5, "noise_floor": 0.5, "timesteps": 512, "n_envs": 4, "n_steps": 4},
    **{"warm_up": 3, "batch_size": 16, "epochs": 1, "past_seats": 0, "gamma": 0.5, "imitation": 1},
    **{"gae_lambda": 0.5, "clip_range": 1e-4, "ent_coef": 1.0, "max_grad_norm": 1e-4},
    **{"log_std_init": -3.0, "turn_every": 3, "look_weight": 5.0, "guided": 1},
    **{"top_speed": 0.01, "lr_hold": 0.9, "activation": "tanh", "starts": 2},
}
CHECKED_ELSEWHERE = {"optimizer", "keep", "target_success", "min_multiplier", "bfloat16", "device"}
"""The last two depend on the machine."""


@pytest.mark.parametrize(("optimizer", "case"), RUNS)
def test_each_setting_changes_the_run_or_is_refused(optimizer, case, monkeypatch):
    monkeypatch.setattr("flybots.learn.training.trainer.HELD_OUT_EPISODES", 1)
    monkeypatch.setattr(LEARNERS[optimizer], "pretraining", lambda _: None)
    task, options = CASES[case]
    usual = {"optimizer": optimizer, "threads": 1, "max_episode_steps": 12, "keep": "last"}
    usual |= BUDGETS[optimizer] | options

    def outcome(**changes):
        result = flybots.train(task, **usual | changes)
        return result.config, (result.steps, result.policy.parameters.tolist())

    config, before = outcome()
    idle = []
    for name in SETTINGS.keys() - CHECKED_ELSEWHERE:
        value = not getattr(config, name) if SETTINGS[name].type is bool else OTHER_VALUES[name]
        try:
            idle += [name] * (outcome(**{name: value})[1] == before)
        except ValueError as error:
            assert name.replace("_", " ") in str(error).replace("_", " ")
        else:
            assert optimizer in USERS[name]
    # No past seats are what a lone drone has, and a resumed racer has no solo run to start.
    assert set(idle) <= {"starts" if case == "rivals" else "past_seats"}


@pytest.mark.parametrize("keywords", [{}, {"optimizer": "ppo"}, {"recipe": "pixels"}])
def test_the_guides_acceleration_needs_its_reward(keywords):
    with pytest.raises(ValueError, match=r"guide_acceleration has no effect.*guide_weight"):
        flybots.train("race", guide_acceleration=5, **keywords)
    plan = make_plan("race", None, None, None, {"guide_acceleration": 5, "guide_weight": 1})
    assert plan.training_options["guide_acceleration"] == 5


def test_a_config_is_held_to_the_same_rule():
    with pytest.raises(ValueError, match=r"timesteps is a setting of ppo.*the optimizer is ars"):
        flybots.train("hover", flybots.TrainConfig(timesteps=1000))
    with pytest.raises(ValueError, match=r"top_speed has no effect.*needs a race"):
        flybots.train("hover", flybots.TrainConfig("bptt", top_speed=3))
    tuned = make_plan("race", None, "swift", None, {"optimizer": "sb3-ppo"}).config
    assert make_plan("race", dataclasses.replace(tuned), None, None, {}).config == tuned
