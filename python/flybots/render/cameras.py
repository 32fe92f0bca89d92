"""Where each view looks from."""

import math

import numpy as np

from flybots.render.flock import Moment
from flybots.render.lens import Viewpoint, whole_view
from flybots.render.scene import Scene
from flybots.render.shapes import Z, facing
from flybots.render.vantage import place_labels
from flybots.rotations import rotation_matrix

CHASE_FOV = math.radians(66)
UNSWIVELLED = 0.28
"""A gate within this share of the onboard camera's field from its axis leaves the first-person
view at rest."""
AIM_BEYOND = 0.8  # m, for gates of the usual size
HANDOVER_SECONDS = 0.25


def overview(scene: Scene, aspect: float) -> Viewpoint:
    """As near as shows the whole scene, from its angle."""
    room = scene.span * scene.enlargement / 2 * np.vstack([np.eye(3), -np.eye(3)])
    held = (scene.points[:, None] + room).reshape(-1, 3)
    return whole_view(held, scene.angle, aspect)


def label_pixels(
    scene: Scene, camera: Viewpoint, size: tuple[int, int], height: float
) -> np.ndarray:
    """Where each frame's label goes in an overview, in type so many pixels high."""
    places = place_labels(scene.course, lambda points: camera.project(points, size), height)
    return np.asarray(np.clip(places, height / 2, np.subtract(size, height / 2)))


def chase(scene: Scene, moment: Moment) -> Viewpoint:
    """Behind and above, and always level, so that the drone's bank shows."""
    heading = moment.flight.heading(moment.time, moment.step)
    bearing = math.atan2(heading[1], heading[0])
    position = moment.position + scene.span * (0.85 * Z - 1.6 * heading)
    return Viewpoint(position, facing(bearing, math.radians(-19)), CHASE_FOV)


def onboard(scene: Scene, moment: Moment) -> Viewpoint:
    """Fixed to the body, as a real camera is."""
    tilt = math.radians(scene.camera.tilt_deg)
    return Viewpoint(moment.position, moment.rotation @ facing(0, tilt), onboard_fov(scene))


def onboard_fov(scene: Scene) -> float:
    """From top to bottom. The camera's own is across its width."""
    return 2 * math.atan(math.tan(math.radians(scene.camera.fov_deg) / 2) / scene.aspect)


def first_person(scene: Scene, moment: Moment) -> Viewpoint:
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
        angle = max(math.atan2(aside, x) - UNSWIVELLED * camera.fov, 0)
        return angle * (np.array([0, -z, y]) / aside if aside else Z)

    turn = swivel_to(moment.next_gate, moment.position)
    if passed := moment.flight.last_pass(moment.step):
        share = min((moment.time - passed.time) / HANDOVER_SECONDS, 1)
        eased = share * share * (3 - 2 * share)
        turn = eased * turn + (1 - eased) * swivel_to(passed.gate, passed.position)
    half = np.linalg.norm(turn) / 2
    quaternion = np.append(turn / 2 * np.sinc(half / np.pi), np.cos(half))
    return camera._replace(rotation=camera.rotation @ rotation_matrix(quaternion))


def cast(view: str, moment: Moment) -> tuple[list[int], list[int]]:
    """The drones that a view shows, and those whose goals it shows."""
    if view not in FOLLOWING:
        everyone = list(range(len(moment.positions)))
        return everyone, everyone
    return ([moment.lead] if view == "chase" else []) + moment.company, [moment.lead]


FOLLOWING = {"chase": chase, "first-person": first_person, "onboard": onboard}
