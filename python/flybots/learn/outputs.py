"""The files that a run leaves. None of them replaces the work of an earlier run."""

import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from flybots.files import StrPath, check_writable, move_all_aside
from flybots.learn.checkpoints import Checkpoint
from flybots.learn.learner import Learner
from flybots.learn.logs import RunLog
from flybots.policy.mlp import MLPPolicy

KEPT_CHECKPOINTS = 3
_POLICY_SUFFIXES = (".npz", ".zip", ".curve.png")


class Outputs:
    """Each kind is written only if its place is given."""

    def __init__(
        self,
        learner: Learner,
        task: str,
        save_path: StrPath | None,
        checkpoint_dir: StrPath | None,
        log_dir: StrPath | None,
        best_model_dir: StrPath | None,
    ) -> None:
        self._learner = learner
        self._name = f"{task}_{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self.policy_path = None if save_path is None else _policy_path(Path(save_path), learner)
        self.checkpoint_dir = None if checkpoint_dir is None else Path(checkpoint_dir)
        self.log_dir = None if log_dir is None else Path(log_dir, self._name)
        self.best_path = None if best_model_dir is None else Path(best_model_dir, f"{task}.npz")
        folders = [folder / self._name for folder in (self.checkpoint_dir, self.log_dir) if folder]
        for path in (self.policy_path, self.best_path, *folders):
            if path is not None:
                check_writable(path)

        self.checkpoints: list[Path] = []
        self.written: dict[Path, tuple[int, int] | None] = {}
        """Each policy file of this run, and its stamp from then."""
        self.moved_aside: dict[Path, Path] = {}
        self._log: RunLog | None = None
        self._rows_logged = 0

    def log(self, rows: Sequence[Mapping[str, float | None]]) -> None:
        """Takes all rows so far, so that a continued run's log is whole."""
        if self.log_dir is not None:
            self._log = self._log or RunLog(self.log_dir)
            for row in rows[self._rows_logged :]:
                self._log.write(row)
            self._rows_logged = len(rows)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        if self.checkpoint_dir is None:
            return
        path = self.checkpoint_dir / f"{self._name}_{checkpoint.steps:012d}.npz"
        checkpoint.save(path)
        if path not in self.checkpoints:
            self.checkpoints.append(path)
        if len(self.checkpoints) > KEPT_CHECKPOINTS:
            self.checkpoints.pop(0).unlink(missing_ok=True)

    def save_policy(self, policy: MLPPolicy, path: Path | None) -> None:
        if path is None:
            return
        if path not in self.written or self.written[path] != _stamp(path):  # it is another run's
            self.moved_aside |= move_all_aside(path, _POLICY_SUFFIXES)
        self._learner.save(policy, path)
        self.written[path] = _stamp(path)

    def close(self) -> None:
        if self._log is not None:
            self._log.close()


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _policy_path(path: Path, learner: Learner) -> Path:
    check_writable(path)
    if path.suffix == ".npz":
        return path
    if path.suffix != ".zip":
        raise ValueError(f"a policy's file name must end in .npz; got {path}")
    if path not in learner.companions(path):
        raise ValueError(f"only sb3-ppo writes a .zip; save to {path.with_suffix('.npz')}")
    return path.with_suffix(".npz")
