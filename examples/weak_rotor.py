"""Hover with one damaged rotor: flybots train examples/weak_rotor.py:WeakRotor"""

import numpy as np

import flybots


class WeakRotor(flybots.Task):
    base = "hover"
    # The policy is not told which rotor it is, and must tell from its last few steps.
    options = {"action_mode": "rates", "history": 3, "max_episode_steps": 250}

    def spawn(self, random):
        is_damaged = random.uniform(0, 4).astype(int)[:, None] == np.arange(4)
        return {"rotor_thrust_factors": np.where(is_damaged, random.uniform(0.5, 0.8, 4), 1)}
