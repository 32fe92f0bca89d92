"""A run's log: a CSV file, and TensorBoard events."""

import csv
import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

Rows = Sequence[Mapping[str, float | None]]


class RunLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._logged = 0

    def write(self, rows: Rows) -> None:
        """Takes all rows so far. The first call, and one after a failure, starts the files anew."""
        new, is_first = rows[self._logged :], self._logged == 0
        self._logged = 0
        self._folder.mkdir(parents=True, exist_ok=True)
        table = self._folder / "progress.csv"
        with table.open("w" if is_first else "a", newline="", encoding="utf-8") as file:
            # The rows of a run that an earlier release began may have other keys.
            writer = csv.DictWriter(file, list(rows[-1]), extrasaction="ignore")
            if is_first:
                writer.writeheader()
            writer.writerows(new)
        with (self._folder / "events.out.tfevents").open("wb" if is_first else "ab") as file:
            file.write(_events(new))
        self._logged = len(rows)


def _events(rows: Rows) -> bytes:
    """TensorBoard's `Event` messages. Its own writer takes a fifth of a second to import."""
    content = b""
    for row in rows:
        scalars = b"".join(
            _field(1, _field(1, name.encode()) + b"\x15" + np.array(value, "<f4").tobytes())
            for name, value in row.items()
            if value is not None and name != "steps"
        )
        moment = struct.pack("<BdB", 0x09, time.time(), 0x10) + _varint(int(row["steps"] or 0))
        event = moment + _field(5, scalars)
        content += _checked(struct.pack("<Q", len(event))) + _checked(event)
    return content


def _field(number: int, data: bytes) -> bytes:
    """Of a protocol buffer, for text or a nested message."""
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _checked(data: bytes) -> bytes:
    """With TFRecord's masked CRC-32C."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
