"""Reads the numbers of a CSV flight log."""

import csv
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from flybots.fit import columns

MAX_LOG_BYTES = 1 << 30
MAX_PREAMBLE_LINES = 100
_DELIMITERS = ",;\t|"
_CHUNK_ROWS = 4096  # only this many rows are held as text
_SWAP_MARKS = str.maketrans(",.", ".,")

Row = tuple[int, list[str]]


class Table(NamedTuple):
    quantities: dict[str, np.ndarray]
    """Those of `columns.QUANTITIES` that the log has, in SI units, with a row for each sample."""
    lines: np.ndarray
    """Where each sample stands in the file."""


def read_table(path: Path, mapping: Mapping[str, columns.Source]) -> Table:
    """Raises a ValueError with the cause, for the caller to add the file's name."""
    if path.stat().st_size > MAX_LOG_BYTES:
        raise ValueError(f"a log may have at most {MAX_LOG_BYTES >> 20:,} MiB; split or thin it")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header_line, delimiter, header = _find_header(file, mapping)
            chosen = columns.choose(header, mapping)
            indices, factors = zip(*chosen.values(), strict=True)
            rows = _rows(file, header_line, delimiter, header, indices)
            lines, numbers = _parse(rows, [header[i].strip() for i in indices], delimiter)
    except UnicodeDecodeError as error:
        raise ValueError("the file is not UTF-8 text; save it as CSV in UTF-8") from error
    except csv.Error as error:
        raise ValueError(f"not valid CSV: {error}") from error
    order = list(chosen)
    quantities = {}
    for quantity, names in columns.QUANTITIES.items():
        if names[0] in chosen:
            at = [order.index(name) for name in names]
            quantities[quantity] = numbers[:, at] * np.take(factors, at)
    return Table(quantities, lines)


def _find_header(file: TextIO, mapping: Mapping[str, columns.Source]) -> tuple[int, str, list[str]]:
    """The line and delimiter that give the most known names: titles may stand above it."""
    candidates = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(itertools.islice(file, MAX_PREAMBLE_LINES), 1)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    if not candidates:
        raise ValueError("the file is empty")
    for _, _, cells in candidates:
        cells[0] = cells[0].lstrip("#% ")  # NumPy and ROS write the header as a comment
    return max(candidates, key=lambda candidate: columns.count_known(candidate[2], mapping))


def _rows(
    file: TextIO, header_line: int, delimiter: str, header: list[str], indices: Sequence[int]
) -> Iterator[Row]:
    file.seek(0)
    below = itertools.islice(file, header_line, None)
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True)
    width = max(i for i, cell in enumerate(header, 1) if cell.strip())
    for cells in reader:
        if not any(map(str.strip, cells)) or (cells[0].startswith("#") and len(cells) < width):
            continue  # empty, or a comment; a spreadsheet's #N/A begins a whole row
        line = header_line + reader.line_num
        if len(cells) < width or any(map(str.strip, cells[len(header) :])):
            raise ValueError(f"line {line} has {len(cells)} values, and the header {width} names")
        yield line, [cells[i] for i in indices]


def _parse(rows: Iterator[Row], names: list[str], delimiter: str) -> tuple[np.ndarray, np.ndarray]:
    lines, numbers = [], []
    marks: dict[int, int] | None = None
    while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
        if marks is None:
            # With commas and no point, the commas are decimal. After that a point is refused.
            text = "".join(cell for _, cells in chunk for cell in cells)
            marks = _SWAP_MARKS if delimiter != "," and "," in text and "." not in text else {}
        lines.append(np.array([line for line, _ in chunk]))
        numbers.append(np.array([_floats(row, names, marks) for row in chunk]))
    if not lines:
        raise ValueError("there are no rows below the header")
    return np.concatenate(lines), np.concatenate(numbers)


def _floats(row: Row, names: list[str], marks: dict[int, int]) -> list[float]:
    line, cells = row
    values = []
    for name, cell in zip(names, cells, strict=True):
        try:
            values.append(float(cell.translate(marks) if marks else cell))
            if not abs(values[-1]) < 1e30:
                raise ValueError
        except ValueError:
            got = repr(cell[:40]) if cell.strip() else "an empty cell"
            raise ValueError(
                f"line {line}: {name} must be a finite number, such as -1234.5; got {got}"
                + ". Save the file with no thousands separators" * ("," in cell)
            ) from None
    return values
