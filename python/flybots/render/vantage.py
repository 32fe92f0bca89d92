"""From where a course is seen best, and where its numbers then go.

A thing's silhouette is kept as how far it reaches in each of `_WAYS` across the picture.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from flybots.render.course import Course
from flybots.render.lens import rotation_of, whole_view
from flybots.render.output import Angle

USUAL = Angle(-65, 32)
"""From the south, so that the picture agrees with the map."""
_CANDIDATES = list(itertools.starmap(Angle, itertools.product(range(-175, 180, 10), (32, 42, 52))))
_TURNS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_WAYS = np.column_stack([np.sin(_TURNS), -np.cos(_TURNS)])
"""Rightward and downward, beginning with straight up."""
_ASPECT = 1.4
_LETTER = 0.62
"""Its width, for a height of 1."""


def best_angle(course: Course, held: np.ndarray) -> Angle:
    """The nearest to `USUAL` from which no gate is edge-on, or hidden by a gate or an obstacle,
    for a camera that has the points `held` in view."""
    if course.start is None:
        return USUAL
    gates = [course.gates[index] for index in course.uses]
    framed = [index for index, gate in enumerate(gates) if not gate.radius]
    normals = np.array([gate.axes[1] for gate in gates])[framed]
    things = [*course.gate_points.values(), *course.obstacle_points, course.start[None]]
    middles = np.array([points.mean(axis=0) for points in things])
    silhouettes = _Silhouettes(things)

    def merit(angle: Angle) -> float:
        camera = whole_view(held, angle, _ASPECT)
        reaches = silhouettes.seen(lambda points: camera.project(points, (1, 1)))
        sights = middles - camera.position
        depths = np.linalg.norm(sights, axis=1)
        widths = reaches + np.roll(reaches, len(_WAYS) // 2, axis=1)
        own, sizes = reaches[: len(gates)], widths[: len(gates)].max(axis=1, keepdims=True)
        overlaps = _overlaps(own, reaches) / sizes + 0.15  # near misses count a little too
        # A pole hides no more than its own width.
        covered = np.clip(np.minimum(overlaps, widths.min(axis=1) / sizes + 0.1), 0, 1)
        hidden = covered * (depths < depths[: len(gates), None] - 1e-9)
        hidden[:, -1] = np.clip(2 * overlaps[:, -1], 0, 0.5)  # the start, behind or before a gate
        squareness = np.append(np.abs((normals * sights[framed]).sum(axis=1)) / depths[framed], 1)
        turn = abs(math.remainder(angle.azimuth - USUAL.azimuth, 360))
        rise = angle.elevation - USUAL.elevation
        clarity = min(squareness.min(), 0.5) + 0.5 * squareness.mean() - 1.5 * hidden.max()
        return float(clarity - 2 * hidden.sum() / len(gates) - turn / 500 - rise / 200)

    return max(_CANDIDATES, key=merit)


def place_labels(
    course: Course, project: Callable[[np.ndarray], np.ndarray], height: float
) -> np.ndarray:
    """The middle of each frame's label in a picture whose second axis points down, for type of this
    height. It touches its gate: above, unless it would cover something there."""
    if not course.gates:
        return np.empty((0, 2))
    slim = [not course.is_bulky(obstacle) for obstacle in course.obstacles]
    things = [*course.gate_points.values(), *itertools.compress(course.obstacle_points, slim)]
    things += [course.finish_line().points.reshape(-1, 3)] if course.laps else []
    taken = _Silhouettes(things).seen(project)
    slants = _WAYS @ _WAYS.T
    places = []
    for own, (first, indices) in zip(taken, course.uses.items(), strict=False):
        text = np.abs(_WAYS) @ (_LETTER * len(course.name(indices)) + 0.4, 1.2) * height / 2
        centre = project(np.array(course.gates[first].position))
        steps = ((own - _WAYS @ centre + text) / np.maximum(slants, 1e-9)).min(axis=1)
        options = _WAYS @ centre + steps[:, None] * slants + text
        # Its own gate is as near as this in every option. Another should be farther.
        crowding = np.maximum(_overlaps(options, taken) + 0.6 * height, 0).sum(axis=1)
        best = ((crowding + 0.02 * steps) / height + 0.15 * _WAYS[:, 1]).argmin()
        taken = np.vstack([taken, options[best]])
        places.append(centre + steps[best] * _WAYS[best])
    return np.array(places)


def labels_in_space(course: Course, angle: Angle, height: float) -> np.ndarray:
    """Each beside its gate as seen from this angle, for type that is so many metres high."""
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
        """Thing x way."""
        return np.maximum.reduceat(project(self._points) @ _WAYS.T, self._starts)


def _overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """How deep each of these silhouettes is in each of those; less than 0 by a gap."""
    return np.asarray((these[:, None] + np.roll(those, len(_WAYS) // 2, axis=1)).min(axis=2))
