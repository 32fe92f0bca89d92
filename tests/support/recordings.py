"""Outside data, which is read in place from a folder beside the repository."""

from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).resolve().parents[2].parent / "shared" / "data"


def recorded(relative: str) -> Path:
    path = DATA / relative
    if not path.is_file():
        pytest.skip(f"needs {path}, which is not distributed with flybots")
    return path


def read_csv(relative: str) -> np.ndarray:
    return np.genfromtxt(recorded(relative), delimiter=",", names=True)


def columns(table: np.ndarray, names: str) -> np.ndarray:
    return np.column_stack([table[name] for name in names.split()])
