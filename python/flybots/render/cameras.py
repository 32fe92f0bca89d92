"""Where each view looks from."""

import math
from typing import NamedTuple

import numpy as np

from flybots.render.playback import Moment
from flybots.render.scene import Scene
from flybots.render.shapes import Z
from flybots.rotations import rotation_matrix
from flybots.sim.codes import CAMERA_FIELD_DEG, CAMERA_TILT_DEG

OVERVIEW_FOV = math.radians(22)
OVERVIEW_PITCH = math.radians(-32)
CHASE_FOV = math.radians(66)
ONBOARD_FOV, ONBOARD_TILT = math.radians(CAMERA_FIELD_DEG), math.radians(CAMERA_TILT_DEG)
"""The camera by which `pct_gate_in_view` is judged. Its picture is square."""
UNSWIVELLED = math.radians(25)
"""A gate within this angle of the onboard camera's axis leaves the first-person view at rest."""
AIM_BEYOND = 0.8  # m
HANDOVER_SECONDS = 0.25


class Camera(NamedTuple):
    position: np.ndarray
    rotation: np.ndarray
    """Columns: forward, left and up, as for a drone's body."""
    fov: float
    """From the top of the picture to the bottom, in radians."""

    def see(self, points: np.ndarray) -> np.ndarray:
        """World points in the camera's frame."""
        return np.asarray((points - self.position) @ self.rotation)

    def focal_length(self, size: tuple[int, int]) -> float:
        return size[1] / 2 / math.tan(self.fov / 2)

    def pixels(self, seen: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Rightward and downward from the top left corner, for points in the camera's frame."""
        slopes = seen[..., 1:] / seen[..., :1]
        return np.asarray(np.divide(size, 2) - self.focal_length(size) * slopes)


def facing(bearing: float, pitch: float) -> np.ndarray:
    """A rotation with no roll. `bearing` is from world x, and `pitch` is upward."""
    level = np.array([math.cos(bearing), math.sin(bearing), 0.0])
    cos, sin = math.cos(pitch), math.sin(pitch)
    return np.column_stack([cos * level + sin * Z, (-level[1], level[0], 0), cos * Z - sin * level])


def overview(scene: Scene, aspect: float) -> Camera:
    """As near as shows the whole scene, from a southern side on which no gate is edge-on or
    hides another."""
    normals = np.array([gate.axes[1] for gate in scene.gates if not gate.radius]).reshape(-1, 3)
    starts = [scene.on_floor(np.array(scene.track.start))] if scene.track else []
    stops = np.reshape([*starts, *(gate.position for gate in scene.gates)], (-1, 3))

    def merit(bearing: float) -> float:
        squarest = np.abs(normals @ facing(bearing, 0)[:, 0]).min(initial=1)
        flat = stops @ facing(bearing, OVERVIEW_PITCH)[:, 1:]
        gaps = np.linalg.norm(flat[:, None] - flat, axis=2)[np.triu_indices(len(flat), 1)]
        return float(
            squarest + 0.3 * gaps.min(initial=1.5) - 0.15 * abs(bearing - math.radians(115))
        )

    bearing = max(np.radians(np.arange(30, 151, 5)), key=merit)
    rotation = facing(bearing, OVERVIEW_PITCH)
    room = scene.span * scene.enlargement / 2 * np.vstack([np.eye(3), -np.eye(3)])
    held = (scene.points[:, None] + room).reshape(-1, 3)
    ahead, *sideways = (held @ rotation).T
    slope = 0.94 * math.tan(OVERVIEW_FOV / 2)
    limits, centre = [], []
    for offsets, spread in zip(sideways, (slope * aspect, slope), strict=True):
        # The two sides of the view touch the outermost points, and meet at the camera.
        one, other = (spread * ahead + offsets).min(), (spread * ahead - offsets).min()
        limits.append((one + other) / (2 * spread))
        centre.append((one - other) / 2)
    return Camera(rotation @ [min(limits), *centre], rotation, OVERVIEW_FOV)


def chase(scene: Scene, moment: Moment) -> Camera:
    """Behind and above, and always level, so that the drone's bank shows."""
    bearing = math.atan2(moment.heading[1], moment.heading[0])
    position = moment.position + scene.span * (0.85 * Z - 1.6 * moment.heading)
    return Camera(position, facing(bearing, math.radians(-19)), CHASE_FOV)


def onboard(scene: Scene, moment: Moment) -> Camera:
    """Fixed to the body, as a real camera is. Only a racer flies nose down, and needs the tilt."""
    tilt = ONBOARD_TILT if scene.gates else 0.0
    return Camera(moment.position, moment.rotation @ facing(0, tilt), ONBOARD_FOV)


def first_person(scene: Scene, moment: Moment) -> Camera:
    """The onboard camera, swivelled only as far as it takes to keep the next gate in view.

    A fast policy brakes into a gate belly first, and a fixed camera then sees only sky.
    """
    camera = onboard(scene, moment)
    if moment.next_gate is None:
        return camera

    def swivel_to(index: int, position: np.ndarray) -> np.ndarray:
        """As a rotation vector. It aims through the gate, so as not to whip round in passing."""
        gate = scene.gates[index]
        x, y, z = (gate.position + AIM_BEYOND * gate.axes[1] - position) @ camera.rotation
        aside = math.hypot(y, z)
        angle = max(math.atan2(aside, x) - UNSWIVELLED, 0)
        return angle * (np.array([0, -z, y]) / aside if aside else Z)

    turn = swivel_to(moment.next_gate, moment.position)
    if passed := moment.last_pass:
        share = min((moment.time - passed.time) / HANDOVER_SECONDS, 1)
        eased = share * share * (3 - 2 * share)
        turn = eased * turn + (1 - eased) * swivel_to(passed.gate, passed.position)
    half = np.linalg.norm(turn) / 2
    quaternion = np.append(turn / 2 * np.sinc(half / np.pi), np.cos(half))
    return camera._replace(rotation=camera.rotation @ rotation_matrix(quaternion))


FOLLOWING = {"chase": chase, "first-person": first_person, "onboard": onboard}
