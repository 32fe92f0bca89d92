"""A course with every shape on it, and what it looks like in one episode."""

from dataclasses import replace

import numpy as np

from flybots import Gate, Obstacle, Track, VecSim
from support.racing import clearance, obstacle_clearance

OBLONG = Gate((1, 5, 3), 25, (1.8, 0.9), pitch_deg=20, roll_deg=-35, frame_width=0.2)
MIXED = Track(
    (0, 0, 2),
    [
        OBLONG,
        Gate((6, 8, 4), -70, 1.4, pitch_deg=-90, shape="circle"),
        replace(OBLONG, yaw_deg=-155, pitch_deg=-20, roll_deg=35),
        Gate((-3, 2, 2), radius=0.5),
        Gate((-1, -4, 2.5), -100),
    ],
    obstacles=[
        Obstacle("cylinder", (3, 6, 2), radius=0.3, height=2.5),
        Obstacle("box", (-1.5, 4, 3), size=(2, 0.3, 1.2), yaw_deg=35),
        Obstacle("sphere", (-3, -1.5, 2.5), radius=0.6),
    ],
    bounds=[(-7, -8, 0), (10, 12, 8)],
)
JITTER = {
    "gate_jitter": (0.3, 0.2, 0.1),
    "obstacle_jitter": (0.1, 0.25, 0.4),
    "gate_yaw_jitter_deg": 20,
}


def as_drawn(sim: VecSim, drone: int) -> tuple[list[Gate], list[Obstacle]]:
    """The track's gates and obstacles, moved to where this drone's episode has them."""
    track, scenery = sim.get_track(drone), sim.get_scenery(drone)
    gates = [
        replace(gate, position=placed.position, yaw_deg=np.degrees(placed.yaw))
        for gate, placed in zip(track.gates, scenery.gates, strict=True)
    ]
    pairs = zip(track.obstacles, scenery.obstacles, strict=True)
    return gates, [replace(one, position=placed.position) for one, placed in pairs]


def to_frames(gates, points: np.ndarray) -> np.ndarray:
    return np.min([clearance(gate, points) for gate in gates if not gate.radius], axis=0)


def to_obstacles(obstacles, points: np.ndarray) -> np.ndarray:
    far = np.full(points.shape[:-1], np.inf)
    return np.min([far, *(obstacle_clearance(one, points) for one in obstacles)], axis=0)
