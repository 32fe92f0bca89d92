"""The CSV log of a flight, as `flybots fit` reads it."""

import collections
from pathlib import Path

from flybots._flying.poses import Pose
from flybots._flying.supervisor import Phase, Supervisor
from flybots._support.files import StrPath, move_aside


class Logbook:
    """Has a row for each control step in the air that has both a pose and a report.

    It writes as the flight goes, so that a crash of the process leaves a log too.
    """

    def __init__(self, path: StrPath, dt: float) -> None:
        self.path, self._dt = Path(path), dt
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.earlier = move_aside(self.path)
        self._file = self.path.open("w", encoding="utf-8")
        self._steps: collections.deque[tuple[Pose | None, Phase, list[float]]]
        self._steps = collections.deque(maxlen=16)
        self._origin: float | None = None

    def add(self, flight: Supervisor) -> None:
        sent = [0.0] * 4 if flight.command is None else flight.command.tolist()
        self._steps.appendleft((flight.pose, flight.phase, sent))
        if not flight.report or flight.heard != flight.now or flight.phase == Phase.CHECK:
            return
        # A report belongs to the step whose command had just arrived when it was made.
        report, age = flight.report, round(flight.report.round_trip / self._dt)
        pose, phase, sent = self._steps[min(age, len(self._steps) - 1)]
        if pose is None:
            return
        speeds = [] if report.rotor_speeds is None else report.rotor_speeds.tolist()
        if self._origin is None:
            self._origin = pose.time
            groups = ["command", *["rotor"] * bool(speeds), "sent"]
            names = ",".join(f"{group}{i}" for group in groups for i in range(1, 5))
            self._file.write(f"t,px,py,pz,qx,qy,qz,qw,{names},phase\n")
        row = [pose.time - self._origin, *pose.position, *pose.quaternion, *report.motors]
        self._file.write("".join(f"{x:.6f}," for x in [*row, *speeds, *sent]) + f"{phase}\n")

    def close(self) -> None:
        self._file.close()
