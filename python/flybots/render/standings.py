"""How the drones of one world stand, in words that videos, figures and browsers all show."""

from typing import NamedTuple

import numpy as np

from flybots.render import style
from flybots.render.poses import Moment
from flybots.render.scene import Scene

_PLACES = ("1st", "2nd", "3rd", "4th", "5th", "6th", "7th", "8th")


class Standing(NamedTuple):
    place: str
    """Empty where there is no race."""
    name: str
    pilot: str
    status: str
    colour: str
    is_followed: bool


def standings(scene: Scene, moment: Moment) -> list[Standing]:
    """The leader first, or else in the order of the seats."""
    flights, rows = moment.poses.flights, moment.poses.ranks
    ranks = None if rows is None else rows[min(moment.steps.max(), len(rows) - 1)]
    order = range(len(flights)) if ranks is None else np.argsort(ranks, kind="stable").tolist()
    return [
        Standing(
            "" if ranks is None else _PLACES[ranks[seat]],
            drone_name(seat),
            style.one_line(flights[seat].pilot),
            _status(scene, moment, seat),
            flights[seat].colour,
            seat == moment.followed,
        )
        for seat in order
    ]


def drone_name(seat: int) -> str:
    """From 0, as seats are in tables and in arrays."""
    return f"drone {seat}"


def _status(scene: Scene, moment: Moment, seat: int) -> str:
    flight, step = moment.poses.flights[seat], moment.steps[seat]
    ending = flight.ending_at(step)
    if ending and flight.ending != "time_limit":
        return f"{ending}, {flight.duration:.2f} s"
    progress = scene.progress(moment, seat)
    return ", ".join(f"{name} {value}" for name, value in progress.items())
