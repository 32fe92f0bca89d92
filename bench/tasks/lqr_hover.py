"""Hover under the quadratic cost of an LQR, to compare a learned policy with that controller."""

import numpy as np

import flybots

Q = np.diag([1.0, 1.0, 2.0, 0.1, 0.1, 0.1, 0.5, 0.5, 0.02, 0.02, 0.05])
R = 0.1 * np.eye(4)


class LqrHover(flybots.Task):
    base = "hover"
    options = {"max_episode_steps": 250}

    def reward(self, drones):
        rotation = drones.rotation
        roll = np.arctan2(rotation[:, 2, 1], rotation[:, 2, 2])
        pitch = -np.arcsin(np.clip(rotation[:, 2, 0], -1.0, 1.0))
        x = np.column_stack(
            [drones.position - drones.goal, drones.velocity, roll, pitch, drones.body_rates]
        )
        u = drones.action
        cost = np.einsum("ni,ij,nj->n", x, Q, x) + np.sum((u @ R) * u, axis=1)
        return 2.0 - 0.1 * cost
