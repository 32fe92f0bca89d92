"""`flybots evaluate`."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flybots.cli import flags, report
from flybots.envs.registration import make
from flybots.envs.rollout import rollout
from flybots.evaluation import evaluate, evaluation_options
from flybots.files import check_writable, shipped
from flybots.policy.pilots import Pilot, as_pilot
from flybots.seeds import Seeds
from flybots.sim.options import declared
from flybots.sim.vecsim import VecSim

EXAMPLE = "flybots evaluate race --policy race-generalist --track uzh --obs-noise"
TAKES_TASK = True

EPISODES = 1000
USUAL_PLOTS, MOST_PLOTS = 5, 100


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_policy_flag(parser, usual="policies/TASK.npz")
    add("--episodes", type=flags.whole, metavar="N", help=f"[{EPISODES}]")
    add("--seed", type=flags.whole, default=0, metavar="N", help="chooses the episodes [0]")
    add("--per-episode", action="store_true", help="also list each episode")
    add(
        "--plot",
        action="store_true",
        help=f"save a figure of each episode; without --episodes, of the first {USUAL_PLOTS}",
    )
    add("--plot-dir", metavar="DIR", help="where they go; implies --plot [plots]")
    parser.epilog = (
        "The policy hands down its vehicle, action mode, rates, observation options and track.\n"
        "A race starts at the start line with residuals off, unless told otherwise."
    )


def add_policy_flag(parser: argparse.ArgumentParser, usual: str) -> None:
    text = f"a file, a shipped policy's name, or cascaded [{usual}]"
    parser.add_argument("--policy", "--model", metavar="FILE", help=text)


def run(arguments: argparse.Namespace) -> int:
    arguments.plot |= arguments.plot_dir is not None
    arguments.plot_dir = arguments.plot_dir or "plots"
    task = arguments.task
    source = arguments.policy or _usual_policy(task)
    pilot = as_pilot(source)
    given = flags.given(arguments, [*declared(task), "threads"])
    options = VecSim(task, **evaluation_options(task, pilot, given)).options
    variants = {report.track_name(options) if task == "race" else task: given}
    if task == "race" and arguments.track is None:
        variants.setdefault("eval", given | {"track": "eval"})

    episodes = EPISODES if arguments.episodes is None else arguments.episodes
    seed, listed = arguments.seed, arguments.per_episode
    if arguments.plot:
        check_writable(Path(arguments.plot_dir, f"{task}_1.png"))
        if (arguments.episodes or 0) > MOST_PLOTS:
            raise ValueError(
                f"--plot draws each of --episodes, so give at most {MOST_PLOTS}; or leave "
                f"--episodes out, to measure {EPISODES:,} and draw the first {USUAL_PLOTS}"
            )
    reports = {
        name: evaluate(task, pilot, episodes, seed, per_episode=listed, **changes)
        for name, changes in variants.items()
    }
    plots = _plot(arguments, pilot, variants) if arguments.plot else []
    if arguments.json:
        first = next(iter(reports.values()))
        first = first | ({"plots": list(map(str, plots))} if plots else {})
        report.print_json(first | ({"tracks": reports} if len(reports) > 1 else {}))
        return 0

    console = report.console()
    for name, result in reports.items():
        if listed:
            console.print(report.episode_table(name, result["per_episode"]))
            console.print()
    console.print(
        f"{source} on {episodes:,} episodes{report.describe_conditions(task, options)}:\n"
    )
    console.print(report.evaluation_table(reports))
    if plots:
        console.print(f"\nSaved {', '.join(map(str, plots))}")
    return 0


def _plot(
    arguments: argparse.Namespace, pilot: Pilot, variants: Mapping[str, Mapping[str, Any]]
) -> list[Path]:
    """Flies the first episodes of the evaluation again, this time keeping every step."""
    from flybots.render.plots import plot_episode
    from flybots.render.scene import default_title

    task, first_seed = arguments.task, Seeds.derive(arguments.seed).final
    paths = []
    for name, changes in variants.items():
        env = make(task, **evaluation_options(task, pilot, changes))
        # A track's name is the user's text, and must not lead to another folder.
        stem = f"race_{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60]}" if task == "race" else task
        for n in range(1, (arguments.episodes or USUAL_PLOTS) + 1):
            flown = rollout(env, pilot, first_seed + n - 1)
            title = f"{default_title(task, flown.track)}, episode {n}"
            paths.append(
                plot_episode(env, flown, Path(arguments.plot_dir, f"{stem}_{n}.png"), title)
            )
    return paths


def _usual_policy(task: str) -> Path:
    path = Path("policies", f"{task}.npz")
    if not path.exists():
        other = f", or --policy {task} for the shipped one" * (task in shipped("policies"))
        raise FileNotFoundError(
            f"there is no {path}: run `flybots train {task}` first, or give --policy FILE{other}"
        )
    return path
