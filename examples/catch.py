"""Catch a thrown ball before it lands: flybots train examples/catch.py:Catch"""

import numpy as np

import flybots

GRAVITY = np.array([0, 0, -9.81])


class Catch(flybots.Task):
    options = {"control_rate": 50, "max_episode_steps": 150}

    def spawn(self, random):
        return {
            "position": random.normal([0, 0, 2], 0.2),
            "thrown_from": random.uniform([-2, -2, 1], [2, 2, 2]),
            "thrown_at": random.uniform([-1.5, -1.5, 7], [1.5, 1.5, 9]),
        }

    def to_ball(self, drones):
        time = drones.time[:, None]
        ball = drones.thrown_from + drones.thrown_at * time + GRAVITY * time**2 / 2
        return ball - drones.position

    def observe(self, drones):
        ball_velocity = drones.thrown_at + GRAVITY * drones.time[:, None]
        return {
            "ball": drones.to_body(self.to_ball(drones)) / 2,
            "closing": drones.to_body(ball_velocity - drones.velocity) / 4,
            "velocity": drones.to_body(drones.velocity) / 4,
            "up": drones.rotation[:, 2],
        }

    def reward(self, drones):
        return {"near": -np.linalg.norm(self.to_ball(drones), axis=1)}

    def ending(self, drones):
        ball_height = self.to_ball(drones)[:, 2] + drones.position[:, 2]
        return {
            "caught": self.success(drones),
            "dropped": ball_height < 0,
            "crashed": drones.position[:, 2] < 0,
        }

    def success(self, drones):
        return np.linalg.norm(self.to_ball(drones), axis=1) < 0.25
