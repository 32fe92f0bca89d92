"""One run of a sweep, as it travels to a worker and back. It needs no disk in common with it."""

import dataclasses
import tempfile
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any, Self

import flybots
from flybots.episodes.intervals import SUFFIX
from flybots.learn.training.identity import fingerprint
from flybots.learn.training.plan import Plan, make_plan
from flybots.learn.training.trainer import Row, Run

POLICY = "policy.npz"
ATTEMPTS = 3
"""For a run whose worker dies. A run that raises an error would only raise it again."""


@dataclasses.dataclass(frozen=True)
class Job:
    task: str
    """As `as_task` takes it, from any working directory."""
    keywords: dict[str, Any]
    """For `train`, with any vehicle, track and residuals already read from their files."""
    eval_episodes: int
    task_identity: Any = None
    """As the sweep saw it. In a worker, an earlier run may have changed a Python task's state."""

    def plan(self, threads: int = 1) -> Plan:
        keywords: dict[str, Any] = self.keywords | {"threads": threads}
        return make_plan(self.task, None, keywords.pop("recipe", None), None, keywords)

    def identity(self, plan: Plan) -> dict[str, Any]:
        own = {"flybots": flybots.__version__, "eval_episodes": self.eval_episodes}
        return plan.identity() | own


@dataclasses.dataclass(frozen=True)
class Outcome:
    figures: dict[str, float | None] = dataclasses.field(default_factory=dict)
    """The final evaluation, `steps` and `best_steps`."""
    history: list[Row] = dataclasses.field(default_factory=list)
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    """For whoever reads the run's record: its identity and machine, or a traceback."""
    error: str | None = None
    files: dict[str, bytes] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_error(cls, error: BaseException) -> Self:
        is_message = isinstance(error, ValueError | OSError | ImportError) and str(error)
        text = str(error) if is_message else f"{type(error).__name__}: {error}"
        return cls(error=text, details={"traceback": "".join(traceback.format_exception(error))})

    @classmethod
    def lost(cls, how: str) -> Self:
        return cls(error=f"its worker died in each of {ATTEMPTS} attempts ({how})")


Arrivals = Generator[tuple[str, Outcome], None, None]
"""Each job's name and outcome, as it ends. Closing it stops the runs that are under way."""


def run_job(name: str, job: Job, threads: int) -> Outcome:
    """What a worker does. `name` is the fingerprint that the sweep worked out for the job."""
    try:
        return _train(name, job, threads)
    except Exception as error:  # whatever it is, the other runs go on
        return Outcome.from_error(error)


def _train(name: str, job: Job, threads: int) -> Outcome:
    plan = job.plan(threads)
    identity = job.identity(plan)
    if isinstance(seen := job.task_identity, dict):
        identity["task"] |= {key: value for key, value in seen.items() if key.endswith("state")}
    if fingerprint(identity) != name:
        raise ValueError(
            f"the worker's flybots ({flybots.__version__}) has another version, other defaults or "
            "another source of the task than the sweep's; install the same on every node"
        )
    run = Run(plan)
    result = run.finish()
    evaluation = run.final_evaluation(job.eval_episodes)
    left_out = "episodes", "crashes_by_gate", "seats"
    intervals = {key + SUFFIX for key in evaluation}  # the summary has its own, over seeds
    figures = {k: v for k, v in evaluation.items() if k not in {*left_out, *intervals}}
    with tempfile.TemporaryDirectory() as folder:
        run.learner.save(result.policy, Path(folder, POLICY))
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    details = {"identity": identity, "backend": run.learner.sim.backend, "seconds": result.seconds}
    steps = {"steps": result.steps, "best_steps": result.best_steps}
    return Outcome(figures | steps, result.history, details, files=files)
