"""A path's rows of t, x, y, z and optionally yaw: their checks, and whether they form a loop."""

import math
from typing import NamedTuple, Self

import numpy as np

from flybots.track import MAX_COORDINATE

COLUMNS = ("t", "x", "y", "z", "yaw")
MAX_SAMPLES = 100_000
MAX_SPEED = 200.0  # m/s, beyond any quadrotor's record
SAME_PLACE = 1e-3  # m
SAME_TIME = 1e-9  # s
_DAY = 86_400  # s


class Samples(NamedTuple):
    rows: np.ndarray
    lines: np.ndarray
    """Where each row stands in its source, from 1."""
    noun: str = "line"

    @classmethod
    def of_array(cls, rows: np.ndarray) -> Self:
        return cls(rows, np.arange(1, len(rows) + 1), "row")

    @property
    def time(self) -> np.ndarray:
        return self.rows[:, 0]

    @property
    def position(self) -> np.ndarray:
        return self.rows[:, 1:4]

    @property
    def step(self) -> float:
        """The usual time between rows. It is taken over several, since rows may come in bursts."""
        rows = min(12, len(self.rows) - 1)
        return float(np.median(self.time[rows:] - self.time[:-rows]) / rows)

    @property
    def has_yaw(self) -> bool:
        return bool(self.rows.shape[1] == len(COLUMNS))

    @property
    def unwrapped_yaw(self) -> np.ndarray:
        return np.unwrap(self.rows[:, 4]) if self.has_yaw else np.zeros(len(self.rows))

    def error(self, row: int, cause: str) -> ValueError:
        return ValueError(f"{self.noun} {self.lines[row]}: {cause}")

    def yaw_closes(self) -> bool:
        yaw = self.unwrapped_yaw
        turns_at_ends = abs(yaw[1] - yaw[0]) + abs(yaw[-1] - yaw[-2])
        return bool(
            abs(math.remainder(yaw[-1] - yaw[0], math.tau)) <= min(0.1 + turns_at_ends, 1.0)
        )

    def closing_time(self) -> float | None:
        """From the last sample back to the first, or None if the path does not lead there.

        The meaning of stored paths depends on this rule.
        """
        if not self.yaw_closes():
            return None
        steps = self.time[[1, -1]] - self.time[[0, -2]]
        first, last = (self.position[[1, -1]] - self.position[[0, -2]]) / steps[:, None]
        gap, velocity = self.position[0] - self.position[-1], (first + last) / 2
        step, speed = float(steps.mean()), (math.hypot(*first) + math.hypot(*last)) / 2
        distance = math.hypot(*gap)

        # The more the path bends, the less its ends predict the step between them.
        tolerance = min(0.05 * speed + 0.25 * math.dist(first, last), 0.35 * speed)
        if math.dist(gap, velocity * step) < min(distance, tolerance * step):
            return step
        if distance <= SAME_PLACE:
            return 0.0
        if (
            distance < speed * step
            and math.dist(gap, velocity * distance / speed) < 0.35 * distance
        ):
            return distance / speed  # the period is no whole number of steps
        return None

    def without_repeats(self) -> Self:
        """A logger that runs faster than its source writes the same row again."""
        keep = np.ones(len(self.rows), bool)
        keep[1:] = (self.rows[1:] != self.rows[:-1]).any(axis=1)
        return self._replace(rows=self.rows[keep], lines=self.lines[keep])

    def in_seconds(self, has_time_unit: bool) -> Self:
        """Counted from the first row. With no stated unit, a Unix time shows it by its size."""
        time = self.time - self.time[0]
        for per_second in () if has_time_unit else (1e3, 1e6, 1e9):
            if 1e9 < self.time[0] / per_second < 4e9:  # the years 2001 to 2096
                time = time / per_second
        # Milliseconds taken for seconds slow the fastest flight to a crawl.
        length = np.linalg.norm(np.diff(self.position, axis=0), axis=1).sum()
        crawls = time[-1] > 500 and 0 < length < 0.02 * time[-1]
        if time[-1] > _DAY or (crawls and not has_time_unit):
            raise ValueError(
                f"the times run from {self.time[0]:.10g} to {self.time[-1]:.10g} for {length:.3g} "
                "m of path, so they look like milliseconds, microseconds or nanoseconds. Give "
                "seconds, or name a file's column time_ms, time_us or time_ns. A path that is "
                "really so slow needs the name time_s, and may last one day"
            )
        return self._replace(rows=np.column_stack([time, self.rows[:, 1:]]))

    def check_values(self) -> None:
        rows, time, position = self.rows, self.time, self.position
        if not 2 <= len(rows) <= MAX_SAMPLES:
            raise ValueError(f"a path has from 2 to {MAX_SAMPLES:,} rows; got {len(rows):,}")
        for at, column in np.argwhere(~np.isfinite(rows))[:1]:
            raise self.error(
                at, f"{COLUMNS[column]} must be a finite number; got {rows[at, column]}"
            )
        for at in np.flatnonzero(np.diff(time) < SAME_TIME)[:1]:
            if time[at + 1] < time[at]:
                raise self.error(at + 1, f"time runs backwards, from {time[at]} to {time[at + 1]}")
            raise self.error(
                at + 1,
                f"time stands still at {time[at]}, with other values than in the {self.noun} "
                "before. If the times were rounded, save them with more digits",
            )
        for at, axis in np.argwhere(abs(position) > MAX_COORDINATE)[:1]:
            raise self.error(
                at,
                f"{'xyz'[axis]} must be in metres, and within {MAX_COORDINATE:,.0f} of the origin; "
                f"got {position[at, axis]:g}",
            )

    def check_speed(self) -> None:
        steps = np.diff(self.time)
        distances = np.linalg.norm(np.diff(self.position, axis=0), axis=1)
        for at in np.flatnonzero(distances > MAX_SPEED * steps)[:1]:
            raise self.error(
                at + 1,
                f"the path moves at {distances[at] / steps[at]:,.0f} m/s, which no drone can "
                f"follow: {distances[at]:.3g} m in {steps[at]:.3g} s. Either the position jumps "
                "here, or x, y and z are not in metres, or t is not in seconds",
            )

    def check_yaw(self) -> None:
        if self.has_yaw and _looks_like_degrees(self.time, self.rows[:, 4]):
            at = int(abs(self.rows[:, 4]).argmax())
            raise self.error(
                at,
                f"a yaw of {self.rows[at, 4]:g} looks like degrees. Give radians, or name a file's "
                "column yaw_deg. If these are radians, wrap them to within one turn",
            )


def _looks_like_degrees(time: np.ndarray, yaw: np.ndarray) -> bool:
    """Radians pass a whole turn only by adding up, in small steps and at a drone's pace."""
    turn, turned = math.tau + 0.01, abs(np.diff(yaw))
    is_wild = abs(yaw[0]) > turn or turned.max() > turn or turned.sum() > 4 * np.ptp(time)
    return bool(abs(yaw).max() > turn and is_wild)
