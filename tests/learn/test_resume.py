import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy
from flybots.learn.plan import make_plan

RUNS = {
    "ppo": ("race", {"timesteps": 20 * 640, "n_envs": 40, "n_steps": 16, "randomize": 0.1}),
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
def test_a_resumed_run_is_the_uninterrupted_one(tmp_path, learner, repeat_settings):
    task, settings = RUNS[learner]
    whole = flybots.train(task, seed=3, **settings)
    with pytest.raises(KeyboardInterrupt):
        flybots.train(
            task, seed=3, checkpoint_dir=tmp_path, on_progress=interrupt_at(8), **settings
        )
    iterations = []
    resumed = flybots.train(
        task,
        resume=tmp_path,
        on_progress=lambda run: iterations.append(run.learner.iteration),
        **(settings if repeat_settings else {}),
    )
    assert iterations == list(range(9, 21))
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
    assert plan.assignment.start.parameters.any()
    assert plan.assignment.config.n_envs == 40
    options = plan.task_options
    assert (options["num_gates"], options["dynamics_residual"], options["randomize"]) == (
        3,
        False,
        0.1,
    )


def test_an_sb3_run_goes_on_from_its_checkpoint(tmp_path):
    pytest.importorskip("stable_baselines3")
    task, settings = RUNS["ppo"]
    settings = settings | {"optimizer": "sb3-ppo", "timesteps": 4 * 640, "checkpoint_dir": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        flybots.train(task, on_progress=interrupt_at(2), **settings)
    resumed = flybots.train(task, resume=tmp_path)
    assert resumed.config.optimizer == "sb3-ppo"
    assert [row["steps"] for row in resumed.history] == [0, 640, 1280, 1920, 2560]


def start_and_signal(folder, arguments, number, is_under_way):
    command = [sys.executable, "-m", "flybots", "train", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            while not is_under_way(process):
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.01)
            process.send_signal(number)
            return process.communicate(timeout=60)[0], process.returncode
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_killed_or_interrupted_resumes_to_the_same_end(tmp_path, number):
    arguments = ["race", "--timesteps", "400_000", "--n-envs", "64", "--hidden", "32"]
    checkpoints = tmp_path / "checkpoints"
    output, code = start_and_signal(
        tmp_path, arguments, number, lambda _: len(list(checkpoints.glob("*.npz"))) > 1
    )
    if number == signal.SIGINT:
        assert code == 130
        assert "To go on: flybots train race --resume checkpoints/" in output
        assert "Traceback" not in output
        assert MLPPolicy.load(tmp_path / "policies" / "race.npz").task == "race"
    else:
        assert code == -signal.SIGKILL
    assert all(MLPPolicy.load(path).task == "race" for path in tmp_path.rglob("*.npz"))
    assert make_plan("race", None, None, checkpoints, {}).checkpoint is not None
    resumed = flybots.train("race", resume=checkpoints)
    whole = flybots.train("race", timesteps=400_000, n_envs=64, hidden_sizes=(32,))
    assert without_time(resumed.history) == without_time(whole.history)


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
