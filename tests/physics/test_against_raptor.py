"""RAPTOR, a neural controller that has flown real drones and never saw this simulator."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import VecSim, Vehicle
from support.flight import PRESETS

foundation_policy = pytest.importorskip("foundation_policy")

DRONES = 16


def misses(vehicle: Vehicle) -> np.ndarray:
    """Each drone's greatest distance from the target in the last 2 s of 8."""
    random = np.random.default_rng(0)
    sim = VecSim("free", DRONES, vehicle=vehicle, action_mode="rotors", autoreset=False)
    sim.set_state(
        position=random.uniform(-0.5, 0.5, (DRONES, 3)),
        velocity=random.uniform(-0.5, 0.5, (DRONES, 3)),
        quaternion=Rotation.from_rotvec(random.uniform(-0.3, 0.3, (DRONES, 3))).as_quat(),
    )
    order = np.r_[
        tuple(sim.observation_slices[k] for k in ("position", "rotation", "velocity", "body_rates"))
    ]
    policy = foundation_policy.Raptor()
    policy.reset()
    observation, action = sim.observe(), np.zeros((DRONES, 4), np.float32)
    distances = []
    with np.errstate(over="ignore"):  # in its sigmoid, once a drone is lost
        for _ in range(800):
            action = policy.evaluate_step(np.hstack([observation[:, order], action])).clip(-1, 1)
            observation = sim.step(action)[0]
            distances.append(np.linalg.norm(observation[:, :3], axis=1))
    return np.max(distances[-200:], axis=0)


def with_real_motors(name: str) -> Vehicle:
    """`cpc` has no motor lag, unlike any drone that RAPTOR was trained for. It borrows one."""
    vehicle = Vehicle.load(name)
    lag = vehicle.motor_time_constant or Vehicle.load("racer").motor_time_constant
    return replace(vehicle, motor_time_constant=lag)


@pytest.mark.parametrize("name", PRESETS)
def test_it_brings_each_preset_to_its_target(name):
    assert misses(with_real_motors(name)).max() < 0.1  # measured 0.054


@pytest.mark.parametrize("name", PRESETS)
def test_it_fails_with_the_spins_flipped(name):
    flipped = replace(with_real_motors(name), rotor_spins=(-1, 1, -1, 1))
    assert np.median(misses(flipped)) > 5  # measured 36.3


def test_it_fails_on_cpc_without_motor_lag():
    cpc = Vehicle.load("cpc")
    assert 1.5 < cpc.thrust_to_weight < 5
    assert np.median(misses(cpc)) > 0.2  # measured 1.12
