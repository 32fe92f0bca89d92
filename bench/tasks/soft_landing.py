"""Land with a fragile payload in a breeze: descend inside a funnel, flare, and arrive level."""

import math

import numpy as np

import flybots

FUNNEL = math.tan(math.radians(30))


class SoftLanding(flybots.Task):
    base = "landing"
    options = {"mass_range": (1.0, 1.2), "gust_speed": 1.0}

    def reward(self, drones):
        height = drones.position[:, 2]
        sink = -drones.velocity[:, 2]
        planned_sink = np.interp(height, [0.0, 0.5, 3.0], [0.3, 0.5, 1.5])
        off_centre = np.linalg.norm(drones.position[:, :2], axis=1)
        tilt = np.degrees(np.arccos(drones.rotation[:, 2, 2].clip(-1, 1)))
        return drones.reward_terms | {
            "sink": 0.5 * (planned_sink - np.abs(sink - planned_sink)),
            "funnel": -0.2 * np.maximum(off_centre - 0.3 - FUNNEL * height, 0),
            "level": np.where(height < 0.5, -0.01 * tilt, 0.0),
        }
