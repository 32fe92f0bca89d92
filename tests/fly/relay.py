"""Puts Betaflight's simulator build, flying our physics, behind an MSP port on loopback."""

import collections
import contextlib
import json
import select
import socket
import subprocess
import sys
import threading

import numpy as np

from firmware.sitl import Rig
from flybots._flying import msp
from flybots._flying.rehearsal import measured, standing_drone
from flybots.sim.options import tagged

SETUP = {"serial_update_rate_hz": 1000, "runaway_takeoff_deactivate_throttle_percent": 10}
PATIENCE = 120  # s of the wall clock, for anything at all to happen


class Relay(contextlib.ExitStack):
    """`sample` flies one control step, on the bytes that the port has received.

    Args:
        tune, commands: Betaflight's settings, and other lines for its CLI.
        lag: By how many control steps the poses are late.
        vehicle: The true drone. By default it is drawn as in the policy's training.
    """

    def __init__(self, mission, seed=0, tune=None, commands=(), lag=0, vehicle=None):
        super().__init__()
        self.dt = mission.pilot.dt
        physics = {"controller": "ideal", "action_mode": "rotors", "physics_steps": 1}
        physics |= {"control_rate": round(1000 * self.dt) / self.dt}
        if vehicle:
            physics |= {name: (1, 1) for name in mission.options if name.endswith("_range")}
            physics |= {"vehicle": vehicle, "randomize": 0, "centre_of_mass_jitter": 0}
            physics |= {"sensor_range": 0, "horizontal_sensor_range": False, "residuals": None}
            physics |= dict.fromkeys(tagged("race", "residual_switch"), False)
        physics |= {"action_delay": 0, "action_delay_range": (0, 0)}
        self.sim = standing_drone(mission, seed, **physics)
        tune = SETUP | (tune or {})
        self.rig = self.enter_context(Rig(self.sim, [tune], commands))
        self.firmware = self.rig.firmwares[0]
        self.time, self.crash, self.motors_run, self.has_spun = 0.0, "", False, False
        self._random = np.random.default_rng(seed)
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"msp+tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._states = collections.deque(maxlen=1 + lag)
        self._frames = msp.Decoder(msp.REQUEST)

    def serve_settings(self, gives_up=lambda: False):
        """Accepts the connection, and runs the firmware alone until it has sent its settings."""
        for _ in range(PATIENCE * 10):
            if select.select([self._listener], [], [], 0.1)[0] or gives_up():
                break
        self._listener.settimeout(0)
        self._port = self.enter_context(self._listener.accept()[0])
        self._port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._listen(PATIENCE)
        self.firmware.run(0.5)
        self._port.sendall(self.settings_as_sent(self.firmware.read()))

    def settings_as_sent(self, data):
        return data

    def serve_settings_in_background(self):
        thread = threading.Thread(target=self.serve_settings)
        thread.start()
        self.callback(thread.join)

    def sample(self):
        self._listen(0)
        if self.rig.flying[0]:
            for _ in range(round(self.dt / self.sim.dt)):
                if self.rig.flying[0] and (reason := self.rig.step()["reason"][0]):
                    self.crash = self.sim.reasons[reason]
            motors = self.rig.motors
        else:  # the wreck lies still, and its firmware runs on
            motors = self.firmware.run(self.dt)
        self.motors_run = bool(motors.any())
        self.has_spun |= self.motors_run
        self.time += self.dt
        with contextlib.suppress(ConnectionError):
            self._port.sendall(self.firmware.read())
        self._states.append(self.sim.get_state())
        state = self._states[0]
        return measured(self.time, state["position"][0], state["quaternion"][0], self._random)

    def run_command(self, *words, each_step=lambda process: None):
        """Runs `flybots fly` as a process of its own. Returns its status, JSON and error output."""
        with socket.socket(type=socket.SOCK_DGRAM) as poses:
            poses.bind(("127.0.0.1", 0))
            address = poses.getsockname()  # a port that is free
        command = [sys.executable, "-m", "flybots", "fly", *map(str, words), "--link", self.url]
        command += ["--pose", f"udp://:{address[1]}", "--lockstep", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with (
            subprocess.Popen(command, **pipes) as process,
            socket.socket(type=socket.SOCK_DGRAM) as poses,
        ):
            try:
                self.serve_settings(lambda: process.poll() is not None)
                while process.poll() is None:
                    line = " ".join(f"{x:.6f}" for x in self.sample())
                    poses.sendto(line.encode(), address)
                    while not self._listen(0.05) and process.poll() is None:
                        pass
                    each_step(process)
                out, errors = process.communicate()
            finally:
                process.kill()
        return process.returncode, json.loads(out or "null"), errors

    def on_the_way(self, data):
        """What the firmware gets of the link's bytes."""
        return data

    def _listen(self, timeout):
        """Passes on what has come, and says whether that ended a control step."""
        data = b""
        if select.select([self._port], [], [], timeout)[0]:
            with contextlib.suppress(ConnectionError):
                data = self._port.recv(1 << 16)
            if not data:  # the port was closed
                select.select([], [], [], min(timeout, 0.05))
        self.firmware.write(self.on_the_way(data))
        return any(code == msp.MULTIPLE for code, _ in self._frames.feed(data))
