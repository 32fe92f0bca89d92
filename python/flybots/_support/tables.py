"""Columns of numbers, as from a user's CSV file. Callers add the file's name to errors."""

import array
import contextlib
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

MAX_TITLE_LINES = 100
_DELIMITERS = "\t;|, "  # in order of preference: the last two also stand within cells
_LARGEST = 1e30
_GROUPED = re.compile(r"\s*\D?[1-9]\d{0,2}[.,]\d{3}\s*")  # as 1,500 or 1.500 for 1500


class Header(NamedTuple):
    names: list[str]
    line: int
    delimiter: str


class Columns(NamedTuple):
    numbers: np.ndarray
    """A row for each valid row of the file."""
    lines: np.ndarray
    """Where each stands in the file."""
    faults: dict[int, str]
    """What is wrong with each other row, by its line."""


def find_header(path: Path, count_known: Callable[[list[str]], int]) -> Header:
    """The first line that has the most known names: titles may stand above it."""
    with _open(path) as file:
        candidates = [
            _split(text, line)
            for line, text in enumerate(itertools.islice(file, MAX_TITLE_LINES), 1)
            if text.strip()
        ]
    if not candidates:
        raise ValueError("the file is empty")
    return max(candidates, key=lambda header: count_known(header.names))


def read_columns(path: Path, header: Header, indices: Sequence[int]) -> Columns:
    numbers, lines, faults = array.array("d"), array.array("q"), {}
    marks: dict[str, int] = {}
    grouped: dict[int, tuple[int, str]] | None = {}  # None once a mark is surely a decimal one
    with _open(path) as file:
        for line, cells in _rows(file, header):
            try:
                numbers.extend(_numbers(cells, header, indices))
            except ValueError as error:
                faults[line] = f"line {line}: {error}"
                continue
            lines.append(line)
            text = "".join([cells[i] for i in indices])
            marks |= {mark: line for mark in ".," if mark in text and mark not in marks}
            if grouped is not None:
                marked = {n: cells[i] for n, i in enumerate(indices) if {".", ","} & {*cells[i]}}
                grouped = {n: (line, cell) for n, cell in marked.items()} | grouped
                grouped = grouped if all(map(_GROUPED.fullmatch, marked.values())) else None
    if len(marks) > 1:
        raise ValueError(
            f"line {marks[',']} has a number with a comma, and line {marks['.']} one with a point. "
            "Save the file with one decimal mark and no thousands separators"
        )
    if not lines:
        raise ValueError(next(iter(faults.values()), "there are no rows below the header"))
    table = np.reshape(numbers, (-1, len(indices)))
    for column, (line, cell) in (grouped or {}).items():
        has_hundreds = ((abs(table[:, column]) >= 100) & (table[:, column] % 1 == 0)).any()
        if has_hundreds or header.delimiter in cell.strip():
            raise ValueError(
                f"line {line}: {cell.strip()!r} may have a decimal mark or a thousands separator. "
                "Save the file with no thousands separators, or with another number of decimals"
            )
    return Columns(table, np.array(lines), faults)


def to_number(cell: str) -> float | None:
    """None for what is not a finite number. Some locales write a comma or a long minus."""
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if abs(value) < _LARGEST else None


def interpolate(at: np.ndarray, knots: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Linearly, in each column."""
    return np.column_stack([np.interp(at, knots, column) for column in rows.T])


@contextlib.contextmanager
def _open(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise ValueError("the file is not UTF-8 text; save it as CSV in UTF-8") from error
    except csv.Error as error:
        raise ValueError(f"not valid CSV: {error}") from error


def _split(text: str, line: int) -> Header:
    text = text.lstrip("#% ").rstrip()  # NumPy and ROS write the header as a comment
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        delimiter = sniffer.sniff(
            text[:1000].replace('"', "").replace("'", ""), _DELIMITERS
        ).delimiter
    except csv.Error:  # a single cell
        delimiter = ","
    if delimiter == " ":
        text = re.sub(r" +(?=[\[(])", "", text)  # a unit belongs to the name before it
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return Header(names, line, delimiter)


def _rows(file: TextIO, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Those that are neither empty nor comments. A spreadsheet's #N/A begins a whole row."""
    below = itertools.islice(file, header.line, None)
    reader = csv.reader(below, delimiter=header.delimiter, skipinitialspace=True)
    for cells in reader:
        if any(map(str.strip, cells)) and (cells[0][:1] != "#" or len(cells) == len(header.names)):
            yield header.line + reader.line_num, cells


def _numbers(cells: list[str], header: Header, indices: Sequence[int]) -> list[float]:
    width = len(header.names)
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise ValueError(f"expected {width} values, one for each column; got {len(cells)}")
    with contextlib.suppress(ValueError):  # most rows are plain, and this is three times as quick
        values = [float(cells[index]) for index in indices]
        if sum(map(abs, values)) < _LARGEST:
            return values
    values = []
    for index in indices:
        cell = cells[index]
        if (value := to_number(cell)) is None:
            got = repr(cell[:40]) if cell.strip() else "an empty cell"
            advice = ". Save the file with no thousands separators" if "," in cell else ""
            raise ValueError(
                f"{header.names[index]} must be a finite number, such as -1234.5; got {got}{advice}"
            )
        values.append(value)
    return values
