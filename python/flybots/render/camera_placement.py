"""Chooses the angle of the overview's camera, and the places of the gates' labels.

A silhouette is kept as its support function: how far it reaches along each of `_DIRECTIONS`.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from flybots.render.arguments import Angle
from flybots.render.course import Course
from flybots.render.projection import fit_view, rotation_of

DEFAULT_ANGLE = Angle(-65, 32)
"""From the south, so that the picture agrees with the map."""
_CANDIDATES = list(itertools.starmap(Angle, itertools.product(range(-175, 180, 10), (32, 42, 52))))
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.sin(_ANGLES), -np.cos(_ANGLES)])
"""Rightward and downward, beginning with straight up."""
_ASPECT = 1.4
_LETTER_WIDTH = 0.62
"""For a height of 1."""


def best_angle(course: Course, in_view: np.ndarray) -> Angle:
    """The angle nearest to the default from which no gate is edge-on or occluded, for a camera
    that has the points `in_view` in its picture."""
    if course.start is None:
        return DEFAULT_ANGLE
    gates = [course.gates[index] for index in course.uses]
    framed = [index for index, gate in enumerate(gates) if not gate.radius]
    normals = np.array([gate.axes[1] for gate in gates])[framed]
    things = [*course.gate_points.values(), *course.obstacle_points, course.start[None]]
    middles = np.array([points.mean(axis=0) for points in things])
    silhouettes = _Silhouettes(things)

    def score(angle: Angle) -> float:
        camera = fit_view(in_view, angle, _ASPECT)
        reaches = silhouettes.seen(lambda points: camera.project(points, (1, 1)))
        sights = middles - camera.position
        depths = np.linalg.norm(sights, axis=1)
        widths = reaches + np.roll(reaches, len(_DIRECTIONS) // 2, axis=1)
        own, sizes = reaches[: len(gates)], widths[: len(gates)].max(axis=1, keepdims=True)
        overlaps = _overlaps(own, reaches) / sizes + 0.15  # near misses count a little too
        # A pole hides no more than its own width.
        covered = np.clip(np.minimum(overlaps, widths.min(axis=1) / sizes + 0.1), 0, 1)
        hidden = covered * (depths < depths[: len(gates), None] - 1e-9)
        hidden[:, -1] = np.clip(2 * overlaps[:, -1], 0, 0.5)  # the start, behind or before a gate
        squareness = np.append(np.abs((normals * sights[framed]).sum(axis=1)) / depths[framed], 1)
        turn = abs(math.remainder(angle.azimuth - DEFAULT_ANGLE.azimuth, 360))
        rise = angle.elevation - DEFAULT_ANGLE.elevation
        clarity = min(squareness.min(), 0.5) + 0.5 * squareness.mean() - 1.5 * hidden.max()
        return float(clarity - 2 * hidden.sum() / len(gates) - turn / 500 - rise / 200)

    return max(_CANDIDATES, key=score)


def place_labels(
    course: Course, project: Callable[[np.ndarray], np.ndarray], height: float
) -> np.ndarray:
    """The middle of each frame's label in a picture whose second axis points down, for text of this
    height. It touches its gate: above, unless it would cover something there."""
    if not course.gates:
        return np.empty((0, 2))
    slim = [not course.is_bulky(obstacle) for obstacle in course.obstacles]
    things = [*course.gate_points.values(), *itertools.compress(course.obstacle_points, slim)]
    things += [course.finish_line().points.reshape(-1, 3)] if course.laps else []
    taken = _Silhouettes(things).seen(project)
    slants = _DIRECTIONS @ _DIRECTIONS.T
    places = []
    for own, (first, indices) in zip(taken, course.uses.items(), strict=False):
        size = _LETTER_WIDTH * len(course.name(indices)) + 0.4, 1.2
        text = np.abs(_DIRECTIONS) @ size * height / 2
        centre = project(np.array(course.gates[first].position))
        steps = ((own - _DIRECTIONS @ centre + text) / np.maximum(slants, 1e-9)).min(axis=1)
        options = _DIRECTIONS @ centre + steps[:, None] * slants + text
        # Its own gate is as near as this in every option. Another should be farther.
        crowding = np.maximum(_overlaps(options, taken) + 0.6 * height, 0).sum(axis=1)
        best = ((crowding + 0.02 * steps) / height + 0.15 * _DIRECTIONS[:, 1]).argmin()
        taken = np.vstack([taken, options[best]])
        places.append(centre + steps[best] * _DIRECTIONS[best])
    return np.array(places)


def labels_in_space(course: Course, angle: Angle, height: float) -> np.ndarray:
    """Each beside its gate as seen from this angle, for text that is so many metres high."""
    across = -rotation_of(angle)[:, 1:]
    centres = np.reshape([course.gates[index].position for index in course.uses], (-1, 3))
    places = place_labels(course, lambda points: points @ across, height)
    return np.asarray(centres + (places - centres @ across) @ across.T)


class _Silhouettes:
    def __init__(self, things: Sequence[np.ndarray]) -> None:
        distinct = [np.unique(points, axis=0) for points in things]
        self._points = np.concatenate(distinct)
        self._starts = np.cumsum([0, *map(len, distinct[:-1])])

    def seen(self, project: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Thing x direction."""
        return np.maximum.reduceat(project(self._points) @ _DIRECTIONS.T, self._starts)


def _overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """How deep each of these silhouettes is in each of those; less than 0 by a gap."""
    return np.asarray((these[:, None] + np.roll(those, len(_DIRECTIONS) // 2, axis=1)).min(axis=2))
