"""`flybots.torch.Dynamics`."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import flybots
from support.flight import LOPSIDED, MODES, generic_state, random_actions, state_after, worst

torch = pytest.importorskip("torch")

MEMORIES = {
    "smoothed actions": [{"action_smoothing": 0.5}, {"action_delay": 0.0025}],
    "integrator": [{"action_mode": "velocity"}],
    "gusts": [{"gust_speed": 1}],
}


def tensors(state, dtype=torch.float64):
    return {k: torch.tensor(v, dtype=dtype, requires_grad=True) for k, v in state.items()}


def some_actions(steps, drones, dtype=torch.float64):
    return torch.tensor(random_actions(steps, drones, limit=0.6), dtype=dtype, requires_grad=True)


def test_torch_is_imported_only_when_asked_for():
    script = (
        "import sys, flybots; assert 'torch' not in sys.modules; sys.modules['torch'] = None\n"
        "flybots.torch"
    )
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert 'pip install ".[torch]"' in error


@pytest.mark.parametrize("mode", ["rates", "wrench", "rotors"])
def test_gradcheck_over_two_steps(mode):
    step = flybots.torch.Dynamics(vehicle=LOPSIDED, action_mode=mode, wind=(3, 1, 0), randomize=0.2)
    start = generic_state(2)
    start["quaternion"][1] *= 1.7

    def fly(actions, *parts):
        state = dict(zip(start, parts, strict=True))
        return tuple(step(step(state, actions[0]), actions[1]).values())

    assert torch.autograd.gradcheck(fly, (some_actions(2, 2), *tensors(start).values()))


@pytest.mark.parametrize("mode", MODES)
def test_gradcheck_of_a_whole_flight_with_every_memory(mode):
    options = {"action_delay": 0.0125, "action_smoothing": 0.6, "gust_speed": 1, "randomize": 0.1}
    step = flybots.torch.Dynamics(
        vehicle=LOPSIDED, action_mode=mode, backend="reference", **options
    )
    start = generic_state(1)

    def fly(actions, *parts):
        return tuple(step.unroll(dict(zip(start, parts, strict=True)), actions, True).values())

    assert torch.autograd.gradcheck(fly, (some_actions(4, 1), *tensors(start).values()))


@pytest.mark.parametrize(
    ("dtype", "backend", "tolerance"),
    [(torch.float32, None, 1e-4), (torch.float64, "reference", 1e-12)],
)
def test_steps_and_one_call_fly_and_slope_as_the_simulator_does(dtype, backend, tolerance):
    options = {"vehicle": "racer", "action_mode": "rates", "randomize": 0.1, "seed": 3}
    step = flybots.torch.Dynamics(**options)
    sim, actions = flybots.VecSim("free", 7, backend=backend, **options), some_actions(20, 7, dtype)
    first = step.first_state(7, dtype)
    np.testing.assert_equal({k: v.numpy() for k, v in first.items()}, sim.get_state())
    flight, given = sim.unroll(actions.detach().numpy()), np.zeros((20, 7, 3))
    given[-1] = 1
    expected = flight.backward(position=given)["actions"]

    state = first
    for action in actions:
        state = step(state, action)
    step(step.first_state(2), torch.zeros(4))  # another batch, before the first's backward
    for position in (state["position"], step.unroll(first, actions)["position"][-1]):
        assert position.dtype == dtype
        assert worst(position.detach().numpy(), flight.position[-1]) < tolerance
        (slope,) = torch.autograd.grad(position.sum(), actions)
        assert worst(slope.numpy(), expected) < tolerance * worst(expected)


def test_batches_of_any_shape_broadcast():
    step, actions = flybots.torch.Dynamics(), some_actions(5, 6, torch.float32)
    flat = step.unroll(step.first_state(6), actions)["velocity"]
    one = {name: rows[0] for name, rows in step.first_state().items()}
    grid = step.unroll(one, actions.reshape(5, 2, 3, 4))["velocity"]
    assert torch.equal(grid, flat.reshape(5, 2, 3, 3))
    assert torch.equal(step(one, actions[0, 4])["velocity"], flat[0, 4])
    assert torch.equal(copy.deepcopy(step)(one, actions[0, 4].tolist())["velocity"], flat[0, 4])

    shared = actions[:, 0].detach().requires_grad_()
    slopes = [
        torch.autograd.grad(step.unroll(step.first_state(n), shared)["position"].sum(), shared)[0]
        for n in (1, 5)  # as many drones as steps, which must not be taken for one another
    ]
    torch.testing.assert_close(slopes[1], 5 * slopes[0])


@pytest.mark.parametrize(
    ("memory", "options"), [(name, one) for name, cases in MEMORIES.items() for one in cases]
)
def test_a_memory_is_never_lost_in_silence(memory, options):
    step, start = flybots.torch.Dynamics(**options), generic_state(3)
    state, actions = tensors(start), some_actions(9, 3)
    for call in (lambda: step(state, actions[0]), lambda: step.unroll(state, actions)):
        with pytest.raises(ValueError, match=f"{memory}.*afresh=True"):
            call()
    sim = flybots.VecSim("free", 3, backend="reference", **options)
    sim.set_state(**start)
    expected = state_after(sim, actions.detach().numpy())["velocity"]
    for _ in range(2):
        velocity = step.unroll(state, actions, afresh=True)["velocity"][-1]
        assert worst(velocity.detach().numpy(), expected) < 1e-12


def test_a_second_derivative_is_refused():
    step, action = flybots.torch.Dynamics(), some_actions(1, 1)[0]
    loss = step(step.first_state(), action)["velocity"].square().sum()
    (slope,) = torch.autograd.grad(loss, action, create_graph=True)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.sum().backward()


@pytest.mark.parametrize(
    ("change", "action", "message"),
    [
        ({"postion": [0, 0, 0]}, [0] * 4, "Did you mean 'position'"),
        ({"rotor_speeds": None}, [0] * 4, "missing state key: rotor_speeds"),
        ({"quaternion": [0, 0, 1]}, [0] * 4, r"quaternion must have shape \(..., 4\)"),
        ({"quaternion": [0, 0, 0, 0]}, [0] * 4, "quaternion must not be zero"),
        ({"velocity": [0, 0, np.nan]}, [0] * 4, "velocity must be finite"),
        ({}, [0] * 3, r"action must have shape \(..., 4\); got \(3,\)"),
        ({}, [[0] * 4] * 2, r"batches do not match: action \(2,\), position \(3,\)"),
        ({}, [np.inf] * 4, "actions must be finite"),
    ],
)
def test_bad_input_is_explained(change, action, message):
    step = flybots.torch.Dynamics()
    state = {k: v for k, v in (step.first_state(3) | change).items() if v is not None}
    with pytest.raises(ValueError, match=message):
        step(state, action)


def test_an_absurd_length_is_refused_before_it_is_copied():
    step = flybots.torch.Dynamics()
    with pytest.raises(ValueError, match="unroll fewer steps"):
        step.unroll(step.first_state(3, torch.float64), torch.zeros(4).expand(10**12, 3, 4))
