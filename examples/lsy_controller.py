"""A controller for lsy_drone_racing, which flies the policy in $FLYBOTS_POLICY, or else race-lsy.

Copy this file to that project's lsy_drone_racing/control. In its config/level2.toml, set
control_mode = "attitude". Then:

    python scripts/sim.py --config level2.toml --controller lsy_controller.py
"""

import math
import os

import numpy as np
from lsy_drone_racing.control import Controller
from scipy.spatial.transform import Rotation

import flybots


class FlybotsController(Controller):
    def __init__(self, obs, info, config):
        super().__init__(obs, info, config)
        self.pilot = flybots.Pilot(os.environ.get("FLYBOTS_POLICY", "race-lsy"))
        if config.env.control_mode != "attitude":
            raise ValueError('set control_mode = "attitude" in the competition\'s config file')
        trained = self.pilot.options["controller"], self.pilot.options["control_rate"]
        if trained != ("crazyflie-mellinger", config.env.freq):
            raise ValueError(
                f"the policy commands the controller {trained[0]} at {trained[1]:g} Hz, and the "
                f"competition runs crazyflie-mellinger at {config.env.freq} Hz: use --recipe lsy"
            )
        self.seen = None

    def compute_control(self, obs, info=None):
        # A gate or pole is reported at its nominal place until the drone comes near.
        seen = np.hstack([obs[key].ravel() for key in ("gates_pos", "gates_quat", "obstacles_pos")])
        course = {} if np.array_equal(seen, self.seen) else self.course(obs)
        self.seen = seen
        command = self.pilot.step(obs["pos"], obs["vel"], obs["quat"], obs["ang_vel"], **course)
        return np.array([*command.attitude, command.thrust], np.float32)

    def course(self, obs):
        # Their gates are passed along their own x, and ours along y. Our pitch is nose-up.
        roll, pitch, yaw = Rotation.from_quat(obs["gates_quat"]).as_euler("xyz").T
        gates = []
        for gate in self.pilot.track.placed_gates():
            i = gate.frame_index  # a gate that is passed twice is reported once
            angles = {"roll": roll[i], "pitch": -pitch[i], "yaw": yaw[i] - math.pi / 2}
            gates.append(gate._replace(position=obs["gates_pos"][i], **angles))
        obstacles = [
            pole._replace(position=top - [0, 0, pole.half_extent[2]])
            for pole, top in zip(
                self.pilot.track.placed_obstacles(), obs["obstacles_pos"], strict=True
            )
        ]
        return {"gates": gates, "obstacles": obstacles}

    def step_callback(self, action, obs, reward, terminated, truncated, info):
        return False  # the competition ends the race
