"""A run's log: a CSV file, and TensorBoard events where that is installed."""

import csv
import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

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
        if events := _events(new):
            with (self._folder / "events.out.tfevents").open("wb" if is_first else "ab") as file:
                file.write(events)
        self._logged = len(rows)


def _events(rows: Rows) -> bytes:
    try:
        from tensorboard.compat.proto.event_pb2 import Event
    except ImportError:
        return b""
    content = b""
    for row in rows:
        event = Event(wall_time=time.time(), step=row["steps"])
        for name, value in row.items():
            if value is not None and name != "steps":
                event.summary.value.add(tag=name, simple_value=value)
        record = event.SerializeToString()
        content += _checked(struct.pack("<Q", len(record))) + _checked(record)
    return content


def _checked(data: bytes) -> bytes:
    """With TFRecord's masked CRC-32C. TensorBoard's own writer takes 0.2 s to import."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
