"""`flybots train`."""

import argparse
import contextlib
import dataclasses
import shlex
from typing import Any

from rich import progress
from rich.console import Console

from flybots import render
from flybots._support.checks import counted, name_of, whole_number
from flybots.cli import flags, report
from flybots.cli.verdict import explain_failure
from flybots.episodes.evaluation import MAX_EPISODES
from flybots.learn.recipes.catalogue import RECIPE_NAMES
from flybots.learn.selection import is_solved
from flybots.learn.settings import SEARCHES, SETTINGS, budget
from flybots.learn.training.interrupts import signals_as_exceptions
from flybots.learn.training.outputs import CURVE, Places
from flybots.learn.training.plan import AUTO, make_plan
from flybots.learn.training.trainer import Run
from flybots.sim.options import as_task, declared, task_name

EXAMPLE = "flybots train race --track uzh --seed 1"
TAKES_TASK = True

_FOLDERS = {"checkpoint_dir": "checkpoints", "log_dir": "logs", "best_model_dir": "best_model"}
_CHOICES = {
    "time": "fastest of those that succeed most often",
    "return": "best by return of those that succeed often enough",
    "recency": "latest of those that succeed often enough",
    "progress": "best on the held-out episodes",
    "last": "last",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", metavar="FILE", help="where to save the policy [policies/TASK.npz]")
    text = f"a tuned set of learner settings and task options: {', '.join(RECIPE_NAMES)}"
    add("--recipe", choices=RECIPE_NAMES, metavar="NAME", help=text)
    text = "a checkpoint, a folder of them, a policy or an SB3 .zip to start from; "
    text += "'auto' continues from this same command's last checkpoint, if there is one"
    add("--resume", metavar="FILE", help=text)
    flags.add_vec_normalize(parser)
    for name, folder in _FOLDERS.items():
        text = f"folder for the {folder.replace('_', ' ')} [{folder}; ars and cem write none]"
        add(flags.flag(name), metavar="DIR", help=text)
    text = "episodes in the final evaluation [1000]"
    add("--eval-episodes", type=flags.whole, default=1000, metavar="N", help=text)
    flags.add_learner_settings(parser)


@signals_as_exceptions()
def run(arguments: argparse.Namespace) -> int:
    episodes = whole_number("--eval-episodes", arguments.eval_episodes, 1, MAX_EPISODES)
    training = _set_up(arguments)
    name, outputs = task_name(training.task), training.outputs

    console = report.console(stderr=arguments.json)
    _introduce(training, console)
    try:
        with _ProgressDisplay(training, console) as display:
            training.on_pretraining = display.show_pretraining
            result = training.finish(display.show)
    except BaseException:
        # Rich goes quiet when its reader has left.
        _say_how_to_go_on(training, arguments, report.console(arguments.json or console.quiet))
        raise

    evaluation = training.final_evaluation(episodes)
    solved = is_solved(evaluation, training.config.target_success)
    conditions = report.describe_conditions(training.task, training.evaluation_options)
    if training.was_finished:
        console.print("This run has finished, and there is nothing to do.")
        console.print(f"Its policy is in {result.path}")
    console.print(f"\nTrained for {result.steps:,} steps in {result.seconds:.1f} s.")
    console.print(_describe_choice(training))
    console.print(f"On {episodes:,} held-out episodes{conditions}:\n")
    console.print(report.evaluation_table({name: evaluation}))
    console.print()
    if result.path and not (training.was_finished and result.path.with_suffix(CURVE).exists()):
        with outputs.forgiving("the learning curve"):
            curve = render.save_learning_curve(result.history, result.path)
            console.print(f"Learning curve: {curve}")
    _list_files(training, console)
    if solved is False:
        console.print(f"\n{explain_failure(training, evaluation)}")
    if arguments.json:
        report.print_json(
            {
                "task": name,
                "policy": str(result.path),
                "solved": solved,
                "steps": result.steps,
                "seconds": result.seconds,
                "best_return": result.best_return,
                "best_steps": result.best_steps,
                **evaluation,
                "config": dataclasses.asdict(result.config),
            }
        )
    return 0


def _set_up(arguments: argparse.Namespace) -> Run:
    task = as_task(arguments.task)
    names = [name for name in (*SETTINGS, *declared(task), "threads") if name != "shaping"]
    given = Places(arguments.output, **flags.given(arguments, _FOLDERS)).given()
    checkpoints = _FOLDERS["checkpoint_dir"]
    usual = {"save_path": f"policies/{task_name(task)}.npz", "rescue_dir": checkpoints}
    if arguments.resume == AUTO:
        given = usual | {"checkpoint_dir": checkpoints} | given
    keywords = flags.given(arguments, names)
    plan = make_plan(
        task,
        None,
        arguments.recipe,
        arguments.resume,
        keywords,
        Places(**given),
        arguments.vec_normalize,
    )

    if plan.config.optimizer not in SEARCHES:  # whose runs are short
        usual |= _FOLDERS
    if plan.checkpoint and not plan.requeued:
        earlier = plan.checkpoint.record.places
        usual |= {"checkpoint_dir": checkpoints}
        usual |= {name: str(earlier[name]) for name in Places._fields if name in earlier}
    return Run(plan, Places(**usual | given))


def _say_how_to_go_on(training: Run, arguments: argparse.Namespace, console: Console) -> None:
    learner, checkpoint = training.learner, training.outputs.last_checkpoint
    if learner.iteration:
        total = counted(learner.iterations, "iteration")
        console.print(f"Interrupted after {learner.iteration:,} of {total}.")
    elif checkpoint:
        console.print(f"Interrupted while training the {learner.pretraining_name}.")
    else:
        console.print("Interrupted before the first iteration, so nothing is saved.")
    _list_files(training, console)
    if checkpoint and arguments.resume == AUTO:
        console.print("The same command goes on from there.")
    elif checkpoint:
        words = ["flybots", "train", arguments.task, "--resume", str(checkpoint)]
        console.print(f"To go on: {shlex.join(words)}")


def _introduce(training: Run, console: Console) -> None:
    learner, policy, options = training.learner, training.best, training.plan.task_options
    sim = learner.sim
    task = f"{task_name(training.task)}, flying {sim.vehicle.name} by {options['action_mode']}"
    if sim.has_gates:
        gates = f" (first {counted(options['num_gates'], 'gate')})" if options["num_gates"] else ""
        task += f" on the track {name_of(options['track'])}{gates}"
    layers = " -> ".join(map(str, policy.sizes))
    lines = {
        "Task": task,
        "Method": f"{learner.method}; seed {training.config.seed}",
        "Policy": f"{'MLP' if policy.hidden_sizes else 'linear'} {layers}, "
        f"{policy.parameter_count:,} parameters",
        "Budget": budget(training.config, sim.drones).text,
        "Machine": f"{counted(sim.threads, 'thread')}, {sim.backend}",
        "Output": str(training.outputs.policy_path),
    }
    if training.pretraining:
        first = counted(len(training.pretraining), learner.pretraining_name)
        lines["Budget"] += f"; and first {first}"
    if derived := training.plan.derived:
        lines["Options"] = ", ".join(f"{name}={value}" for name, value in derived.items())
        lines["Options"] += ", for this course and these conditions"
    if shaping := training.config.shaping:
        changes = ", ".join(f"{name}={value}" for name, value in shaping.items())
        lines["Shaping"] = f"{changes} while training; returns shown are the task's own"
    if training.plan.resumed:
        lines["Resumed"] = training.plan.resumed
    for label, text in lines.items():
        console.print(f"{label:9}{text}")
    console.print()


def _describe_choice(training: Run) -> str:
    row = training.best_row
    if row is training.history[0]:
        return (
            f"Kept the starting policy, unchanged (step {row['steps']:,}): no later one was better "
            "on the held-out episodes. --keep last saves the last one."
        )
    return f"Kept the policy of step {row['steps']:,}, the {_CHOICES[training.criterion]}."


def _list_files(training: Run, console: Console) -> None:
    outputs = training.outputs
    report.print_moved(console, outputs.moved_aside)
    if outputs.last_checkpoint:
        console.print(f"Checkpoint: {outputs.last_checkpoint}")
    if outputs.log_dir and outputs.log_dir.exists():
        console.print(f"Log: {outputs.log_dir}")
    if outputs.policy_path and (saved := outputs.saved.get(outputs.policy_path)):
        files = " and ".join(map(str, map(saved.with_suffix, training.learner.suffixes)))
        console.print(f"Saved the policy to {files}")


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

    def show_pretraining(self, name: str, row: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):
            self.console.print(f"{name.capitalize()}: {_describe(row)}")

    def show(self, training: Run) -> None:
        learner, row = training.learner, training.history[-1]
        done, total = learner.iteration, learner.iterations
        self.update(self._bar, completed=done, total=total, description=_describe(row))
        if self.disable and row["iteration"] == learner.iteration:
            share = learner.iteration / learner.round_length
            with contextlib.suppress(OSError):  # such as of output to a full disk
                self.console.print(f"{share:4.0%} {row['seconds']:6.1f} s  {_describe(row)}")


def _describe(row: dict[str, Any]) -> str:
    text = f"held-out return {row['mean_return']:.1f}"
    if "pct_success" in row:
        text += f", {row['pct_success']:.0f}% success"
    if "mean_gates" in row:
        text += f", {row['mean_gates']:.1f} gates"
    if row.get("lap_time"):
        text += f", lap {row['lap_time']:.2f} s"
    if row.get("race_time"):
        text += f", race {row['race_time']:.2f} s"
    return text
