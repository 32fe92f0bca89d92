"""Two drones hold a banner between them: taut, level, and centred on a mark."""

import numpy as np

import flybots

WIDTH = 2.0  # m
MARK = np.array([0.0, 0.0, 3.0])


class Banner(flybots.Task):
    options = {"vehicle": "quad", "drones": 2, "control_rate": 50, "max_episode_steps": 250}

    def spawn(self, random):
        centre = random.shared(random.normal(MARK, 0.7))
        side = np.where(random.seat == 0, -1.0, 1.0)
        return {"position": centre + np.outer(side, [0, 0.8, 0]) + random.normal([0, 0, 0], 0.15)}

    def observe(self, drones):
        return {
            "mark": drones.to_body(MARK - drones.position),
            "partner": drones.to_body(drones.others(drones.position)[:, 0] - drones.position),
            "velocity": drones.to_body(drones.velocity),
            "attitude": drones.rotation.reshape(-1, 9),
        }

    def reward(self, drones):
        partner = drones.others(drones.position).squeeze(axis=1)
        span = partner - drones.position
        errors = {
            "taut": np.linalg.norm(span, axis=1) - WIDTH,
            "level": span[:, 2],
            "centred": np.linalg.norm((partner + drones.position) / 2 - MARK, axis=1),
        }
        terms = {name: 1 / (1 + error**2) for name, error in errors.items()}
        terms["effort"] = -0.1 * np.mean(drones.action**2, axis=1)
        return terms

    def ending(self, drones):
        return {
            "ground_contact": drones.position[:, 2] < 0,
            "lost": np.linalg.norm(drones.position - MARK, axis=1) > 6,
        }
