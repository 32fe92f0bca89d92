"""`flybots.torch.Dynamics`."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import flybots
from support.flight import LOPSIDED, MODES, generic_state, random_actions, state_after, worst

torch = pytest.importorskip("torch")
func, functional, forward_ad = torch.func, torch.autograd.functional, torch.autograd.forward_ad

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
        step.reset(seed=0)
        return tuple(step.unroll(dict(zip(start, parts, strict=True)), actions, True).values())

    assert torch.autograd.gradcheck(fly, (some_actions(4, 1), *tensors(start).values()))


@pytest.mark.parametrize(
    ("dtype", "backend", "tolerance"),
    [(torch.float32, None, 1e-4), (torch.float64, "reference", 1e-12)],
)
def test_steps_and_one_call_fly_and_differentiate_as_the_simulator_does(dtype, backend, tolerance):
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
        (gradient,) = torch.autograd.grad(position.sum(), actions)
        assert worst(gradient.numpy(), expected) < tolerance * worst(expected)


def test_batches_of_any_shape_broadcast():
    step, actions = flybots.torch.Dynamics(), some_actions(5, 6, torch.float32)
    flat = step.unroll(step.first_state(6), actions)["velocity"]
    one = {name: rows[0] for name, rows in step.first_state().items()}
    grid = step.unroll(one, actions.reshape(5, 2, 3, 4))["velocity"]
    assert torch.equal(grid, flat.reshape(5, 2, 3, 3))
    assert torch.equal(step(one, actions[0, 4])["velocity"], flat[0, 4])
    assert torch.equal(copy.deepcopy(step)(one, actions[0, 4].tolist())["velocity"], flat[0, 4])

    shared = actions[:, 0].detach().requires_grad_()
    gradients = [
        torch.autograd.grad(step.unroll(step.first_state(n), shared)["position"].sum(), shared)[0]
        for n in (1, 5)  # as many drones as steps, which must not be taken for one another
    ]
    torch.testing.assert_close(gradients[1], 5 * gradients[0])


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
    for _ in range(2):
        sim.reset()
        sim.set_state(**start)
        expected = state_after(sim, actions.detach().numpy())["velocity"]
        velocity = step.unroll(state, actions, afresh=True)["velocity"][-1]
        assert worst(velocity.detach().numpy(), expected) < 1e-12


@pytest.mark.parametrize("options", [{"mass_range": (0.5, 2)}, {"gust_speed": 2, "randomize": 0.2}])
def test_each_fresh_flight_is_the_simulators_next_episode(options):
    step, actions = flybots.torch.Dynamics(seed=5, **options), torch.full((6, 1, 4), 0.1)
    sim, flights = flybots.VecSim("free", 3, seed=5, **options), []
    for drones in (3, 3, 2, 3):  # another size of batch must not start the draws over
        sim.reset()
        flights.append(step.unroll(step.first_state(drones), actions, afresh=True)["velocity"])
        expected = sim.unroll(actions.expand(6, 3, 4).numpy()).velocity[:, :drones]
        np.testing.assert_array_equal(flights[-1], expected)
    assert not torch.equal(flights[0], flights[1])
    step.reset(seed=5)
    assert torch.equal(step.unroll(step.first_state(3), actions, True)["velocity"], flights[0])


def test_single_steps_keep_their_draws_until_a_reset():
    step, start = flybots.torch.Dynamics(randomize=0.3), tensors(generic_state(3))
    sim = flybots.VecSim("free", 3, backend="reference", randomize=0.3)
    for _ in range(2):
        sim.reset()
        sim.set_state(**generic_state(3))
        expected = state_after(sim, np.zeros((1, 3, 4)))["velocity"]
        for _ in range(2):
            assert worst(step(start, [0] * 4)["velocity"].detach().numpy(), expected) < 1e-12
        step.reset()


@pytest.mark.parametrize(
    "options", [{"drones": 2}, {"history": 2}, {"observation_delay": 0.1}, {"gyro_bias": 0.1}]
)
def test_an_option_that_does_not_move_a_drone_is_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} has no effect on Dynamics"):
        flybots.torch.Dynamics(**options)


@pytest.fixture(params=["open loop", "closed loop"])
def flight(request):
    """The last state of two drones, as a function of 8 numbers that set actions and a start."""
    step = flybots.torch.Dynamics(vehicle=LOPSIDED, randomize=0.2, threads=1)
    start = {name: torch.tensor(rows) for name, rows in generic_state(2).items()}

    def fly(x):
        state = start | {"quaternion": start["quaternion"] + x[4:]}
        if request.param == "open loop":
            state = {k: v[-1] for k, v in step.unroll(state, x[:4].expand(3, 4)).items()}
        else:
            for _ in range(2):
                state = step(state, x[:4] + 0.05 * state["quaternion"])
        return torch.cat([state["velocity"], state["body_rates"]]).ravel()

    return fly


POINT = torch.tensor([0.3, 0.1, -0.2, 0.15, 0.1, 0, -0.1, 0.2], dtype=torch.float64)
DIRECTION = torch.linspace(-1, 2, 8, dtype=torch.float64)


def central_differences(function):
    nudges = 1e-6 * torch.eye(8, dtype=torch.float64)
    return torch.stack([function(POINT + h) - function(POINT - h) for h in nudges], -1) / 2e-6


def test_every_way_to_a_first_derivative_matches_central_differences(flight):
    jacobian, weights = central_differences(flight), torch.arange(12, dtype=torch.float64)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(flight(forward_ad.make_dual(POINT, DIRECTION))).tangent
    for result, expected in [
        (functional.jacobian(flight, POINT), jacobian),
        (functional.jvp(flight, POINT, DIRECTION)[1], jacobian @ DIRECTION),
        (tangent, jacobian @ DIRECTION),
        (func.jvp(flight, (POINT,), (DIRECTION,))[1], jacobian @ DIRECTION),
        (func.vjp(flight, POINT)[1](weights)[0], weights @ jacobian),
        (func.grad(lambda x: weights @ flight(x))(POINT), weights @ jacobian),
        (func.jacrev(flight)(POINT), jacobian),
        (func.jacfwd(flight)(POINT), jacobian),
    ]:
        assert worst(result.numpy(), expected.numpy()) < 1e-6 * worst(expected.numpy())


def test_vmap_gives_what_a_loop_does(flight):
    points = torch.stack([POINT, 0.5 * POINT, -POINT])
    for function in (flight, func.jacrev(flight)):
        expected = torch.stack([function(point) for point in points])
        torch.testing.assert_close(func.vmap(function)(points), expected)
    total = func.grad(lambda rows: func.vmap(flight)(rows).sum())(points)
    torch.testing.assert_close(total, expected.sum(1))


def test_a_gradient_can_be_differentiated_in_the_losss_own_weights(flight):
    weights, point = torch.ones(12, dtype=torch.float64), POINT.clone().requires_grad_()
    loss = weights.requires_grad_() @ flight(point)
    (gradient,) = torch.autograd.grad(loss, point, create_graph=True)
    (mixed,) = torch.autograd.grad(gradient @ DIRECTION, weights)
    torch.testing.assert_close(mixed, central_differences(flight) @ DIRECTION, rtol=0, atol=1e-6)


def gradient_penalty(loss):
    point = POINT.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(point), point, create_graph=True)
    (loss(point) + gradient.square().sum()).backward()


@pytest.mark.parametrize(
    "second_order",
    [
        gradient_penalty,
        lambda loss: functional.hessian(loss, POINT),
        lambda loss: functional.hvp(loss, POINT, DIRECTION),
        lambda loss: functional.vhp(loss, POINT, DIRECTION),
        lambda loss: func.hessian(loss)(POINT),
        lambda loss: torch.no_grad()(func.hessian(loss))(POINT),
        lambda loss: func.jacrev(func.grad(loss))(POINT),
        lambda loss: func.grad(lambda x: func.jvp(loss, (x,), (DIRECTION,))[1])(POINT),
        lambda loss: func.jacfwd(lambda x: func.jvp(loss, (x,), (DIRECTION,))[1])(POINT),
    ],
)
def test_a_second_derivative_is_refused(flight, second_order):
    with pytest.raises(RuntimeError, match="first derivatives only"):
        second_order(lambda x: flight(x).sum())  # linear, so only the physics has a curvature


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorize_is_refused_with_what_to_use(flight, strategy):
    with pytest.raises(RuntimeError, match=r"vectorize=True.*torch\.func\.jacrev"):
        functional.jacobian(flight, POINT, vectorize=True, strategy=strategy)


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
