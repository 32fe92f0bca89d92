"""Obstacles by themselves, as the option that every task has."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from flybots._support.checks import check_keys
from flybots._support.files import StrPath, read_toml
from flybots.track.entries import Obstacle
from flybots.track.placed import PlacedObstacle, PlacedTrack
from flybots.track.track import MAX_OBSTACLES, check_count, read_obstacles


@dataclasses.dataclass(frozen=True)
class ObstacleSet:
    obstacles: tuple[Obstacle, ...]

    @classmethod
    def from_rows(cls, entries: Sequence[Obstacle | Mapping[str, Any]]) -> Self:
        check_count("obstacle", entries, 0, MAX_OBSTACLES)
        return cls(read_obstacles(entries))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        check_keys("key in a file of obstacles", values, ["obstacles"], ["obstacles"])
        return cls.from_rows(values["obstacles"])

    @classmethod
    def load(cls, source: StrPath) -> Self:
        return read_toml("obstacle", Path(source), cls.from_dict)

    def to_dict(self) -> dict[str, Any]:
        return {"obstacles": [one.to_dict() for one in self.obstacles]}

    @property
    def name(self) -> str:
        return str(len(self.obstacles))

    def as_track(self) -> PlacedTrack:
        """As the core takes them."""
        placed: tuple[PlacedObstacle, ...] = tuple(one.placed() for one in self.obstacles)
        return PlacedTrack((0, 0, 0), obstacles=placed)
