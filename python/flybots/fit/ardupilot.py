"""Finds a flight's signals in an ArduPilot DataFlash file."""

import array
import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flybots.checks import import_extra
from flybots.fit.columns import QUANTITIES
from flybots.fit.signals import from_angles
from flybots.fit.topics import RPM, Landings, Topic, Topics, from_pulses, not_a_quadrotor, parsing

_ESTIMATORS = ("XKF1", "NKF1", "EKF1")  # newest first
_INSTANCE = {"XKF1": "C", "NKF1": "C", "IMU": "I", "ESC": "Instance"}
_USED = {*_ESTIMATORS, "IMU", "RCOU", "ESC", "EV", "MSG"}
_ARMED, _DISARMED, _LAND_COMPLETE, _NOT_LANDED = 10, 11, 18, 28  # of EV
_MOTOR_FUNCTIONS = range(33, 41)  # of SERVOn_FUNCTION

Fields = Mapping[str, np.ndarray]
Messages = Mapping[tuple[str, int], Fields]
"""By their type and instance. Each has its time in seconds as "t"."""


def read_ardupilot(path: Path) -> Topics:
    messages, parameters = _read(path)
    landings = _landings(messages)
    landings.check_takeoff()
    estimate, imu = _needed(messages, *_ESTIMATORS), _needed(messages, "IMU")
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
    with parsing("an ArduPilot DataFlash file"), library.DFReader_binary(str(path)) as reader:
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
            raise not_a_quadrotor(f"it says {text!r}")
    messages = {key: {k: np.array(v) for k, v in some.items()} for key, some in columns.items()}
    return messages, parameters


def _needed(messages: Messages, *kinds: str) -> Fields:
    for kind in kinds:
        if (kind, 0) in messages:
            return messages[kind, 0]
    raise ValueError(f"it has no {' or '.join(kinds)} messages, which LOG_BITMASK switches on")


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
        raise not_a_quadrotor(f"it drives {len(channels)} motors")
    return channels or [1, 2, 3, 4]


def _commands(outputs: Fields, channels: list[int], parameters: Mapping[str, Any]) -> Topic:
    low = parameters.get("MOT_PWM_MIN") or parameters.get("RC3_MIN", 1000)
    high = parameters.get("MOT_PWM_MAX") or parameters.get("RC3_MAX", 2000)
    prefix = "C" if "C1" in outputs else "Ch"
    commands = [from_pulses(outputs[f"{prefix}{n}"], low, high) for n in channels]
    return Topic.of(QUANTITIES["commands"], outputs["t"], commands)


def _rotor_speeds(messages: Messages, channels: list[int]) -> list[Topic]:
    escs = [messages.get(("ESC", channel - 1), {}) for channel in channels]
    if not all(esc and esc["RPM"].any() for esc in escs):
        return []
    pairs = zip(QUANTITIES["rotor_speeds"], escs, strict=True)
    return [Topic.of([name], esc["t"], [abs(esc["RPM"]) * RPM]) for name, esc in pairs]
