"""A drone's flight depends on its seed and its actions, and on nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from flybots import VecSim, backends
from support.flight import EVERY_EFFECT, MODES, TASKS, random_actions, record, state_after, worst

SETUPS = {task: (task, EVERY_EFFECT) for task in TASKS} | {
    "plain hover": ("hover", {}),
    "plain race": ("race", {"obs_noise": False}),
    "random tracks": ("race", EVERY_EFFECT | {"track": "random", "gates_ahead": 2}),
    "waypoints": ("race", EVERY_EFFECT | {"track": "split-s"}),
    "velocity": ("hover", EVERY_EFFECT | {"action_mode": "velocity"}),
    "rotors": ("hover", EVERY_EFFECT | {"action_mode": "rotors"}),
}
every_setup = pytest.mark.parametrize(("task", "options"), SETUPS.values(), ids=list(SETUPS))


@every_setup
@pytest.mark.parametrize("backend", backends.available())
def test_batch_size_and_threads_change_no_bit(task, options, backend):
    actions = random_actions(70, 291)
    whole = record(VecSim(task, 291, seed=100, threads=3, backend=backend, **options), actions)
    for first, count in [(0, 291), (0, 1), (21, 1), (3, 7), (250, 33)]:
        sim = VecSim(task, count, seed=100 + first, threads=1, backend=backend, **options)
        part = slice(first, first + count)
        assert np.array_equal(record(sim, actions[:, part]), whole[:, part])


@every_setup
def test_a_used_simulator_reset_with_a_seed_equals_a_new_one(task, options):
    used, new = VecSim(task, 33, seed=1, **options), VecSim(task, 33, seed=7, **options)
    actions = random_actions(50, 33)
    record(used, actions)
    assert_array_equal(used.reset(seed=7), new.reset())
    assert_array_equal(record(used, actions), record(new, actions))


def test_the_cascaded_controller_forgets_at_a_reset():
    used, new = (VecSim("hover", 7, randomize=0.2) for _ in range(2))
    for _ in range(30):
        used.step(used.cascaded_actions())
    used.reset(seed=0)
    for _ in range(5):
        assert_array_equal(
            used.step(used.cascaded_actions())[0], new.step(new.cascaded_actions())[0]
        )


@every_setup
@pytest.mark.parametrize("seed", [None, 9])
def test_a_masked_reset_leaves_the_others_bit_identical(task, options, seed):
    touched, untouched = (VecSim(task, 33, **options) for _ in range(2))
    actions, mask = random_actions(40, 33), np.arange(33) % 3 == 1
    for sim in touched, untouched:
        record(sim, actions[:7])
    same = (touched.reset(seed, mask) == untouched.observe()).all(axis=1)
    assert_array_equal(same, ~mask)
    assert_array_equal(record(touched, actions)[:, ~mask], record(untouched, actions)[:, ~mask])


@every_setup
def test_setting_the_state_that_was_read_changes_nothing(task, options):
    touched, untouched = (VecSim(task, 33, **options) for _ in range(2))
    actions = random_actions(15, 33)
    state_after(untouched, actions)
    touched.set_state(**state_after(touched, actions))
    assert_array_equal(record(touched, actions), record(untouched, actions))


def test_seeds():
    first = VecSim("hover", 5, seed=10).reset()
    assert len(np.unique(first, axis=0)) == 5
    assert_array_equal(VecSim("hover", 3, seed=[14, 10, 14]).reset(), first[[4, 0, 4]])
    assert not np.isin(VecSim("hover", 5, seed=10 + 2**32).reset()[:, 0], first).any()
    assert (VecSim("hover", seed=None).reset() != VecSim("hover", seed=None).reset()).any()


@pytest.mark.parametrize("backend", backends.available()[:-1])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", TASKS)
def test_lanes_agree_with_doubles(task, mode, backend):
    """Through two restarts. The residual models are compared on their own."""
    options = EVERY_EFFECT | {"obs_noise": False, "action_mode": mode}
    actions = random_actions(45, 33, limit=0.8)
    exact = record(VecSim(task, 33, backend="reference", **options), actions)
    error = worst(record(VecSim(task, 33, backend=backend, **options), actions), exact)
    assert error < 5e-3  # measured 0.0012


@pytest.mark.parametrize("kind", [list, tuple, np.array, np.uint8, np.float64])
def test_every_kind_of_array_of_seeds_gives_the_same_drones(kind):
    alone = [VecSim("hover", seed=seed).reset()[0] for seed in (7, 0, 200)]
    assert np.array_equal(VecSim("hover", 3).reset(kind([7, 0, 200])), alone)
    with pytest.raises(ValueError, match="seed must be a whole number"):
        VecSim("hover", 2).reset(np.array([1, -1]))


def test_the_largest_seeds_keep_their_last_bit_beside_small_ones():
    alone = [VecSim("hover", seed=seed).reset()[0] for seed in (2**64 - 1, 1)]
    assert np.array_equal(VecSim("hover", 2).reset([2**64 - 1, 1]), alone)
