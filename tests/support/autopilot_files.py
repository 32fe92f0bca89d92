"""Writes a flight as a PX4 or an ArduPilot log, with each topic at a rate of its own."""

import struct

import numpy as np

from support.flight_logs import Log, north_east_down, with_angles

MOTORS = (1, 2, 3, 4)


def _rows(log: Log, fields: Log, every: int) -> list[tuple]:
    """The time in microseconds, and then the fields."""
    stamps = np.round((log["t"] + 60) * 1e6).astype(int)
    columns = np.broadcast_arrays(stamps, *fields.values())
    return list(zip(*(column.tolist() for column in columns), strict=True))[::every]


def as_ulog(log: Log, lacking: str = "", parameters=None, topics=None, **changes) -> bytes:
    """As PX4 1.14 writes it. `topics` replace its own, and "name 1" is a second instance."""
    log = north_east_down(log) | changes
    signs = np.resize([1, 1, -1], len(log["t"]))
    usual = {  # with the rows to a sample
        "vehicle_local_position": (
            5,
            {axis: log[f"p{axis}"] for axis in "xyz"}
            | {name: log[name] for name in ("vx", "vy", "vz")}
            | {"v_xy_valid": log.get("valid", 1)},
        ),
        "vehicle_attitude": (2, {f"q[{i}]": signs * log[f"q{k}"] for i, k in enumerate("wxyz")}),
        "sensor_combined": (
            1,
            {f"gyro_rad[{i}]": log[f"w{k}"] for i, k in enumerate("xyz")}
            | {f"accelerometer_m_s2[{i}]": log[f"a{k}"] for i, k in enumerate("xyz")},
        ),
        "vehicle_land_detected": (10, {"landed": log.get("landed", 0)}),
        "actuator_motors": (
            2,
            {f"control[{i}]": log.get(f"command{i + 1}", np.nan) for i in range(6)},
        ),
        "actuator_outputs": (
            2,
            {f"output[{i - 1}]": 1000 + 1000 * log[f"command{i}"] for i in MOTORS},
        ),
        "esc_status": (1, {f"esc[{i - 1}].esc_rpm": log[f"rotor{i}"] * 30 / np.pi for i in MOTORS}),
    }
    topics = usual | (topics or {})
    topics.pop(lacking, None)

    def message(kind: str, body: bytes) -> bytes:
        return struct.pack("<HB", len(body), ord(kind)) + body

    head = [b"ULog\x01\x12\x35\x01" + bytes(8), message("F", b"report:float esc_rpm;")]
    for name, value in (parameters or {}).items():
        kind, form = ("int32_t", "<i") if isinstance(value, int) else ("float", "<f")
        key = f"{kind} {name}".encode()
        head.append(message("P", bytes([len(key)]) + key + struct.pack(form, value)))
    body = []
    for index, (key, (every, fields)) in enumerate(topics.items()):
        name, _, instance = key.partition(" ")
        counts = {}
        for field in fields:
            counts[field.split("[")[0]] = counts.get(field.split("[")[0], 0) + 1
        layout = "".join(
            f"{'report' if field == 'esc' else 'float'}{f'[{count}]' * (count > 1)} {field};"
            for field, count in counts.items()
        )
        head.append(message("F", f"{name}:uint64_t timestamp;{layout}".encode()))
        body.append(message("A", struct.pack("<BH", int(instance or 0), index) + name.encode()))
        body += [
            message("D", struct.pack(f"<HQ{len(fields)}f", index, *row))
            for row in _rows(log, fields, every)
        ]
    return b"".join(head + body)


def as_dataflash(
    log: Log, channels=(3, 4, 5, 6), frame="QUAD/X", parameters=None, pulse=(1100, 1900), edit=list
) -> bytes:
    """As ArduCopter 4 writes it. The second estimator and IMU are dead, and must be ignored.

    Args:
        pulse: At the commands 0 and 1.
        edit: Rewrites the list of streams, each a name, the rows to a sample, and the fields.
    """
    log = with_angles(north_east_down(log))
    pose = {name.capitalize(): np.degrees(log[name]) for name in ("roll", "pitch", "yaw")}
    imu = {}
    for axis, world in zip("xyz", "NED", strict=True):
        pose |= {f"V{world}": log[f"v{axis}"], f"P{world}": log[f"p{axis}"]}
        imu |= {f"Gyr{axis.upper()}": log[f"w{axis}"], f"Acc{axis.upper()}": log[f"a{axis}"]}
    motors = dict(zip(channels, MOTORS, strict=False))
    pulses = {f"C{n}": 1500 for n in range(1, 9)}
    pulses |= {f"C{n}": np.interp(log[f"command{i}"], (0, 1), pulse) for n, i in motors.items()}
    streams = [
        ("XKF1", 2, {"C": 0} | pose),
        ("XKF1", 2, {"C": 1} | dict.fromkeys(pose, 0)),
        ("IMU", 1, {"I": 0} | imu),
        ("IMU", 1, {"I": 1} | dict.fromkeys(imu, 0)),
        ("RCOU", 2, pulses),
        *(
            ("ESC", 1, {"Instance": n - 1, "RPM": log[f"rotor{i}"] * 30 / np.pi})
            for n, i in motors.items()
        ),
    ]
    functions = {f"SERVO{n}_FUNCTION": 33 + i for i, n in enumerate(channels)}
    parameters = functions | (parameters or {"MOT_PWM_MIN": 1100, "MOT_PWM_MAX": 1900})
    messages = [("PARM", "QNf", "Name,Value", (0, k.encode(), v)) for k, v in parameters.items()]
    messages += [("MSG", "QZ", "Message", (0, f"Frame: {frame}".encode()))]
    messages += [("EV", "QB", "Id", (1, 28))]
    for kind, every, fields in edit(streams):
        form = "Q" + "".join("B" if name in ("C", "I", "Instance") else "f" for name in fields)
        messages += [(kind, form, ",".join(fields), row) for row in _rows(log, fields, every)]

    ids, parts = {}, []
    described = [("FMT", "BBnNZ", "", None), *sorted(messages, key=lambda message: message[3][0])]
    for kind, form, names, row in described:
        layout = "<" + form.replace("n", "4s").replace("N", "16s").replace("Z", "64s")
        if kind not in ids:
            ids[kind] = 128 + len(ids)
            names = f"TimeUS,{names}" if row else "Type,Length,Name,Format,Columns"
            texts = (text.encode() for text in (kind, form, names))
            size = struct.calcsize(layout) + 3
            parts.append(b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", ids[kind], size, *texts))
        if row:
            parts.append(bytes([0xA3, 0x95, ids[kind]]) + struct.pack(layout, *row))
    return b"".join(parts)
