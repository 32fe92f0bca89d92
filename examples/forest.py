"""Cross a random forest on range rays: flybots train examples/forest.py:Forest"""

import numpy as np

import flybots

TREES = [
    flybots.Obstacle("cylinder", (x, y + x % 2, 3), radius=0.15, height=6)
    for x in range(3, 18, 3)
    for y in np.arange(-5, 5, 2.0)
]
ANGLES = np.radians(np.linspace(-60, 60, 25))
RAYS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES])
VELOCITY = np.array([2.5, 0, 0])  # m/s
FAR = 4.0  # m


class Forest(flybots.Task):
    options = {
        "obstacles": TREES,
        "obstacle_jitter": (1, 1, 0),
        "action_mode": "attitude",
        "control_rate": 25,
        "max_episode_steps": 300,
    }

    def spawn(self, random):
        return {"position": random.uniform([0, -2, 1.5], [0, 2, 2.5])}

    def observe(self, drones):
        return {
            "nearness": 1 - drones.get_ranges(RAYS, FAR) / FAR,
            "velocity": drones.velocity / 2,
            "place": (drones.position[:, 1:] - [0, 2]) / [4, 1],
            "attitude": 3 * drones.quaternion[:, :3],
        }

    def reward(self, drones):
        return {
            "pace": 1 - 0.3 * np.linalg.norm(drones.velocity - VELOCITY, axis=1),
            "place": -((drones.position[:, 2] - 2) ** 2) - 0.01 * drones.position[:, 1] ** 2,
            "heading": -2 * np.abs(drones.quaternion[:, 2]),
        }

    def ending(self, drones):
        return {"success": drones.position[:, 0] > 18}
