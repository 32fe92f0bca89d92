"""Finds a flight's signals in a PX4 ULog file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flybots._support.checks import import_extra
from flybots.fit import topics
from flybots.fit.columns import QUANTITIES
from flybots.fit.topics import RPM, Fields, Landings, Topic, Topics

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
_DSHOT_MAX, _CAN_MAX = 1999, 8191


def read_px4(path: Path) -> Topics:
    pyulog = import_extra("pyulog", "logs", "reading a PX4 log")
    with topics.parsing("a PX4 ULog file"), path.open("rb") as file:
        ulog = pyulog.ULog(file, _USED)
    found = {topic.name: topic.data for topic in ulog.data_list if topic.multi_id == 0}
    parameters = ulog.initial_parameters
    if (kind := parameters.get("MAV_TYPE", _GENERIC)) not in (_GENERIC, _QUADROTOR):
        raise topics.not_a_quadrotor(f"its MAV_TYPE is {kind}")

    landings = Landings(np.zeros(0), np.zeros(0, bool))
    if detector := found.get("vehicle_land_detected"):
        landings = Landings(_time(detector), detector["landed"] > 0)
    landings.check_takeoff()

    motion, attitude, sensors = (_needed(found, name) for name in _USED[:3])
    is_valid = motion["v_xy_valid"] > 0
    if not is_valid.any():
        raise ValueError(topics.NO_VELOCITY)
    motion = {name: values[is_valid] for name, values in motion.items()}
    state = [
        _topic("position", motion, ["x", "y", "z"]),
        _topic("velocity", motion, ["vx", "vy", "vz"]),
        _topic("quaternion", attitude, [f"q[{i}]" for i in (1, 2, 3, 0)]),
        _topic("body_rates", sensors, [f"gyro_rad[{i}]" for i in range(3)]),
        _topic("specific_force", sensors, [f"accelerometer_m_s2[{i}]" for i in range(3)]),
    ]
    outputs = [topic for topic in ulog.data_list if topic.name == "actuator_outputs"]
    commands = _controls(found, parameters) or _outputs(
        {t.multi_id: t.data for t in outputs}, parameters
    )
    escs = found.get("esc_status", {})
    speeds = [(_time(escs), v.astype(float)) for k, v in escs.items() if k.endswith(".esc_rpm")]
    if any(name.startswith("SIM_GZ_E") and value for name, value in parameters.items()):
        # Gazebo's bridge reports the commanded speeds, and in rad/s.
        return Topics(
            state, commands, topics.speed_topics(speeds), landings, speeds_are_setpoints=True
        )
    if speeds and (ulog.msg_info_dict.get("ver_hw") == "PX4_SITL" or parameters.get("SYS_HITL")):
        note = "left out its rotor speeds, which the simulator makes up from the commands"
        return Topics(state, commands, [], landings, [note])
    return Topics(state, commands, topics.speed_topics([(t, RPM * v) for t, v in speeds]), landings)


def _needed(found: Mapping[str, Fields], name: str) -> Fields:
    if name not in found:
        raise ValueError(f"it lacks the topic {name}, which the default SDLOG_PROFILE logs")
    return found[name]


def _time(fields: Fields) -> np.ndarray:
    return fields["timestamp"] * 1e-6


def _topic(quantity: str, fields: Fields, names: Sequence[str]) -> Topic:
    return Topic.of(QUANTITIES[quantity], _time(fields), [fields[name] for name in names])


def _controls(found: Mapping[str, Fields], parameters: Mapping[str, Any]) -> Topic | None:
    """The motor commands of PX4's control allocation, which is the default from 1.14."""
    fields = found.get("actuator_motors", {})  # a motor that is stopped or absent is NaN
    controls = [np.nan_to_num(v) for k, v in fields.items() if k.startswith("control[")]
    if (count := sum(values.any() for values in controls)) > 4:
        raise topics.not_a_quadrotor(f"it drives {count} motors")
    if not count:
        return None
    commands = np.clip(controls[:4], 0, 1)
    if 0 < (expo := parameters.get("THR_MDL_FAC", 0)) <= 1:  # a control is (1 - expo) u + expo u^2
        commands = (np.sqrt((1 - expo) ** 2 + 4 * expo * commands) - (1 - expo)) / (2 * expo)
    return Topic.of(QUANTITIES["commands"], _time(fields), list(commands))


def _outputs(instances: Mapping[int, Fields], parameters: Mapping[str, Any]) -> Topic:
    """Each output driver logs an instance. The motors are the first four outputs of one of them."""
    if not instances:
        raise ValueError("it has no motor commands in actuator_motors or actuator_outputs")
    outputs = {n: np.array([f[f"output[{i}]"] for i in range(4)]) for n, f in instances.items()}
    instance = max(outputs, key=lambda n: outputs[n].std(axis=1).min())
    values = outputs[instance]
    # A board's I/O coprocessor has the first of several instances, and cannot send DShot.
    is_io = parameters.get("SYS_USE_IO") and instance == 0 and len(outputs) > 1
    limits: list[tuple[float, float]]
    if np.quantile(values, 0.99) > 2200:
        limits = [(1, _CAN_MAX)] * 4
    elif parameters.get("DSHOT_CONFIG", 0) > 0 and not (is_io and values.min() > 800):
        limits = [(max(1, parameters.get("DSHOT_MIN", 0) * _DSHOT_MAX), _DSHOT_MAX)] * 4
    else:
        limits = [_pwm_limits(parameters, instance, channel) for channel in (1, 2, 3, 4)]
    commands = [
        topics.normalise(column, *limit) for column, limit in zip(values, limits, strict=True)
    ]
    return Topic.of(QUANTITIES["commands"], _time(instances[instance]), commands)


def _pwm_limits(parameters: Mapping[str, Any], instance: int, channel: int) -> tuple[float, float]:
    """The channel's own, or else its port's. PX4 1.12 renamed PWM_MIN to PWM_MAIN_MIN."""
    ports = ["PWM_AUX"] * (instance > 0) + ["PWM_MAIN", "PWM"]

    def limit(end: str, default: float) -> float:
        if (own := parameters.get(f"{ports[0]}_{end}{channel}", -1)) > 0 and own != default:
            return float(own)
        return float(next(filter(None, (parameters.get(f"{p}_{end}") for p in ports)), default))

    return limit("MIN", 1000), limit("MAX", 2000)
