"""Checkpoints: policy files that also hold all that a run needs to go on."""

import dataclasses
import json
import logging
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from flybots._support.files import StrPath
from flybots.learn.settings import TrainConfig, budget, own_settings, stored_config
from flybots.learn.training.identity import Identity, conditions
from flybots.policy.mlp import MLPPolicy
from flybots.policy.npz import open_archive

FORMAT_VERSION = 2
_LEARNER = "learner_"
_BEST = "best_"
_PRETRAINING = "pretraining_"


class Record(NamedTuple):
    """What a checkpoint says of its run, beside the settings."""

    name: str
    """With which the names of the run's files begin."""
    started: float
    """Seconds since 1970. A file's own time does not survive a copy."""
    command: str | None
    """The fingerprint of a run that started from nothing, by which `resume="auto"` knows it."""
    places: dict[str, str]
    recipe: str
    iteration: int
    steps: int
    history: list[dict[str, Any]]
    """Empty while the run is still pretraining."""
    best_row: int
    finished: bool
    """The budget is spent, and the policy was saved."""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    policy: MLPPolicy
    best: MLPPolicy
    config: TrainConfig
    record: Record
    learner_state: dict[str, np.ndarray]
    pretraining: tuple["Checkpoint", ...] = ()
    """Until its first iteration: those of the runs that it builds on, as far as they have got."""
    written: Identity = dataclasses.field(default_factory=dict)
    """Its options and settings as its release wrote them."""

    def save(self, path: StrPath) -> None:
        run = {
            "version": FORMAT_VERSION,
            "config": own_settings(self.config.optimizer, vars(self.config)),
            **self.record._asdict(),
        }
        best = {"parameters": self.best.parameters, **self.best.training}
        arrays = {_BEST + name: array for name, array in best.items()}
        arrays |= {_LEARNER + name: array for name, array in self.learner_state.items()}
        for number, checkpoint in enumerate(self.pretraining):
            with tempfile.TemporaryDirectory() as folder:
                checkpoint.save(file := Path(folder, "inner.npz"))
                arrays[f"{_PRETRAINING}{number}"] = np.fromfile(file, np.uint8)
        self.policy.save(path, {"run": json.dumps(run), **arrays})

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None if the file is a policy and no more."""
        with open_archive(path) as archive:
            if "run" not in archive:
                return None
            run = _upgraded(json.loads(str(archive["run"])), path)
            config = stored_config(run["config"])
            written = conditions(json.loads(str(archive["meta"]))["options"], run["config"])
            record = Record(*(run[name] for name in Record._fields))
            kept, state, files = (
                {k.removeprefix(prefix): archive[k] for k in archive if k.startswith(prefix)}
                for prefix in (_BEST, _LEARNER, _PRETRAINING)
            )
            policy = MLPPolicy.load(path)
            best = policy.with_parameters(kept.pop("parameters"))
            best.training = kept
            pretraining = []
            for content in files.values():
                with tempfile.TemporaryDirectory() as folder:
                    content.tofile(file := Path(folder, "inner.npz"))
                    pretraining.append(cls.load(file))
            return cls(policy, best, config, record, state, (*filter(None, pretraining),), written)


def _upgraded(run: dict[str, Any], path: Path) -> dict[str, Any]:
    """All that an older format lacks is filled in here, and a setting is renamed here."""
    version = run.get("version", 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it is a checkpoint of format {version}, and this flybots reads up to "
            f"{FORMAT_VERSION}; upgrade flybots"
        )
    if version == 1:
        config = stored_config(run["config"])
        ranks = [(row.get("pct_finished", 0), row["mean_return"]) for row in run["history"]]
        return run | {
            "name": _run_name(path),
            "started": 0.0,
            "command": None,
            "places": {},
            "best_row": ranks.index(max(ranks)),
            "finished": run["iteration"] >= budget(config).iterations,
        }
    return run


def files_of(folder: Path, task: str) -> list[Path]:
    """In the order of their names, which is that of each run's start and then of its steps."""
    return sorted(path for path in folder.glob("*.npz") if path.name.startswith(f"{task}_"))


def last_of_each_run(folder: Path, task: str) -> dict[Path, Checkpoint]:
    """The last that can be read, with the latest run first."""
    found: dict[Path, Checkpoint] = {}
    runs = set()
    for path in reversed(files_of(folder, task)):
        try:
            if _run_name(path) not in runs and (checkpoint := Checkpoint.load(path)):
                runs.add(_run_name(path))
                if checkpoint.policy.task == task:
                    # Read again once it is chosen: there may be many, and each may be large.
                    found[path] = dataclasses.replace(checkpoint, learner_state={})
        except FileNotFoundError:  # a run that is under way has just dropped it
            pass
        except ValueError as error:
            logging.getLogger("flybots").warning("Passing over a checkpoint: %s", error)
    return dict(sorted(found.items(), key=lambda item: -item[1].record.started))


def _run_name(path: Path) -> str:
    return path.stem.rpartition("_")[0]
