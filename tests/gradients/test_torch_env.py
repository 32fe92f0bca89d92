"""`flybots.torch.Env`."""

from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots import VecSim, backends
from support.flight import EVERY_EFFECT, LOPSIDED, REAL, SAGGING, random_actions, worst

torch = pytest.importorskip("torch")

MEMORY = EVERY_EFFECT | {"history": 2, "observation_delay": 0.02}
del MEMORY["max_episode_steps"]
FLIGHTS = {
    "hover": (
        "hover",
        MEMORY | {"vehicle": SAGGING, "action_delay": 0, "action_delay_range": (0, 0.03)},
    ),
    "trajectory": ("trajectory", {"action_mode": "velocity", "pose_dropout": 0.3}),
    "landing": ("landing", {"max_episode_steps": 25}),
    "waypoint": ("waypoint", {"drones": 3, "downwash": True, "rivals_observed": 1}),
    "race": ("race", MEMORY | {"gate_jitter": (0.2, 0.2, 0.1), "sensor_range": 3}),
    "random": ("race", {"track": "random"}),
    "rivals": ("race", {"drones": 2, "downwash": True, "observe_traffic": True}),
    "betaflight": ("race", REAL["betaflight"]),
    "detections": ("race", {"sensing": "detections"}),
    "own task": (f"{Path(__file__).parents[2]}/examples/flip_task.py:Flip", {}),
}


def some_actions(steps, drones, dtype=torch.float64, limit=0.5):
    return torch.tensor(random_actions(steps, drones, limit=limit), dtype=dtype, requires_grad=True)


def fly(env, actions):
    """All that has a gradient, with the step first; and who ended."""
    rows, ended = [], []
    for action in actions:
        observation, _, terminated, truncated, info = env.step(action)
        state = env.get_state().values()
        rows.append(torch.hstack([observation, info["final_obs"], *state, info["cost"][:, None]]))
        ended.append(terminated | truncated)
    return torch.stack(rows), torch.stack(ended)


def weighed(results):
    """A loss in which no two numbers have the same weight."""
    return (results * torch.arange(results.numel()).view_as(results).cos()).sum()


def gradient_of(env, actions):
    env.reset(0)
    return torch.autograd.grad(weighed(fly(env, actions)[0]), actions)[0]


def check_gradient(env, actions, prepare=lambda: None):
    """Returns who ended."""
    endings = []

    def results(actions):
        env.reset(0)
        prepare()
        flown, ended = fly(env, actions)
        endings.append(ended)
        return flown

    assert torch.autograd.gradcheck(results, actions, fast_mode=True, rtol=1e-5, atol=1e-7)
    return endings[0]


@pytest.mark.parametrize("name", FLIGHTS)
def test_it_gives_the_bits_of_vecsim_with_backward_passes_between(name):
    task, options = FLIGHTS[name]
    options = {"max_episode_steps": 30} | options
    env, sim = flybots.torch.Env(task, 19, 5, **options), VecSim(task, 19, 5, **options)
    assert np.array_equal(env.reset(), sim.reset())
    endings, loss = 0, 0
    for count, action in enumerate(some_actions(40, sim.num_envs, torch.float32, 1.1).detach()):
        *ours, info = env.step(action.requires_grad_())
        *theirs, expected = sim.step(action.detach())
        assert info.keys() == expected.keys() | {"cost"}
        for one, other in [
            *zip(ours, theirs, strict=True),
            *((info[k], expected[k]) for k in expected),
        ]:
            assert one.detach().numpy().tobytes() == other.tobytes()
        endings += (theirs[2] | theirs[3]).sum()
        loss = loss + info["cost"].sum() + ours[0].sum()
        if count % 7 == 6:
            loss.backward()
            assert action.grad.isfinite().all() and action.grad.any()
            loss = 0
            env.detach()
    assert endings >= sim.num_envs
    for key, array in sim.snapshot().items():
        assert np.array_equal(env.sim.snapshot()[key], array), key


def test_a_race_keeps_its_true_rules_at_a_gate_that_the_cost_counts_as_passed():
    options = {"spawn_mid_course_prob": 0, "obs_noise": False}
    env, sim = flybots.torch.Env("race", 2, **options), VecSim("race", 2, **options)
    gate = sim.get_scenery().gates[0]
    normal = np.array([-np.sin(gate.yaw), np.cos(gate.yaw), 0])
    positions = gate.position - 0.05 * normal + np.array([[0, 0, 0], [0, 0, 1.5]])
    env.reset()
    for each in (env.sim, sim):
        each.set_state(position=positions, velocity=5 * normal)
    observation, *_, info = env.step(torch.zeros(2, 4))
    assert np.array_equal(observation, sim.step(np.zeros((2, 4)))[0])
    assert info["gates_passed"].tolist() == [1, 0]
    assert info["cost"][1] > info["cost"][0] + 1


def test_gradcheck_across_a_delay_and_a_restart():
    env = flybots.torch.Env(
        "hover", 1, dtype=torch.float64, vehicle=LOPSIDED, max_episode_steps=4, **MEMORY
    )

    def results(actions):
        env.reset(0)
        flown, ended = fly(env, actions)
        assert ended[3].all()
        return flown[..., ::13], flown[..., -1]

    assert torch.autograd.gradcheck(results, some_actions(7, 1))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        FLIGHTS["hover"],
        FLIGHTS["trajectory"],
        ("race", MEMORY | {"cost": {"frames": 0}}),  # whose barrier has a stop-gradient
        *(("hover", real | {"action_delay": 0.01}) for real in REAL.values()),
    ],
)
def test_gradients_agree_with_differences(task, options):
    env = flybots.torch.Env(task, 2, backend="reference", max_episode_steps=6, **options)
    assert check_gradient(env, some_actions(9, 2, limit=0.2))[5].all()


def test_gradients_pass_through_downwash_and_a_drone_that_waits_for_its_world():
    options = {"drones": 3, "downwash": True, "history": 1, "cost": {"rivals": 0}}
    env = flybots.torch.Env("hover", 1, dtype=torch.float64, **options)
    places = {"position": [[0, 0, 3], [0.05, 0, 2], [2, 0, 0.12]], "velocity": [0, 0, -2]}
    actions = some_actions(6, 3)
    ended = check_gradient(env, actions, lambda: env.sim.set_state(**places))
    assert ended[[0, 2, 5]].tolist() == [[False] * 3] + [[False, False, True]] * 2
    env.reset(0)
    env.sim.set_state(**places)
    results = fly(env, actions)[0]
    assert not results[3:, 2, -1].any()
    assert torch.autograd.grad(results[-1, 1, -1], actions)[0][:, 0].any()


def test_the_cost_is_minus_the_smooth_rewards_and_its_gradient_that_of_bptt():
    options = {"action_delay": 0.03, "gust_speed": 1, "backend": "reference"}
    env, sim = flybots.torch.Env("hover", 3, **options), VecSim("hover", 3, **options)
    policy = flybots.MLPPolicy(sim.observation_size, 4)
    policy.parameters[:] = np.random.default_rng(0).normal(0, 0.02, policy.parameters.shape)
    expected = np.zeros_like(policy.parameters)
    shape = policy.core_shape(backends.load("reference"))
    mean = sim.engine.policy_gradient(
        shape, policy.parameters, expected, 10, 1e9, True, {}, policy.parameters, 0
    )

    parameters = torch.tensor(policy.parameters, dtype=torch.float64, requires_grad=True)
    weights, biases = parameters[:-4].view(-1, 4), parameters[-4:]
    observation, total = env.reset(), 0
    for _ in range(10):
        observation, reward, *_, info = env.step((observation @ weights + biases).tanh())
        total = total + info["cost"].mean() / 10
        assert info["cost"].detach() == pytest.approx(info["reward_bonus"] - reward, abs=1e-6)
    total.backward()
    assert total.item() == pytest.approx(mean, rel=1e-5)
    assert worst(parameters.grad.numpy(), expected) < 1e-4


def test_lanes_agree_with_doubles_and_threads_change_no_bit():
    options = MEMORY | {"max_episode_steps": 5, "drones": 2}
    actions = some_actions(8, 2 * 131, torch.float32)
    one, two, exact = (
        gradient_of(flybots.torch.Env("hover", 131, **options, **machine), actions)
        for machine in ({"threads": 1}, {"threads": 2}, {"backend": "reference"})
    )
    assert torch.equal(one, two)
    assert worst(one.numpy(), exact.numpy()) < 1e-3


def test_a_gradient_stops_at_a_restart_a_reset_and_a_detach():
    env = flybots.torch.Env("hover", 2, max_episode_steps=4, action_delay=0.03, history=3)
    actions = some_actions(6, 2, torch.float32)

    def reached(loss):
        return torch.autograd.grad(loss, actions, retain_graph=True)[0].any(2).T.tolist()

    env.reset()
    fly(env, actions[:2])
    observation = env.reset(mask=[True, False])
    state = env.get_state()["body_rates"]
    assert reached(observation.sum()) == [[False] * 6, [True] * 2 + [False] * 4]
    assert reached(state.sum()) == [[False] * 6, [True] + [False] * 5]
    results = fly(env, actions[2:5])[0]
    assert reached(results[-1].sum()) == [[0, 0, 1, 1, 1, 0], [0, 0, 0, 0, 1, 0]]
    assert not env.detach().requires_grad
    assert reached(fly(env, actions[5:])[0].sum()) == [[0, 0, 0, 0, 0, 1]] * 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_detach_returns_the_observation_now_and_a_first_step_needs_no_reset(dtype):
    env = flybots.torch.Env("hover", 2, dtype=dtype)
    sim = VecSim("hover", 2, backend=env.sim.backend)
    for each in (env.sim, sim):
        each.set_state(position=(1, 1, 1))
    observation = env.step(some_actions(1, 2)[0])[0]
    assert np.array_equal(
        observation.detach().float(), sim.step(random_actions(1, 2, limit=0.5)[0])[0]
    )
    assert torch.equal(env.detach(), observation)
    for each in (env.sim, sim):
        each.set_goal((0, 1, 2))
    assert np.array_equal(env.detach().float(), sim.observe())
    assert np.array_equal(env.reset(), sim.reset())


def test_a_drone_that_diverges_spoils_no_gradient():
    env = flybots.torch.Env("hover", 1, drones=2, downwash=True)
    actions = some_actions(3, 2, torch.float32)
    env.reset()
    env.sim.set_state(body_rates=[[1e15] * 3, [0] * 3])
    results, ended = fly(env, actions)
    results[..., -1].sum().backward()
    assert ended[0].tolist() == [True, False]
    assert actions.grad.isfinite().all() and actions.grad[:, 1].all()


def test_weights_and_options_can_change_in_flight():
    env = flybots.torch.Env("race", 3, cost={"progress": 2})
    plain = flybots.torch.Env("race", 3)
    assert plain.cost_weights == env.cost_weights | {"progress": 1}
    assert plain.cost_weights["miss"] > 0
    action = some_actions(1, 3, torch.float32)[0]
    assert not torch.equal(env.step(action)[4]["cost"], plain.step(action)[4]["cost"])
    env.set_cost(progress=1)
    env.sim.set_options(crash_penalty=1)
    assert torch.equal(env.step(action)[4]["cost"], plain.step(action)[4]["cost"])


def test_without_a_cost_the_state_has_the_gradient_of_an_unroll():
    options = {"action_delay": 0.015, "gust_speed": 1, "randomize": 0.2, "backend": "reference"}
    env, actions = flybots.torch.Env("free", 2, cost=False, **options), some_actions(6, 2)
    flight = VecSim("free", 2, **options).unroll(actions.detach().numpy())
    loss = 0
    for action in actions:
        assert "cost" not in env.step(action)[4]
        loss = loss + sum(part.square().sum() / 2 for part in env.get_state().values())
    loss.backward()
    expected = flight.backward(**{name: getattr(flight, name) for name in env.get_state()})
    assert worst(actions.grad.numpy(), expected["actions"]) < 1e-9


def test_a_camera_has_no_gradient_and_the_cost_still_has():
    env = flybots.torch.Env("race", 2, sensing="detections")
    observation, *_, info = env.step(some_actions(1, 2)[0])
    assert info["cost"].requires_grad
    assert not observation.requires_grad and not info["final_obs"].requires_grad


def test_a_misused_window_is_named():
    env, action = flybots.torch.Env("hover", 2), torch.zeros(2, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(env.step(action)[0].sum(), action, create_graph=True)
    env.step(action)[0].sum().backward()
    observation = env.step(action)[0]
    with pytest.raises(RuntimeError, match="End each window"):
        observation.sum().backward()
    env.detach()
    with pytest.raises(RuntimeError, match=r"from before env\.detach"):
        env.step(observation[:, :4])[0].sum().backward()


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_forward_mode_and_function_transforms_are_refused():
    env, action = flybots.torch.Env("hover"), torch.zeros(1, 4)
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="no forward mode"):
        env.step(forward_ad.make_dual(action, action + 1))
    with pytest.raises(RuntimeError, match=r"torch\.func"):
        torch.func.grad(lambda action: env.step(action)[0].sum())(action)
    with pytest.raises(RuntimeError, match="vectorize=True"):
        torch.autograd.functional.jacobian(lambda one: env.step(one)[0], action, vectorize=True)


def test_a_window_that_would_exhaust_memory_is_refused(monkeypatch):
    monkeypatch.setattr(backends, "usable_memory", lambda: 1 << 20)
    env, actions = flybots.torch.Env("hover", 64), torch.zeros(200, 64, 4, requires_grad=True)
    with torch.no_grad():
        fly(env, actions)
    with pytest.raises(MemoryError, match=r"detach\(\) sooner"):
        fly(env, actions)
    env.detach()
    assert env.step(actions[0])[0].requires_grad


class Untraceable(flybots.Task):
    base = "hover"

    def reward(self, drones):
        return np.array([float(str(height)) for height in drones.position[:, 2]])


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("free", {}, "no differentiable cost. Pass cost=False"),
        (Untraceable(), {}, "methods that Untraceable has in Python"),
        ("race", {"cost": {"progres": 1}}, "progres.*progress"),
        ("race", {"cost": {"miss": -1}}, "miss"),
        ("hover", {"cost": {"tilt_weight": 1}}, "reward options weigh its cost"),
        ("race", {"cost": 1.0}, "dict of weights"),
        ("race", {"track": "random", "guide_weight": 1}, "guide_weight on random tracks"),
        ("hover", {"dtype": torch.float16}, "float32 or torch.float64"),
        ("hover", {"autoreset": "next_step"}, "True or False"),
    ],
)
def test_bad_arguments_are_named(task, arguments, message):
    with pytest.raises(ValueError, match=message):
        flybots.torch.Env(task, **arguments)


def test_a_bad_action_is_named_and_leaves_the_window_whole():
    env, actions = flybots.torch.Env("hover", 2), some_actions(3, 2, torch.float32)
    expected = gradient_of(env, actions)
    env.reset(0)
    first = fly(env, actions[:1])[0]
    with pytest.raises(ValueError, match=r"shape \(2, 4\)"):
        env.step(actions[0, 0])
    with pytest.raises(ValueError, match="must be finite; drone 0"):
        env.step(actions[0] * torch.nan)
    weighed(torch.cat([first, fly(env, actions[1:])[0]])).backward()
    assert torch.equal(actions.grad, expected)
