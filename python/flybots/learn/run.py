"""The training run: held-out evaluation, progress, checkpoints and interruption."""

import dataclasses
import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import threadpoolctl

from flybots.evaluation import evaluate, summarise
from flybots.files import StrPath
from flybots.learn.checkpoints import Checkpoint
from flybots.learn.config import TrainConfig
from flybots.learn.learner import Learner
from flybots.learn.outputs import Outputs
from flybots.learn.plan import Plan, make_plan
from flybots.policy.mlp import MLPPolicy
from flybots.rollouts import fly
from flybots.sim.options import TaskLike, task_name
from flybots.sim.vecsim import VecSim

Row = dict[str, Any]

LEARNERS = {"ars": "ars.ARS", "cem": "cem.CEM", "ppo": "ppo.PPO", "sb3-ppo": "sb3_ppo.SB3PPO"}
HELD_OUT_EPISODES = 256
EVALUATIONS = 20
"""In a run; a long one has more, at most `LONGEST_GAP` iterations apart."""
LONGEST_GAP = 100
SECONDS_AT_RISK = 0.5
"""Ctrl-C can land in mid-update, so what it saves is a copy taken this often."""


@dataclasses.dataclass(frozen=True)
class TrainResult:
    policy: MLPPolicy
    """The best on the held-out episodes."""
    best_return: float
    history: list[Row]
    """A row for each held-out evaluation: `iteration`, `steps`, `seconds`, the keys of
    `evaluate`, and the learner's own figures as `train/...`."""
    config: TrainConfig
    steps: int
    seconds: float
    path: Path | None


def train(
    task: TaskLike,
    config: TrainConfig | None = None,
    *,
    recipe: str | None = None,
    resume: StrPath | MLPPolicy | None = None,
    save_path: StrPath | None = None,
    checkpoint_dir: StrPath | None = None,
    log_dir: StrPath | None = None,
    best_model_dir: StrPath | None = None,
    on_progress: Callable[["Run"], None] | None = None,
    **keywords: Any,
) -> TrainResult:
    """Trains a policy. It writes only the files that it is given places for.

    Args:
        config: The learner's settings. Without it they come from the task's tuned recipe.
        recipe: "default", "swift", "generalist" or "time-optimal".
        resume: A checkpoint, a folder of them, a policy or an SB3 `.zip`. An unfinished run goes
            on where it stopped; with other settings or options, a new one starts from its policy.
        on_progress: Called after each iteration.
        **keywords: Any field of `TrainConfig`, any task option, `threads` and `backend`.
    """
    plan = make_plan(task, config, recipe, resume, keywords)
    return Run(plan, save_path, checkpoint_dir, log_dir, best_model_dir).finish(on_progress)


class Run:
    """A run that is set up, with all its input checked."""

    def __init__(
        self,
        plan: Plan,
        save_path: StrPath | None = None,
        checkpoint_dir: StrPath | None = None,
        log_dir: StrPath | None = None,
        best_model_dir: StrPath | None = None,
    ) -> None:
        self.plan = plan
        self.task, _, self.config, *_ = self.plan.assignment
        module, name = LEARNERS[self.config.optimizer].split(".")
        build = getattr(importlib.import_module(f"flybots.learn.{module}"), name)
        self.learner: Learner = build(self.plan.assignment)
        self.outputs = Outputs(
            self.learner, task_name(self.task), save_path, checkpoint_dir, log_dir, best_model_dir
        )

        self.judging_options = self.plan.task_options | self.plan.machine
        """The task as given, but for a race from the start line."""
        if self.task == "race":
            self.judging_options["spawn_mid_course_prob"] = 0.0
        self._held_out = VecSim(self.task, HELD_OUT_EPISODES, **self.judging_options)
        self.history: list[Row] = []
        self.best = self._policy()
        if checkpoint := self.plan.checkpoint:
            self.learner.restore(checkpoint.learner_state)
            self.learner.iteration, self.learner.steps = checkpoint.iteration, checkpoint.steps
            self.history, self.best = list(checkpoint.history), checkpoint.best

    @property
    def best_row(self) -> Row:
        return max(self.history, key=_rank)

    def finish(self, on_progress: Callable[["Run"], None] | None = None) -> TrainResult:
        # NumPy's matrices are small here. Its own threads would only fight the core's for the CPU.
        with threadpoolctl.threadpool_limits(1, "blas"):
            return self._finish(on_progress)

    def _finish(self, on_progress: Callable[["Run"], None] | None) -> TrainResult:
        learner = self.learner
        self._started = time.perf_counter() - (self.history[-1]["seconds"] if self.history else 0)
        if not self.history:
            self._judge({})
        every = min(max(learner.iterations // EVALUATIONS, 1), LONGEST_GAP)
        safe, safe_at = self._checkpoint(), time.perf_counter()
        try:
            while learner.iteration < learner.iterations:
                figures = learner.improve()
                learner.iteration += 1
                is_due = learner.iteration % every == 0 or learner.iteration == learner.iterations
                if is_due:
                    self._judge(figures)
                if is_due or time.perf_counter() - safe_at > SECONDS_AT_RISK:
                    safe, safe_at = self._checkpoint(), time.perf_counter()
                if is_due:
                    self._record(safe)
                if on_progress is not None:
                    on_progress(self)
        except KeyboardInterrupt:
            self.outputs.save_checkpoint(safe)
            raise
        finally:
            # Also after an error: the best so far is work worth keeping.
            if learner.iteration > 0:
                self.outputs.save_policy(self.best, self.outputs.policy_path)
            self.outputs.close()
        return TrainResult(
            self.best,
            self.best_row["mean_return"],
            self.history,
            self.config,
            learner.steps,
            time.perf_counter() - self._started,
            self.outputs.policy_path,
        )

    def final_evaluation(self, episodes: int) -> dict[str, Any]:
        """The best policy on a third set of episodes, which had no part in choosing it."""
        return evaluate(self.task, self.best, episodes, self.config.seed, **self.judging_options)

    def _policy(self) -> MLPPolicy:
        policy = self.learner.policy()
        policy.task, policy.options = task_name(self.task), self.plan.task_options
        return policy

    def _judge(self, figures: dict[str, float]) -> None:
        policy = self._policy()
        self._held_out.reset(self.learner.seeds.held_out)
        report = summarise(self._held_out, fly(self._held_out, policy))
        row = {
            "iteration": self.learner.iteration,
            "steps": self.learner.steps,
            "seconds": time.perf_counter() - self._started,
            **{k: v for k, v in report.items() if k not in ("episodes", "crashes_by_gate")},
            **{f"train/{name}": value for name, value in figures.items()},
        }
        if not self.history or _rank(row) > _rank(self.best_row):
            self.best = policy
        self.history.append(row)

    def _record(self, checkpoint: Checkpoint) -> None:
        self.outputs.save_checkpoint(checkpoint)
        self.outputs.log(self.history[1:])
        if self.best_row is self.history[-1] or self.outputs.best_path not in self.outputs.written:
            self.outputs.save_policy(self.best, self.outputs.best_path)

    def _checkpoint(self) -> Checkpoint:
        learner = self.learner
        return Checkpoint(
            self._policy(),
            self.best,
            self.config,
            self.plan.recipe,
            learner.iteration,
            learner.steps,
            list(self.history),
            learner.state(),
        )


def _rank(row: Row) -> tuple[float, float]:
    """On a race that finishes, parking in front of a gate earns more than flying through it, so
    finishing comes first."""
    return row.get("pct_finished", 0.0), row["mean_return"]
