"""Deliver to the far side of a mast, and stay out of the cylinder around it."""

import numpy as np

import flybots


class NoFlyZone(flybots.Task):
    base = "waypoint"
    radius = 0.6
    margin = 0.5

    def spawn(self, random):
        return {
            "position": random.uniform([-2.5, -1.5, 2.5], [-1.5, 1.5, 3.5]),
            "goal": random.uniform([1.5, -1.5, 2.5], [2.5, 1.5, 3.5]),
        }

    def gap(self, drones):
        return np.hypot(drones.position[:, 0], drones.position[:, 1]) - self.radius

    def observe(self, drones):
        to_mast = -drones.position.copy()
        to_mast[:, 2] = 0
        return {**drones.observation, "mast": drones.to_body(to_mast)}

    def reward(self, drones):
        gap = self.gap(drones)
        penalty = np.zeros(len(gap))
        close = gap < self.margin
        penalty[close] = (1 - gap[close] / self.margin) ** 2
        return {**drones.reward_terms, "zone": -penalty, "alive": 0.1}

    def ending(self, drones):
        return {"trespassed": self.gap(drones) < 0}
