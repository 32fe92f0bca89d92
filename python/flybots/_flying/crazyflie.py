"""The link to a Crazyflie, through Bitcraze's cflib."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flybots._flying.link import Telemetry, refuse_settings
from flybots._flying.pose_sources import Pose
from flybots._support import quaternions
from flybots._support.checks import import_extra

CONTROLLERS = {"crazyflie-pid": (1, "controller"), "crazyflie-mellinger": (2, "ctrlMel")}
"""Each one's value of `stabilizer.controller`, and the group that logs its output."""
FULL, LEAST, MOST = 65_535, 1000, 60_000  # a thrust outside the last two is zero, or capped
KALMAN = 2
# The bits of `supervisor.info`.
CAN_ARM, AUTO_ARMS, CAN_FLY = 1 << 0, 1 << 2, 1 << 3
BLOCKERS = {1 << 5: "it is tumbled", 1 << 6: "it is locked", 1 << 7: "it has crashed"}
MIXER = np.array([[1, -0.5, 0.5, 1], [1, -0.5, -0.5, -1], [1, 0.5, -0.5, 1], [1, 0.5, 0.5, -1]])
SETUP_TIMEOUT = 30.0  # s


class CrazyflieLink:
    """Connects, selects the policy's controller and mode, and refuses other gains.

    It stores nothing, so a restart undoes its changes.

    Args:
        options: The policy's.
        tune: The parameters that the policy was trained with.
    """

    def __init__(self, url: str, options: Mapping[str, Any], tune: Mapping[str, float]) -> None:
        self._max_thrust = options["vehicle"].max_thrust
        self._idle = tune["powerDist.idleThrust"]
        self._has_heading = options["controller"] == "crazyflie-mellinger"
        code, self._group = CONTROLLERS[options["controller"]]
        self._newest: dict[str, Any] | None = None
        self._wants_arming, self._arms_itself, self._heading = False, False, 0.0
        self._cf = _connect(url)
        try:
            refuse_settings("The Crazyflie", _find_faults(self._cf.param.values, tune))
            by_angle = int(options["action_mode"] == "attitude")  # 0 is by rate
            modes = {"stabModeRoll": by_angle, "stabModePitch": by_angle}
            modes["stabModeYaw"] = int(self._has_heading)
            modes |= {"althold": 0, "poshold": 0, "posSet": 0}
            self._set({f"flightmode.{name}": value for name, value in modes.items()})
            self._set({"stabilizer.controller": code, "stabilizer.estimator": KALMAN})
            self._start_reports()
        except BaseException:
            self.close()
            raise

    def receive(self) -> Telemetry | None:
        report, self._newest = self._newest, None
        if report is None:
            return None
        state = report["supervisor.info"]
        self._arms_itself = bool(state & AUTO_ARMS)
        blockers = [name for bit, name in BLOCKERS.items() if state & bit]
        if not (blockers or state & (CAN_ARM | CAN_FLY) or self._wants_arming):
            blockers.append("its own checks have not passed")
        turn = math.remainder(math.radians(report["stateEstimate.yaw"]) - self._heading, math.tau)
        if not self._wants_arming and abs(turn) > 0.1:
            blockers.append("its estimator has not yet taken the heading of the pose")
        # The motors' own log is corrected for the battery, so the mixer's input is read.
        output = [
            report[f"{self._group}.cmd_{name}"] for name in ("thrust", "roll", "pitch", "yaw")
        ]
        motors = MIXER @ output
        return Telemetry(
            # A brushed Crazyflie arms itself, and then only the thrust stops its motors.
            is_armed=bool(state & CAN_FLY) and (self._wants_arming or not self._arms_itself),
            has_control=True,
            gyro=np.radians([report[f"gyro.{axis}"] for axis in "xyz"]),
            accelerometer=np.array([report[f"acc.{axis}"] for axis in "xyz"]),
            motors=(motors - max(motors.max() - FULL, 0)).clip(self._idle) / FULL,
            round_trip=self._cf.link_statistics.latency.latency / 1000,
            blockers=", ".join(blockers),
        )

    def send(self, command: np.ndarray, pose: Pose | None) -> None:
        thrust = min(max(round(command[0] / self._max_thrust * FULL), LEAST), MOST)
        roll, pitch, yaw = np.degrees(command[1:]).tolist()
        self._cf.commander.send_setpoint(roll, pitch, yaw if self._has_heading else -yaw, thrust)
        self._share(pose)

    def idle(self, arm: bool, pose: Pose | None) -> None:
        self._cf.commander.send_setpoint(0, 0, 0, 0)  # which also unlocks the thrust
        if not self._arms_itself:
            self._cf.supervisor.send_arming_request(arm)
        self._wants_arming = arm
        self._share(pose)

    def close(self) -> None:
        self._cf.close_link()

    def _share(self, pose: Pose | None) -> None:
        """The firmware's attitude loop needs its own estimate to be in the pose's frame."""
        if pose:
            self._cf.extpos.send_extpose(*pose.position, *pose.quaternion)
            self._heading = quaternions.heading(pose.quaternion)

    def _set(self, parameters: Mapping[str, int]) -> None:
        store = self._cf.param
        for name, value in parameters.items():
            store.set_value(name, value)
        _wait_until(
            lambda: all(int(store.get_value(name)) == parameters[name] for name in parameters),
            f"accept {', '.join(parameters)}",
        )

    def _start_reports(self) -> None:
        log = import_extra("cflib.crazyflie.log", "fly", "a Crazyflie").LogConfig("flybots", 10)
        names = [f"{sensor}.{axis}" for sensor in ("gyro", "acc") for axis in "xyz"]
        names += [f"{self._group}.cmd_{name}" for name in ("thrust", "roll", "pitch", "yaw")]
        for name in [*names, "stateEstimate.yaw"]:
            log.add_variable(name, "FP16")  # so that they fit in one packet
        log.add_variable("supervisor.info", "uint16_t")
        log.data_received_cb.add_callback(lambda _, report, __: setattr(self, "_newest", report))
        try:
            self._cf.log.add_config(log)
        except KeyError as error:
            raise ValueError(f"update the Crazyflie's firmware: {error.args[0]}") from error
        log.start()
        _wait_until(lambda: log.started, "start its reports")


def _wait_until(is_done: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + SETUP_TIMEOUT
    while not is_done():
        if time.monotonic() > deadline:
            raise ConnectionError(f"the Crazyflie did not {what}")
        time.sleep(0.002)


def _connect(url: str) -> Any:
    drivers = import_extra("cflib.crtp", "fly", "a Crazyflie")
    logging.getLogger("cflib").addHandler(logging.NullHandler())  # its failures are raised here
    if not drivers.CLASSES:
        drivers.init_drivers()
    # By default, cflib gives up a link that we would wait for.
    drivers.radiodriver.set_retries_before_disconnect(1000)
    crazyflie = import_extra("cflib.crazyflie", "fly", "a Crazyflie").Crazyflie()
    is_over, failures = threading.Event(), []

    def fail(_: str, message: str) -> None:
        failures.append(message.partition("\n")[0])
        is_over.set()

    crazyflie.connection_failed.add_callback(fail)
    crazyflie.connection_lost.add_callback(fail)
    crazyflie.fully_connected.add_callback(lambda _: is_over.set())
    try:
        crazyflie.open_link(url)
        if not is_over.wait(SETUP_TIMEOUT) or failures:
            raise ConnectionError(f"cannot connect to {url}: {(failures or ['no answer'])[0]}")
    except BaseException:
        crazyflie.close_link()
        raise
    return crazyflie


def _find_faults(values: Mapping[str, Mapping[str, str]], tune: Mapping[str, float]) -> list[str]:
    faults = []
    for key, wanted in tune.items():
        group, _, name = key.partition(".")
        found = float(values.get(group, {}).get(name, "nan"))
        if group != "build" and not math.isclose(found, wanted, rel_tol=1e-5):
            faults.append(f"{key} is {found:g}, and the policy was trained with {wanted:g}")
    if tune["build.thrust_limit"] > MOST:
        faults.append(f"it caps the thrust at {MOST:,}: train with that build.thrust_limit")
    return faults
