"""What may be asked of a picture. Commands read this without loading anything that draws."""

from collections.abc import Collection
from pathlib import Path

from flybots.files import StrPath, check_writable

VIEWS = ("panels", "overview", "chase", "first-person", "onboard")
FIGURE_FORMATS = (".png", ".pdf", ".svg")


def check_output(path: StrPath, endings: Collection[str] = FIGURE_FORMATS) -> Path:
    target = Path(path)
    check_writable(target)
    if target.suffix.lower() not in endings:
        raise ValueError(f"cannot write {target}: the name must end in {' or '.join(endings)}")
    return target
