"""The training run: held-out evaluation, progress, checkpoints and interruption."""

import dataclasses
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flybots.episodes.evaluation import closing_options, evaluate
from flybots.episodes.loop import fly
from flybots.episodes.summaries import summarise
from flybots.files import StrPath
from flybots.learn.algorithms.config import LEARNERS, TrainConfig
from flybots.learn.algorithms.learner import one_blas_thread
from flybots.learn.selection import HELD_OUT_EPISODES, is_better, is_solved, needs_overtime
from flybots.learn.training.checkpoints import Checkpoint, Record
from flybots.learn.training.outputs import Outputs, Places
from flybots.learn.training.plan import Plan, make_plan, pretraining
from flybots.learn.training.signals import signals_as_exceptions
from flybots.policy.mlp import MLPPolicy, observation_parts
from flybots.sim.options import TaskLike, task_name
from flybots.sim.vecsim import VecSim

Row = dict[str, Any]

SECONDS_AT_RISK = 0.5
"""A signal can land in mid-update, so what it saves is a copy taken this often."""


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
    solved: bool | None
    """Whether `policy` succeeds in 90% of those episodes; None if the task names no success."""


def train(
    task: TaskLike,
    config: TrainConfig | None = None,
    *,
    recipe: str | None = None,
    resume: StrPath | MLPPolicy | None = None,
    vec_normalize: Any = None,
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
        recipe: The name of a set of settings; docs/training.md lists them.
        resume: A checkpoint, a folder of them, a policy or an SB3 `.zip`. An unfinished run goes
            on where it stopped; with other settings or options, a new one starts from its policy.
            "auto" starts this very call's run, goes on with it, or returns its result.
        vec_normalize: For a resumed zip, as `MLPPolicy.load` takes it.
        on_progress: Called after each iteration.
        **keywords: Any field of `TrainConfig`, any task option, `threads` and `backend`.
    """
    places = Places(save_path, checkpoint_dir, log_dir, best_model_dir)
    plan = make_plan(task, config, recipe, resume, keywords, places, vec_normalize)
    return Run(plan, places).finish(on_progress)


class Run:
    """A run that is set up, with all its input checked."""

    def __init__(self, plan: Plan, places: Places = Places()) -> None:  # noqa: B008 - a tuple
        self.plan = plan
        self.task = plan.assignment.task
        self.config: TrainConfig = plan.assignment.config
        self.learner = LEARNERS[self.config.optimizer](plan.assignment)
        earlier = plan.checkpoint.record if plan.checkpoint else None
        self.outputs = Outputs(self.learner, task_name(self.task), places, earlier, plan.requeued)
        self.judging_options = closing_options(self.task, plan.task_options) | plan.machine
        self._held_out = VecSim(self.task, HELD_OUT_EPISODES, **self.judging_options)

        self.history: list[Row] = []
        self.best, self._best_row = self._policy(), 0
        self.was_finished = False
        """Whether the same command had finished before, so that there is nothing to do."""
        self.on_pretraining: Callable[[str, Row], None] | None = None
        """Told the name and the best row of each run that this one builds on."""
        self._warns = True
        if plan.checkpoint:
            self._restore(plan.checkpoint)

    @property
    def best_row(self) -> Row:
        return self.history[self._best_row]

    def finish(self, on_progress: Callable[["Run"], None] | None = None) -> TrainResult:
        self._started = time.perf_counter() - (self.history[-1]["seconds"] if self.history else 0)
        path = self.outputs.policy_path
        with one_blas_thread(), signals_as_exceptions():
            if not self.was_finished:
                self._train(on_progress)
            elif path and not path.exists():
                self.outputs.save_finished(self.best, path)
        return TrainResult(
            self.best,
            self.best_row["mean_return"],
            self.history,
            self.config,
            self.learner.steps,
            time.perf_counter() - self._started,
            path,
            is_solved(self.best_row),
        )

    def final_evaluation(self, episodes: int, per_episode: bool = False) -> dict[str, Any]:
        """The best policy on a third set of episodes, which had no part in choosing it."""
        options: dict[str, Any] = self.judging_options | {"per_episode": per_episode}
        return evaluate(self.task, self.best, episodes, self.config.seed, **options)

    def _restore(self, checkpoint: Checkpoint) -> None:
        learner, record = self.learner, checkpoint.record
        learner.restore(checkpoint.learner_state)
        learner.iteration, learner.steps = record.iteration, record.steps
        while learner.iterations < learner.iteration and learner.add_round():
            pass
        self.history = list(record.history)
        self.best, self._best_row = checkpoint.best, record.best_row
        self.was_finished = record.finished and learner.iteration == learner.iterations
        if "is_success" in self._held_out.info_kinds and "pct_success" not in self.best_row:
            self.history[self._best_row] = self._measure(self.best) | self.best_row  # an old file
        elif not self._held_out.is_in_core:  # an edit of its methods would leave a stale bar
            self.history[self._best_row] = self.best_row | self._measure(self.best)

    def _train(self, on_progress: Callable[["Run"], None] | None) -> None:
        learner, outputs = self.learner, self.outputs
        if not self.history:
            self._lay_pretraining()
            self._judge({})
        every = min(learner.usual_gap, learner.longest_gap)
        self._take_copy()
        try:
            while self._goes_on():
                figures = learner.improve()
                learner.check_finite("a figure of the update is", list(figures.values()))
                learner.iteration += 1
                is_due = learner.iteration % every == 0 or learner.iteration == learner.iterations
                if is_due:
                    self._judge(figures)
                if is_due or time.perf_counter() - self._copied_at > SECONDS_AT_RISK:
                    self._take_copy()
                if is_due and self._goes_on():
                    self._record_progress()
                if on_progress is not None:
                    on_progress(self)
            self._record_end()
        except BaseException:  # also after an error, the work so far is worth keeping
            if learner.iteration > 0:
                self._save_copy(outputs.rescue_dir)
                if outputs.policy_path not in outputs.saved:
                    outputs.save_unfinished(self.best, outputs.policy_path)
            raise

    def _lay_pretraining(self) -> None:
        learner = self.learner
        if not (changes := learner.pretraining()):
            return
        tries = learner.pretraining_tries
        more_seeds = learner.random().integers(2**31, size=tries - 1)
        rows: list[Row] = []
        best = None
        for seed in (self.config.seed, *more_seeds.tolist()):
            run = Run(pretraining(self.plan, {**changes, "seed": seed}))
            run._warns = False
            learner.steps += run.finish().steps
            rows.append(run.best_row)
            if self.on_pretraining:
                number = f" {len(rows)} of {tries}" if tries > 1 else ""
                self.on_pretraining(learner.pretraining_name + number, run.best_row)
            if best is None or is_better(run.best_row, best.best_row, rows):
                best = run
        assert best is not None
        learner.build_on(best.best)
        self.best = self._policy()
        if self._warns and is_solved(best.best_row) is False:
            logging.getLogger("flybots").warning(
                "The %s succeeds in only %.0f%% of its episodes, and this run builds on it.",
                learner.pretraining_name,
                best.best_row["pct_success"],
            )

    def _goes_on(self) -> bool:
        learner = self.learner
        if learner.iteration < learner.iterations:
            return True
        return needs_overtime(self.best_row) and learner.add_round()

    def _policy(self) -> MLPPolicy:
        policy = self.learner.policy()
        policy.task, policy.options = task_name(self.task), self.plan.task_options
        sim = self.learner.sim
        policy.base, policy.observation_parts = sim.base, observation_parts(sim)
        return policy

    def _measure(self, policy: MLPPolicy) -> Row:
        self._held_out.reset(self.learner.seeds.held_out)
        report = summarise(self._held_out, fly(self._held_out, policy))
        return {k: v for k, v in report.items() if k not in ("episodes", "crashes_by_gate")}

    def _judge(self, figures: dict[str, float]) -> None:
        policy = self._policy()
        report = self._measure(policy)
        row = {
            "iteration": self.learner.iteration,
            "steps": self.learner.steps,
            "seconds": time.perf_counter() - self._started,
            **report,
            **{f"train/{name}": value for name, value in figures.items()},
        }
        self.history.append(row)
        if is_better(row, self.best_row, self.history):
            self.best, self._best_row = policy, len(self.history) - 1

    def _record_progress(self) -> None:
        outputs = self.outputs
        self._save_copy(outputs.checkpoint_dir)
        outputs.log(self.history[1:])
        if self.best_row is self.history[-1] or outputs.best_path not in outputs.saved:
            outputs.save_unfinished(self.best, outputs.best_path)

    def _record_end(self) -> None:
        outputs = self.outputs
        outputs.log(self.history[1:])
        outputs.save_finished(self.best, outputs.policy_path)
        with outputs.forgiving(f"the best policy to {outputs.best_path}"):
            outputs.save_finished(self.best, outputs.best_path)
        self._take_copy(finished=True)  # last, so that it vouches for the other files
        self._save_copy(outputs.checkpoint_dir)

    def _take_copy(self, finished: bool = False) -> None:
        learner, outputs = self.learner, self.outputs
        self._copied_at = time.perf_counter()
        if outputs.rescue_dir is None:
            return
        record = Record(
            name=outputs.name,
            started=outputs.started,
            command=self.plan.command,
            places=outputs.places,
            recipe=self.plan.recipe,
            iteration=learner.iteration,
            steps=learner.steps,
            history=list(self.history),
            best_row=self._best_row,
            finished=finished,
        )
        self._copy = Checkpoint(self._policy(), self.best, self.config, record, learner.state())

    def _save_copy(self, folder: Path | None) -> None:
        if folder is not None:
            self.outputs.save_checkpoint(self._copy, folder)
