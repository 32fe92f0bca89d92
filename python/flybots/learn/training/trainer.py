"""The training run: held-out evaluation, progress, checkpoints and interruption."""

import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from flybots._support.files import StrPath
from flybots.episodes.evaluation import evaluate
from flybots.episodes.loop import fly
from flybots.episodes.summaries import summarise
from flybots.learn.algorithms.learner import Learner, one_blas_thread
from flybots.learn.selection import (
    HELD_OUT_EPISODES,
    best_of,
    is_better,
    is_solved,
    needs_overtime,
    tolerated_percent,
)
from flybots.learn.settings import TrainConfig
from flybots.learn.training.checkpoints import Checkpoint, Record
from flybots.learn.training.interrupts import signals_as_exceptions
from flybots.learn.training.outputs import Outputs, Places
from flybots.learn.training.plan import Plan, make_plan, pretraining
from flybots.policy.mlp import MLPPolicy, observation_parts
from flybots.sim.options import TaskLike, task_name
from flybots.sim.task import has_methods
from flybots.sim.vecsim import VecSim

Row = dict[str, Any]

SECONDS_AT_RISK = 0.5
"""A signal can land in mid-update, so what it saves is a copy taken this often."""


@dataclasses.dataclass(frozen=True)
class TrainResult:
    policy: MLPPolicy
    """The best on the held-out episodes, or with `keep="last"` the last."""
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
    best_steps: int
    """The `steps` of `policy`'s row in `history`. The first row is the starting policy's."""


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
    run = Run(plan, places)
    result = run.finish(on_progress)
    if run.best_row is run.history[0]:
        logging.getLogger("flybots").warning(
            "The result is the starting policy, unchanged: no later one was better on the held-out "
            'episodes. keep="last" gives the last one.'
        )
    return result


class Run:
    """A run that is set up, with all its input checked."""

    def __init__(
        self,
        plan: Plan,
        places: Places = Places(),  # noqa: B008 - a tuple
        pretrains: Learner | None = None,
    ) -> None:
        self.plan, self.task, self.config = plan, plan.task, plan.config
        self.learner = plan.make_learner()
        self.criterion = pretrains.pretraining_criterion if pretrains else plan.criterion
        earlier = plan.checkpoint.record if plan.checkpoint else None
        self.outputs = Outputs(self.learner, task_name(self.task), places, earlier, plan.requeued)
        self.evaluation_options = plan.evaluation_options
        self._held_out = VecSim(self.task, HELD_OUT_EPISODES, **self.evaluation_options)
        self.pretraining = pretraining(plan, self.learner)

        self.history: list[Row] = []
        self.best, self._best_row = self._policy(), 0
        self.was_finished = False
        """Whether the same command had finished before, so that there is nothing to do."""
        self.on_pretraining: Callable[[str, Row], None] | None = None
        """Told the name and the best row of each run that this one builds on."""
        self._is_pretraining = pretrains is not None
        """Then the checkpoints of the run that builds on this one hold its copies."""
        self._children = [Run(one, pretrains=self.learner) for one in self.pretraining]
        if plan.checkpoint and plan.checkpoint.record.history:
            self._restore(plan.checkpoint)
        elif pretrains:
            self._take_copy()

    @property
    def best_row(self) -> Row:
        return self.history[self._best_row]

    def finish(self, on_progress: Callable[["Run"], None] | None = None) -> TrainResult:
        self._start_clock()
        with one_blas_thread(), signals_as_exceptions():
            if self.was_finished:
                self.outputs.find_finished(self.best)
            else:
                self._train(on_progress)
        return TrainResult(
            self.best,
            self.best_row["mean_return"],
            self.history,
            self.config,
            self.learner.steps,
            time.perf_counter() - self._started,
            self.outputs.policy_path,
            is_solved(self.best_row, self.config.target_success),
            self.best_row["steps"],
        )

    def final_evaluation(self, episodes: int, per_episode: bool = False) -> dict[str, Any]:
        """The best policy on a third set of episodes, which had no part in choosing it."""
        options: dict[str, Any] = self.evaluation_options | {"per_episode": per_episode}
        return evaluate(self.task, self.best, episodes, self.config.seed, vary=None, **options)

    def _start_clock(self) -> None:
        self._started = time.perf_counter() - (self.history[-1]["seconds"] if self.history else 0)

    def _restore(self, checkpoint: Checkpoint) -> None:
        learner, record = self.learner, checkpoint.record
        learner.restore(checkpoint.learner_state)
        learner.iteration, learner.steps = record.iteration, record.steps
        learner.iterations *= max(-(-record.iteration // learner.round_length), 1)  # in overtime
        self.history = list(record.history)
        self.best, self._best_row = checkpoint.best, record.best_row
        self.was_finished = record.finished and learner.iteration == learner.iterations
        self._copy = checkpoint
        if "is_success" in self._held_out.info_kinds and "pct_success" not in self.best_row:
            self.history[self._best_row] = self._measure(self.best) | self.best_row  # an old file
        elif has_methods(self.plan.task):  # an edit of its methods would leave a stale bar
            self.history[self._best_row] = self.best_row | self._measure(self.best)

    def _train(self, on_progress: Callable[["Run"], None] | None) -> None:
        outputs = self.outputs
        try:
            with outputs.reserving_room(self.best):
                for _ in self._iterate():
                    if on_progress and self.history:
                        on_progress(self)
            outputs.save_finished(self.best, outputs.policy_path)
            with outputs.forgiving(f"the best policy to {outputs.best_path}"):
                outputs.save_finished(self.best, outputs.best_path)
            self._take_copy(finished=True)  # last, so that it vouches for the other files
            self._save_copy(outputs.checkpoint_dir)
        except BaseException:  # also after an error, the work so far is worth keeping
            if self.learner.iteration > 0:
                if outputs.policy_path not in outputs.saved:
                    outputs.save_unfinished(self.best, outputs.policy_path)
                self._save_copy(outputs.rescue_dir)
            elif any(child._has_begun() for child in self._children):
                self._take_copy()
                self._save_copy(outputs.rescue_dir)
            raise

    def _iterate(self) -> Iterator[bool]:
        """It pauses after each iteration, and now and then in pretraining."""
        learner, outputs = self.learner, self.outputs
        if self._children:
            yield from self._pretrain()
        if not self.history:
            self._evaluate({})
        every = min(
            learner.round_length if self._is_pretraining else learner.usual_gap, learner.longest_gap
        )
        self._take_copy()
        while self._goes_on():
            figures = learner.improve()
            learner.check_finite("a loss or a gradient is", list(figures.values()))
            learner.iteration += 1
            is_due = learner.iteration % every == 0 or learner.iteration == learner.iterations
            if is_due:
                self._evaluate(figures)
                outputs.log(self.history[1:])
            if is_due or time.perf_counter() - self._copied_at > SECONDS_AT_RISK:
                self._take_copy()
            if is_due and self._goes_on():
                self._save_copy(outputs.checkpoint_dir)
                if self.best_row is self.history[-1] or outputs.best_path not in outputs.saved:
                    outputs.save_unfinished(self.best, outputs.best_path)
            yield True
        outputs.log(self.history[1:])

    def _pretrain(self) -> Iterator[bool]:
        """The runs share nothing, so any number of threads gives the same result."""
        learner, runs = self.learner, self._children
        # A user's methods may not expect to be called from two threads at once.
        threads = 1 if has_methods(self.task) else min(learner.sim.threads, len(runs))
        for run in runs:
            run._start_clock()
        going, evaluations = [run._iterate() for run in runs], 0
        with ThreadPoolExecutor(threads, initializer=one_blas_thread) as pool:
            while going:
                turns = list(pool.map(_take_turn, going[:threads]))
                going = [*going[threads:], *itertools.compress(going, turns)]
                self._take_copy()
                if going and evaluations != (evaluations := sum(len(run.history) for run in runs)):
                    self._save_copy(self.outputs.rescue_dir)
                yield True
        for number, run in enumerate(runs, 1):
            learner.steps += run.learner.steps
            if self.on_pretraining:
                which = f" {number} of {len(runs)}" * (len(runs) > 1)
                self.on_pretraining(learner.pretraining_name + which, run.best_row)
        rows = [run.best_row for run in runs]
        best = runs[best_of(rows, learner.pretraining_criterion)]
        learner.build_on(best.best)
        self.best, self._children = self._policy(), []
        if (
            is_solved(best.best_row) is False
            and self.config.starts == 1
            and not self._is_pretraining
        ):
            logging.getLogger("flybots").warning(
                "The %s succeeds in only %.0f%% of its episodes, and this run builds on it.",
                learner.pretraining_name,
                best.best_row["pct_success"],
            )

    def _has_begun(self) -> bool:
        return self.learner.iteration > 0 or any(run._has_begun() for run in self._children)

    def _goes_on(self) -> bool:
        learner = self.learner
        is_spent = learner.iteration == learner.iterations
        has_round_left = learner.iterations <= learner.round_length * self.config.overtime
        if is_spent and has_round_left and needs_overtime(self.best_row, self.config):
            learner.iterations += learner.round_length
        return learner.iteration < learner.iterations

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

    def _evaluate(self, figures: dict[str, float]) -> None:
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
        bars = self.config.target_success, tolerated_percent(row, self.config)
        if is_better(row, self.best_row, self.history, self.criterion, *bars):
            self.best, self._best_row = policy, len(self.history) - 1

    def _take_copy(self, finished: bool = False) -> None:
        learner, outputs = self.learner, self.outputs
        self._copied_at = time.perf_counter()
        if outputs.rescue_dir is None and not self._is_pretraining:
            return
        children = tuple(child._copy for child in self._children)
        record = Record(
            name=outputs.name,
            started=outputs.started,
            command=self.plan.command,
            places=outputs.places,
            recipe=self.plan.recipe,
            iteration=learner.iteration,
            steps=sum(child.record.steps for child in children) or learner.steps,
            history=list(self.history),
            best_row=self._best_row,
            finished=finished,
        )
        state = learner.state() if self.history else {}
        self._copy = Checkpoint(self._policy(), self.best, self.config, record, state, children)

    def _save_copy(self, folder: Path | None) -> None:
        if folder is not None:
            self.outputs.save_checkpoint(self._copy, folder)


def _take_turn(run: Iterator[bool]) -> bool:
    """Lets it go on for a moment, so that a signal need not wait long. False once it has ended."""
    until = time.perf_counter() + SECONDS_AT_RISK / 2
    return any(time.perf_counter() > until for _ in run)
