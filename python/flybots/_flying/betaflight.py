"""The link to Betaflight: sticks out and telemetry back, over MSP."""

import math
import re
import struct
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from flybots._flying import msp
from flybots._flying.link import Telemetry, refuse_settings
from flybots._flying.pose_sources import Pose
from flybots._flying.sticks import Sticks
from flybots.model.vehicle import Vehicle

ARM, OVERRIDE = 0, 50
OTHER_MODES = {1: "ANGLE", 2: "HORIZON", 3: "ALTHOLD", 6: "HEADFREE", 11: "POSHOLD"}
OTHER_MODES |= {27: "FAILSAFE", 30: "FPV ANGLE MIX", 46: "GPS RESCUE", 47: "ACRO TRAINER"}
"""By their permanent ids, the modes in which a stick does not command a body rate."""
BLOCKERS = (
    "NOGYRO FAILSAFE RXLOSS NOT_DISARMED BOXFAILSAFE RUNAWAY CRASH THROTTLE ANGLE BOOTGRACE "
    "NOPREARM LOAD CALIB CLI CMS BST MSP PARALYZE GPS RESCUE_SW DSHOT_TELEM REBOOT_REQD "
    "DSHOT_BBANG NO_ACC_CAL MOTOR_PROTO FLIP_SWITCH ALT_HOLD_SW POS_HOLD_SW ARM_SWITCH"
)
"""The reasons not to arm, in the order of their flags."""
NEUTRAL = {
    "rates_type": "ACTUAL",
    "thr_expo": 0,
    "throttle_limit_type": "OFF",
    "thrust_linear": 0,
    "motor_output_limit": 100,
    "yaw_control_reversed": "OFF",
}
"""Settings that would bend a command in ways that `Sticks` does not undo."""
GYRO_UNIT = math.radians(2000 / 32768)
SETUP_TIMEOUT = 20.0  # s; the settings take 3 s at 115,200 baud


class Dump(NamedTuple):
    """What the CLI's `dump` prints."""

    settings: dict[str, str]
    features: set[str]
    order: str
    """Of the channels, as in AETR1234."""
    modes: dict[int, tuple[int, int, int]]
    """For each mode that has a switch: its channel, and its range in µs."""
    is_rescaled: bool
    """Whether `rxrange` changes any stick."""

    @classmethod
    def parse(cls, text: str) -> Self:
        def lines(pattern: str) -> list[Any]:
            return re.findall(rf"^{pattern}\s*$", text, re.MULTILINE)

        switches = [[*map(int, row)] for row in lines(r"aux \d+ (\d+) (\d+) (\d+) (\d+) \d+ \d+")]
        return cls(
            dict(lines(r"set (\w+) = (.*?)")),
            set(lines(r"feature (\w+)")),
            "".join(lines(r"map (\w+)")),
            {mode: (4 + aux, low, high) for mode, aux, low, high in switches[::-1] if low < high},
            any(ends != "1000 2000" for ends in lines(r"rxrange \d (\d+ \d+)")),
        )

    @property
    def has_radio(self) -> bool:
        """Whether a pilot's radio is the receiver, which the link overrides. The feature RX_MSP,
        with which the link is the receiver, has no name in the CLI."""
        return any(name.startswith("RX_") for name in self.features)


def find_faults(
    dump: Dump, tune: Mapping[str, Any], control_rate: float, vehicle: Vehicle
) -> list[str]:
    """Each says what to type in Betaflight's CLI."""
    settings, faults = dump.settings, []
    tune = {name: value for name, value in tune.items() if not name.startswith("build.")}
    for name, wanted in (NEUTRAL | {"thr_hover": settings.get("thr_mid")} | tune).items():
        found = settings.get(name, "missing" if name in tune else str(wanted))
        if isinstance(wanted, float):
            wanted = ("OFF", "ON")[bool(wanted)] if found in ("OFF", "ON") else f"{wanted:g}"
        if found != str(wanted):
            advice = ", or train with the firmware's value" if name in tune else ""
            faults.append(f"{name} is {found}: `set {name} = {wanted}`{advice}")
    # The firmware reads one frame in each poll, and a control step sends two.
    if int(settings.get("serial_update_rate_hz", 0)) < 4 * control_rate:
        faults.append("the port is polled too slowly: `set serial_update_rate_hz = 1000`")
    # This guard disarms at a hard turn, until it has seen a hover at twice its throttle.
    guard, idle = "runaway_takeoff_deactivate_throttle_percent", tune["motor_idle"] / 10_000
    most = int(40 * (vehicle.thrust_to_weight**-0.5 - idle) / (1 - idle))  # with a fifth to spare
    if settings.get("runaway_takeoff_prevention") == "ON" and int(settings[guard]) > most:
        faults.append(f"it could take a race for a runaway: `set {guard} = {min(most, 10)}`")
    if settings.get("failsafe_procedure") != "DROP":
        faults.append("a failsafe must stop the motors: `set failsafe_procedure = DROP`")
    if "AIRMODE" not in dump.features:
        faults.append("air mode is off: `feature AIRMODE`")
    if "3D" in dump.features:
        faults.append("3D mode is on: `feature -3D`")
    if dump.is_rescaled:
        faults.append("the sticks are rescaled: `rxrange reset`")
    if ARM not in dump.modes:
        faults.append("no switch arms it: `aux 0 0 0 1700 2100 0 0`")
    if dump.has_radio and OVERRIDE not in dump.modes:
        faults.append("no switch hands control to the link: `aux 1 50 1 1700 2100 0 0`")
    if dump.has_radio and settings.get("msp_override_channels_mask") != "15":
        faults.append("the link must get the sticks alone: `set msp_override_channels_mask = 15`")
    if dump.has_radio and settings.get("msp_override_failsafe") == "ON":
        faults.append(
            "losing the pilot's radio must be a failsafe: `set msp_override_failsafe = OFF`"
        )
    return faults


class BetaflightLink:
    """Connects, and refuses a firmware whose settings are not those of the policy.

    Args:
        tune: The settings that the policy was trained with, by their names in the CLI.
    """

    def __init__(
        self, url: str, tune: Mapping[str, Any], control_rate: float, vehicle: Vehicle
    ) -> None:
        self._port, self._decoder = msp.Port(url), msp.Decoder()
        try:
            self._boxes, dump = self._read_setup(url)
            refuse_settings("Betaflight", find_faults(dump, tune, control_rate, vehicle))
        except BaseException:
            self.close()
            raise
        self._sticks = Sticks(dump.settings, vehicle.max_thrust)
        self._dump, self._dt = dump, 1 / control_rate
        self._unanswered, self._round_trip = 0, math.inf
        asked = [msp.STATUS, msp.RAW_IMU, msp.MOTOR]
        asked += [msp.MOTOR_TELEMETRY] * (dump.settings.get("dshot_bidir") == "ON")
        self._request = msp.encode(msp.MULTIPLE, bytes(asked))

    def receive(self) -> Telemetry | None:
        frames = self._decoder.feed(self._port.read())
        reports = [payload for code, payload in frames if code == msp.MULTIPLE]
        if not reports:
            return None
        self._unanswered -= len(reports)
        # The least so far, since a frame that was lost would count as a step of delay for ever.
        self._round_trip = min(self._round_trip, (self._unanswered + 1) * self._dt)
        return self._parse(*msp.split(reports[-1]))

    def send(self, command: np.ndarray, pose: Pose | None) -> None:
        self._write(self._sticks.pulses(command[0], command[1:]), arm=True)

    def idle(self, arm: bool, pose: Pose | None) -> None:
        centre = self._sticks.centre
        self._write((centre, centre, 900, centre), arm)

    def close(self) -> None:
        self._port.close()

    def _write(self, pulses: tuple[int, int, int, int], arm: bool) -> None:
        switch, low, high = self._dump.modes[ARM]
        named = dict(zip("AETR", pulses, strict=True))
        channels = [named.get(letter, 1000) for letter in self._dump.order.ljust(switch + 1)]
        switch = self._dump.order.find(str(switch - 3)) if switch < 8 else switch
        channels[switch] = (low + high) // 2 if arm else 1000 if low > 1000 else 2100
        sticks = msp.encode(msp.SET_RAW_RC, struct.pack(f"<{len(channels)}H", *channels))
        self._port.write(sticks + self._request)
        self._unanswered += 1

    def _parse(self, status: bytes, imu: bytes, motors: bytes, speeds: bytes = b"") -> Telemetry:
        more = status[15]  # bytes of mode flags, beyond the first four
        flags = int.from_bytes(status[6:10] + status[16 : 16 + more], "little")
        modes = {box for bit, box in enumerate(self._boxes) if flags >> bit & 1}
        others = [f"{name} mode is on" for box, name in OTHER_MODES.items() if box in modes]
        if self._dump.has_radio and OVERRIDE not in modes:
            others.append("MSP OVERRIDE is off")
        (blocked,) = struct.unpack_from("<I", status, 17 + more)
        blockers = [name for bit, name in enumerate(BLOCKERS.split()) if blocked >> bit & 1]
        rpm = struct.unpack_from("<x" + "I9x" * 4, speeds) if speeds else None
        return Telemetry(
            is_armed=ARM in modes,
            has_control=not others,
            gyro=np.frombuffer(imu, "<i2", 3, offset=6) * GYRO_UNIT,
            accelerometer=np.frombuffer(imu, "<i2", 3).astype(float),
            motors=(np.frombuffer(motors, "<u2", 4) / 1000 - 1).clip(0, 1),
            rotor_speeds=None if rpm is None else np.array(rpm) * (math.pi / 30),
            round_trip=self._round_trip,
            blockers=", ".join(blockers + others),
        )

    def _read_setup(self, url: str) -> tuple[bytes, Dump]:
        """The ids of the modes, in the order of their flags, and the settings."""
        # Between STX and ETX the CLI runs a command, and needs no reboot afterwards.
        self._port.write(msp.encode(msp.BOX_IDS) + b"\x02dump\n\x03")
        heard, deadline = b"", time.monotonic() + SETUP_TIMEOUT
        while not (dump := re.search(rb"# version[^\x03]*\x03", heard)):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"{url} did not send its settings: it must be Betaflight 4.6 or later, disarmed"
                    if heard
                    else f"nothing answers at {url}: check the power, the baud rate, and that the "
                    "port is set to MSP"
                )
            heard += self._port.read(0.1)
        boxes = dict(msp.Decoder().feed(heard[: dump.start()])).get(msp.BOX_IDS)
        if not boxes:
            raise ConnectionError(f"the reply from {url} was damaged: check the wiring")
        return boxes, Dump.parse(dump[0].decode("ascii", "replace"))
