"""Where each view looks from."""

import math

import numpy as np

from flybots.render.lens import Camera, whole_view
from flybots.render.playback import Moment
from flybots.render.scene import Scene
from flybots.render.shapes import Z, facing
from flybots.render.vantage import place_labels
from flybots.rotations import rotation_matrix
from flybots.camera import Camera as Pinhole

CHASE_FOV = math.radians(66)
ONBOARD_FOV, ONBOARD_TILT = math.radians(Pinhole.fov_deg), math.radians(Pinhole.tilt_deg)
"""The camera by which `pct_gate_in_view` is judged. Its picture is square."""
UNSWIVELLED = math.radians(25)
"""A gate within this angle of the onboard camera's axis leaves the first-person view at rest."""
AIM_BEYOND = 0.8  # m, for gates of the usual size
HANDOVER_SECONDS = 0.25


def overview(scene: Scene, aspect: float) -> Camera:
    """As near as shows the whole scene, from its angle."""
    room = scene.span * scene.enlargement / 2 * np.vstack([np.eye(3), -np.eye(3)])
    held = (scene.points[:, None] + room).reshape(-1, 3)
    return whole_view(held, scene.angle, aspect)


def label_pixels(scene: Scene, camera: Camera, size: tuple[int, int], height: float) -> np.ndarray:
    """Where each frame's label goes in an overview, in type so many pixels high."""
    places = place_labels(scene.course, lambda points: camera.project(points, size), height)
    return np.asarray(np.clip(places, height / 2, np.subtract(size, height / 2)))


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
        aim = gate.position + AIM_BEYOND * scene.course.scale * gate.axes[1]
        x, y, z = (aim - position) @ camera.rotation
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
