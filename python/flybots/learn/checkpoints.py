"""Checkpoints: policy files that also hold all that a run needs to go on."""

import dataclasses
import json
from pathlib import Path
from typing import Any, Self

import numpy as np

from flybots.files import StrPath
from flybots.learn.config import TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.policy.npz import open_archive

_LEARNER = "learner_"
_BEST = "best_"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    policy: MLPPolicy
    best: MLPPolicy
    config: TrainConfig
    recipe: str
    iteration: int
    steps: int
    history: list[dict[str, Any]]
    learner_state: dict[str, np.ndarray]

    def save(self, path: StrPath) -> None:
        run = {
            "config": dataclasses.asdict(self.config),
            "recipe": self.recipe,
            "iteration": self.iteration,
            "steps": self.steps,
            "history": self.history,
        }
        best = {"parameters": self.best.parameters, **self.best.training}
        arrays = {_BEST + name: array for name, array in best.items()}
        arrays |= {_LEARNER + name: array for name, array in self.learner_state.items()}
        self.policy.save(path, {"run": json.dumps(run), **arrays})

    @classmethod
    def load(cls, path: StrPath, policy: MLPPolicy) -> Self | None:
        """`policy` is the file's own. None if the file is a policy and no more."""
        with open_archive(path) as archive:
            if "run" not in archive:
                return None
            run = json.loads(str(archive["run"]))
            kept, state = (
                {k.removeprefix(prefix): archive[k] for k in archive if k.startswith(prefix)}
                for prefix in (_BEST, _LEARNER)
            )
            best = policy.with_parameters(kept.pop("parameters"))
            best.training = kept
            config = TrainConfig(**run["config"])
            progress = run["iteration"], run["steps"], run["history"]
            return cls(policy, best, config, run["recipe"], *progress, state)


def newest_in(folder: Path, task: str) -> Path:
    """Of the task's checkpoints and its policy."""
    found = [
        path for path in folder.glob("*.npz") if path.name.startswith((f"{task}_", f"{task}.npz"))
    ]
    if not found:
        raise FileNotFoundError(f"there is no checkpoint or policy of {task} in {folder}")
    return max(found, key=lambda path: (path.stat().st_mtime, path.name))
