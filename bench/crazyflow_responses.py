"""Flies commands through crazyflow's Mellinger controller and rigid body, from a hover.

mellinger.py runs it in crazyflow's own environment.
"""

import json
import sys

import numpy as np
from crazyflow.dynamics import load_params
from crazyflow.sim import Sim


def main(drone: str, commands: list, rate: int) -> None:
    """Commands are step x flight x (thrust over the weight, roll, pitch, yaw)."""
    steps = np.array(commands)
    sim = Sim(steps.shape[1], drone=drone, dynamics="first_principles", control="attitude")
    known = {k: np.asarray(v).tolist() for k, v in load_params("first_principles", drone).items()}
    weight = 9.81 * known["mass"]
    hover = np.roots([*known["rpm2thrust"][:0:-1], -weight / 4]).max()  # rpm
    start = sim.data.states
    start = start.replace(pos=start.pos + 100, rotor_vel=start.rotor_vel * 0 + hover)
    sim.data = sim.data.replace(states=start)
    flown = []
    for command in steps:
        sim.attitude_control(np.c_[command[:, 1:], weight * command[:, 0]][:, None])
        sim.step(sim.freq // rate)
        state = sim.data.states
        flown.append(np.concatenate([state.quat, state.ang_vel], -1)[:, 0].tolist())
    print("\n" + json.dumps({"parameters": known | {"hover_rpm": hover}, "states": flown}))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
