"""Whatever acts on a flight is in its gradient. Here that is the effects that read the state."""

import numpy as np
import pytest

from flybots import VecSim, backends
from flybots.sim.state import STATE_WIDTHS
from support.flight import FULL, REAL, SAGGING, generic_state, worst
from support.flight_logs import made_up_residuals

STEPS, WORLDS = 12, 3
FITTED = {"residuals": made_up_residuals()}
EFFECTS = {
    "defaults": {},
    "drift in the attitude loop": {"action_mode": "attitude", "dynamics_residual": False},
    "drift in the velocity loop": {"action_mode": "velocity", "residual_scale": 3},
    "forces alone": {"observation_residual": False},
    "fitted": FITTED | {"action_mode": "velocity", "wind": (2, -1, 0)},
    "fitted, beside airflow": FITTED | {"vehicle": FULL},
    "downwash": {"drones": 3, "downwash": True, "obs_noise": False},
    "everything": FITTED
    | {"drones": 2, "downwash": True, "vehicle": SAGGING, "ground_effect": True, "randomize": 0.1}
    | {"gust_speed": 1, "action_delay_range": (0.01, 0.04), "action_mode": "attitude"},
    "lopsided": {"rotor_thrust_range": (0.8, 1.2), "centre_of_mass_jitter": 0.01}
    | {"controller_gain_range": (0.5, 1.5)},
    **{
        name: options | {"action_delay_range": (0, 0.03), "controller_gain_range": (0.8, 1.2)}
        for name, options in REAL.items()
    },
}


def flying(backend, **options):
    """Each drone of a world is in the jet of the one before."""
    sim = VecSim("race", WORLDS, 5, threads=1, backend=backend, **options)
    state = generic_state(sim.num_envs)
    if sim.drones > 1:
        seats = np.arange(sim.num_envs) % sim.drones
        state["position"] = state["position"] / 50 + np.outer(4 - seats, (0, 0, 0.6))
        state["quaternion"] = state["quaternion"] * 0.05 + (0, 0, 0, 1)
        state["velocity"] /= 10
    sim.set_state(**state)
    return sim


def problem(sim):
    random = np.random.default_rng(0)
    shape = STEPS, sim.num_envs
    seeds = {name: random.normal(size=(*shape, n)) for name, n in STATE_WIDTHS.items()}
    return random.normal(0, 0.2, (*shape, 4)), seeds | {"rotor_speeds": seeds["rotor_speeds"] / 300}


def loss(sim, actions, seeds):
    flight = sim.unroll(actions)
    return sum((getattr(flight, name) * seed).sum() for name, seed in seeds.items())


@pytest.mark.parametrize("options", EFFECTS.values(), ids=EFFECTS)
def test_backward_agrees_with_central_differences(options):
    sim = flying("reference", **options)
    (actions, seeds), state = problem(sim), sim.get_state()
    gradients, start = sim.unroll(actions).backward(**seeds), sim.snapshot()

    def loss_with(name, change):
        sim.restore(start)
        if name == "actions":
            return loss(sim, actions + change, seeds)
        sim.set_state(**{name: state[name] + change})
        return loss(sim, actions, seeds)

    for name in ("actions", *STATE_WIDTHS):
        size = 1e-3 if name == "rotor_speeds" else 3e-7
        changes = np.random.default_rng(1).normal(0, size, (4, *gradients[name].shape))
        expected = [(loss_with(name, one) - loss_with(name, -one)) / 2 for one in changes]
        found = [(gradients[name] * one).sum() for one in changes]
        assert worst(found, expected) < 1e-6 * worst(expected), name


def test_backward_agrees_with_central_differences_from_the_floor():
    sim = VecSim("free", WORLDS, backend="reference", floor=True)
    actions, seeds = problem(sim)
    actions[:, :, 0] += 0.7
    flight = sim.unroll(actions)
    assert worst(flight.velocity[0]) == 0 < flight.position[-1, :, 2].min()
    change = np.random.default_rng(1).normal(0, 1e-6, actions.shape)
    expected = (loss(sim, actions + change, seeds) - loss(sim, actions - change, seeds)) / 2
    assert (flight.backward(**seeds)["actions"] * change).sum() == pytest.approx(expected, rel=1e-6)


def test_each_drone_of_a_world_has_its_own_factors_gradient():
    options = EFFECTS["downwash"]
    sim = flying("reference", **options)
    actions, seeds = problem(sim)
    found = sim.unroll(actions).backward(**seeds)["thrust_factor"]
    losses = []
    for factor in (1 + 1e-6, 1 - 1e-6):
        other = flying("reference", **options, thrust_range=(factor, factor))
        other.restore(sim.snapshot())
        losses.append(loss(other, actions, seeds))
    assert len(set(found)) == sim.num_envs
    assert found.sum() == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("effect", ["defaults", "fitted", "downwash"])
@pytest.mark.parametrize("backend", [name for name in backends.available() if name != "reference"])
def test_single_precision_agrees_with_double(backend, effect):
    sims = [flying(name, **EFFECTS[effect]) for name in (backend, "reference")]
    actions, seeds = problem(sims[0])
    single, double = (sim.unroll(actions).backward(**seeds)["actions"] for sim in sims)
    assert worst(single, double) < 1e-3 * worst(double)


def test_unroll_has_the_bits_of_step_in_downwash():
    sim = flying(None, **EFFECTS["downwash"], autoreset=False)
    actions = problem(sim)[0].astype(np.float32)[:4]
    flight = sim.unroll(actions)
    assert worst(sim.get_conditions()["wind"]) > 1
    for action, velocity in zip(actions, flight.velocity, strict=True):
        sim.step(action)
        np.testing.assert_array_equal(sim.get_state()["velocity"], velocity)
