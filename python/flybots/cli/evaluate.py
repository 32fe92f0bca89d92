"""`flybots evaluate`."""

import argparse
from pathlib import Path

from flybots.cli import flags, report
from flybots.evaluation import as_pilot, evaluate, evaluation_options
from flybots.files import shipped
from flybots.sim.options import declared
from flybots.sim.vecsim import VecSim

EXAMPLE = "flybots evaluate race --policy race-generalist --track uzh --obs-noise"
TAKES_TASK = True


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--policy",
        "--model",
        metavar="FILE",
        help="a file, a shipped policy's name, or cascaded [policies/TASK.npz]",
    )
    add("--episodes", type=flags.whole, default=1000, metavar="N", help="[1000]")
    add("--seed", type=flags.whole, default=0, metavar="N", help="chooses the episodes [0]")
    add("--per-episode", action="store_true", help="also list each episode")
    parser.epilog = (
        "The policy hands down its vehicle, action mode, rates, observation options and track.\n"
        "A race starts at the start line with residuals off, unless told otherwise."
    )


def run(arguments: argparse.Namespace) -> int:
    task = arguments.task
    source = arguments.policy or _usual_policy(task)
    pilot = as_pilot(source)
    given = flags.given(arguments, [*declared(task), "threads"])
    options = VecSim(task, **evaluation_options(task, pilot, given)).options
    variants = {report.track_name(options) if task == "race" else task: given}
    if task == "race" and arguments.track is None:
        variants.setdefault("eval", given | {"track": "eval"})

    episodes, seed, listed = arguments.episodes, arguments.seed, arguments.per_episode
    reports = {
        name: evaluate(task, pilot, episodes, seed, per_episode=listed, **changes)
        for name, changes in variants.items()
    }
    if arguments.json:
        first = next(iter(reports.values()))
        report.print_json(first | ({"tracks": reports} if len(reports) > 1 else {}))
        return 0

    console = report.console()
    for name, result in reports.items():
        if listed:
            console.print(report.episode_table(name, result["per_episode"]))
            console.print()
    console.print(f"{source} on {episodes:,} episodes{report.describe_conditions(options)}:\n")
    console.print(report.evaluation_table(reports))
    return 0


def _usual_policy(task: str) -> Path:
    path = Path("policies", f"{task}.npz")
    if not path.exists():
        other = f", or --policy {task} for the shipped one" * (task in shipped("policies"))
        raise FileNotFoundError(
            f"there is no {path}: run `flybots train {task}` first, or give --policy FILE{other}"
        )
    return path
