"""Finds a flight's signals in a PX4 ULog file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flybots.checks import import_extra
from flybots.fit.columns import QUANTITIES
from flybots.fit.topics import RPM, Landings, Topic, Topics, from_pulses, not_a_quadrotor, parsing

_USED = [
    "vehicle_local_position",
    "vehicle_attitude",
    "sensor_combined",
    "vehicle_land_detected",
    "actuator_motors",
    "actuator_outputs",
    "esc_status",
]
_GENERIC, _QUADROTOR = 0, 2  # of MAV_TYPE

Fields = Mapping[str, np.ndarray]


def read_px4(path: Path) -> Topics:
    pyulog = import_extra("pyulog", "logs", "reading a PX4 log")
    with parsing("a PX4 ULog file"), path.open("rb") as file:
        ulog = pyulog.ULog(file, _USED)
    found = {topic.name: topic.data for topic in ulog.data_list if topic.multi_id == 0}
    parameters = ulog.initial_parameters
    if (kind := parameters.get("MAV_TYPE", _GENERIC)) not in (_GENERIC, _QUADROTOR):
        raise not_a_quadrotor(f"its MAV_TYPE is {kind}")

    landings = Landings(np.zeros(0), np.zeros(0, bool))
    if detector := found.get("vehicle_land_detected"):
        landings = Landings(_time(detector), detector["landed"] > 0)
    landings.check_takeoff()

    motion, attitude, sensors = (_needed(found, name) for name in _USED[:3])
    is_valid = motion["v_xy_valid"] > 0
    if not is_valid.any():
        raise ValueError("it has no horizontal velocity: fly with GPS, flow or motion capture")
    motion = {name: values[is_valid] for name, values in motion.items()}
    state = [
        _topic("position", motion, ["x", "y", "z"]),
        _topic("velocity", motion, ["vx", "vy", "vz"]),
        _topic("quaternion", attitude, [f"q[{i}]" for i in (1, 2, 3, 0)]),
        _topic("body_rates", sensors, [f"gyro_rad[{i}]" for i in range(3)]),
        _topic("specific_force", sensors, [f"accelerometer_m_s2[{i}]" for i in range(3)]),
    ]
    return Topics(state, _commands(found, parameters), _rotor_speeds(found), landings)


def _needed(found: Mapping[str, Fields], name: str) -> Fields:
    if name not in found:
        raise ValueError(f"it lacks the topic {name}, which the default SDLOG_PROFILE logs")
    return found[name]


def _time(fields: Fields) -> np.ndarray:
    return fields["timestamp"] * 1e-6


def _topic(quantity: str, fields: Fields, names: Sequence[str]) -> Topic:
    return Topic.of(QUANTITIES[quantity], _time(fields), [fields[name] for name in names])


def _commands(found: Mapping[str, Fields], parameters: Mapping[str, Any]) -> Topic:
    if fields := found.get("actuator_motors"):  # a motor that is stopped or absent is NaN
        controls = [np.nan_to_num(v) for k, v in fields.items() if k.startswith("control[")]
        if (count := sum(values.any() for values in controls)) > 4:
            raise not_a_quadrotor(f"it drives {count} motors")
        commands = controls[:4]
    else:  # before PX4 had control allocation, the first four outputs were the motors
        fields = _needed(found, "actuator_outputs")
        limits = parameters.get("PWM_MIN", 1000), parameters.get("PWM_MAX", 2000)
        commands = [from_pulses(fields[f"output[{i}]"], *limits) for i in range(4)]
    return Topic.of(QUANTITIES["commands"], _time(fields), commands)


def _rotor_speeds(found: Mapping[str, Fields]) -> list[Topic]:
    fields = found.get("esc_status", {})
    speeds = [abs(v * RPM) for k, v in fields.items() if k.endswith(".esc_rpm") and v.any()]
    return [Topic.of(QUANTITIES["rotor_speeds"], _time(fields), speeds)] if len(speeds) == 4 else []
