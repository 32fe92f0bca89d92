"""Where each view looks from."""

import math

import numpy as np

from flybots._support.rotations import rotation_matrix
from flybots.render.camera_placement import place_labels
from flybots.render.poses import Moment
from flybots.render.projection import Viewpoint, fit_view
from flybots.render.scene import Scene
from flybots.render.shapes import Z, facing

CHASE_FOV = math.radians(66)
DEAD_ZONE = 0.28
"""A gate within this share of the onboard camera's field from its axis leaves the first-person
view at rest."""
AIM_BEYOND = 0.8  # m, for gates of the usual size
HANDOVER_SECONDS = 0.25


def overview(scene: Scene, aspect: float) -> Viewpoint:
    """The nearest camera that shows the whole scene from its angle."""
    margin = scene.span * scene.enlargement / 2 * np.vstack([np.eye(3), -np.eye(3)])
    points = (scene.points[:, None] + margin).reshape(-1, 3)
    return fit_view(points, scene.angle, aspect)


def label_pixels(
    scene: Scene, camera: Viewpoint, size: tuple[int, int], height: float
) -> np.ndarray:
    """Where each frame's label goes in an overview, in type so many pixels high."""
    places = place_labels(scene.course, lambda points: camera.project(points, size), height)
    return np.asarray(np.clip(places, height / 2, np.subtract(size, height / 2)))


def chase(scene: Scene, moment: Moment) -> Viewpoint:
    """Behind and above, and always level, so that the drone's bank shows."""
    heading = moment.flight.heading(moment.flight_time, moment.step)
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
        angle = max(math.atan2(aside, x) - DEAD_ZONE * camera.fov, 0)
        return angle * (np.array([0, -z, y]) / aside if aside else Z)

    swivel = swivel_to(moment.next_gate, moment.position)
    flight = moment.flight
    if row := flight.last_pass(moment.step):
        share = min((moment.flight_time - flight.time[row]) / HANDOVER_SECONDS, 1)
        eased = share * share * (3 - 2 * share)
        before = swivel_to(flight.gate_at(row - 1) or 0, flight.position[row])
        swivel = eased * swivel + (1 - eased) * before
    half = np.linalg.norm(swivel) / 2
    quaternion = np.append(swivel / 2 * np.sinc(half / np.pi), np.cos(half))
    return camera._replace(rotation=camera.rotation @ rotation_matrix(quaternion))


def visible_drones(view: str, moment: Moment) -> tuple[list[int], list[int]]:
    """The drones that a view shows, and those whose goals it shows."""
    flights, own = moment.poses.flights, moment.followed
    everyone = list(range(len(flights)))
    if view not in FOLLOWING:
        return everyone, everyone
    # Episodes that were flown alone never meet. Rivals do, until they end.
    others = [] if moment.flight.seat is None else everyone
    rivals = [n for n in others if n != own and not flights[n].ending_at(moment.steps[n])]
    return ([own] if view == "chase" else []) + rivals, [own]


FOLLOWING = {"chase": chase, "first-person": first_person, "onboard": onboard}
ON_BODY = ("first-person", "onboard")
"""The views whose camera is at the drone, and which a user cannot move."""
