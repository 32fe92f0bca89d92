"""Race by a club's rules for beginners: a speed limit, no inverted flight, and no jerky sticks."""

import numpy as np

import flybots

SPEED_LIMIT = 30 / 3.6  # m/s


def softplus(x):
    return np.logaddexp(0, x)


class ClubRace(flybots.Task):
    base = "race"

    def reward(self, drones):
        terms = drones.reward_terms.copy()
        speed = np.linalg.norm(drones.velocity, axis=-1)
        terms["speeding"] = -0.02 * softplus(4 * (speed - SPEED_LIMIT))
        terms["inverted"] = 0.2 * np.minimum(drones.rotation[:, 2, 2], 0)
        terms["sticks"] = -0.02 * np.abs(drones.action - drones.previous_action).mean(-1)
        return terms
