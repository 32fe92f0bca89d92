"""`flybots evaluate`."""

import argparse
import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flybots.cli import flags, pilot, report
from flybots.episodes.evaluation import evaluate
from flybots.episodes.recorder import record
from flybots.files import check_writable
from flybots.seeds import Seeds
from flybots.sim.options import resolve_options, task_name
from flybots.sim.vecsim import VecSim

EXAMPLE = "flybots evaluate race --policy race-generalist --track uzh --obs-noise"
TAKES_TASK = True

EPISODES = 1000
USUAL_PLOTS, MOST_PLOTS = 5, 100


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pilot.add_flags(parser)
    add("--episodes", type=flags.whole, metavar="N", help=f"of several drones, races [{EPISODES}]")
    add("--seed", type=flags.whole, default=0, metavar="N", help="chooses the episodes [0]")
    add("--per-episode", action="store_true", help="also list each episode")
    add(
        "--plot",
        action="store_true",
        help=f"save a figure of each episode; without --episodes, of the first {USUAL_PLOTS}",
    )
    add("--plot-dir", metavar="DIR", help="where they go; implies --plot [plots]")
    parser.epilog = pilot.CONDITIONS


def run(arguments: argparse.Namespace) -> int:
    choice = pilot.choose(arguments)
    courses = _courses(choice)
    first = next(iter(courses))
    cases = dict(courses)
    with_residuals = f"{first}, residuals on"
    if _loses_residuals(choice):
        cases = {first: {}, with_residuals: {"obs_noise": True}} | courses

    episodes = EPISODES if arguments.episodes is None else arguments.episodes
    is_plotting = arguments.plot or arguments.plot_dir is not None
    folder = Path(arguments.plot_dir or "plots")
    if is_plotting:
        check_writable(folder / "episode.png")
        if (arguments.episodes or 0) > MOST_PLOTS:
            raise ValueError(
                f"--plot draws each of --episodes, so give at most {MOST_PLOTS}; or leave "
                f"--episodes out, to measure {EPISODES:,} and draw the first {USUAL_PLOTS}"
            )
    how = {"per_episode": arguments.per_episode, "transfer": choice.transfer, **choice.given}
    how["rivals"] = choice.rivals
    reports = {
        name: evaluate(choice.task, choice.pilot, episodes, arguments.seed, **how | changes)
        for name, changes in cases.items()
    }
    for one in reports.values():
        for seat, name in zip(one.get("seats", ()), choice.seat_names(), strict=False):
            seat["policy"] = name
    plots = _plot(arguments, choice, courses, folder) if is_plotting else []

    console = report.console(stderr=arguments.json)
    if arguments.json:
        console.print(choice.describe(episodes))
        more = {
            "plots": list(map(str, plots)),
            "with_residuals": reports.get(with_residuals),
            "tracks": {name: reports[name] for name in courses} if len(courses) > 1 else None,
        }
        report.print_json(reports[first] | {key: value for key, value in more.items() if value})
        return 0
    for name in courses if arguments.per_episode else ():
        console.print(report.episode_table(name, reports[name]["per_episode"]))
        console.print()
    console.print(f"{choice.describe(episodes)}:\n")
    console.print(report.evaluation_table(reports))
    for name, one in reports.items():
        if "seats" in one:
            console.print(f"\nEach seat on {name}, with the places on the grid rotated:\n")
            console.print(report.seat_table(one["seats"]))
    if plots:
        console.print(f"\nSaved {', '.join(map(str, plots))}")
    return 0


def _courses(choice: pilot.Choice) -> dict[str, dict[str, Any]]:
    """Columns, by what each changes. Unless a track is named, a race is also shown on `eval`."""
    options = VecSim(choice.task, **choice.options()).options
    if "track" not in options:
        return {task_name(choice.task): {}}
    courses: dict[str, dict[str, Any]] = {report.track_name(options): {}}
    if "track" not in choice.given:
        with contextlib.suppress(ValueError):  # the run's offset or frames may not suit that track
            VecSim(choice.task, **choice.options(track="eval"))
            courses.setdefault("eval", {"track": "eval"})
    return courses


def _loses_residuals(choice: pilot.Choice) -> bool:
    """Whether its run had the task's default residuals, which evaluation leaves off."""
    trained = getattr(choice.pilot, "options", {})
    usual = trained.get("obs_noise", resolve_options(choice.task, {})["obs_noise"])
    return usual and "obs_noise" not in choice.given and choice.options().get("obs_noise") is False


def _plot(
    arguments: argparse.Namespace,
    choice: pilot.Choice,
    courses: Mapping[str, Mapping[str, Any]],
    folder: Path,
) -> list[Path]:
    """Flies the first episodes of the evaluation again, this time keeping every step."""
    from flybots.render.plots import plot_episode
    from flybots.render.show import default_title

    count, seed = arguments.episodes or USUAL_PLOTS, Seeds.derive(arguments.seed).final
    pilots = choice.seat_names() if choice.rivals else ()
    paths = []
    for name, changes in courses.items():
        sim = VecSim(choice.task, count, seed, **choice.options(**changes))
        stem = f"{task_name(choice.task)}_{name}" if "track" in sim.options else name
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", stem)[:80]  # a name must not lead to another folder
        for n, flown in enumerate(record(sim, choice.pilot, rivals=choice.rivals, lean=True), 1):
            title = f"{default_title(sim, flown.track)}, episode {n}"
            paths.append(plot_episode(sim, flown, folder / f"{stem}_{n}.png", title, pilots=pilots))
    return paths
