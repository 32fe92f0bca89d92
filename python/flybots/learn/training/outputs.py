"""The files that a run leaves. None of them replaces the work of an earlier run."""

import contextlib
import glob
import json
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flybots._support.files import StrPath, check_writable, keeping_earlier, locked
from flybots.learn.algorithms.learner import Learner
from flybots.learn.training.checkpoints import Checkpoint, Record, files_of
from flybots.learn.training.logs import Rows, RunLog
from flybots.policy.mlp import MLPPolicy
from flybots.policy.npz import open_archive
from flybots.sim.options import to_json

KEPT_CHECKPOINTS = 3
CURVE = ".curve.png"
_POLICY_SUFFIXES = (".npz", ".zip", CURVE)
_FILE_OVERHEAD = 32 << 10
"""Bytes of a policy file beside its arrays and options, with room to spare."""
_UNFINISHED = "unfinished_run"
"""The array of a policy file that names the run which had not finished with it."""


class Places(NamedTuple):
    """Each kind of file is written only if its place is given."""

    save_path: StrPath | None = None
    checkpoint_dir: StrPath | None = None
    log_dir: StrPath | None = None
    best_model_dir: StrPath | None = None
    rescue_dir: StrPath | None = None
    """For the checkpoint of a run that is stopped, and has no `checkpoint_dir`."""

    def given(self) -> dict[str, str]:
        return {key: str(Path(place)) for key, place in self._asdict().items() if place is not None}


class Outputs:
    def __init__(
        self, learner: Learner, task: str, places: Places, earlier: Record | None, requeued: bool
    ) -> None:
        """`earlier` is of the run that goes on. A `requeued` one goes on in the same files."""
        self._learner = learner
        self.places = places.given()
        self.started = time.time()
        self.name = f"{task}_{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        if earlier and requeued:
            self.name = Path(earlier.name).name
        self._own_names = {self.name, earlier.name} if earlier else {self.name}

        paths = {key: Path(place) for key, place in self.places.items()}
        self.policy_path = paths.get("save_path") and _policy_path(paths["save_path"], learner)
        self.checkpoint_dir = paths.get("checkpoint_dir")
        self.rescue_dir = self.checkpoint_dir or paths.get("rescue_dir")
        self.log_dir = paths.get("log_dir") and paths["log_dir"] / self.name
        self.best_path = paths.get("best_model_dir") and paths["best_model_dir"] / f"{task}.npz"
        folders = [folder / self.name for folder in (self.checkpoint_dir, self.log_dir) if folder]
        for path in (self.policy_path, self.best_path, *folders):
            if path is not None:
                check_writable(path)

        self.last_checkpoint: Path | None = None
        self.saved: dict[Path, Path] = {}
        """For `policy_path` and `best_path`, where the policy went."""
        self.moved_aside: dict[Path, Path] = {}
        self._log = self.log_dir and RunLog(self.log_dir)
        self._troubles: set[str] = set()

    @contextlib.contextmanager
    def reserving_room(self, policy: MLPPolicy) -> Iterator[None]:
        """Holds the disk space that `policy_path` will need, so that no checkpoint or log takes it.

        The file has no name, so even a kill frees it.
        """
        with contextlib.ExitStack() as stack:
            if path := self.policy_path:
                arrays = policy.parameters, policy.input_centre, *policy.training.values()
                size = sum(one.nbytes for one in arrays) + len(json.dumps(to_json(policy.options)))
                size = (size + _FILE_OVERHEAD) * len(self._learner.suffixes)
                copied_aside = (path.with_suffix(suffix) for suffix in _POLICY_SUFFIXES)
                size += sum(file.stat().st_size for file in copied_aside if file.exists())
                folder = next(parent for parent in path.absolute().parents if parent.exists())
                with contextlib.suppress(OSError):  # as much of it as there is
                    file = stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder))
                    file.write(os.urandom(size))  # zeros may take no room
            yield

    def log(self, rows: Rows) -> None:
        """Takes all rows so far, so that a continued run's log is whole."""
        if self._log and rows:
            with self.forgiving(f"the log {self.log_dir}"):
                self._log.write(rows)

    def save_checkpoint(self, checkpoint: Checkpoint, folder: Path) -> None:
        path = folder / f"{self.name}_{checkpoint.record.steps:012d}.npz"
        with self.forgiving(f"a checkpoint in {folder}"):
            checkpoint.save(path)
            self.last_checkpoint = path
            so_far = [file for file in files_of(folder, self.name) if file <= path]
            for file in so_far[:-KEPT_CHECKPOINTS]:
                file.unlink(missing_ok=True)

    def save_unfinished(self, policy: MLPPolicy, path: Path | None) -> None:
        """At `path` if that displaces nothing of another run's, and else beside it."""
        if path is None:
            return
        with self.forgiving(f"the best policy so far to {path}"), locked(path.parent):
            is_free = not path.exists() or self._is_own(path)
            target = path if is_free else _beside(path, self.name)
            self._replace(policy, target, {_UNFINISHED: self.name})
            self.saved[path] = target

    def save_finished(self, policy: MLPPolicy, path: Path | None) -> None:
        if path is None:
            return
        with locked(path.parent):
            self._replace(policy, path, {})
        self.saved[path] = path
        for interim in (_beside(path, name) for name in self._own_names):
            for suffix in self._learner.suffixes:
                interim.with_suffix(suffix).unlink(missing_ok=True)

    def find_finished(self, policy: MLPPolicy) -> None:
        """Points `policy_path` at this policy, which another run may have moved aside since. If it
        is gone, it is saved again."""
        if path := self.policy_path:
            aside = path.parent.glob(f"{glob.escape(path.stem)}.[0-9]*.npz")
            found = next((one for one in (path, *sorted(aside)) if _holds(one, policy)), None)
            if found is None:
                self.save_finished(policy, path)
            self.policy_path = found or path

    @contextlib.contextmanager
    def forgiving(self, what: str) -> Iterator[None]:
        """For a file that training can do without. Each kind of trouble is told once."""
        try:
            yield
        except OSError as error:
            if what not in self._troubles:
                logging.getLogger("flybots").warning("Cannot write %s: %s", what, error)
            self._troubles.add(what)

    def _replace(self, policy: MLPPolicy, path: Path, extra: dict[str, str]) -> None:
        if self._is_own(path):
            self._learner.save(policy, path, extra)
            return
        with keeping_earlier(path, _POLICY_SUFFIXES) as moved:
            self._learner.save(policy, path, extra)
        self.moved_aside |= moved

    def _is_own(self, path: Path) -> bool:
        """Whether it is an unfinished policy of this run."""
        try:
            with open_archive(path) as archive:
                return str(archive.get(_UNFINISHED)) in self._own_names
        except (ValueError, OSError):
            return False


def _holds(path: Path, policy: MLPPolicy) -> bool:
    try:
        stored = MLPPolicy.load(path)
    except (ValueError, OSError):
        return False
    is_alike = (stored.task, stored.options) == (policy.task, policy.options)
    return is_alike and np.array_equal(stored.parameters, policy.parameters)


def _beside(path: Path, run: str) -> Path:
    return path.with_name(f"{path.stem}.unfinished-{Path(run).name.rpartition('_')[2]}.npz")


def _policy_path(path: Path, learner: Learner) -> Path:
    check_writable(path)
    if path.suffix == ".npz":
        return path
    if path.suffix != ".zip":
        raise ValueError(f"a policy's file name must end in .npz; got {path}")
    if path.suffix not in learner.suffixes:
        raise ValueError(f"only sb3-ppo writes a .zip; save to {path.with_suffix('.npz')}")
    return path.with_suffix(".npz")
