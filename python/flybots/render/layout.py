"""Where the parts of a film's frame go."""

from typing import NamedTuple

STANDINGS, SIGHT = "standings", "sight"
"""The parts that are no view."""
STANDINGS_UNITS = 12
"""Their width, in heights of type."""


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return max(self.right - self.left, 1), max(self.bottom - self.top, 1)

    def fitted(self, aspect: float) -> "Box":
        """The largest box of this shape in its middle."""
        width, height = self.size
        wide, tall = round(min(width, height * aspect)), round(min(height, width / aspect))
        left, top = self.left + (width - wide) // 2, self.top + (height - tall) // 2
        return Box(left, top, left + wide, top + tall)


def lay_out(
    view: str, room: Box, unit: int, aspect: float, has_sight: bool, has_standings: bool
) -> dict[str, Box]:
    """`unit` is the height of type. The onboard view and the sight have the camera's `aspect`.

    Each small panel has a line free above it, for its name.
    """
    boxes, gap, caption = {}, unit // 2, round(1.3 * unit)
    if has_standings:
        boxes[STANDINGS] = room._replace(left=unit, right=(STANDINGS_UNITS + 1) * unit)
        room = room._replace(left=boxes[STANDINGS].right)
    (width, height), right = room.size, room.right - unit

    if view == "panels":
        names = ["onboard", SIGHT] if has_sight else ["onboard"]
        wide = round(min(0.55 * height * aspect, (0.22 if has_sight else 0.32) * width))
        left, top = right + gap - len(names) * (wide + gap), room.bottom - round(wide / aspect)
        for index, name in enumerate(names):
            start = left + index * (wide + gap)
            boxes[name] = Box(start, top, start + wide, room.bottom)
        chase = Box(left, room.top + caption, right, top - caption - gap // 2)
        return boxes | {"overview": room._replace(right=left - gap), "chase": chase}

    if has_sight:
        left = right - round((0.48 if view == "onboard" else 0.28) * (right - room.left - gap))
        boxes[SIGHT] = Box(left, room.top + caption, right, room.bottom).fitted(aspect)
        room = room._replace(right=left - gap)
        if view == "onboard":  # the same size, to compare
            room = Box(2 * left - right - gap, room.top + caption, room.right, room.bottom)
    return boxes | {view: room.fitted(aspect) if view == "onboard" else room}
