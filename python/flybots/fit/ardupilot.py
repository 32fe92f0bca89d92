"""Finds a flight's signals in an ArduPilot DataFlash file."""

import array
import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flybots._support.checks import import_extra
from flybots.fit import topics
from flybots.fit.columns import QUANTITIES
from flybots.fit.kinematics import from_angles
from flybots.fit.topics import RPM, Fields, Landings, Topic, Topics

# Each estimator's messages of state and of status, for its first core and then its second. From
# 4.1, all cores write the first pair, with their index in the field C.
_ESTIMATORS = {
    "XKF1": [("XKF1", "XKF4"), ("XKF6", "XKF9")],
    "NKF1": [("NKF1", "NKF4"), ("NKF6", "NKF9")],
    "EKF1": [("EKF1", "EKF4")],
}
_ESTIMATES = {kind for cores in _ESTIMATORS.values() for core in cores for kind in core}
_INSTANCE = dict.fromkeys(_ESTIMATES, "C") | {"IMU": "I", "ESC": "Instance"}
_USED = {*_INSTANCE, "RCOU", "EV", "MSG", *(f"ESC{n}" for n in range(1, 9))}
_STATE = ("t", "Roll", "Pitch", "Yaw", "PN", "PE", "PD", "VN", "VE", "VD")
_HAS_ATTITUDE_AND_VELOCITY = 0b11  # of the status SS
_ARMED, _DISARMED, _LAND_COMPLETE, _NOT_LANDED = 10, 11, 18, 28  # of EV
_MOTOR_FUNCTIONS = range(33, 41)  # of SERVOn_FUNCTION

Messages = Mapping[tuple[str, int], Fields]
"""By their type and instance. Each has its time in seconds as "t"."""


def read_ardupilot(path: Path) -> Topics:
    messages, parameters = _read(path)
    landings = _landings(messages)
    landings.check_takeoff()
    estimate, imu = _estimate(messages, parameters), _needed(messages, "IMU")
    angles = np.radians([estimate[name] for name in ("Roll", "Pitch", "Yaw")]).T
    state = [
        _topic("position", estimate, ["PN", "PE", "PD"]),
        _topic("velocity", estimate, ["VN", "VE", "VD"]),
        Topic.of(QUANTITIES["quaternion"], estimate["t"], [from_angles(angles)]),
        _topic("body_rates", imu, ["GyrX", "GyrY", "GyrZ"]),
        _topic("specific_force", imu, ["AccX", "AccY", "AccZ"]),
    ]
    channels = _motor_channels(parameters)
    commands = _commands(_needed(messages, "RCOU"), channels, parameters)
    return Topics(state, commands, _rotor_speeds(messages, channels), landings)


def _read(path: Path) -> tuple[Messages, Mapping[str, Any]]:
    library = import_extra("pymavlink.DFReader", "logs", "reading an ArduPilot log")
    os.environ.setdefault("PYMAVLINK_FAST_INDEX", "0")  # its C indexer cannot be kept quiet
    columns: dict[tuple[str, int], dict[str, array.array[float]]] = {}
    texts, now = [], 0.0
    with (
        topics.parsing("an ArduPilot DataFlash file"),
        library.DFReader_binary(str(path)) as reader,
    ):
        while message := reader.recv_match(type=_USED):
            fields = message.to_dict()
            kind = fields.pop("mavpackettype")
            if kind == "MSG":
                texts.append(str(fields["Message"]))
                continue
            if "TimeUS" in fields or "TimeMS" in fields:  # old events have no time of their own
                now = fields.get("TimeUS", 0) * 1e-6 + fields.get("TimeMS", 0) * 1e-3
            key = kind, fields.get(_INSTANCE.get(kind), 0)
            if key not in columns:
                columns[key] = collections.defaultdict(lambda: array.array("d"))
            for name, value in (fields | {"t": now}).items():
                columns[key][name].append(value)
        parameters = reader.params
    if not columns:
        raise ValueError("it is damaged, or is not an ArduPilot DataFlash file")
    for text in texts:
        if text.startswith("Frame: ") and not text.startswith("Frame: QUAD"):
            raise topics.not_a_quadrotor(f"it says {text!r}")
    messages = {key: {k: np.array(v) for k, v in some.items()} for key, some in columns.items()}
    return messages, parameters


def _needed(messages: Messages, kind: str) -> Fields:
    if (kind, 0) not in messages:
        raise ValueError(f"it has no {kind} messages, which LOG_BITMASK switches on")
    return messages[kind, 0]


def _estimate(messages: Messages, parameters: Mapping[str, Any]) -> Fields:
    """The state that the drone flew by: that of the primary core, for as long as it is valid."""
    logged = [name for name in _ESTIMATORS if (name, 0) in messages]
    if not logged:
        kinds = " or ".join(_ESTIMATORS)
        raise ValueError(f"it has no {kinds} messages, which LOG_BITMASK switches on")
    name = "NKF1" if "NKF1" in logged and parameters.get("AHRS_EKF_TYPE") == 2 else logged[0]
    cores = _ESTIMATORS[name]
    keys = [(max(index, n), *cores[index], n) for index in range(len(cores)) for n in range(3)]
    parts = []
    for core, state_kind, status_kind, instance in keys:
        if not (state := messages.get((state_kind, instance))):
            continue
        is_used = np.full(len(state["t"]), core == 0)
        if (status := messages.get((status_kind, instance))) and "SS" in status:
            rows = np.interp(state["t"], status["t"], range(len(status["t"]))).round().astype(int)
            flags = status["SS"][rows].astype(int) & _HAS_ATTITUDE_AND_VELOCITY
            is_primary = status["PI"][rows] == core if "PI" in status else is_used
            is_used = is_primary & (flags == _HAS_ATTITUDE_AND_VELOCITY)
        parts.append(np.array([state[field][is_used] for field in _STATE]))
    if not (joined := np.hstack(parts)).size:
        raise ValueError(topics.NO_VELOCITY)
    return dict(zip(_STATE, joined, strict=True))


def _topic(quantity: str, fields: Fields, names: Sequence[str]) -> Topic:
    return Topic.of(QUANTITIES[quantity], fields["t"], [fields[name] for name in names])


def _landings(messages: Messages) -> Landings:
    """A log begins on the ground, unless its first word on the matter is a landing."""
    events = messages.get(("EV", 0), {"t": np.zeros(0), "Id": np.zeros(0)})
    told = np.isin(events["Id"], (_ARMED, _DISARMED, _LAND_COMPLETE, _NOT_LANDED))
    time, kinds = events["t"][told], events["Id"][told]
    if not len(time):
        return Landings(time, np.zeros(0, bool))
    return Landings(np.r_[0, time], np.r_[kinds[0] != _LAND_COMPLETE, kinds != _NOT_LANDED])


def _motor_channels(parameters: Mapping[str, Any]) -> list[int]:
    """Counted from 1. Before outputs had functions, the first four were the motors."""
    channels = [n for n in range(1, 33) if parameters.get(f"SERVO{n}_FUNCTION") in _MOTOR_FUNCTIONS]
    if len(channels) not in (0, 4):
        raise topics.not_a_quadrotor(f"it drives {len(channels)} motors")
    return channels or [1, 2, 3, 4]


def _commands(outputs: Fields, channels: list[int], parameters: Mapping[str, Any]) -> Topic:
    """From 0 to 1 over the part of the pulses' range that the mixer uses."""
    low = parameters.get("MOT_PWM_MIN") or parameters.get("RC3_MIN", 1000)
    high = parameters.get("MOT_PWM_MAX") or parameters.get("RC3_MAX", 2000)
    if "MOT_THST_MAX" in parameters:  # up to 3.3
        idle = parameters.get("THR_MIN", 0) / 1000
        full = idle + (1 - idle) * parameters["MOT_THST_MAX"]
    else:
        idle, full = parameters.get("MOT_SPIN_MIN", 0), parameters.get("MOT_SPIN_MAX", 1)
    limits = low + (high - low) * idle, low + (high - low) * full
    prefix = "C" if "C1" in outputs else "Ch"
    commands = [topics.normalise(outputs[f"{prefix}{n}"], *limits) for n in channels]
    return Topic.of(QUANTITIES["commands"], outputs["t"], commands)


def _rotor_speeds(messages: Messages, channels: list[int]) -> list[Topic]:
    """Up to 4.0, each ESC has a message of its own."""
    found = [messages.get(("ESC", n - 1)) or messages.get((f"ESC{n}", 0)) for n in channels]
    escs = [(esc["t"], esc["RPM"]) for esc in found if esc]
    # Up to 3.5, the field is in thousands, and holds at most 327.67.
    unit = RPM * (1000 if all(abs(rpm).max() < 328 for _, rpm in escs) else 1)
    return topics.speed_topics([(time, unit * rpm) for time, rpm in escs])
