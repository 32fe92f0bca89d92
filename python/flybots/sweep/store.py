"""A sweep's folder: what each run left, and whether it need be run again."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Collection
from pathlib import Path

import flybots
from flybots._support.files import check_writable, move_aside, write_bytes
from flybots.learn.training.identity import fingerprint, upgraded
from flybots.sweep.grid import Cell
from flybots.sweep.job import POLICY, Outcome

FORMAT_VERSION = 1
RECORD = "run.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results = folder / "results.csv"
        self.summary = folder / "summary.csv"
        self.plot = folder / "summary.png"
        self._runs = folder / "runs"
        for path in (self.results, self.summary, self.plot, self._runs / RECORD):
            check_writable(path)

    def claim(self) -> dict[Path, Path]:
        """Moves aside files that have our names and were not written by a sweep."""
        marker = self._runs / ".flybots-sweep"
        if marker.exists():
            return {}
        paths = (self.results, self.summary, self.plot)
        moved = {path: aside for path in paths if (aside := move_aside(path))}
        self._runs.mkdir(parents=True, exist_ok=True)
        marker.touch()
        return moved

    def policy(self, cell: Cell) -> Path:
        return self._runs / cell.name / POLICY

    def save(self, cell: Cell, outcome: Outcome) -> Outcome:
        """Returns the outcome without its files, which a large sweep could not hold in memory."""
        folder = self._runs / cell.name
        for name, content in outcome.files.items():
            write_bytes(folder / name, content)
        record = {
            "version": FORMAT_VERSION,
            "grid": cell.point,
            **dataclasses.asdict(outcome),
            "files": {name: _checksum(content) for name, content in outcome.files.items()},
        }
        # Last, so that a record vouches for the files.
        write_bytes(folder / RECORD, json.dumps(record, indent=1, default=str).encode())
        return dataclasses.replace(outcome, files={})

    def finished(self, cell: Cell) -> Outcome | None:
        """None if the run has not been made, or failed, or its files are no longer whole."""
        folder = self._runs / cell.name
        try:
            record = json.loads((folder / RECORD).read_bytes())
            files = {name: _checksum((folder / name).read_bytes()) for name in record["files"]}
            if record["error"] is None and files == record["files"]:
                return Outcome(record["figures"], record["history"], record["details"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass
        return None

    def renamed(self, present: Collection[str]) -> dict[str, str]:
        """The names that other releases gave their runs, by the names that they would get now."""
        names = {}
        for path in sorted(self._runs.glob(f"*/{RECORD}")):
            if path.parent.name in present:
                continue
            with contextlib.suppress(ValueError, KeyError, TypeError):  # failed, or damaged
                then = json.loads(path.read_bytes())["details"]["identity"]
                for now in upgraded(then | {"flybots": flybots.__version__}):
                    names[fingerprint(now)] = path.parent.name
        return names


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
