"""Betaflight's own simulator build (SITL), in lockstep, and our physics under it.

The build listens on all interfaces, so each copy runs in a network namespace of its own.
"""

import atexit
import contextlib
import functools
import shutil
import socket
import struct
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pytest

import flybots
from flybots._flying import msp

HERE = Path(__file__).resolve().parent
PROGRAM = HERE.parents[1] / "build/betaflight/betaflight_SITL.elf"
ISOLATED = ["unshare", "--map-root-user", "--net"]
needs_betaflight = pytest.mark.skipif(
    not PROGRAM.is_file() or subprocess.run([*ISOLATED, "true"], check=False).returncode != 0,
    reason="needs Betaflight's simulator build: run tests/firmware/build, on a Linux that allows "
    "`unshare --map-root-user --net`",
)
PATIENCE = struct.pack("ll", 120, 0)  # s, for any one reply

# The motor packet's order, as the signs of a rotor's x and y, and the default directions of spin.
CORNERS = [(1, -1), (-1, 1), (1, 1), (-1, -1)]
SPINS = [1, 1, -1, -1]

ARM_SWITCH = "aux 0 0 0 1700 2100 0 0"  # the fifth channel, high
DISARMED, ARMED = (1500, 1500, 1000, 1500, 1000), (1500, 1500, 1000, 1500, 2000)

BARE_ROTORS = {
    "controller": "ideal",
    "action_mode": "rotors",
    "action_smoothing": 1,
    "physics_steps": 1,
}
"""The options of a simulator for `Rig`, which leave the control to the firmware."""

Tune = Mapping[str, object]


def stick_frame(channels: Sequence[int]) -> bytes:
    """MSP_SET_RAW_RC: roll, pitch, throttle, yaw and the arming switch, in µs."""
    return msp.encode(msp.SET_RAW_RC, struct.pack(f"<{len(channels)}H", *channels))


def sensor_packets(gyro, specific_force, quaternion) -> np.ndarray:
    """A row for each drone, from values in our body frame. The time stamp stays 0, since the
    firmware uses it only to scale its clock."""
    packets = np.zeros((len(gyro), 18))
    packets[:, 1:4] = np.multiply(gyro, (1, -1, -1))
    packets[:, 4:7] = np.negative(specific_force)
    packets[:, 7:11] = np.roll(quaternion, 1, axis=1)
    packets[:, 17] = 101325  # Pa
    return packets


AT_REST = sensor_packets([(0, 0, 0)], [(0, 0, 9.81)], [(0, 0, 0, 1)])[0]


@functools.cache
def lockstep_library() -> Path:
    library = Path(tempfile.mkdtemp(), "lockstep.so")
    atexit.register(shutil.rmtree, library.parent)
    flags = ["-O2", "-shared", "-fPIC", "-U_FORTIFY_SOURCE"]
    subprocess.run(["cc", *flags, "-o", library, HERE / "lockstep.c"], check=True)
    return library


class Sitl:
    """One process of the build, which runs only when it is told to. `write` and `read` are its
    MSP port."""

    def __init__(self, eeprom: bytes | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.eeprom = Path(self._folder.name, "eeprom.bin")
        if eeprom is not None:
            self.eeprom.write_bytes(eeprom)
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, PATIENCE)
        self._log = Path(self._folder.name, "log")
        preload = f"LD_PRELOAD={lockstep_library()}"
        with theirs, self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*ISOLATED, "env", preload, PROGRAM],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                stderr=log,
                cwd=self._folder.name,
            )
        self.pid = self._process.pid
        self._outgoing, self._incoming = b"", bytearray()
        self.run(2.0)

    def write(self, data: bytes) -> None:
        """Sends bytes at the start of the next step."""
        self._outgoing += data

    def read(self) -> bytes:
        """The bytes that the firmware has sent since the last call."""
        data, self._incoming = bytes(self._incoming), bytearray()
        return data

    def start_step(self, request: bytes) -> None:
        """`request` is the step's duration, and then a sensor packet."""
        self._socket.send(request + self._outgoing[:1024])
        self._outgoing = self._outgoing[1024:]

    def finish_step(self) -> bytes:
        """The four motor outputs' means over the step, as doubles."""
        with contextlib.suppress(ConnectionResetError):
            if reply := self._socket.recv(1 << 17):
                self._incoming += reply[32:]
                return reply[:32]
        raise EOFError(f"Betaflight has stopped:\n{self._log.read_text()}")

    def run(self, seconds: float, sensors: np.ndarray = AT_REST) -> np.ndarray:
        """Runs on steady sensors, and returns the motor outputs, from 0 to 1."""
        self.start_step(struct.pack("d", seconds) + sensors.tobytes())
        return np.frombuffer(self.finish_step())

    def cli(self, lines: Sequence[str]) -> str:
        """Enters the CLI, which blocks arming until a restart, and returns what it printed."""
        self.write(b"#")
        self.run(0.2)
        for line in lines:
            self.write(f"{line}\n".encode())
            self.run(0.03)
        printed = self.read().decode()
        if "###ERROR" in printed:
            raise ValueError(f"Betaflight refused a setting:\n{printed}")
        return printed

    def arm(self, link_rate: float) -> None:
        """Streams sticks at `link_rate` Hz through the 5 s after power-on in which the firmware
        refuses to arm, and then through the arming."""
        for channels, seconds in [(DISARMED, 3.5), (ARMED, 0.3)]:
            for _ in range(round(seconds * link_rate)):
                self.write(stick_frame(channels))
                motors = self.run(1 / link_rate)
        if not motors.all():
            raise RuntimeError("Betaflight did not arm")
        self.read()

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@functools.cache
def saved_settings(lines: tuple[str, ...]) -> bytes:
    """The firmware's EEPROM after these CLI lines and `save`."""
    with Sitl() as firmware:
        firmware.cli(lines)
        firmware.write(b"save\n")
        with contextlib.suppress(EOFError):  # it restarts, which this build does by exiting
            firmware.run(1.0)
        return firmware.eeprom.read_bytes()


class Firmware(Sitl):
    """Betaflight with an arming switch. `tune` has CLI settings, and `commands` other CLI lines."""

    def __init__(self, tune: Tune | None = None, commands: Sequence[str] = ()) -> None:
        settings = [f"set {name} = {value}" for name, value in (tune or {}).items()]
        super().__init__(saved_settings((ARM_SWITCH, *settings, *commands)))


class Rig(contextlib.ExitStack):
    """Flies each drone of `sim` under a Betaflight of its own, with its entry of `tunes`.

    `sim` has the options `BARE_ROTORS`, and its control rate is that of the gyro's samples. A
    motor output from 0 to 1 commands that share of the top rotor speed. A drone whose episode has
    ended stops, if `sim` has `autoreset=False`.
    """

    def __init__(
        self, sim: flybots.VecSim, tunes: Sequence[Tune] = (), commands: Sequence[str] = ()
    ) -> None:
        super().__init__()
        if sim.options["action_mode"] != "rotors":
            raise ValueError("the firmware needs a simulator in the action mode 'rotors'")
        self.sim = sim
        corners = np.sign(sim.vehicle.rotor_positions)[:, :2]
        self._motor_of_rotor = [CORNERS.index((x, y)) for x, y in corners]
        is_reversed = sim.vehicle.rotor_spins[0] != SPINS[self._motor_of_rotor[0]]
        wiring = {"yaw_motors_reversed": "ON" if is_reversed else "OFF"}
        self.firmwares = [
            self.enter_context(Firmware({**wiring, **tune}, commands))
            for tune in tunes or [{}] * sim.num_envs
        ]
        self.steps = 0
        self.flying = np.ones(sim.num_envs, bool)
        self.motors = np.zeros((sim.num_envs, 4))  # in the order of the vehicle's rotors
        self._requests = np.full((sim.num_envs, 19), sim.dt)

    @property
    def time(self) -> float:
        """The seconds that the physics has flown."""
        return self.steps * self.sim.dt

    def arm(self, link_rate: float) -> None:
        """Arms every firmware, while the physics waits."""
        for firmware in self.firmwares:
            firmware.arm(link_rate)

    def step(self) -> dict[str, np.ndarray]:
        """One step of the firmware and of the physics. Returns the simulator's `info`."""
        state = self.sim.get_state()
        if self.steps % 8 == 0:  # in rate mode, only the gyro reaches the motors
            force = self.sim.get_imu()["accelerometer"]
            self._requests[:, 1:] = sensor_packets(state["body_rates"], force, state["quaternion"])
        self._requests[:, 2:5] = state["body_rates"] * (1, -1, -1)
        flying = np.flatnonzero(self.flying).tolist()
        for drone in flying:
            self.firmwares[drone].start_step(self._requests[drone].tobytes())
        outputs = b"".join([self.firmwares[drone].finish_step() for drone in flying])
        self.motors[flying] = np.frombuffer(outputs).reshape(-1, 4)[:, self._motor_of_rotor]
        *_, terminated, truncated, info = self.sim.step(2 * self.motors - 1)
        self.flying &= ~(terminated | truncated)
        self.steps += 1
        return info

    def advance(self, seconds: float) -> None:
        for _ in range(round(seconds / self.sim.dt)):
            self.step()
