"""Patrol the corners of a yard in order, as many times as possible."""

import numpy as np

import flybots

CORNERS = np.array([[2, 2, 2], [-2, 2, 2.5], [-2, -2, 2], [2, -2, 1.5]])


class Patrol(flybots.Task):
    options = {
        "vehicle": "quad",
        "action_mode": "attitude",
        "control_rate": 25,
        "max_episode_steps": 300,
    }

    def spawn(self, random):
        return {
            "position": random.normal([0, 0, 2], 0.3),
            "visited": np.zeros(random.count),
        }

    def to_corner(self, drones, ahead=0):
        index = (drones.visited.astype(int) + ahead) % len(CORNERS)
        return CORNERS[index] - drones.position

    def observe(self, drones):
        return {
            "corner": drones.to_body(self.to_corner(drones)) / 4,
            "next_corner": drones.to_body(self.to_corner(drones, ahead=1)) / 4,
            "velocity": drones.to_body(drones.velocity) / 3,
            "up": drones.rotation[:, 2],
        }

    def reward(self, drones):
        offset = self.to_corner(drones)
        distance = np.linalg.norm(offset, axis=1)
        closing_speed = (drones.velocity * offset).sum(axis=1) / (distance + 1e-6)
        arrived = distance < 0.5
        drones.visited[arrived] += 1
        return {"progress": 0.1 * closing_speed, "arrival": 5.0 * arrived, "alive": 0.1}

    def ending(self, drones):
        x, y, z = drones.position.T
        return {"ground": z < 0.1, "left_the_yard": (abs(x) > 5) | (abs(y) > 5) | (z > 6)}

    def success(self, drones):
        return drones.visited >= 4
