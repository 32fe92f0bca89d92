"""Gate geometry in NumPy, apart from the core's, and a way to put a drone through a gate."""

from dataclasses import replace

import numpy as np

from flybots import Gate, VecSim, Vehicle

GLIDER = replace(Vehicle.load("racer"), drag=(0, 0, 0))
"""Under the zero action it keeps its velocity."""


def gate_axes(gate: Gate) -> np.ndarray:
    """Rows: right, the way through, up."""
    yaw = np.radians(gate.yaw_deg)
    return np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])


def gate_corners(gate: Gate) -> np.ndarray:
    right, _, up = gate_axes(gate) * gate.size / 2
    return gate.position + np.array([up + right, up - right, -up - right, -up + right])


def in_gate_frame(gate: Gate, points: np.ndarray) -> np.ndarray:
    return (points - gate.position) @ gate_axes(gate).T


def clearance(gate: Gate, points: np.ndarray) -> np.ndarray:
    """The distance to a frame whose bars are 0.10 m wide and 0.08 m deep."""
    x, y, z = np.abs(in_gate_frame(gate, points)).T
    inner, outer = gate.size / 2, gate.size / 2 + 0.10
    inside = np.maximum(inner - np.maximum(x, z), 0)
    outside = np.hypot(np.maximum(x - outer, 0), np.maximum(z - outer, 0))
    return np.hypot(inside + outside, np.maximum(y - 0.04, 0))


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
