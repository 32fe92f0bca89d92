"""The CSV log of a flight, as `flybots fit` reads it."""

import collections
import math
from pathlib import Path
from typing import TextIO

from flybots._flying.pose_sources import Pose
from flybots._flying.supervisor import Phase, Supervisor
from flybots._support.files import StrPath, move_aside


class Logbook:
    """Has a row for each control step from the arming on that has both a pose and a report.

    It writes as the flight goes, so that a crash of the process leaves a log too.
    """

    def __init__(self, path: StrPath, dt: float) -> None:
        self._path, self._dt = Path(path), dt
        self._file: TextIO | None = None
        self._steps: collections.deque[tuple[Pose | None, Phase, list[float]]]
        self._steps = collections.deque(maxlen=16)
        self._origin = self._last = -math.inf

    def add(self, flight: Supervisor) -> None:
        sent = [0.0] * 4 if flight.command is None else flight.command.tolist()
        self._steps.appendleft((flight.pose, flight.phase, sent))
        if not flight.report or flight.heard != flight.now or Phase.ARM not in flight.phases:
            return
        # A report belongs to the step whose command was the newest to have arrived.
        report, age = flight.report, max(round(flight.report.round_trip / self._dt), 1)
        pose, phase, sent = self._steps[min(age, len(self._steps) - 1)]
        if pose is None or pose.time <= self._last:
            return
        self._last = pose.time
        speeds = [] if report.rotor_speeds is None else report.rotor_speeds.tolist()
        if self._file is None:  # only now, so that a flight that is refused leaves no file
            self._path.parent.mkdir(parents=True, exist_ok=True)
            move_aside(self._path)
            self._file, self._origin = self._path.open("w", encoding="utf-8"), pose.time
            groups = ["command", *["rotor"] * bool(speeds), "sent"]
            names = ",".join(f"{group}{i}" for group in groups for i in range(1, 5))
            self._file.write(f"t,px,py,pz,qx,qy,qz,qw,{names},phase\n")
        row = [pose.time - self._origin, *pose.position, *pose.quaternion, *report.motors]
        self._file.write("".join(f"{x:.6f}," for x in [*row, *speeds, *sent]) + f"{phase}\n")

    def close(self) -> None:
        if self._file:
            self._file.close()
