"""`Flight.backward` against central differences of plain steps."""

import numpy as np
import pytest

from flybots import VecSim, backends
from flybots.sim.state import EXTRA_FACTORS, FACTORS, STATE_WIDTHS
from support.flight import (
    FULL,
    LOPSIDED,
    MODES,
    PRESETS,
    SAGGING,
    attitude,
    generic_state,
    random_actions,
    worst,
)

DRONES, STEPS = 3, 8
ROUGH = {
    "vehicle": LOPSIDED,
    "action_delay": 0.0175,  # one step and three of its four physics steps
    "action_smoothing": 0.7,
    "wind": (3, -2, 1),
    "gust_speed": 1.0,
    "randomize": 0.2,
}
EVERY_FIELD = ROUGH | {"vehicle": SAGGING, "ground_effect": True, "charge_range": (0.2, 0.6)}
SIMD = [name for name in backends.available() if name != "reference"]


def weights(drones=DRONES, steps=STEPS):
    """The loss is linear in every part of every state."""
    random = np.random.default_rng(1)
    gradients = {k: random.normal(size=(steps, drones, n)) for k, n in STATE_WIDTHS.items()}
    return gradients | {"rotor_speeds": gradients["rotor_speeds"] / 300}


def under_way(drones=DRONES, backend="reference", threads=None, **options):
    """In mid-flight, so that the delay line and the integrator hold something."""
    sim = VecSim("free", drones, 4, threads, backend=backend, **options)
    for action in random_actions(3, drones, seed=2, limit=0.5):
        sim.step(action)
    sim.set_state(**generic_state(drones))
    return sim


def losses(sim, actions):
    """Each drone's own, by `step`, which rounds actions to float32."""
    total, gradients = 0, weights()
    for step, action in enumerate(actions):
        sim.step(action)
        total += sum((gradients[k][step] * v).sum(1) for k, v in sim.get_state().items())
    return total


def exact_actions(drones=DRONES, limit=0.6):
    """With room in a float32 for the step of a difference."""
    return np.round(random_actions(STEPS, drones, limit=limit).astype(float) * 2**12) / 2**12


def relative_error(got, expected):
    return worst(got, expected) / worst(expected)


def central(loss_at, step):
    return (loss_at(step) - loss_at(-step)) / (2 * step)


@pytest.mark.parametrize(
    "options", [{"vehicle": LOPSIDED}, ROUGH, EVERY_FIELD], ids=["plain", "rough", "full"]
)
@pytest.mark.parametrize("mode", MODES)
def test_gradients_in_the_actions_and_the_first_state(mode, options):
    sim, actions = under_way(action_mode=mode, **options), exact_actions()
    start, state = sim.snapshot(), sim.get_state()
    gradients = sim.unroll(actions).backward(**weights())

    def loss(actions, **changed):
        sim.restore(start)
        sim.set_state(**changed)
        return losses(sim, actions)

    expected = np.zeros_like(actions)
    for step, channel in np.ndindex(STEPS, 4):
        unit = np.zeros_like(actions)
        unit[step, :, channel] = 1
        expected[step, :, channel] = central(lambda h, unit=unit: loss(actions + h * unit), 2**-20)
    assert relative_error(gradients["actions"], expected) < 1e-6

    for name, width in STATE_WIDTHS.items():
        expected = [
            central(
                lambda h, name=name, unit=unit: loss(actions, **{name: state[name] + h * unit}),
                1e-3 if name == "rotor_speeds" else 1e-6,
            )
            for unit in np.eye(width)
        ]
        assert relative_error(gradients[name], np.transpose(expected)) < 1e-6, name


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize("mode", MODES)
def test_gradients_in_the_factors(mode, factor):
    sim, actions = under_way(action_mode=mode, **ROUGH), exact_actions()
    start, option = sim.snapshot(), factor.replace("factor", "range")

    def loss(h):  # moving the range moves each drone's draw by as much
        other = under_way(action_mode=mode, **ROUGH | {option: (0.8 + h, 1.2 + h)})
        other.restore(start)
        return losses(other, actions)

    gradients = sim.unroll(actions).backward(**weights())
    assert relative_error(gradients[factor], central(loss, 1e-6)) < 1e-6


@pytest.mark.parametrize("mode", ["rates", "rotors"])
def test_gradients_in_the_factors_with_every_field(mode):
    options = EVERY_FIELD | {"action_mode": mode}
    sim, actions = under_way(**options), exact_actions(limit=1)
    sim.set_state(position=[(0, 0, 0.05), (0, 0, 0.1), (0, 0, 0.2)])
    start, gradients = sim.snapshot(), sim.unroll(actions).backward(**weights())
    for factor in (*FACTORS, *EXTRA_FACTORS):

        def loss(h, option=factor.replace("factor", "range")):  # noqa: B008
            other = under_way(**options | {option: np.add(sim.options[option], h)})
            other.restore(start)
            return losses(other, actions)

        assert relative_error(gradients[factor], central(loss, 1e-6)) < 1e-6, factor


@pytest.mark.parametrize("vehicle", PRESETS)
def test_a_factor_has_its_gradient_without_randomisation(vehicle):
    sim, actions = under_way(vehicle=vehicle), exact_actions()
    start, gradients = sim.snapshot(), sim.unroll(actions).backward(**weights())
    for factor in FACTORS:
        if vehicle == "cpc" and factor in ("motor_lag_factor", "drag_factor"):  # it has neither
            assert not gradients[factor].any()
            continue

        def loss(h, option=factor.replace("factor", "range")):  # noqa: B008
            other = under_way(vehicle=vehicle, **{option: (1 + h, 1 + h)})
            other.restore(start)
            return losses(other, actions)

        np.testing.assert_allclose(
            gradients[factor], central(loss, 1e-6), 1e-5, 1e-6, err_msg=factor
        )


def test_gradients_in_a_tumble_that_takes_the_implicit_rule():
    sim, actions = under_way(vehicle=LOPSIDED, control_rate=50, physics_steps=2), exact_actions()
    rates = np.array([[20.0, -20, 20], [1, 2, 1], [-25, 5, 10]])
    sim.set_state(body_rates=rates)
    start, gradients = sim.snapshot(), sim.unroll(actions).backward(**weights())

    def loss(change):
        sim.restore(start)
        sim.set_state(body_rates=rates + change)
        return losses(sim, actions)

    expected = [central(lambda h, unit=unit: loss(h * unit), 1e-6) for unit in np.eye(3)]
    assert relative_error(gradients["body_rates"], np.transpose(expected)) < 1e-6


@pytest.mark.parametrize("backend", SIMD)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(  # measured 1.5e-4 and 2.8e-4 for the worst drone, and 3e-7 for the median
    ("options", "tolerance"), [(ROUGH, 2e-4), (EVERY_FIELD, 1e-3)], ids=["rough", "full"]
)
def test_the_simd_backends_agree_with_the_reference(options, tolerance, mode, backend):
    limit = 1 if options is EVERY_FIELD and mode == "rotors" else 0.6  # to meet the voltage
    # Upside down, any way back up is as short, so the attitude loop magnifies rounding there.
    counted = (attitude(generic_state(37)).as_matrix()[:, 2, 2:] > -0.98) | (mode != "attitude")
    assert counted.sum() >= 36
    gradients = {name: value * counted for name, value in weights(37).items()}
    exact, single = (
        under_way(37, name, action_mode=mode, **options)
        .unroll(exact_actions(37, limit))
        .backward(**gradients)
        for name in ("reference", backend)
    )
    for name, expected in exact.items():
        assert relative_error(single[name], expected) < tolerance, name


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("vehicle", ["racer", "cpc", FULL], ids=["lag", "no lag", "full"])
@pytest.mark.parametrize("mode", MODES)
def test_gradients_are_finite_at_rest_and_in_saturation(mode, vehicle, backend):
    corners = np.array(list(np.ndindex(3, 3, 3, 3))) - 1.0
    actions = np.broadcast_to(np.vstack([corners, 5 * corners]), (20, 162, 4))
    sim = VecSim("free", 162, backend=backend, vehicle=vehicle, action_mode=mode, obs_noise=False)
    sim.set_options(ground_effect=vehicle is FULL)
    for state in ({}, {"rotor_speeds": (0, 0, 0, 0)}, {"quaternion": (1, 0.2, 0, 0.1)}):
        sim.set_state(**state)
        gradients = sim.unroll(actions).backward(**weights(162, 20))
        for name, gradient in gradients.items():
            assert np.isfinite(gradient).all(), (name, state)
        assert not gradients["actions"][np.abs(actions) > 1].any()
        assert gradients["actions"][0, 40].any()  # the zero action


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("mode", MODES)
def test_a_drone_gets_the_same_bits_on_any_threads_and_in_any_batch(mode, backend):
    options = ROUGH | {"action_mode": mode, "obs_noise": True}
    actions, given = exact_actions(291), weights(291)

    def gradients(drones, threads):
        sim = VecSim("race", drones, 4, threads, backend=backend, **options)
        flight = sim.unroll(actions[:, :drones])
        found = flight.backward(**{k: v[:, :drones] for k, v in given.items()})
        return found | {"actions": found["actions"].swapaxes(0, 1)}

    alone = gradients(291, 1)
    for drones, threads in [(291, 2), (291, 5), (7, 3)]:
        np.testing.assert_equal(
            gradients(drones, threads), {k: v[:drones] for k, v in alone.items()}
        )
