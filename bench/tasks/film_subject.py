"""Fly a camera move while the nose stays on an actor, and the horizon stays level."""

import numpy as np

import flybots


def wrap(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


class FilmSubject(flybots.Task):
    base = "trajectory"
    options = {"path_amplitude": (1.5, 1.0, 0.5), "action_mode": "rates", "max_episode_steps": 300}

    def spawn(self, random):
        direction = random.uniform(-np.pi, np.pi)
        spot = [4 * np.cos(direction), 4 * np.sin(direction), np.full_like(direction, 1.7)]
        return {"actor": np.stack(spot, axis=-1)}

    def bearing(self, drones):
        sight = drones.actor - drones.position
        nose = drones.rotation[..., 0]
        return wrap(np.arctan2(sight[:, 1], sight[:, 0]) - np.arctan2(nose[:, 1], nose[:, 0]))

    def observe(self, drones):
        bearing = self.bearing(drones)
        return drones.observation | {"bearing": np.c_[np.sin(bearing), np.cos(bearing)]}

    def reward(self, drones):
        wing = drones.rotation @ np.array([0.0, 1.0, 0.0])
        return drones.reward_terms | {
            "framing": 0.5 * (1 - np.abs(self.bearing(drones)) / np.pi),
            "horizon": -0.3 * wing[:, 2] ** 2,
        }
