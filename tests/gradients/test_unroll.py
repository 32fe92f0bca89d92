"""`VecSim.unroll` flies as `step` does, and leaves no trace."""

import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_equal

from flybots import Task, VecSim, backends
from flybots.sim.state import FACTORS, STATE_WIDTHS
from support.flight import EVERY_EFFECT, MODES, TASKS, random_actions, record

EFFECTS = EVERY_EFFECT | {"history": 3, "observation_delay": 0.02}


class Lofty(Task):
    base = "hover"

    def reward(self, drones):
        return drones.position[:, 2]


def under_way(task="race", drones=19, **options):
    sim = VecSim(task, drones, seed=2, **EFFECTS | options)
    record(sim, random_actions(3, drones, seed=1, limit=0.2))
    return sim


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("mode", MODES)
def test_it_gives_the_bits_of_stepping(mode, backend):
    sim, actions = under_way("free", action_mode=mode, backend=backend), random_actions(15, 19) * 2
    flight = sim.unroll(actions)
    for step, action in enumerate(actions):
        sim.step(action)
        assert_equal({k: getattr(flight, k)[step] for k in STATE_WIDTHS}, sim.get_state())


@pytest.mark.parametrize("task", [*TASKS, Lofty])
def test_neither_it_nor_backward_moves_the_simulator(task):
    sim, untouched, actions = under_way(task), under_way(task), random_actions(40, 19)
    flight = sim.unroll(actions)
    flight.backward(position=flight.position)
    assert_equal(sim.snapshot(), untouched.snapshot())
    assert_equal(record(sim, actions), record(untouched, actions))


def test_no_drone_ends_or_restarts():
    sim = VecSim("hover", 5, action_mode="rotors", max_episode_steps=10)
    free = VecSim("free", 5, action_mode="rotors", vehicle="quad", control_rate=50, physics_steps=2)
    free.set_state(**sim.get_state())
    stopped = np.full((150, 5, 4), -1.0)
    position = sim.unroll(stopped).position
    assert (position[-1, :, 2] < -10).all()
    assert_equal(position, free.unroll(stopped).position)


def test_backward_is_the_same_after_the_simulator_has_moved_changed_and_gone():
    sim, actions = under_way(track="random"), random_actions(30, 19)
    flight = sim.unroll(actions)
    given = {"position": flight.position.copy(), "body_rates": flight.body_rates.copy()}
    expected = flight.backward(**given)
    assert list(expected) == ["actions", *STATE_WIDTHS, *FACTORS]

    record(sim, actions)
    sim.reset(seed=99)
    later = sim.snapshot()
    actions[:], flight.position[:] = 0, 0
    assert_equal(flight.backward(**given), expected)
    assert_equal(sim.snapshot(), later)
    sim.set_options(gravity=5, action_delay=0)
    del sim
    gc.collect()
    assert_equal(flight.backward(**given), expected)


def test_a_drone_that_diverges_spoils_no_other():
    sims, actions = [VecSim("free", 5) for _ in range(2)], random_actions(9, 5)
    sims[0].set_state(mask=np.arange(5) == 0, body_rates=(1e30, 1e30, 1e30))
    wild, calm = (sim.unroll(actions).backward(velocity=np.ones((9, 5, 3))) for sim in sims)
    assert not np.isfinite(wild["actions"][:, 0]).all()
    assert_equal(wild["actions"][:, 1:], calm["actions"][:, 1:])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (np.zeros((3, 4)), r"\(steps, 3, 4\); got \(3, 4\)"),
        (np.zeros((5, 2, 4)), r"\(steps, 3, 4\)"),
        (None, r"\(steps, 3, 4\)"),
        (np.zeros((0, 3, 4)), "at least one step"),
        (np.full((5, 3, 4), np.nan), "actions must be finite"),
        (np.full((5, 3, 4), "up"), "actions must be an array of numbers"),
    ],
)
def test_bad_actions_are_explained(actions, message):
    with pytest.raises(ValueError, match=message):
        VecSim("free", 3).unroll(actions)


@pytest.mark.parametrize(
    ("gradients", "message"),
    [
        ({}, "one or more of position, velocity"),
        ({"postion": np.zeros((5, 3, 3))}, "Did you mean 'position'"),
        ({"position": np.zeros((3, 3))}, r"position must have shape \(5, 3, 3\); got \(3, 3\)"),
        ({"quaternion": np.zeros((5, 3, 3))}, r"quaternion must have shape \(5, 3, 4\)"),
        ({"velocity": np.broadcast_to(0.0, (10**12, 3, 3))}, "velocity must have shape"),
        ({"velocity": np.full((5, 3, 3), np.inf)}, "velocity must be finite"),
    ],
)
def test_bad_gradients_are_explained(gradients, message):
    with pytest.raises(ValueError, match=message):
        VecSim("free", 3).unroll(np.zeros((5, 3, 4))).backward(**gradients)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("steps", "drones"), [(10**8, 256), (10**10, 1), (10**15, 3)])
def test_an_absurd_length_is_refused_before_anything_is_copied(steps, drones, dtype):
    sim, actions = VecSim("free", drones), np.broadcast_to(np.zeros(4, dtype), (steps, drones, 4))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="MiB; unroll fewer steps or drones"):
            sim.unroll(actions)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
