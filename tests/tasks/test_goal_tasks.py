"""hover, trajectory, waypoint and landing, against a separate calculation in NumPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import flybots
from flybots import VecSim, backends
from support.flight import attitude, generic_state, random_actions, reasons, worst

CENTRE = np.array([0, 0, 3])
SWING = np.array([2.5, 2.5, 0.8])
ANGULAR_FREQUENCY = 2 * np.pi * np.array([0.15, 0.30, 0.20])


def norm(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)


def observed_goal(sim: VecSim) -> np.ndarray:
    state = sim.get_state()
    return state["position"] + attitude(state).apply(sim.observe()[:, :3].astype(float))


def path_phases(sim: VecSim) -> np.ndarray:
    """From where the goal starts, and from the drone's velocity, which is the goal's."""
    cosine = sim.get_state()["velocity"] / (SWING * ANGULAR_FREQUENCY)
    return np.arctan2((observed_goal(sim) - CENTRE) / SWING, cosine)


def goal_over_time(sim: VecSim):
    if sim.task == "trajectory":
        phases = path_phases(sim)
        return lambda time: CENTRE + SWING * np.sin(ANGULAR_FREQUENCY * time + phases)
    fixed = {"hover": CENTRE, "landing": np.zeros(3), "waypoint": observed_goal(sim)}[sim.task]
    return lambda time: fixed


def expected_observation(task: str, state, goal, time: float) -> np.ndarray:
    to_body = attitude(state).inv()
    parts = [
        to_body.apply(goal(time) - state["position"]),
        to_body.apply(state["velocity"]),
        attitude(state).as_matrix().reshape(-1, 9),
        state["body_rates"],
    ]
    if task == "trajectory":
        parts.append(to_body.apply(goal(time + 0.5) - state["position"]))
    return np.hstack(parts)


def expected_reward(task: str, state, goal, action, previous) -> np.ndarray:
    distance = norm(goal - state["position"])
    reward = (
        np.exp(-((distance / (1.0 if task == "trajectory" else 2.5)) ** 2))
        - 0.05 * norm(state["velocity"])
        - 0.05 * np.arccos(attitude(state).as_matrix()[:, 2, 2])
        - 0.02 * norm(state["body_rates"])
        - 0.005 * norm(action) ** 2
        - 0.01 * norm(action - previous) ** 2
    )
    return reward + {"hover": 0.5 * (distance < 0.25), "trajectory": 0.3}.get(task, 0)


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("task", ["hover", "trajectory", "waypoint", "landing"])
def test_observation_and_reward(task, backend):
    sim = VecSim(task, 33, backend=backend, autoreset=False, action_smoothing=0.8)
    goal = goal_over_time(sim)
    previous, flying, rewarded = np.zeros((33, 4)), np.ones(33, bool), []
    for step, noise in enumerate(random_actions(100, 33, limit=0.5), 1):
        action = sim.cascaded_actions() + noise
        observation, reward, terminated, _, info = sim.step(action)
        state, time, action = sim.get_state(), step / 50, action.clip(-1, 1)
        expected = expected_observation(task, state, goal, time)
        assert worst(observation[flying], expected[flying]) < 2e-5  # measured 5.0e-6
        flying = ~terminated
        expected = expected_reward(task, state, goal(time), action, previous)
        assert worst(reward[flying], expected[flying]) < 5e-6  # measured 1.2e-6
        error = worst(sum(info[name] for name in sim.reward_terms)[flying], reward[flying])
        assert error < 1e-6  # measured 2.4e-7
        previous = action
        rewarded.append(info["distance"] < 0.25)
    assert flying.sum() > 10
    assert task != "hover" or 0 < np.mean(rewarded) < 1


def test_free_observes_the_state_and_never_pays_or_ends():
    sim, start = VecSim("free", 7), generic_state(7)
    sim.set_state(**start | {"position": start["position"] - 100})
    observation, reward, terminated, truncated, _ = sim.step(random_actions(1, 7)[0])
    state = sim.get_state()
    rotation = attitude(state).as_matrix().reshape(-1, 9)
    expected = np.hstack([state["position"], state["velocity"], rotation, state["body_rates"]])
    assert worst(observation, expected.astype(np.float32)) < 1e-6  # measured 5.1e-7
    assert not (reward.any() or terminated.any() or truncated.any())


def distance_from(values: np.ndarray, law: str, *parameters: float) -> float:
    """Kolmogorov-Smirnov. With 4,000 draws, 0.03 is exceeded once in 700 times."""
    return stats.kstest(values.ravel(), law, parameters).statistic


def test_hover_spawn():
    state = VecSim("hover", 4000).get_state()
    yaw, pitch, roll = attitude(state).as_euler("ZYX").T
    assert distance_from(state["position"][:, :2], "norm", 0, 1.2) < 0.03  # measured 0.012
    assert distance_from(state["position"][:, 2], "norm", 3, 1.2) < 0.03  # measured 0.02
    assert state["position"][:, 2].min() == 0.5
    assert distance_from(state["velocity"], "norm", 0, 0.5) < 0.03  # measured 0.0084
    assert distance_from(np.r_[roll, pitch], "norm", 0, 0.15) < 0.03  # measured 0.014
    assert distance_from(yaw, "uniform", -np.pi, 2 * np.pi) < 0.03  # measured 0.02
    assert not state["body_rates"].any()


def test_trajectory_spawn():
    sim = VecSim("trajectory", 4000)
    state = sim.get_state()
    error = distance_from(state["position"] - observed_goal(sim), "norm", 0, 0.3)
    assert error < 0.03  # measured 0.011
    assert distance_from(path_phases(sim), "uniform", -np.pi, 2 * np.pi) < 0.03  # measured 0.012
    assert worst(attitude(state).apply([0, 0, 1]), [0, 0, 1]) < 1e-6  # measured 2e-16


def test_errand_spawns():
    sim = VecSim("waypoint", 4000)
    legs = observed_goal(sim) - sim.get_state()["position"]
    assert distance_from(norm(legs), "uniform", 2, 2) < 0.03  # measured 0.013
    heights = VecSim("landing", 4000).get_state()["position"][:, 2]
    assert distance_from(heights, "uniform", 3, 3) < 0.03  # measured 0.013


def one_step(task: str, position, velocity=(0, 0, 0), tilt_deg: float = 0):
    sim = VecSim(task)
    sim.set_state(
        position=position,
        velocity=velocity,
        quaternion=Rotation.from_euler("xz", (tilt_deg, 40), degrees=True).as_quat(),
    )
    _, _, terminated, truncated, info = sim.step(np.zeros((1, 4)))
    assert terminated[0] == (info["reason"][0] != 0)
    assert not truncated[0]
    return reasons(sim, info)[0]


@pytest.mark.parametrize(
    ("position", "tilt_deg", "reason"),
    [
        ((0, 0, 0.051), 0, "flying"),
        ((0, 0, 0.049), 0, "ground_contact"),
        ((0, 0, 3), 74.9, "flying"),
        ((0, 0, 3), 75.1, "tumbled"),
        ((5.99, -5.99, 11.99), 0, "flying"),
        ((6.01, 0, 3), 0, "out_of_bounds"),
        ((-6.01, 0, 3), 0, "out_of_bounds"),
        ((0, -6.01, 3), 0, "out_of_bounds"),
        ((0, 0, 12.01), 0, "out_of_bounds"),
    ],
)
@pytest.mark.parametrize("task", ["hover", "trajectory", "waypoint"])
def test_endings(task, position, tilt_deg, reason):
    assert one_step(task, position, tilt_deg=tilt_deg) == reason


@pytest.mark.parametrize(
    ("position", "velocity", "reason"),
    [
        ((0.42, -0.42, 0.06), (0, 0, -0.99), "landed"),
        ((0.43, -0.43, 0.06), (0, 0, -0.99), "crashed"),
        ((0, 0, 0.06), (0, 0, -1.01), "crashed"),
        ((0, 0, 0.06), (0.8, 0, -0.7), "crashed"),
        ((0, 0, 0.06), (0, 0, -0.1), "flying"),
    ],
)
def test_touchdown(position, velocity, reason):
    assert one_step("landing", position, velocity) == reason


def test_a_waypoint_needs_one_unbroken_second_at_rest():
    sim = VecSim("waypoint", 5, autoreset=False)
    goal = observed_goal(sim)
    ended_at = np.zeros(5)
    for step in range(1, 101):
        offsets = [0.24, 0.26, 0, 0, 1 if step == 30 else 0]
        speeds = [0, 0, 0.29, 0.31, 0]
        sim.set_state(
            position=goal + np.outer(offsets, [1, 0, 0]),
            velocity=np.outer(speeds, [0, 1, 0]),
            quaternion=(0, 0, 0, 1),
        )
        _, _, terminated, _, info = sim.step(np.zeros((5, 4)))
        ended_at[terminated & (ended_at == 0)] = step
    assert ended_at.tolist() == [50, 0, 50, 0, 80]
    assert reasons(sim, info)[0] == "goal_reached"


@pytest.mark.parametrize("max_episode_steps", [500, 1500])
@pytest.mark.parametrize("task", ["waypoint", "landing"])
def test_finishing_pays_more_than_loitering(task, max_episode_steps):
    """One drone finishes at once, one just in time, and one waits in the best place there is."""
    sim = VecSim(task, 3, [0, 0, 0], autoreset=False, max_episode_steps=max_episode_steps)
    goal = observed_goal(sim)
    returns = np.zeros(3)
    for step in range(max_episode_steps):
        finishing = np.array([True, step >= max_episode_steps - 55, False])
        if task == "landing":
            offset = np.outer(np.where(finishing, 0.04, 0.06), [0, 0, 1])
        else:
            offset = np.outer(~finishing * (step % 40 == 0), [0.26, 0, 0])
        sim.set_state(position=goal + offset, velocity=(0, 0, 0), quaternion=(0, 0, 0, 1))
        returns += sim.step(np.zeros((3, 4)))[1]
    assert min(returns[:2]) > returns[2] + 90


def test_the_zero_policy_scores_as_in_the_numpy_flybots_package():
    report = flybots.evaluate("hover", flybots.MLPPolicy(18, 4), episodes=4000)
    assert abs(report["mean_return"] - 32) < 5  # measured 0.039
    assert abs(report["mean_length"] - 146) < 8  # measured 5.68
