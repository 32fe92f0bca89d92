"""Time limits, restarts, divergence, and the arrays that a step hands out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from flybots import VecSim, backends
from support.flight import EVERY_EFFECT, TASKS, generic_state, random_actions, reasons, record

HOVER = np.zeros((7, 4), np.float32)


@pytest.mark.parametrize(
    ("task", "vehicle", "mode", "smoothing", "rate", "physics_steps", "limit", "size"),
    [
        ("free", "racer", "rates", 1, 100, 4, 0, 18),
        ("hover", "quad", "wrench", 1, 50, 2, 500, 18),
        ("trajectory", "quad", "wrench", 1, 50, 2, 500, 21),
        ("waypoint", "quad", "wrench", 1, 50, 2, 500, 18),
        ("landing", "quad", "wrench", 1, 50, 2, 500, 18),
        ("race", "racer", "rates", 0.7, 48, 5, 1500, 31),
    ],
)
def test_defaults(task, vehicle, mode, smoothing, rate, physics_steps, limit, size):
    sim = VecSim(task, 7)
    names = "action_mode", "action_smoothing", "control_rate", "physics_steps", "max_episode_steps"
    assert [sim.options[name] for name in names] == [mode, smoothing, rate, physics_steps, limit]
    assert (sim.vehicle.name, sim.options["obs_noise"]) == (vehicle, task == "race")
    observation, reward, terminated, truncated, info = sim.step(HOVER)
    assert observation.shape == info["final_obs"].shape == (7, size)
    assert observation.dtype == reward.dtype == np.float32
    assert terminated.dtype == truncated.dtype == bool


def test_the_time_limit_truncates_on_exactly_its_step():
    sim = VecSim("hover", 7, max_episode_steps=4)
    for step in range(1, 13):
        _, _, terminated, truncated, info = sim.step(HOVER)
        assert not terminated.any()
        assert truncated.tolist() == [step % 4 == 0] * 7
        assert reasons(sim, info) == ["flying" if step % 4 else "time_limit"] * 7


def test_a_crash_on_the_last_step_terminates():
    sim = VecSim("hover", 7, max_episode_steps=1)
    sim.set_state(position=(0, 0, -1))
    _, _, terminated, truncated, _ = sim.step(HOVER)
    assert terminated.all() and not truncated.any()


@pytest.mark.parametrize("task", TASKS)
def test_autoreset_equals_resetting_by_hand(task):
    options = EVERY_EFFECT | {"action_mode": "rotors"}
    auto, manual = VecSim(task, 33, **options), VecSim(task, 33, autoreset=False, **options)
    auto.reset(), manual.reset()
    for action in random_actions(50, 33):
        observation, reward, terminated, truncated, info = auto.step(action)
        final, *outcome, own_info = manual.step(action)
        assert_array_equal([reward, terminated, truncated], outcome)
        assert_array_equal(info["final_obs"], final)
        np.testing.assert_equal(info, own_info)
        assert_array_equal(observation, manual.reset(mask=terminated | truncated))


def test_next_step_autoreset_spends_one_step_on_the_restart():
    late = VecSim("race", 7, autoreset="next_step", max_episode_steps=3)
    prompt = VecSim("race", 7, max_episode_steps=3)
    actions = random_actions(3, 7)
    for _ in range(2):
        for action in actions:
            restarted, *_, info = prompt.step(action)
            assert_array_equal(late.step(action)[0], info["final_obs"])
        observation, reward, terminated, truncated, _ = late.step(actions[0])
        assert_array_equal(observation, restarted)
        assert not (reward.any() or terminated.any() or truncated.any())


@pytest.mark.parametrize("task", TASKS)
def test_without_autoreset_an_ended_drone_stays_as_it_ended(task):
    sim = VecSim(task, 7, autoreset=False, **EVERY_EFFECT)
    for action in random_actions(20, 7):
        last, _, *flags, last_info = sim.step(action)
    state = sim.get_state()
    for action in random_actions(3, 7):
        observation, reward, *later_flags, info = sim.step(action)
        assert_array_equal(observation, last)
        assert_array_equal(later_flags, flags)
        assert_array_equal(info["reason"], last_info["reason"])
        assert not any(values.any() for values in [reward, *map(info.get, sim.reward_terms)])
    np.testing.assert_equal(sim.get_state(), state)


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "blow", [{"body_rates": (1e9, -1e9, 1e9)}, {"velocity": (3e38, 3e38, 0)}], ids=["spin", "speed"]
)
def test_a_diverged_drone_ends_and_disturbs_no_other(task, backend, blow):
    options = EVERY_EFFECT | {"backend": backend}
    hurt, sound = VecSim(task, 7, **options), VecSim(task, 7, **options)
    victim, actions = np.arange(7) == 2, random_actions(8, 7)
    hurt.set_state(mask=victim, **blow)
    first, expected = hurt.step(actions[0]), sound.step(actions[0])
    assert reasons(hurt, first[4])[2] == "diverged"
    assert (first[1][2], first[2][2], first[3][2]) == (0, True, False)
    assert all(np.isfinite(values).all() for values in [*first[:4], *first[4].values()])
    assert_array_equal(first[0][~victim], expected[0][~victim])
    sound.reset(mask=victim)
    assert_array_equal(record(hurt, actions), record(sound, actions))


def test_set_state_sets_only_the_given_parts_of_the_masked_drones():
    sim, mask = VecSim("hover", 7, backend="reference"), np.arange(7) % 2 == 0
    for key, values in generic_state(7).items():
        expected = sim.get_state()
        expected[key][mask] = values[mask]
        sim.set_state(mask=mask, **{key: values})
        np.testing.assert_equal(sim.get_state(), expected)
    sim.set_state(quaternion=(0, 0, 3, 4))
    assert_array_equal(sim.get_state()["quaternion"], [[0, 0, 0.6, 0.8]] * 7)


@pytest.mark.parametrize("keep", [lambda array: array, lambda array: array[1:], memoryview])
def test_no_returned_array_is_ever_overwritten(keep):
    sim = VecSim("race", 7, max_episode_steps=3)
    kept = []
    for step, action in enumerate(random_actions(24, 7)):
        *outputs, info = sim.step(action)
        arrays = [*outputs, *info.values(), sim.observe(), *sim.get_state().values()]
        if step % 3 == 0:  # the rest are let go, for the simulator to use again
            kept += [(keep(array), np.array(keep(array))) for array in arrays]
        del outputs, info, arrays
    for held, copy in kept:
        assert_array_equal(held, copy)


def test_editing_a_returned_array_harms_nothing():
    edited, plain = VecSim("race", 7), VecSim("race", 7)
    for action in random_actions(8, 7):
        *outputs, info = edited.step(action)
        *expected, expected_info = plain.step(action)
        for array, same in zip(
            [*outputs, *info.values()], [*expected, *expected_info.values()], strict=True
        ):
            assert_array_equal(array, same, strict=True)
            array[...] = 1
            array.flags.writeable = False
        del outputs, info, array


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.float64),
        lambda a: a.astype(">f4"),
        lambda a: a.tolist(),
        np.asfortranarray,
        lambda a: a.repeat(2, axis=1)[:, ::2],
        lambda a: a[::-1].copy()[::-1],
    ],
    ids=["float64", "big-endian", "list", "fortran", "strided", "reversed"],
)
def test_any_layout_of_actions_and_states_reads_the_same(convert):
    actions = random_actions(3, 7, limit=2)
    velocity = actions[0, :, :3].copy()
    plain, converted = VecSim("race", 7), VecSim("race", 7)
    plain.set_state(velocity=velocity)
    converted.set_state(velocity=convert(velocity))
    assert_array_equal(record(converted, [convert(a) for a in actions]), record(plain, actions))
    assert_array_equal(actions, random_actions(3, 7, limit=2))
