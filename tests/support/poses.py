"""Puts drones where their cameras have something to show."""

import numpy as np
from scipy.spatial.transform import Rotation

from support.courses import as_drawn, to_frames, to_obstacles


def looking(ways: np.ndarray, camera, random) -> np.ndarray:
    """Quaternions with any roll, whose camera has each of these ways somewhere in its field."""
    ways = ways / np.linalg.norm(ways, axis=1, keepdims=True)
    spread = min(np.tan(np.radians(camera.fov_deg) / 2), 1) / 3
    axis = ways + spread * random.normal(size=ways.shape)
    axis /= np.linalg.norm(axis, axis=1, keepdims=True)
    left = np.cross(random.normal(size=ways.shape), axis)
    left /= np.linalg.norm(left, axis=1, keepdims=True)
    optics = Rotation.from_matrix(np.stack([axis, left, np.cross(axis, left)], axis=-1))
    return (optics * Rotation.from_euler("y", camera.tilt_deg, True)).as_quat()


def clear_place(sim, drone: int, centre, least: float, most: float, random) -> np.ndarray:
    """Within 8 m of a centre and above the ground, with the nearest solid this far away."""
    gates, obstacles = as_drawn(sim, drone)
    points = centre + random.normal(size=(4000, 3)) * min(most + 0.5, 3)
    gap = np.minimum(to_frames(gates, points), to_obstacles(obstacles, points))
    return points[(least < gap) & (gap < most) & (points[:, 2] > 0.01)][0]


def visit_everything(sim, camera, least: float, most: float, seed: int = 0) -> None:
    """Drone i is near the i-th frame or obstacle, and looks about there."""
    random, places, ways = np.random.default_rng(seed), [], []
    for drone in range(sim.num_envs):
        gates, obstacles = as_drawn(sim, drone)
        things = [gate for gate in gates if not gate.radius] + obstacles
        centre = things[drone % len(things)].position
        places.append(clear_place(sim, drone, centre, least, most, random))
        ways.append(centre - places[-1])
    sim.set_state(position=places, quaternion=looking(np.array(ways), camera, random))
