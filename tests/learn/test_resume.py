import signal

import numpy as np
import pytest

import flybots
from flybots.learn.training.plan import make_plan
from support.training import spoil

SHORT = {"timesteps": 20 * 640, "n_envs": 40, "n_steps": 16, "randomize": 0.1}
RUNS = {
    "bptt": ("race", SHORT | {"history": 2, "action_delay": 0.03}),
    "bptt on a path": ("trajectory", SHORT),
    "ppo": ("race", SHORT | {"optimizer": "ppo"}),
    "privileged": (
        "hover",
        {"timesteps": 6400, "n_envs": 20, "n_steps": 16, "privileged_critic": True, "history": 2},
    ),
    "ars": ("hover", {"iterations": 20, "directions": 4, "gust_speed": 1.0}),
    "cem": ("landing", {"optimizer": "cem", "iterations": 20, "population": 8}),
}


def interrupt_at(iteration):
    def on_progress(run):
        if run.learner.iteration == iteration:
            raise KeyboardInterrupt

    return on_progress


def without_time(history):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in history]


@pytest.mark.parametrize("learner", RUNS)
@pytest.mark.parametrize("repeat_settings", [False, True])
def test_a_resumed_run_is_the_uninterrupted_one(tmp_path, learner, repeat_settings, few_held_out):
    task, settings = RUNS[learner]
    whole = flybots.train(task, seed=3, **settings)
    with pytest.raises(KeyboardInterrupt):  # where every learner has just been judged and copied
        flybots.train(
            task, seed=3, checkpoint_dir=tmp_path, on_progress=interrupt_at(7), **settings
        )
    iterations = []
    resumed = flybots.train(
        task,
        resume=tmp_path,
        threads=1,
        on_progress=lambda run: iterations.append(run.learner.iteration),
        **(settings if repeat_settings else {}),
    )
    assert iterations == list(range(8, 21))
    assert without_time(resumed.history) == without_time(whole.history)
    assert np.array_equal(resumed.policy.parameters, whole.policy.parameters)


def test_other_options_start_a_new_run_from_the_checkpoints_policy(tmp_path):
    task, settings = RUNS["ppo"]
    with pytest.raises(KeyboardInterrupt):
        flybots.train(
            task, num_gates=1, checkpoint_dir=tmp_path, on_progress=interrupt_at(8), **settings
        )
    plan = make_plan(task, None, None, tmp_path, {"num_gates": 3, "obs_noise": False})
    assert plan.checkpoint is None
    assert plan.start.parameters.any()
    assert plan.config.n_envs == 40
    options = plan.task_options
    assert (options["num_gates"], options["dynamics_residual"], options["randomize"]) == (
        3,
        False,
        0.1,
    )


def test_a_new_run_from_a_checkpoint_takes_its_best_policy_and_says_why(tmp_path):
    result = flybots.train("hover", iterations=40, checkpoint_dir=tmp_path, on_progress=spoil)
    assert result.best_return > result.history[-1]["mean_return"]
    for changes, why in [({}, "spent the budget"), ({"step_size": 0.01}, "step_size changed")]:
        plan = make_plan("hover", None, None, tmp_path, changes)
        assert np.array_equal(plan.start.parameters, result.policy.parameters)
        assert why in plan.resumed
    assert (
        make_plan("hover", None, None, tmp_path, {"iterations": 50}).checkpoint.record.iteration
        == 40
    )


def test_a_recipe_goes_on_with_its_run_and_lowers_its_rate_for_a_new_one(tmp_path):
    small = {"timesteps": 640, "n_envs": 4, "n_steps": 16, "on_progress": interrupt_at(2)}
    with pytest.raises(KeyboardInterrupt):
        flybots.train("race", recipe="swift", checkpoint_dir=tmp_path, **small)
    for recipe in (None, "swift"):
        same = make_plan("race", None, recipe, tmp_path, {"num_gates": 5})  # which is all of them
        assert (same.checkpoint.record.iteration, same.config.lr) == (2, 3e-4)
        assert make_plan("race", None, recipe, tmp_path, {"num_gates": 3}).config.lr == 1e-4


def test_a_policy_hands_its_conditions_and_its_kind_of_learner_on(tmp_path):
    tiny = {"optimizer": "ppo", "timesteps": 64, "n_envs": 2}
    flybots.train("hover", wind=(1, 0, 0), randomize=0.1, best_model_dir=tmp_path, **tiny)
    plan = make_plan("hover", None, None, tmp_path, {"randomize": 0.2})
    assert (plan.task_options["wind"], plan.task_options["mass_range"]) == ((1, 0, 0), (0.8, 1.2))
    assert (plan.config.optimizer, plan.config.lr) == ("ppo", plan.tuned.lr / 5)


def test_an_sb3_run_goes_on_from_its_checkpoint(tmp_path, few_held_out):
    pytest.importorskip("stable_baselines3")
    task, settings = RUNS["ppo"]
    settings = settings | {"optimizer": "sb3-ppo", "timesteps": 4 * 640, "checkpoint_dir": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        flybots.train(task, on_progress=interrupt_at(2), **settings)
    resumed = flybots.train(task, resume=tmp_path)
    assert resumed.config.optimizer == "sb3-ppo"
    assert [row["steps"] for row in resumed.history] == [0, 640, 1280, 1920, 2560]


def test_ctrl_c_stops_a_flight_inside_the_core():
    def interrupt(*_):
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):  # it would otherwise take most of an hour
            flybots.evaluate("hover", "cascaded", 20_000, max_episode_steps=10**7)
    finally:
        signal.signal(signal.SIGALRM, before)


LSY = {"track": "lsy", "vehicle": "crazyflie-brushless"}


def stopped_at_once(folder, monkeypatch, **keywords):
    monkeypatch.setattr("flybots.learn.training.trainer.HELD_OUT_EPISODES", 8)
    with pytest.raises(KeyboardInterrupt):
        flybots.train("race", checkpoint_dir=folder, on_progress=interrupt_at(1), **keywords)


@pytest.mark.parametrize("optimizer", ["bptt", "ppo"])
def test_a_checkpoint_on_another_course_gets_the_settings_of_that_course(
    tmp_path, monkeypatch, optimizer
):
    stopped_at_once(tmp_path, monkeypatch, optimizer=optimizer, n_envs=8, residual_scale=0.5)
    config = make_plan("race", None, None, tmp_path, LSY).config
    keywords = {"optimizer": optimizer, "residual_scale": 0.5, **LSY}
    fresh = make_plan("race", None, None, None, keywords).config
    for name in ("timesteps", "top_speed", "guided", "imitation", "gamma", "shaping"):
        assert getattr(config, name) == getattr(fresh, name), name
    assert config.n_envs == 8
    assert make_plan("race", None, None, tmp_path, {}).checkpoint


def test_a_resumed_policy_gets_time_for_more_laps_unless_its_run_declined_it(tmp_path, monkeypatch):
    def limit(resume, **options):
        return make_plan("race", None, None, resume, options).task_options["max_episode_steps"]

    assert limit("race", laps=20) == limit(None, laps=20) > limit("race")
    stopped_at_once(tmp_path, monkeypatch, laps=20, max_episode_steps=100, n_envs=8)
    assert limit(tmp_path) == 100


def test_sb3_gets_the_observation_that_a_delay_needs():
    plan = make_plan("race", None, None, None, {"optimizer": "sb3-ppo", "action_delay": 0.02})
    assert plan.derived == {"history": 2, "observe_body_rates": True}
