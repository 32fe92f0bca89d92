import numpy as np

import flybots


class Echo(flybots.Task):
    """Pays 1 a step, less for not repeating what it shows. It ends only by the time limit."""

    options = {"max_episode_steps": 4}

    def spawn(self, random):
        return {"wanted": random.uniform(-0.6, 0.6, size=4)}

    def observe(self, drones):
        return drones.wanted

    def reward(self, drones):
        return 1 - np.square(drones.action - drones.wanted).sum(axis=1)
