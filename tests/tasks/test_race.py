"""The race's observation and reward, against a separate calculation in NumPy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import Track, Vehicle, backends
from support.flight import GRAVITY, attitude, generic_state, random_actions, reasons, worst
from support.racing import clearance, cross, gate_axes, gate_corners, in_gate_frame, race_sim

RACER = Vehicle.load("racer")
GATES = Track.load("train").gates


def corners_seen(state, corners: np.ndarray) -> np.ndarray:
    relative = corners - state["position"][:, None]
    return (relative @ attitude(state).as_matrix()).reshape(-1, 12)


def expected_observation(state, corners: np.ndarray, action: np.ndarray) -> np.ndarray:
    rotation = attitude(state).as_matrix().reshape(-1, 9)
    return np.hstack(
        [state["position"], state["velocity"], rotation, corners_seen(state, corners), action]
    )


def command(action: np.ndarray) -> np.ndarray:
    thrust = np.interp(action[0], [-1, 0, 1], [0, RACER.mass * GRAVITY, 4 * 8.5])
    return np.r_[thrust, action[1:] * (12, 12, 4)]


def expected_step(index: int, before, after, nose, action, previous):
    """The next gate, the ending and the reward's terms, for one drone."""
    path = np.linspace(before, after, 400)
    hit = min(clearance(gate, path).min() for gate in GATES) <= RACER.radius
    start, end = in_gate_frame(GATES[index], np.array([before, after]))
    crossing = start + (end - start) * start[1] / (start[1] - end[1])
    passed = start[1] <= 0 < end[1] and worst(crossing) <= 0.6 and not hit
    closer = np.subtract(*np.linalg.norm([start, end], axis=1))
    index = (index + passed) % len(GATES)
    to_gate = GATES[index].position - after
    delta = np.arccos(nose @ to_gate / np.linalg.norm(to_gate))
    change = command(action) - command(previous)
    terms = {
        "reward_progress": 0 if passed else closer,
        "reward_perception": 0.02 * np.exp(-10 * delta**4),
        "reward_command": -2e-4 * np.sum(command(action)[1:] ** 2) - 1e-4 * change @ change,
        "reward_crash": -5.0 * hit,
    }
    return index, "gate_collision" if hit else "flying", terms


@pytest.mark.parametrize("backend", backends.available())
def test_observation_and_reward(backend):
    """Each step starts from a random state before the drone's next gate."""
    count, random = 19, np.random.default_rng(1)
    sim = race_sim(count, vehicle=RACER, dynamics_residual=True, backend=backend)
    index, previous = np.zeros(count, int), np.zeros((count, 4))
    passes = crashes = 0
    for action in random_actions(30, count, limit=1.2):
        axes = np.array([gate_axes(GATES[i]) for i in index])
        local = random.uniform([-0.55, -0.3, -0.55], [0.55, 0, 0.55], (count, 3))
        before = [GATES[i].position for i in index] + np.einsum("ni,nij->nj", local, axes)
        facing = Rotation.from_euler("z", [[GATES[i].yaw_deg + 90] for i in index], degrees=True)
        sim.set_state(
            position=before,
            velocity=8 * axes[:, 1] + random.normal(0, 2, (count, 3)),
            quaternion=(facing * Rotation.from_rotvec(random.normal(0, 0.4, (count, 3)))).as_quat(),
        )
        observation, reward, terminated, _, info = sim.step(action)
        state, action = sim.get_state(), action.clip(-1, 1)
        noses = attitude(state).apply([1, 0, 0])
        for i in range(count):
            next_index, reason, terms = expected_step(
                index[i], before[i], state["position"][i], noses[i], action[i], previous[i]
            )
            assert (info["next_gate"][i], reasons(sim, info)[i]) == (next_index, reason)
            error = worst([info[name][i] for name in terms], list(terms.values()))
            assert error < 3e-6  # measured 4.0e-7
            assert abs(reward[i] - sum(terms.values())) < 3e-6  # measured 4.6e-7
            passes += next_index != index[i]
            index[i] = next_index
        corners = np.array([gate_corners(GATES[i]) for i in index])
        error = worst(observation, expected_observation(state, corners, action))
        assert error < 1e-5  # measured 3.1e-6
        crashes += terminated.sum()
        sim.reset(mask=terminated)
        index[terminated], previous = 0, action * ~terminated[:, None]
    assert passes > 100
    assert crashes > 50


def test_corners_are_in_order_as_seen_flying_through():
    sim = race_sim()
    sim.set_state(position=(0, 1, 1.5), quaternion=Rotation.from_euler("z", np.pi / 2).as_quat())
    forward_left_up = [[3, -0.6, 0.6], [3, 0.6, 0.6], [3, 0.6, -0.6], [3, -0.6, -0.6]]
    assert worst(sim.observe()[0, 15:27].reshape(4, 3), forward_left_up) < 1e-6  # measured 2.4e-7


def test_gates_ahead_appends_later_corners_and_wraps_round():
    sim = race_sim(7, gates_ahead=3)
    for index in range(3):
        cross(sim, index)
    state = generic_state(7)
    sim.set_state(**state)
    expected = np.hstack(
        [
            expected_observation(state, gate_corners(GATES[3]), np.zeros((7, 4))),
            corners_seen(state, gate_corners(GATES[4])),
            corners_seen(state, gate_corners(GATES[0])),
        ]
    )
    assert worst(sim.observe(), expected) < 1e-5  # measured 1.6e-6


@pytest.mark.parametrize(("position", "heading"), [(True, False), (False, True), (True, True)])
def test_relative_observations_are_in_the_next_gates_frame(position, heading):
    sim = race_sim(7, relative_position=position, relative_heading=heading)
    cross(sim, 0)
    state = generic_state(7)
    sim.set_state(**state)
    axes = gate_axes(GATES[1]) if heading else np.eye(3)
    expected = expected_observation(state, gate_corners(GATES[1]), np.zeros((7, 4)))
    expected[:, :3] = (state["position"] - np.multiply(GATES[1].position, position)) @ axes.T
    expected[:, 3:6] = state["velocity"] @ axes.T
    expected[:, 6:15] = (axes @ attitude(state).as_matrix()).reshape(-1, 9)
    assert worst(sim.observe(), expected) < 1e-5  # measured 1.3e-6


def test_a_waypoint_is_observed_as_a_square_facing_along_its_leg():
    gates = [{"position": (3, 4, 6), "radius": 0.3}, {"position": (-1, 2, 1), "radius": 0.3}]
    sim = race_sim(track=Track((0, 0, 1), gates))
    sim.set_state(position=(3, 4, 6), quaternion=(0, 0, 0, 1))
    leg = np.array([4, 2, 5]) / np.sqrt(45)
    right = np.array([2, -4, 0]) / np.sqrt(20)
    up = np.cross(right, leg)
    expected = 0.6 * np.array([up + right, up - right, -up - right, -up + right])
    assert worst(sim.observe()[0, 15:27].reshape(4, 3), expected) < 1e-6  # measured 3.6e-8
