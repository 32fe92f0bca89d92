"""Reads the numbers of a CSV flight log."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flybots import tables
from flybots.fit import columns

MAX_LOG_BYTES = 1 << 30


class Table(NamedTuple):
    quantities: dict[str, np.ndarray]
    """Those of `columns.QUANTITIES` that the log has, in SI units, with a row for each sample."""
    lines: np.ndarray
    """Where each sample stands in the file."""


def read_table(path: Path, mapping: Mapping[str, columns.Source]) -> Table:
    """Raises a ValueError with the cause, for the caller to add the file's name."""
    if path.stat().st_size > MAX_LOG_BYTES:
        raise ValueError(f"a log may have at most {MAX_LOG_BYTES >> 20:,} MiB; split or thin it")
    header = tables.find_header(path, lambda names: columns.count_known(names, mapping))
    chosen = columns.choose(header.names, mapping)
    indices, factors = zip(*chosen.values(), strict=True)
    numbers, lines, faults = tables.read_columns(path, header, indices)
    if faults:
        raise ValueError(faults[min(faults)])
    order = list(chosen)
    quantities = {}
    for quantity, names in columns.QUANTITIES.items():
        if names[0] in chosen:
            at = [order.index(name) for name in names]
            quantities[quantity] = numbers[:, at] * np.take(factors, at)
    return Table(quantities, lines)
