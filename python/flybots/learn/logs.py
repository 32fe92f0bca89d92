"""A run's log: a CSV file, and TensorBoard events where that is installed."""

import csv
import importlib.util
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class RunLog:
    """Takes rows that all have the same keys. Each is on disk before the run goes on."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._table = folder / "progress.csv"
        self._events: Any = None
        if importlib.util.find_spec("tensorboard"):
            from tensorboard.summary.writer.event_file_writer import EventFileWriter

            self._events = EventFileWriter(str(folder))

    def write(self, row: Mapping[str, float | None]) -> None:
        with self._table.open("a", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(row))
            if file.tell() == 0:
                writer.writeheader()
            writer.writerow(row)
        if self._events is not None:
            from tensorboard.compat.proto.event_pb2 import Event

            event = Event(wall_time=time.time(), step=row["steps"])
            for name, value in row.items():
                if value is not None and name != "steps":
                    event.summary.value.add(tag=name, simple_value=value)
            self._events.add_event(event)
            self._events.flush()

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
