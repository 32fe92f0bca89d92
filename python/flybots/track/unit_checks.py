"""Numbers in a track that are possible, but look like mistakes of unit."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from flybots.model.vehicle import Triple
from flybots.track.entries import Gate


def unit_mistakes(start: Triple, gates: Sequence[Gate]) -> Iterator[str]:
    positions = np.array([gate.position for gate in gates])
    framed = [gate.radius is None for gate in gates]
    if not any(framed):
        return
    legs = np.diff([start, *positions], axis=0)[framed]
    yaws = np.array([gate.yaw_deg or 0 for gate in gates])[framed]
    if _look_like_radians(yaws, legs):
        yield _in_radians("yaw_deg", yaws)
    for name in ("pitch_deg", "roll_deg"):
        tilts = [getattr(gate, name) for gate in gates]
        if 0 < max(map(abs, tilts)) < math.pi + 0.01 and _are_of_pi(np.array(tilts)):
            yield _in_radians(name, np.array(tilts))
    lowest = positions[framed, 2].min()
    if lowest > 25 and (leg := np.median(np.linalg.norm(legs, axis=1))) > 50:
        yield (
            f"the lowest gate is {lowest:g} m high, and a usual leg {leg:,.0f} m long: "
            "positions are in metres, not mm or cm"
        )


def _in_radians(name: str, angles: np.ndarray) -> str:
    largest = angles[abs(angles).argmax()]
    return (
        f"{name} looks like radians: it is in degrees, and {largest:g} rad are "
        f"{math.degrees(largest):.0f}"
    )


def _look_like_radians(yaws: np.ndarray, legs: np.ndarray) -> bool:
    """Small yaws alone prove nothing: the gates of a straight course have them too."""
    if abs(yaws).max() > math.tau + 0.01 or (yaws == yaws.round()).all():
        return False
    along_legs = np.arctan2(-legs[:, 0], legs[:, 1])
    better_aligned = np.mean(np.cos(yaws - along_legs) - np.cos(np.radians(yaws) - along_legs))
    return bool(_are_of_pi(yaws) or better_aligned > 0.3)


def _are_of_pi(angles: np.ndarray) -> bool:
    """Whether most of those that are not 0 are multiples of pi / 4."""
    eighths = angles / (math.pi / 4)
    is_of_pi = (abs(eighths - eighths.round()) < 0.01) & (angles != angles.round(1))
    return bool(2 * is_of_pi.sum() > np.count_nonzero(angles))
