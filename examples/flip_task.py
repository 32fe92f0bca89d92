"""Roll once round, and stop where it began: flybots train examples/flip_task.py:Flip"""

import numpy as np

import flybots

RATE = 50  # Hz
HOME = np.array([0, 0, 3])


class Flip(flybots.Task):
    options = {"control_rate": RATE, "max_episode_steps": 3 * RATE}

    def spawn(self, random):
        return {"position": random.normal(HOME, 0.2), "to_roll": np.full(random.count, 2 * np.pi)}

    def observe(self, drones):
        return {
            "home": drones.to_body(HOME - drones.position),
            "velocity": drones.to_body(drones.velocity) / 2,
            "up": drones.rotation[:, 2],
            "rates": drones.body_rates / 5,
            "to_roll": drones.to_roll / np.pi,
        }

    def reward(self, drones):
        drones.to_roll -= drones.body_rates[:, 0] / RATE  # an array of its own has a gradient too
        return {
            "roll": 1 - np.abs(drones.to_roll) / np.pi,
            "home": -0.5 * np.linalg.norm(drones.position - HOME, axis=1),
            "straight": -0.1 * np.linalg.norm(drones.body_rates[:, 1:], axis=1),
        }

    def success(self, drones):
        is_home = np.linalg.norm(drones.position - HOME, axis=1) < 0.2
        return is_home & (np.abs(drones.to_roll) < 0.3)
