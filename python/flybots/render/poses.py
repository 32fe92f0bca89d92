"""Where all the drones of a scene are at any time. They are worked out together, as arrays."""

import functools
from collections.abc import Sequence

import numpy as np

from flybots.render import style
from flybots.render.playback import Playback
from flybots.rotations import rotation_matrix

TRAIL_SECONDS = 2.5
TRAIL_PIECES = 60


class Poses:
    """Flights that are shown at once: the drones of one world, or else episodes flown alone.

    `ranks` are those of a `Trajectory`. If they run out, the last row holds.
    """

    def __init__(self, flights: Sequence[Playback], ranks: np.ndarray | None = None) -> None:
        self.flights, self.ranks = list(flights), ranks
        self.are_rivals = flights[0].seat is not None
        self.colours = np.array([style.rgba(flight.colour) for flight in flights])
        self.starts, self.ends = np.array([flight.time[[0, -1]] for flight in flights]).T
        self.last_steps = np.array([len(flight.time) - 1 for flight in flights])
        self.first_rows = np.cumsum(self.last_steps + 1) - (self.last_steps + 1)
        """Of each flight, in the arrays that follow."""
        self.position, self.velocity, self.quaternion = (
            np.concatenate([getattr(flight, name) for flight in flights])
            for name in ("position", "velocity", "quaternion")
        )
        goals = [flight.goal for flight in flights if flight.goal is not None]
        self.goal = np.concatenate(goals) if goals else None
        self.speed = np.linalg.norm(self.velocity, axis=1)
        self.dt = float(((self.ends - self.starts) / np.maximum(self.last_steps, 1)).max()) or 1.0
        self.trail_stride = max(round(TRAIL_SECONDS / self.dt / TRAIL_PIECES), 1)
        self.trail_pieces = max(round(TRAIL_SECONDS / self.dt / self.trail_stride), 1)

    @property
    def duration(self) -> float:
        return float(self.ends.max())

    @property
    def longest(self) -> int:
        """The first of them."""
        return int(self.last_steps.argmax())


class Moment:
    """The poses at one time. It interpolates between steps, so any frame rate is smooth. A drone
    that has ended keeps its last pose.

    Names in the plural have a row for every drone. The rest are of the one that is followed.
    """

    def __init__(self, poses: Poses, time: float, followed: int = 0) -> None:
        self.poses, self.followed, self.flight, self.time = (
            poses,
            followed,
            poses.flights[followed],
            time,
        )
        places = np.clip((time - poses.starts) / poses.dt, 0, poses.last_steps)
        self.steps = (places + 1e-9).astype(int)
        self._shares = np.maximum(places - self.steps, 0)[:, None]
        self._rows = poses.first_rows + self.steps
        self._later = self._rows + (self.steps < poses.last_steps)

        self.positions = self._blend(poses.position)
        self.goals = None if poses.goal is None else self._blend(poses.goal)
        # q and -q are one attitude, and halfway between them is none.
        agreement = (poses.quaternion[self._rows] * poses.quaternion[self._later]).sum(axis=1)
        blended = self._blend(poses.quaternion, np.sign(agreement)[:, None])
        self.quaternions = blended / np.linalg.norm(blended, axis=1, keepdims=True)
        self.rotations = rotation_matrix(self.quaternions)

        self.flight_time, self.step = min(time, self.flight.duration), int(self.steps[followed])
        self.position, self.rotation = self.positions[followed], self.rotations[followed]
        self.speed = float(np.linalg.norm(self._blend(poses.velocity)[followed]))
        self.next_gate = self.flight.gate_at(self.step)
        self.ending = self.flight.ending_at(self.step)

    @property
    def has_several(self) -> bool:
        return len(self.positions) > 1

    @property
    def sight(self) -> dict[str, np.ndarray]:
        return {name: rows[self.step] for name, rows in self.flight.sight.items()}

    @property
    def ranks(self) -> np.ndarray | None:
        ranks = self.poses.ranks
        return None if ranks is None else ranks[min(self.steps.max(), len(ranks) - 1)]

    @property
    def flying_rivals(self) -> list[int]:
        """The drones that the followed one can meet: its rivals, until they end."""
        flights = self.poses.flights if self.poses.are_rivals else []
        flying = (n for n, flight in enumerate(flights) if not flight.ending_at(self.steps[n]))
        return [n for n in flying if n != self.followed]

    def as_sensed(self) -> "Moment":
        """At the step that `sight` is from."""
        since = self._shares[self.followed, 0] * self.poses.dt
        return Moment(self.poses, self.time - since, self.followed)

    @functools.cached_property
    def trail_numbers(self) -> np.ndarray:
        """Drone x piece, oldest first. A piece keeps its number and its steps from frame to
        frame, so that a trail does not shimmer. Those below 0 have no length."""
        newest = self.steps // self.poses.trail_stride
        return np.asarray(newest[:, None] + np.arange(1 - self.poses.trail_pieces, 1))

    def trails(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of `trail_numbers`: the piece's two ends, and the speed at the first."""
        poses = self.poses
        rows = poses.first_rows[:, None] + np.maximum(self.trail_numbers, 0) * poses.trail_stride
        knots = np.concatenate([poses.position[rows], self.positions[:, None]], axis=1)
        return np.stack([knots[:, :-1], knots[:, 1:]], axis=2), poses.speed[rows]

    def _blend(self, values: np.ndarray, sign: np.ndarray | float = 1.0) -> np.ndarray:
        shares = self._shares
        return np.asarray((1 - shares) * values[self._rows] + shares * sign * values[self._later])
