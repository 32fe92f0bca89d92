"""Bring a light load on a cable to the goal, without leaving it swinging."""

import numpy as np

import flybots

DT = 0.02  # s
CABLE = 0.8  # m
GRAVITY = 9.81
DAMPING = 0.1  # 1/s


class SlungLoad(flybots.Task):
    base = "hover"
    options = {"control_rate": 50, "max_episode_steps": 300, "action_mode": "rates"}

    def spawn(self, random):
        return {
            "velocity": np.zeros((random.count, 3)),
            "swing": random.uniform([-0.3, -0.3], [0.3, 0.3]),
            "swing_rate": np.zeros((random.count, 2)),
            "last_velocity": np.zeros((random.count, 3)),
        }

    def in_body_frame(self, drones, horizontal):
        return drones.to_body(np.hstack([horizontal, np.zeros((len(horizontal), 1))]))

    def observe(self, drones):
        return drones.observation | {
            "swing": self.in_body_frame(drones, drones.swing),
            "swing_rate": self.in_body_frame(drones, drones.swing_rate),
        }

    def reward(self, drones):
        # The load is too light to pull on the drone: two planar pendulums on a moving pivot.
        pivot = (drones.velocity - drones.last_velocity)[:, :2] / DT
        drones.last_velocity[:] = drones.velocity
        angular = -(GRAVITY * np.sin(drones.swing) + pivot * np.cos(drones.swing)) / CABLE
        drones.swing_rate += DT * (angular - DAMPING * drones.swing_rate)
        drones.swing += DT * drones.swing_rate

        terms = dict(drones.reward_terms)
        terms["alive"] = 0.5
        terms["swing"] = -np.linalg.norm(drones.swing, axis=-1)
        return terms

    def success(self, drones):
        return (drones.info["distance"] < 0.3) & np.all(np.abs(drones.swing) < 0.1, axis=1)
