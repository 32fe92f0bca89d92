"""The equations of motion against closed forms, conservation laws, symmetries and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from flybots import backends
from support.flight import (
    GRAVITY,
    IDEAL,
    LOPSIDED,
    MODES,
    PRESETS,
    attitude,
    commanded_speeds,
    exact_sim,
    generic_state,
    random_actions,
    rotor_wrench,
    state_after,
    worst,
)


def stopped(steps: int, count: int = 1) -> np.ndarray:
    return np.full((steps, count, 4), -1.0)


def test_free_fall_is_a_parabola():
    sim = exact_sim(vehicle=IDEAL, gravity=3.7)
    sim.set_state(velocity=(1, -2, 3))
    error = worst(state_after(sim, stopped(200))["position"], (2, -4, 6 - 2 * 3.7))
    assert error < 1e-11  # measured 6e-14


@pytest.mark.parametrize("vehicle", [*PRESETS, pytest.param(LOPSIDED, id="lopsided")])
@pytest.mark.parametrize("mode", ["rates", "wrench", "velocity"])
def test_the_zero_action_hovers_from_the_first_step(vehicle, mode):
    sim = exact_sim(vehicle=vehicle, action_mode=mode)
    assert worst(state_after(sim, np.zeros((100, 1, 4)))["position"]) < 1e-12  # measured 1e-14


def test_a_steady_spin_goes_through_the_vertical():
    """Euler angles would lock at 90 degrees of pitch."""
    start = Rotation.from_euler("z", 0.8)
    sim = exact_sim(vehicle=IDEAL)
    sim.set_state(quaternion=start.as_quat(), body_rates=(0, 2.5, 0))
    end = attitude(state_after(sim, stopped(100)))
    error = worst((end.inv() * start * Rotation.from_rotvec((0, 2.5, 0))).magnitude())
    assert error < 1e-11  # measured 1e-13


def test_a_free_tumble_keeps_its_angular_momentum_and_energy():
    def conserved(state):
        spin = state["body_rates"] * IDEAL.inertia
        return attitude(state).apply(spin), (spin * state["body_rates"]).sum(1)

    sim = exact_sim(7, vehicle=IDEAL)
    sim.set_state(**generic_state(7))
    start = sim.get_state()
    end = state_after(sim, stopped(500, 7))
    (momentum, energy), (later_momentum, later_energy) = conserved(start), conserved(end)
    assert worst(end["body_rates"], start["body_rates"]) > 1
    assert worst((later_momentum - momentum) / worst(momentum)) < 2e-5  # measured 4.4e-6
    assert worst(later_energy / energy, 1) < 1e-5  # measured 3.6e-6


def test_rotor_speed_follows_a_first_order_lag():
    sim = exact_sim()
    start = sim.get_state()["rotor_speeds"]
    action = np.array([[-1, -0.25, 0.5, 1]])
    target = commanded_speeds(LOPSIDED, action)
    expected = target + (start - target) * np.exp(-0.05 / LOPSIDED.motor_time_constant)
    assert worst(state_after(sim, [action] * 5)["rotor_speeds"], expected) < 1e-9  # measured 5e-13


@pytest.mark.parametrize("backend", backends.available())
def test_the_whole_model_agrees_with_scipy(backend):
    wind = np.array([3.0, -2.0, 1.0])
    action = np.float32([0.1, 0.05, 0.08, -0.05])
    inertia = np.array(LOPSIDED.inertia)

    def slope(_, y):
        _, velocity, matrix, rates, speeds = np.split(y, [3, 6, 15, 18])
        matrix = matrix.reshape(3, 3)
        force, torque = rotor_wrench(LOPSIDED, speeds)
        force = force - LOPSIDED.drag * (matrix.T @ (velocity - wind))
        return np.r_[
            velocity,
            matrix @ force / LOPSIDED.mass - (0, 0, GRAVITY),
            np.cross(matrix, rates).ravel(),
            (torque - np.cross(rates, inertia * rates)) / inertia,
            (commanded_speeds(LOPSIDED, action) - speeds) / LOPSIDED.motor_time_constant,
        ]

    def flat(state):
        parts = state | {"quaternion": attitude(state).as_matrix()}
        return np.concatenate([part.ravel() for part in parts.values()])

    sim = exact_sim(wind=wind, backend=backend)
    sim.set_state(**generic_state(1))
    exact = solve_ivp(slope, (0, 1), flat(sim.get_state()), "DOP853", rtol=1e-9, atol=1e-9).y[:, -1]
    ours = flat(state_after(sim, [action[None]] * 100))
    assert worst(ours[:3], exact[:3]) < 3e-4  # measured 9.3e-5
    assert worst(ours[3:18], exact[3:18]) < 1e-3  # measured 3.9e-4


def test_reported_force_and_torque_are_those_of_the_model():
    wind, state = np.array([3.0, -2.0, 1.0]), generic_state(7)
    sim = exact_sim(7, wind=wind)
    sim.set_state(**state)
    force, torque = rotor_wrench(LOPSIDED, state["rotor_speeds"])
    force -= LOPSIDED.drag * attitude(state).inv().apply(state["velocity"] - wind)
    assert worst(sim.get_conditions()["force"], force) < 1e-12  # measured 4e-15
    assert worst(sim.get_conditions()["torque"], torque) < 1e-12  # measured 7e-18


@pytest.mark.parametrize("mode", ["rates", "wrench", "rotors"])
def test_turning_the_start_about_z_turns_the_flight(mode):
    turn, start, actions = Rotation.from_euler("z", 1.1), generic_state(7), random_actions(50, 7)
    plain, turned = exact_sim(7, action_mode=mode), exact_sim(7, action_mode=mode)
    plain.set_state(**start)
    turned.set_state(**start)
    turned.set_state(
        position=turn.apply(start["position"]),
        velocity=turn.apply(start["velocity"]),
        quaternion=(turn * attitude(start)).as_quat(),
    )
    expected = turn.apply(state_after(plain, actions)["position"])
    assert worst(state_after(turned, actions)["position"], expected) < 1e-11  # measured 3e-14


@pytest.mark.parametrize("mode", MODES)
def test_relabelling_the_rotors_changes_nothing(mode):
    order = [2, 0, 3, 1]
    relabelled = replace(
        LOPSIDED,
        rotor_positions=[LOPSIDED.rotor_positions[i] for i in order],
        rotor_spins=[LOPSIDED.rotor_spins[i] for i in order],
    )
    start, actions = generic_state(7), random_actions(50, 7)
    plain = exact_sim(7, action_mode=mode)
    other = exact_sim(7, action_mode=mode, vehicle=relabelled)
    plain.set_state(**start)
    other.set_state(**start | {"rotor_speeds": start["rotor_speeds"][:, order]})
    end = state_after(other, actions[..., order] if mode == "rotors" else actions)
    assert worst(end["position"], state_after(plain, actions)["position"]) < 1e-7  # measured 6e-10


@pytest.mark.parametrize("drag", [(0.2, 0.3, 0.45), (0, 0, 2), (3000, 10, 0)])
def test_drag_never_adds_energy(drag):
    sim = exact_sim(33, vehicle=replace(IDEAL, drag=drag), physics_steps=1)
    sim.set_state(**generic_state(33))
    energies = []
    for _ in range(100):
        state = state_after(sim, stopped(1, 33))
        energies.append((state["velocity"] ** 2).sum(1) / 2 + GRAVITY * state["position"][:, 2])
    assert np.diff(energies, axis=0).max() < 1e-12
    assert (energies[-1] < energies[0]).all()
