"""Randomisation, wind, action smoothing and delay."""

import bisect
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy import stats

from flybots import VecSim
from support.flight import (
    GRAVITY,
    IDEAL,
    LOPSIDED,
    MODES,
    commanded_speeds,
    exact_sim,
    generic_state,
    random_actions,
    record,
    state_after,
    worst,
)

RANGES = {
    "mass": (0.8, 1.1),
    "inertia": (0.5, 2.0),
    "thrust": (0.9, 1.3),
    "motor_lag": (0.0, 3.0),
    "drag": (1.5, 2.5),
}
RANDOMISED = {f"{name}_range": bounds for name, bounds in RANGES.items()}


def factors(sim: VecSim) -> np.ndarray:
    conditions = sim.get_conditions()
    return np.array([conditions[f"{name}_factor"] for name in RANGES])


def test_everything_is_off_by_default():
    sim = VecSim("hover", 7)
    assert (factors(sim) == 1).all()
    assert not sim.get_conditions()["wind"].any()


def least_memory(**options) -> int:
    def fits(memory: int) -> bool:
        with mock.patch("flybots.backends.usable_memory", return_value=memory):
            try:
                return bool(VecSim("hover", 16, **options))
            except ValueError:
                return False

    return bisect.bisect(range(1 << 17), False, key=fits)


@pytest.mark.parametrize(
    "effect",
    [
        {"randomize": 0.1},
        {"gust_speed": 1},
        {"action_delay": 0.02},
        {"obs_noise": True},
        {"observation_delay": 0.02},
    ],
    ids=str,
)
def test_an_effect_keeps_memory_only_while_on_and_moves_no_spawn(effect):
    off, on = VecSim("hover", 7), VecSim("hover", 7, **effect)
    assert least_memory() < least_memory(**effect)
    np.testing.assert_array_equal(off.get_state()["position"], on.get_state()["position"])


def test_factors_are_uniform_and_independent_between_drones_and_episodes():
    sim = VecSim("free", 4001, **RANDOMISED)
    sim.reset()
    first = factors(sim)
    sim.step(np.zeros((4001, 4)))
    np.testing.assert_array_equal(factors(sim), first)
    for drawn, (low, high) in zip(first, RANGES.values(), strict=True):
        assert low <= drawn.min() and drawn.max() <= high
        assert stats.kstest(drawn, "uniform", (low, high - low)).statistic < 0.03  # measured 0.015
    sim.reset()
    correlations = np.corrcoef(np.vstack([first, np.roll(first, 1, axis=1), factors(sim)]))
    assert worst(correlations, np.eye(15)) < 0.06  # measured 0.039


def test_randomize_sets_the_ranges_that_are_not_given():
    drawn = factors(VecSim("free", 2000, randomize=0.2, drag_range=(1, 1)))
    assert worst(drawn.min(1), [0.8] * 4 + [1]) < 2e-3  # measured 3.9e-4
    assert worst(drawn.max(1), [1.2] * 4 + [1]) < 2e-3  # measured 6.4e-4


def test_a_randomised_drone_flies_as_a_vehicle_built_with_its_factors():
    start, actions = generic_state(7), random_actions(30, 7)
    sim = exact_sim(7, **RANDOMISED)
    sim.set_state(**start)
    end = state_after(sim, actions)
    for drone, (mass, inertia, thrust, lag, drag) in enumerate(factors(sim).T):
        built = replace(
            LOPSIDED,
            mass=LOPSIDED.mass * mass,
            inertia=np.multiply(LOPSIDED.inertia, inertia),
            thrust_coefficient=LOPSIDED.thrust_coefficient * thrust,
            motor_time_constant=LOPSIDED.motor_time_constant * lag,
            drag=np.multiply(LOPSIDED.drag, drag),
        )
        twin = exact_sim(7, vehicle=built)
        twin.set_state(**start)
        error = worst(state_after(twin, actions)["position"][drone], end["position"][drone])
        assert error < 1e-12  # measured 1e-17


def test_a_drone_starts_at_its_own_hover_speed_but_is_commanded_as_the_nominal_one():
    ranges = {name: RANDOMISED[name] for name in ("mass_range", "inertia_range", "thrust_range")}
    sim = exact_sim(7, vehicle=IDEAL, action_mode="rates", **ranges)
    mass, _, thrust, _, _ = factors(sim)
    error = worst(sim.get_conditions()["force"][:, 2], IDEAL.mass * mass * GRAVITY)
    assert error < 1e-12  # measured 4e-15
    climb = state_after(sim, np.zeros((100, 7, 4)))["velocity"][:, 2]
    assert worst(climb, GRAVITY * (thrust / mass - 1)) < 1e-11  # measured 3e-14


def test_a_steady_wind_is_still_air_in_a_moving_frame():
    wind, start, actions = np.array([4.0, -3.0, 1.0]), generic_state(7), random_actions(100, 7)
    calm, windy = exact_sim(7, action_mode="rates"), exact_sim(7, action_mode="rates", wind=wind)
    calm.set_state(**start)
    windy.set_state(**start | {"velocity": start["velocity"] + wind})
    expected = state_after(calm, actions)["position"] + wind
    assert worst(state_after(windy, actions)["position"], expected) < 1e-11  # measured 8e-15


@pytest.mark.parametrize("control_rate", [20, 100])
def test_gusts_have_their_mean_deviation_and_correlation_time(control_rate):
    count, wind = 4001, np.array([4.0, -3.0, 1.0])
    sim = VecSim("free", count, wind=wind, gust_speed=2, gust_time=0.5, control_rate=control_rate)
    early = (sim.get_conditions()["wind"] - wind) / 2
    state_after(sim, np.zeros((control_rate // 2, count, 4), np.float32))
    late = (sim.get_conditions()["wind"] - wind) / 2
    gusts = np.hstack([early, late])
    expected = np.kron([[1, 1 / np.e], [1 / np.e, 1]], np.eye(3))
    assert worst(gusts.mean(0)) < 0.06  # measured 0.027
    assert worst(np.cov(gusts.T), expected) < 0.08  # measured 0.028


def test_a_gust_pushes_as_a_steady_wind_of_that_speed():
    gusty = exact_sim(gust_speed=5)
    steady = exact_sim(wind=gusty.get_conditions()["wind"][0])
    actions = random_actions(1, 1)
    np.testing.assert_array_equal(
        state_after(gusty, actions)["velocity"], state_after(steady, actions)["velocity"]
    )


def test_smoothing_blends_each_clipped_action_into_the_last_applied():
    sim = exact_sim(7, vehicle=IDEAL, action_smoothing=0.3)
    applied = sim.get_state()["rotor_speeds"]
    for action in random_actions(10, 7, limit=2):
        applied = 0.3 * commanded_speeds(IDEAL, action.clip(-1, 1)) + 0.7 * applied
        assert worst(state_after(sim, [action])["rotor_speeds"], applied) < 1e-10  # measured 5e-13


@pytest.mark.parametrize("physics_steps_late", [1, 3, 4, 6, 8, 13])
def test_a_delayed_action_arrives_that_many_physics_steps_late(physics_steps_late):
    actions = random_actions(10, 7)
    delayed = exact_sim(7, action_mode="rates", action_delay=physics_steps_late / 400)
    fine = exact_sim(7, action_mode="rates", control_rate=400, physics_steps=1)
    shifted = np.concatenate([np.zeros((physics_steps_late, 7, 4)), actions.repeat(4, axis=0)])
    expected = state_after(fine, shifted[:40])["body_rates"]
    assert worst(state_after(delayed, actions)["body_rates"], expected) < 1e-12  # measured 0


@pytest.mark.parametrize("mode", MODES)
def test_a_drone_with_a_drawn_delay_flies_as_with_that_delay_fixed(mode):
    """The range spans 1 to 11 physics steps, and the ends are drawn half as often."""
    count, lates = 300, np.arange(1, 12)
    actions, options = random_actions(6, 1), {"action_mode": mode, "action_smoothing": 0.7}
    fixed = [record(exact_sim(action_delay=n / 400, **options), actions) for n in lates]
    sim = exact_sim(count, action_delay_range=(1 / 400, 11 / 400), **options)
    drawn = []
    for _ in range(2):
        sim.reset()
        errors = abs(record(sim, actions.repeat(count, axis=1)) - np.array(fixed)).max(axis=(1, 3))
        # With a drawn delay an outer loop runs in every physics step. That moves the flight by
        # 0.008 as measured, and one more step of delay by at least 0.06.
        assert errors.min(axis=0).max() <= (0.015 if mode in ("velocity", "attitude") else 0)
        drawn.append(errors.argmin(axis=0))
    shares = np.bincount(np.concatenate(drawn)) / (2 * count)
    assert worst(shares, [0.05, *[0.1] * 9, 0.05]) < 0.04  # 3.3 deviations
    assert np.mean(drawn[0] == drawn[1]) < 0.2


def test_a_delay_is_either_fixed_or_drawn():
    with pytest.raises(ValueError, match="action_delay or action_delay_range"):
        VecSim("race", action_delay=0.02, action_delay_range=(0.01, 0.03))


def test_rotors_hover_until_the_first_delayed_action_arrives():
    sim = exact_sim(action_delay=0.05)
    flight = record(sim, np.ones((6, 1, 4)))
    assert worst(flight[:5, 0, :6]) < 1e-12  # measured 6e-18
    assert flight[5, 0, 5] > 0.01
