"""The camera that a drone carries."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from flybots._support.checks import check_fields, number, whole_number

MAX_PIXELS = 16_384
"""On a side."""
LABELS = ("nothing", "ground", "obstacle", "drone", "next_gate", "other_gate")
"""What each value of a label image shows."""


@dataclasses.dataclass(frozen=True)
class Camera:
    """A pinhole at the centre of mass, with square pixels. It looks along body x, tilted up.

    Args:
        fov_deg: The field of view across the width.
        far: Nothing is seen beyond this depth, in metres.
    """

    width: int = 64
    height: int = 64
    fov_deg: float = 90.0
    tilt_deg: float = 30.0
    far: float = 50.0

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            vars(self)[name] = whole_number(f"the camera's {name}", vars(self)[name], 1, MAX_PIXELS)
        limits = {"fov_deg": (1, 170), "tilt_deg": (-180, 180), "far": (0.001, 1e6)}
        for name, (low, high) in limits.items():
            vars(self)[name] = number(f"the camera's {name}", vars(self)[name], low, high)

    @classmethod
    def parse(cls, value: Any) -> Self:
        """From text such as "64x48" or "64x48,fov_deg=110", or from a table of the fields."""
        if isinstance(value, cls):
            return value
        fields = _fields_in(value) if isinstance(value, str) else value
        if not isinstance(fields, Mapping):
            raise ValueError(f"camera must be a flybots.Camera or text like 64x48; got {value!r}")
        check_fields("camera field", fields, cls)
        return cls(**fields)

    def to_dict(self) -> dict[str, float]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        """As `parse` reads it."""
        changed = [f"{k}={v:g}" for k, v in self.to_dict().items() if v != getattr(Camera, k)]
        rest = [one for one in changed if not one.startswith(("width", "height"))]
        return ",".join([f"{self.width}x{self.height}", *rest])


def _fields_in(text: str) -> dict[str, float]:
    fields = {}
    try:
        for part in text.lower().split(","):
            if "=" in part:
                name, value = part.split("=")
                fields[name.strip()] = float(value)
            else:
                fields["width"], fields["height"] = map(float, part.split("x"))
    except ValueError:
        raise ValueError(
            f"camera must read like 64x48, or 64x48,fov_deg=110,tilt_deg=20,far=30; got {text!r}"
        ) from None
    return fields
