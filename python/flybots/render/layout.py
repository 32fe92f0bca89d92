"""Where the parts of a video's frame go."""

from typing import NamedTuple

STANDINGS, SIGHT = "standings", "sight"
"""The parts that are no view."""
STANDINGS_UNITS = 12
"""Their width, in font sizes."""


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
    view: str, area: Box, unit: int, aspect: float, has_sight: bool, has_standings: bool
) -> dict[str, Box]:
    """`unit` is the font size. The onboard view and the sight have the camera's `aspect`.

    Each small panel has a line free above it, for its name.
    """
    boxes, gap, caption = {}, unit // 2, round(1.3 * unit)
    if has_standings:
        boxes[STANDINGS] = area._replace(left=unit, right=(STANDINGS_UNITS + 1) * unit)
        area = area._replace(left=boxes[STANDINGS].right)
    (width, height), right = area.size, area.right - unit

    if view == "panels":
        names = ["onboard", SIGHT] if has_sight else ["onboard"]
        wide = round(min(0.55 * height * aspect, (0.22 if has_sight else 0.32) * width))
        left, top = right + gap - len(names) * (wide + gap), area.bottom - round(wide / aspect)
        for index, name in enumerate(names):
            start = left + index * (wide + gap)
            boxes[name] = Box(start, top, start + wide, area.bottom)
        chase = Box(left, area.top + caption, right, top - caption - gap // 2)
        return boxes | {"overview": area._replace(right=left - gap), "chase": chase}

    if has_sight:
        left = right - round((0.48 if view == "onboard" else 0.28) * (right - area.left - gap))
        boxes[SIGHT] = Box(left, area.top + caption, right, area.bottom).fitted(aspect)
        area = area._replace(right=left - gap)
        if view == "onboard":  # the same size, to compare
            area = Box(2 * left - right - gap, area.top + caption, area.right, area.bottom)
    return boxes | {view: area.fitted(aspect) if view == "onboard" else area}
