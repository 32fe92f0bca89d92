"""Far from the origin, and spinning fast."""

import numpy as np
import pytest

from flybots import VecSim, backends
from support.flight import IDEAL, attitude, random_actions, reasons, state_after, worst

pytestmark = pytest.mark.parametrize("backend", backends.available())


@pytest.mark.parametrize(("x", "rate", "physics_steps"), [(9990, 100, 4), (100, 1000, 10)])
def test_a_slow_drift_far_away_does_not_stall(x, rate, physics_steps, backend):
    sim = VecSim(
        "free", vehicle="cpc", control_rate=rate, physics_steps=physics_steps, backend=backend
    )
    sim.set_state(position=(x, 0, 0), velocity=(0.1, 0, 0))
    end = state_after(sim, np.zeros((10 * rate, 1, 4)))
    assert end["position"][0, 0] - x == pytest.approx(1, abs=1e-3)


def test_a_position_is_set_and_read_more_finely_than_a_float32(backend):
    sim = VecSim("free", backend=backend)
    sim.set_state(position=(9990.000123, 0, 0))
    assert sim.get_state()["position"][0, 0] == pytest.approx(9990.000123, abs=1e-9)


def test_setting_the_state_that_was_read_changes_no_bit(backend):
    sim, untouched = (VecSim("free", 33, backend=backend) for _ in range(2))
    for one in (sim, untouched):
        one.set_state(position=(3, -2, 5))
    for actions in random_actions(30, 33):
        sim.set_state(**sim.get_state())
        np.testing.assert_equal(sim.step(actions)[0], untouched.step(actions)[0])


@pytest.mark.parametrize("vehicle", ["quad", "racer", pytest.param(IDEAL, id="lopsided")])
def test_a_fast_tumble_on_long_steps_keeps_its_energy(vehicle, backend):
    options = {"control_rate": 50, "physics_steps": 2, "action_mode": "rotors", "backend": backend}
    sim = VecSim("free", vehicle=vehicle, **options)
    sim.set_state(body_rates=(20, 20, 20), rotor_speeds=(0, 0, 0, 0))
    start, end = sim.get_state(), state_after(sim, np.full((500, 1, 4), -1))
    spins = [state["body_rates"] * sim.vehicle.inertia for state in (start, end)]
    energy = (spins[1] * end["body_rates"]).sum() / (spins[0] * start["body_rates"]).sum()
    momentum = [
        attitude(state).apply(spin) for state, spin in zip((start, end), spins, strict=True)
    ]
    assert energy == pytest.approx(1, abs=0.002)
    assert worst(*momentum) < 0.05 * worst(momentum[0])


@pytest.mark.parametrize("task", ["hover", "race"])
def test_unstable_rotation_ends_before_it_earns_anything_absurd(task, backend):
    options = {"inertia_range": (0.01, 0.01), "action_mode": "rotors", "backend": backend}
    sim, endings = VecSim(task, 64, **options), set()
    for actions in random_actions(100, 64):
        _, reward, *_, info = sim.step(actions)
        assert reward.min() > -120  # race's cost of pi rad in each physics step, and a crash
        endings |= set(reasons(sim, info))
    assert "diverged" in endings


def test_half_a_turn_in_a_physics_step_has_diverged(backend):
    sim = VecSim("free", 2, vehicle=IDEAL, action_mode="rotors", backend=backend)
    sim.set_state(body_rates=np.outer([0.99, 1.01], (0, 0, 400 * np.pi)), rotor_speeds=[0] * 4)
    assert reasons(sim, sim.step(np.full((2, 4), -1))[4]) == ["flying", "diverged"]
