"""Launch by hand: the drone is thrown, tumbling, and must right itself and stop."""

import numpy as np
from scipy.spatial.transform import Rotation

import flybots


class ThrowLaunch(flybots.Task):
    options = {"control_rate": 50, "max_episode_steps": 150, "action_delay": 0.02}

    def spawn(self, random):
        angles = random.uniform([-120, -60, -180], [120, 60, 180])
        return {
            "position": random.uniform([0, 0, 1.8], [0, 0, 2.2]),
            "velocity": random.uniform([-3, -3, 2], [3, 3, 5]),
            "quaternion": Rotation.from_euler("xyz", angles, degrees=True).as_quat(),
            "body_rates": random.normal([0, 0, 0], 3.0),
        }

    def observe(self, drones):
        return {
            "height": drones.position[:, 2] - 2.5,
            "velocity": drones.to_body(drones.velocity) / 3,
            "up": drones.rotation[:, 2],
            "gyro": drones.body_rates / 5,
        }

    def reward(self, drones):
        x, y, _, _ = drones.quaternion.T
        upright = 1 - 2 * (x**2 + y**2)
        speed = np.sqrt((drones.velocity**2).sum(1))
        spin = np.sqrt((drones.body_rates**2).sum(1))
        return {
            "upright": (1 + upright) / 2,
            "still": 1 - np.tanh(speed / 3),
            "height": 0.5 / (1 + abs(drones.position[:, 2] - 2.5)),
            "spin": -0.02 * spin,
        }

    def ending(self, drones):
        return {"hit_the_ground": drones.position[:, 2] <= 0}

    def success(self, drones):
        return (np.linalg.norm(drones.velocity, axis=1) < 0.3) & (drones.position[:, 2] > 1)
