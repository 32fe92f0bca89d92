"""Gate geometry in NumPy, apart from the core's, and a way to put a drone through a gate."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from flybots import Gate, Obstacle, VecSim, Vehicle

GLIDER = replace(Vehicle.load("racer"), drag=(0, 0, 0))
"""Under the zero action it keeps its velocity."""


def gate_axes(gate: Gate) -> np.ndarray:
    """Rows: right, the way through, up."""
    angles = gate.yaw_deg, gate.pitch_deg, gate.roll_deg
    return Rotation.from_euler("ZXY", angles, degrees=True).as_matrix().T


def gate_corners(gate: Gate) -> np.ndarray:
    right, up = gate_axes(gate)[::2] * np.reshape(gate.size, (-1, 1)) / 2
    return gate.position + np.array([up + right, up - right, -up - right, -up + right])


def in_gate_frame(gate: Gate, points: np.ndarray) -> np.ndarray:
    return (points - gate.position) @ gate_axes(gate).T


def beyond_opening(gate: Gate, points: np.ndarray) -> np.ndarray:
    """How far outside each pair of sides, or the rim, as seen along the gate's axis."""
    seen = np.abs(in_gate_frame(gate, points)[..., ::2])
    if gate.shape == "circle":
        seen = np.linalg.norm(seen, axis=-1, keepdims=True)
    return seen - np.divide(gate.size, 2)


def clearance(gate: Gate, points: np.ndarray) -> np.ndarray:
    """The distance to a frame whose bars are 0.08 m deep, and by default 0.10 m wide."""
    beyond = beyond_opening(gate, points)
    inside = np.maximum(-beyond.max(axis=-1), 0)
    outside = np.linalg.norm(np.maximum(beyond - (gate.frame_width or 0.10), 0), axis=-1)
    return np.hypot(
        inside + outside, np.maximum(abs(in_gate_frame(gate, points)[..., 1]) - 0.04, 0)
    )


def obstacle_clearance(obstacle: Obstacle, points: np.ndarray) -> np.ndarray:
    offset = points - obstacle.position
    if obstacle.shape == "box":
        turn = Rotation.from_euler("z", obstacle.yaw_deg, degrees=True).as_matrix()
        beyond = np.abs(offset @ turn) - np.divide(obstacle.size, 2)
    elif obstacle.shape == "cylinder":
        x, y, z = np.moveaxis(offset, -1, 0)
        beyond = np.stack([np.hypot(x, y) - obstacle.radius, abs(z) - obstacle.height / 2], axis=-1)
    else:
        beyond = np.linalg.norm(offset, axis=-1, keepdims=True) - obstacle.radius
    return np.linalg.norm(np.maximum(beyond, 0), axis=-1)


def race_sim(num_envs: int = 1, **options) -> VecSim:
    """At the start line, with nothing random in flight."""
    defaults = {
        "vehicle": GLIDER,
        "obs_noise": False,
        "spawn_mid_course_prob": 0,
        "autoreset": False,
    }
    sim = VecSim("race", num_envs, **defaults | options)
    sim.reset()
    return sim


def glide(sim: VecSim, start, end):
    """One step in a straight line."""
    sim.set_state(
        position=start,
        velocity=np.subtract(end, start) / sim.dt,
        quaternion=(0, 0, 0, 1),
        body_rates=(0, 0, 0),
    )
    return sim.step(np.zeros((sim.num_envs, 4)))


def cross(sim: VecSim, index: int, offset=(0, 0, 0), speed: float = 10):
    """One step through the plane of a gate, centred on `offset` in that gate's frame."""
    gate = sim.get_track().gates[index]
    middle = gate.position + np.asarray(offset) @ gate_axes(gate)
    half = gate_axes(gate)[1] * speed * sim.dt / 2
    return glide(sim, middle - half, middle + half)
