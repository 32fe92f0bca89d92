"""A built-in task with one more reward term: flybots train examples/low_race.py:LowRace"""

import flybots


class LowRace(flybots.Task):
    base = "race"

    def reward(self, drones):
        return drones.reward_terms | {"low": -0.01 * drones.position[:, 2]}
