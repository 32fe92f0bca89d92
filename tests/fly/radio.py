"""A stand-in for a Crazyradio and the Crazyflie behind it, as a driver for cflib.

It answers cflib's packets as the firmware does, and flies our model by the setpoints that it
decodes. While it is installed, cflib has no other driver, so no real radio is ever opened.
"""

import contextlib
import math
import queue
import struct

import cflib.crtp
import numpy as np
from cflib.crtp.crtpstack import CRTPPacket

from flybots._flying.rehearsal import Rehearsal
from flybots._support import quaternions

URL = "radio://0/80/2M/E7E7E7E7E7"
PARAM, SETPOINT, MEMORY, LOG, LOCALISATION, SUPERVISOR, PLATFORM, LINK = 2, 3, 4, 5, 6, 9, 13, 15


def gains(group, **axes):
    return {
        f"{group}.{axis}_k{term}": float(gain)
        for axis, three in axes.items()
        for term, gain in zip("pid", three, strict=True)
    }


BRUSHLESS = {
    **gains("pid_rate", roll=(200, 400, 2.5), pitch=(200, 400, 2.5), yaw=(120, 16.7, 0)),
    **gains("pid_attitude", roll=(6, 3, 0), pitch=(6, 3, 0), yaw=(6, 1, 0.35)),
    **{"ctrlMel.kR_xy": 70e3, "ctrlMel.kw_xy": 20e3, "ctrlMel.ki_m_xy": 0.0},
    **{"ctrlMel.kR_z": 60e3, "ctrlMel.kw_z": 12e3, "ctrlMel.ki_m_z": 500.0},
    **{"ctrlMel.i_range_m_xy": 1.0, "ctrlMel.i_range_m_z": 1500.0, "ctrlMel.kd_omega_rp": 200.0},
    **{"stabilizer.controller": 1, "stabilizer.estimator": 1, "powerDist.idleThrust": 7000},
    **{"flightmode.stabModeRoll": 1, "flightmode.stabModePitch": 1, "flightmode.stabModeYaw": 0},
    **{"flightmode.althold": 0, "flightmode.poshold": 0, "flightmode.posSet": 0},
}
"""The parameters of a Crazyflie 2.1 Brushless after a restart."""
OUTPUTS = ("thrust", "roll", "pitch", "yaw")
VARIABLES = [
    *(f"{sensor}.{axis}" for sensor in ("gyro", "acc") for axis in "xyz"),
    *(f"{group}.cmd_{name}" for group in ("controller", "ctrlMel") for name in OUTPUTS),
    *("stateEstimate.yaw", "supervisor.info"),
]
LOG_FORMATS = {2: "H", 7: "f", 8: "e"}


class Radio:
    """`sample` is the pose source, and flies one control step."""

    needs_resending = False

    def __init__(self, sim, seed=0, parameters=None, arms_itself=False):
        self.drone = Rehearsal(sim, seed)
        self.sim = sim
        self.parameters = BRUSHLESS | (parameters or {})
        self.arms_itself = arms_itself
        self.armed_at = -1.0 if arms_itself else math.inf
        self.thrust = 0
        self._setpoint, self._setpoint_time, self._is_locked = (0, 0, 0), math.inf, True
        self._yaw = 2.0  # of its own estimate, until it is told its pose
        self._block, self._is_logging, self._is_open = None, False, False
        self._replies, self._has_handed_over = queue.Queue(), False

    @contextlib.contextmanager
    def installed(self):
        assert not cflib.crtp.CLASSES, "a real driver is loaded"
        cflib.crtp.CLASSES.append(lambda: self)
        try:
            yield self
        finally:
            cflib.crtp.CLASSES.clear()

    @property
    def crash(self):
        return self.drone.crash

    @property
    def motors_run(self):
        """A brushless Crazyflie idles while it is armed."""
        return self.armed_at < math.inf and (self.thrust > 0 or not self.arms_itself)

    def sample(self):
        silence, can_fly = self.drone.time - self._setpoint_time, self._can_fly
        if silence > 2:
            self.armed_at, self.thrust = math.inf, 0
        if can_fly and self.thrust:
            turns = (0, 0, 0) if silence > 0.5 else self._setpoint
            top = self.sim.vehicle.max_thrust
            self.drone.send(np.array([self.thrust / 65535 * top, *turns]), None)
        else:
            self.drone.idle(can_fly, None)
        sample = self.drone.sample()
        if self._is_logging and self._is_open:
            self._reply(LOG, 2, self._log_data(can_fly))
            self._replies.join()  # so that cflib's thread has passed it on
        return sample

    # cflib's interface to a driver.

    def connect(self, url, *callbacks):
        assert url == URL
        self._is_open = True

    def close(self):
        self._is_open = False
        self._replies.put(None)

    def receive_packet(self, wait=0):
        if self._has_handed_over:
            self._replies.task_done()
        self._has_handed_over = False
        with contextlib.suppress(queue.Empty):
            packet = self._replies.get(timeout=wait if self._is_open else 0.001)
            self._has_handed_over = True
            return packet

    def send_packet(self, packet):
        port, channel, data = packet.port, packet.channel, bytes(packet.data)
        if (port, channel) == (SETPOINT, 0):
            self._decode_setpoint(*struct.unpack("<fffH", data))
        elif (port, channel, data[0]) == (SUPERVISOR, 1, 1) and not self.arms_itself:
            self.armed_at = min(self.armed_at, self.drone.time) if data[1] else math.inf
        elif (port, channel, data[0]) == (LOCALISATION, 1, 8):
            if self.parameters["stabilizer.estimator"] == 2:  # only the Kalman filter takes a pose
                heading = quaternions.heading(np.array(struct.unpack("<7f", data[1:])[3:]))
                self._yaw += 0.3 * math.remainder(heading - self._yaw, math.tau)
        elif (answer := self._answer(port, channel, data)) is not None:
            self._reply(port, channel, answer)

    # The firmware.

    @property
    def _can_fly(self):
        return self.drone.time > self.armed_at + 0.3

    def _decode_setpoint(self, roll, pitch, yaw, thrust):
        self._is_locked &= thrust != 0
        self.thrust = 0 if self._is_locked or thrust < 1000 else min(thrust, 60000)
        options, modes = self.sim.options, self.parameters
        is_mellinger = options["controller"] == "crazyflie-mellinger"
        if self.thrust:  # the model must be the firmware that the parameters have chosen
            assert modes["stabilizer.controller"] == 1 + is_mellinger
            assert modes["flightmode.stabModeYaw"] == is_mellinger
            for axis in ("Roll", "Pitch"):
                assert modes[f"flightmode.stabMode{axis}"] == (options["action_mode"] == "attitude")
        # The firmware's pitch is nose up, and a yaw rate in this packet is clockwise.
        yaw = yaw if modes["flightmode.stabModeYaw"] else -yaw
        self._setpoint, self._setpoint_time = np.radians([roll, -pitch, yaw]), self.drone.time

    def _answer(self, port, channel, data):
        if port == LINK:
            return b"Bitcraze Crazyflie" if channel == 1 else None  # a ping is in wall-clock time
        if port == PLATFORM:
            return bytes([0, 12])  # the protocol's version
        if port == MEMORY:
            return bytes([1, 0])
        if port in (PARAM, LOG) and channel == 0:
            return self._table_of_contents(port, data)
        if port == PARAM:
            name = list(self.parameters)[struct.unpack_from("<H", data)[0]]
            form = "<f" if isinstance(self.parameters[name], float) else "<H"
            if channel == 2:
                (self.parameters[name],) = struct.unpack(form, data[2:])
            return data[:2] + b"\0" * (channel == 1) + struct.pack(form, self.parameters[name])
        if port == LOG:
            if data[0] == 6:  # creates a block, and 7 appends to it
                self._block = data[1], []
            if data[0] in (6, 7):  # a type byte that is cut from its id is ignored
                whole = data[2 : 2 + (len(data) - 2) // 3 * 3]
                self._block[1].extend(struct.iter_unpack("<BH", whole))
            self._is_logging = data[0] == 3 or (self._is_logging and data[0] != 5)
            return bytes([data[0], data[1] if len(data) > 1 else 0, 0])
        return None

    def _table_of_contents(self, port, data):
        names = list(self.parameters) if port == PARAM else VARIABLES
        if data[0] == 3:
            return struct.pack("<BHI", 3, len(names), port)
        name = names[struct.unpack_from("<H", data, 1)[0]]
        kind = 7 if port == LOG else 6 if isinstance(self.parameters[name], float) else 9
        return data + bytes([kind]) + name.replace(".", "\0").encode() + b"\0"

    def _log_data(self, can_fly):
        sim, imu = self.sim, self.sim.get_imu()
        speeds = sim.engine.snapshot(["rotor_commands"])["rotor_commands"][0, 0]
        m1, m2, m3, m4 = 65535 * (speeds / sim.vehicle.max_rotor_speed) ** 2
        outputs = (m1 + m2 + m3 + m4) / 4, (m3 + m4 - m1 - m2) / 2, (m1 + m4 - m2 - m3) / 2
        outputs = np.clip([*outputs, (m1 + m3 - m2 - m4) / 4], -60000, 60000)
        is_mellinger = self.parameters["stabilizer.controller"] == 2
        is_armed = self.armed_at < math.inf
        state = (not is_armed) | is_armed << 1 | self.arms_itself << 2 | can_fly << 3
        values = [*np.degrees(imu["gyro"][0]), *imu["accelerometer"][0] / 9.81]
        values += [*outputs * (not is_mellinger), *outputs * is_mellinger]
        values += [math.degrees(math.remainder(self._yaw, math.tau)), state]
        block, wanted = self._block
        parts = [struct.pack("<" + LOG_FORMATS[kind & 15], values[i]) for kind, i in wanted]
        return (
            bytes([block]) + round(1000 * self.drone.time).to_bytes(3, "little") + b"".join(parts)
        )

    def _reply(self, port, channel, data):
        assert len(data) <= 30
        self._replies.put(CRTPPacket(port << 4 | channel, bytearray(data)))
