import numpy as np
import pytest

import flybots
from flybots import TrainConfig
from flybots.learn.algorithms.ars import ars_update
from flybots.learn.algorithms.cem import cem_update
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

TARGET = np.array([0.5, -1.0, 0.25, 0.8, -0.3])


def bowl(candidates):
    return -(np.arange(1, 6) * (candidates - TARGET) ** 2).sum(axis=1)


def test_ars_update_keeps_the_best_directions_and_scales_by_their_spread():
    plus, minus = np.array([1.0, 0.5, 1.0]), np.array([5.0, 0.0, -3.0])
    step = ars_update(np.eye(3), plus, minus, top=2, step_size=0.1)
    # The first and third are kept. Their returns 1, 1, 5 and -3 have the deviation sqrt(8).
    np.testing.assert_allclose(step, 0.1 / (2 * 8**0.5) * np.array([-4, 0, 4]))
    assert not ars_update(np.eye(3), plus * 0, minus * 0, 2, 0.1).any()


def test_cem_update_fits_the_elite_down_to_a_floor():
    candidates = np.array([[1.0, 7.0], [9.0, 9.0], [5.0, 7.0], [-9.0, 0.0]])
    mean, deviation = cem_update(candidates, np.array([3, 0, 4, 1]), 0.5, floor=0.1)
    assert (mean.tolist(), deviation.tolist()) == ([3, 7], [2, 0.1])


@pytest.mark.parametrize(
    ("config", "iterations"), [(TrainConfig("ars"), 300), (TrainConfig("cem", noise=1.0), 100)]
)
def test_a_search_finds_the_top_of_a_bowl(config, iterations):
    learner = make_plan("hover", config, None, None, {}).make_learner()
    learner.score = lambda candidates: bowl(candidates[:, :5])
    for learner.iteration in range(iterations):
        learner.improve()
    np.testing.assert_allclose(learner.current.parameters[:5], TARGET, atol=0.02)


@pytest.mark.parametrize("fixed", [True, False])
def test_candidates_share_episodes_and_iterations_do_only_with_fixed_seeds(fixed):
    learner = Run(make_plan("hover", TrainConfig(fixed_task_seeds=fixed), None, None, {})).learner
    first = learner.score(np.zeros((32, 76)))
    learner.iteration += 1
    second = learner.score(np.zeros((32, 76)))
    assert len(set(first)) == len(set(second)) == 1
    assert (first[0] == second[0]) == fixed


@pytest.mark.parametrize("optimizer", ["ars", "cem"])
def test_hidden_layers_learn(optimizer):
    result = flybots.train("hover", optimizer=optimizer, hidden_sizes=(16, 16), iterations=100)
    assert result.policy.sizes == (18, 16, 16, 4)
    assert result.best_return > 200
