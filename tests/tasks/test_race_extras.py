"""The options for learning on any track, against a separate calculation in NumPy."""

import numpy as np
import pytest

from flybots import Track
from support.flight import attitude, worst
from support.racing import clearance, in_gate_frame, race_sim

GATES = Track.load("train").gates
COUNT = 300


def scattered(**options):
    """One step of drones around the gates, all heading for the first."""
    random = np.random.default_rng(0)
    sim = race_sim(COUNT, **options)
    near = np.array([gate.position for gate in GATES])[np.arange(COUNT) % 5]
    sim.set_state(
        position=near + random.uniform(-1, 1, (COUNT, 3)),
        velocity=random.normal(0, 4, (COUNT, 3)),
        quaternion=random.normal(size=(COUNT, 4)),
    )
    before = sim.get_state()
    observation, _, ended, _, info = sim.step(np.zeros((COUNT, 4)))
    plain = ~ended & (info["gates_passed"] == 0)
    assert plain.sum() > COUNT / 2
    return sim, before["position"], sim.get_state(), observation, info, plain


def test_obstacles_are_a_field_of_the_other_gates():
    sim, _, state, observation, _, plain = scattered(observe_obstacles=True)
    expected = []
    for horizon in (0, 0.25, 0.5):
        point = state["position"] + horizon * state["velocity"]
        offsets = np.array([gate.position - point for gate in GATES[1:]])
        weights = np.exp(-0.5 * np.sum(offsets**2, axis=-1, keepdims=True))
        expected += [attitude(state).inv().apply((weights * offsets).sum(0)), weights.sum(0)]
    expected.append(np.exp(-state["position"][:, 2:]))
    seen = observation[:, sim.observation_slices["obstacles"]]
    assert worst(seen[plain], np.hstack(expected)[plain]) < 1e-5


def test_progress_can_be_limited_and_can_pay_for_lining_up():
    _, before, state, _, info, plain = scattered(progress_limit=2.4, approach_weight=3)
    start, end = (in_gate_frame(GATES[0], points) for points in (before, state["position"]))
    nearer = np.linalg.norm(start, axis=1) - np.linalg.norm(end, axis=1)
    angles = [np.arctan2(np.hypot(x, z), 0.6 - y) for x, y, z in (start.T, end.T)]
    expected = np.minimum(nearer, 2.4 / 48) + 3 * (angles[0] - angles[1])
    assert (nearer > 0.05).any()
    assert worst(info["reward_progress"][plain], expected[plain]) < 1e-5


def test_clearance_costs_more_nearer_to_a_frame():
    _, _, state, _, info, plain = scattered(clearance_weight=2)
    reaches = [0.6, 1, 1, 1, 1]
    depths = [1 - clearance(g, state["position"]) / r for g, r in zip(GATES, reaches, strict=True)]
    expected = -2 * np.sum(np.maximum(depths, 0) ** 2, axis=0)
    assert info["reward_crash"][plain] == pytest.approx(expected[plain], abs=1e-5)
    assert expected.min() < -1
