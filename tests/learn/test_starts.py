"""Several short runs train side by side, and the best of them is trained on."""

import numpy as np
import pytest

import flybots
from flybots.learn.algorithms.bptt import BPTT
from flybots.learn.selection import best_of
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

SMALL = {"starts": 3, "n_envs": 8, "n_steps": 16, "timesteps": 8 * 16 * 30, "keep": "last"}
SMALL |= {"max_episode_steps": 40}

pytestmark = pytest.mark.usefixtures("few_held_out")


def test_any_number_of_threads_gives_the_same_policy():
    one, *others = (flybots.train("race", threads=threads, **SMALL) for threads in (1, 2, 7))
    assert one.steps == 2 * SMALL["timesteps"]  # each start has a third
    for other in others:
        assert np.array_equal(one.policy.parameters, other.policy.parameters)


def test_the_run_begins_from_the_best_start_and_the_starts_differ():
    run = Run(make_plan("race", None, None, None, SMALL | {"lr": 0.01}))
    rows = []
    run.on_pretraining = lambda _, row: rows.append(row)
    taken, build_on = [], run.learner.build_on
    run.learner.build_on = lambda policy: (taken.append(policy), build_on(policy))
    starts = [Run(plan).finish().policy.parameters for plan in run.pretraining]
    run.finish()
    assert len({one.tobytes() for one in starts}) == 3
    assert np.array_equal(taken[0].parameters, starts[best_of(rows, "time")])


def test_a_quick_start_that_crashes_at_times_beats_a_slow_one_but_a_wreck_does_not():
    def chosen(criterion, *rows):
        keys = "pct_success", "lap_time", "mean_return"
        return best_of([dict(zip(keys, row, strict=True)) for row in rows], criterion)

    assert chosen("time", (100, 6.6, 9), (85, 6.2, 8), (20, 6.0, 3), (0, None, 0)) == 1
    assert chosen("progress", (85, 6.2, 10), (100, 6.6, 8), (99.5, 6.7, 9)) == 2


def test_a_stop_among_threads_loses_nothing(tmp_path, monkeypatch):
    whole = flybots.train("race", **SMALL)
    improve = BPTT.improve

    def stopping(learner):
        if learner.iteration == 5:
            raise KeyboardInterrupt
        return improve(learner)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BPTT, "improve", stopping)
        flybots.train("race", checkpoint_dir=tmp_path, threads=3, **SMALL)
    resumed = flybots.train("race", resume=tmp_path)
    assert resumed.steps == whole.steps
    assert np.array_equal(resumed.policy.parameters, whole.policy.parameters)


def test_an_activation_that_could_have_no_effect_is_refused():
    with pytest.raises(ValueError, match="without hidden layers"):
        flybots.train("hover", activation="elu")
    with pytest.raises(ValueError, match="activation leaky_relu, and keeps it"):
        flybots.train("race", resume="race", activation="elu")


def test_no_past_seats_may_be_asked_of_a_task_that_has_none():
    assert make_plan("trajectory", None, None, None, {"past_seats": 0}).config.optimizer == "bptt"
