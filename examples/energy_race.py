"""A race that saves energy: flybots train examples/energy_race.py:EnergyRace"""

import flybots

HOVER_SPEED = 1086  # rad/s


class EnergyRace(flybots.Task):
    base = "race"

    def reward(self, drones):
        power = ((drones.rotor_speeds / HOVER_SPEED) ** 3).mean(axis=1)  # 1 in hover
        return drones.reward_terms | {"energy": -0.02 * power}
