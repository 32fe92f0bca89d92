"""The cascaded controller, as a baseline policy."""

import numpy as np
import pytest

import flybots
from flybots import Gate, Obstacle, Track, VecSim
from flybots._support.files import shipped
from support.courses import MIXED
from support.flight import LOPSIDED, MODES, PRESETS, generic_state, worst


def settle(sim: VecSim, steps: int = 500) -> tuple[float, float]:
    """The greatest distance from the goal and body rate of any drone, in the last second."""
    seen = []
    for _ in range(steps):
        observation, _, terminated, _, _ = sim.step(sim.cascaded_actions())
        assert not terminated.any()
        seen.append(observation)
    last = np.array(seen[-round(1 / sim.dt) :])
    rates = last[..., sim.observation_slices["body_rates"]]
    return worst(np.linalg.norm(last[..., :3], axis=-1)), worst(rates)


def test_it_returns_at_least_638_on_hover():
    report = flybots.evaluate("hover", "cascaded", episodes=2000)
    assert report["mean_return"] >= 638  # measured 694
    assert report["pct_time_limit"] == 100


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("vehicle", [*PRESETS, pytest.param(LOPSIDED, id="lopsided")])
@pytest.mark.parametrize("randomised", [False, True], ids=["nominal", "randomised"])
def test_it_settles_every_vehicle_in_every_mode(vehicle, mode, randomised):
    spread = randomised * (0.1 if vehicle in ("crazyflie", "crazyflie-brushless") else 0.2)
    sim = VecSim("hover", 256, 0, 1, False, vehicle=vehicle, action_mode=mode, randomize=spread)
    distance, rate = settle(sim)
    assert distance < 0.03  # measured 0.012
    assert rate < 0.02  # measured 0.0022


@pytest.mark.parametrize("mode", MODES)
def test_its_integrator_cancels_a_wrong_mass_and_a_steady_wind(mode):
    options = {"vehicle": "racer", "mass_range": (1.2, 1.2), "wind": (5, -3, 0)}
    distance, _ = settle(VecSim("hover", 33, autoreset=False, action_mode=mode, **options))
    assert distance < 1e-3  # measured 4.2e-5


@pytest.mark.parametrize("vehicle", PRESETS)
def test_it_recovers_from_any_attitude(vehicle):
    sim = VecSim("free", 65, vehicle=vehicle)
    start = generic_state(65)
    del start["rotor_speeds"]
    sim.set_state(**start)
    distance, _ = settle(sim, 1500)
    assert distance < 0.01  # measured 5.3e-4


@pytest.mark.parametrize(("task", "ending"), [("waypoint", "goal_reached"), ("landing", "landed")])
def test_it_finishes_the_errands(task, ending):
    assert flybots.evaluate(task, "cascaded", episodes=500)[f"pct_{ending}"] >= 95  # measured 96.6


def test_it_follows_the_trajectory():
    report = flybots.evaluate("trajectory", "cascaded", episodes=500)
    assert report["pct_time_limit"] == 100
    assert report["tracking_error"] < 0.15  # measured 0.076


def finishing(episodes=8, **options):
    report = flybots.evaluate("race", "cascaded", episodes, laps=1, obs_noise=False, **options)
    return report["pct_finished"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("track", [*shipped("tracks"), "random", pytest.param(MIXED, id="mixed")])
def test_it_finishes_a_race(track, mode):
    vehicle = "crazyflie-brushless" if str(track).startswith("lsy") else "racer"
    assert finishing(track=track, vehicle=vehicle, action_mode=mode) == 100


@pytest.mark.parametrize("vehicle", PRESETS)
def test_it_goes_round_a_wall_and_back_through_a_gate(vehicle):
    gates = [Gate((0, 3, 1.5), 0, 1.4), Gate((0, 11, 2), -90, 1.4), Gate((0, 3, 1.5), 180, 1.4)]
    wall = Obstacle("box", (0, 7, 2.5), size=(4, 0.1, 5))
    assert finishing(track=Track((0, 0, 0.5), gates, obstacles=[wall]), vehicle=vehicle) == 100


def test_it_never_comes_to_rest_in_a_hairpin():
    there_and_back = Track((0, 0, 1), [Gate((0, 4, 1.5), 0), Gate((0, 4, 1.5), 180)])
    report = flybots.evaluate("race", "cascaded", 32, track=there_and_back, laps=2)
    assert report["pct_finished"] == 100
    by_a_pole = {"track": "lsy", "obstacle_jitter": (0.15, 0.15, 0.05), "laps": 1}
    report = flybots.evaluate("race", "cascaded", 32, vehicle="crazyflie-brushless", **by_a_pole)
    assert report["pct_time_limit"] == 0
