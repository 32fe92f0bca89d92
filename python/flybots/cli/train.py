"""`flybots train`."""

import argparse
import dataclasses
import shlex
from typing import Any

from rich import progress
from rich.console import Console

from flybots import render
from flybots.checks import whole_number
from flybots.cli import flags, report
from flybots.evaluation import MAX_EPISODES
from flybots.learn.config import PPO, settings
from flybots.learn.plan import make_plan
from flybots.learn.recipes import NAMED
from flybots.learn.run import Run
from flybots.sim.options import declared

EXAMPLE = "flybots train race --track uzh --seed 1"
TAKES_TASK = True

_FOLDERS = {"checkpoint_dir": "checkpoints", "log_dir": "logs", "best_model_dir": "best_model"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", metavar="FILE", help="where the policy goes [policies/TASK.npz]")
    add("--recipe", choices=NAMED, help="a set of learner settings")
    add(
        "--resume", metavar="FILE", help="a checkpoint or a folder of them, a policy or an SB3 .zip"
    )
    for name, folder in _FOLDERS.items():
        add(flags.flag(name), metavar="DIR", help=f"[{folder} with PPO, else none]")
    add("--eval-episodes", type=flags.whole, default=2000, metavar="N", help="at the end [2000]")
    flags.add_learner_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    episodes = whole_number("--eval-episodes", arguments.eval_episodes, 1, MAX_EPISODES)
    names = [*(field.name for field in settings()), *declared(arguments.task), "threads"]
    plan = make_plan(
        arguments.task, None, arguments.recipe, arguments.resume, flags.given(arguments, names)
    )
    places = _FOLDERS if plan.assignment.config.optimizer in PPO else {}
    places = places | flags.given(arguments, _FOLDERS)
    output = arguments.output or f"policies/{arguments.task}.npz"
    training = Run(plan, save_path=output, **places)

    console = report.console(stderr=arguments.json)
    _introduce(training, console)
    try:
        with _ProgressDisplay(training, console) as display:
            result = training.finish(display.show)
        evaluation = training.final_evaluation(episodes)
    except KeyboardInterrupt:
        console.print("Interrupted.")
        _list_files(training, console)
        learner, checkpoints = training.learner, training.outputs.checkpoints
        if checkpoints and learner.iteration < learner.iterations:
            words = ["flybots", "train", arguments.task, "--resume", str(checkpoints[-1])]
            for name, value in flags.given(arguments, ["output", *_FOLDERS]).items():
                words += [flags.flag(name), value]
            console.print(f"To go on: {shlex.join(words)}")
        raise

    conditions = report.describe_conditions(arguments.task, training.judging_options)
    console.print(f"\nTrained for {result.steps:,} steps in {result.seconds:.1f} s.")
    console.print(f"On {episodes:,} held-out episodes{conditions}:\n")
    console.print(report.evaluation_table({arguments.task: evaluation}))
    console.print()
    console.print(f"Learning curve: {render.save_learning_curve(result.history, output)}")
    _list_files(training, console)
    if arguments.json:
        report.print_json(
            {
                "task": arguments.task,
                "policy": str(result.path),
                "steps": result.steps,
                "seconds": result.seconds,
                "best_return": result.best_return,
                **evaluation,
                "config": dataclasses.asdict(result.config),
            }
        )
    return 0


def _introduce(training: Run, console: Console) -> None:
    learner, policy, options = training.learner, training.best, training.plan.task_options
    sim = learner.sim
    task = f"{training.task}, flying {sim.vehicle.name} by {options['action_mode']}"
    if "track" in options:
        gates = f" (first {options['num_gates']} gates)" if options["num_gates"] else ""
        task += f" on the track {report.track_name(options)}{gates}"
    layers = " -> ".join(map(str, policy.sizes))
    lines = {
        "Task": task,
        "Method": f"{learner.method}; seed {training.config.seed}",
        "Policy": f"{'MLP' if policy.hidden_sizes else 'linear'} {layers}, "
        f"{policy.parameter_count:,} parameters",
        "Budget": learner.budget,
        "Machine": f"{sim.threads} thread{'s' * (sim.threads > 1)}, {sim.backend}",
    }
    if shaping := training.config.shaping:
        changes = ", ".join(f"{name}={value}" for name, value in shaping.items())
        lines["Shaping"] = f"{changes} while training; returns shown are the task's own"
    if training.plan.resumed:
        lines["Resumed"] = training.plan.resumed
    for label, text in lines.items():
        console.print(f"{label:9}{text}")
    console.print()


def _list_files(training: Run, console: Console) -> None:
    outputs = training.outputs
    for path, aside in outputs.moved_aside.items():
        console.print(f"The earlier {path} is now {aside}")
    if outputs.checkpoints:
        console.print(f"Checkpoint: {outputs.checkpoints[-1]}")
    if outputs.log_dir and outputs.log_dir.exists():
        console.print(f"Log: {outputs.log_dir}")
    if outputs.policy_path in outputs.written and outputs.policy_path:
        saved = [outputs.policy_path, *training.learner.companions(outputs.policy_path)]
        console.print(f"Saved the policy to {' and '.join(map(str, saved))}")


class _ProgressDisplay(progress.Progress):
    """A bar on a terminal; elsewhere, a line for each held-out evaluation."""

    def __init__(self, training: Run, console: Console) -> None:
        super().__init__(
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            refresh_per_second=5,
            disable=not console.is_terminal,
        )
        learner = training.learner
        self._bar = self.add_task("", total=learner.iterations, completed=learner.iteration)

    def show(self, training: Run) -> None:
        learner, row = training.learner, training.history[-1]
        self.update(self._bar, completed=learner.iteration, description=_describe(row))
        if self.disable and row["iteration"] == learner.iteration:
            share = learner.iteration / learner.iterations
            self.console.print(f"{share:4.0%} {row['seconds']:6.1f} s  {_describe(row)}")


def _describe(row: dict[str, Any]) -> str:
    text = f"held-out return {row['mean_return']:.1f}"
    if "mean_gates" in row:
        text += f", {row['mean_gates']:.1f} gates"
    if row.get("lap_time"):
        text += f", lap {row['lap_time']:.2f} s"
    return text
