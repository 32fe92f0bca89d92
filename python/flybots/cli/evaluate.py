"""`flybots evaluate`."""

import argparse
import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flybots._support.checks import name_of
from flybots._support.files import check_writable
from flybots.cli import flags, optimum, pilot, report, vary
from flybots.episodes.recorder import record
from flybots.sim.options import has_course, tagged, task_name

EXAMPLE = "flybots evaluate race --policy race-generalist --track uzh"
TAKES_TASK = True

EPISODES = 1000
USUAL_PLOTS, MOST_PLOTS = 5, 100


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pilot.add_flags(parser)
    text = f"episodes to fly; a race of several drones counts as one [{EPISODES}]"
    add("--episodes", type=flags.whole, metavar="N", help=text)
    add("--seed", type=flags.whole, default=0, metavar="N", help="random seed of the episodes [0]")
    add("--vary", action="append", metavar="NAME=VALUES", help=vary.HELP)
    add("--per-episode", action="store_true", help="also list the result of each episode")
    text = "for a race, also solve for the quickest flight of an ideal drone (extra: optimum)"
    add("--optimum", action="store_true", help=text)
    text = (
        f"plot each episode, or only the first {USUAL_PLOTS} if you do not give --episodes; "
        "with --vary, plot the results against the values"
    )
    add("--plot", action="store_true", help=text)
    add("--plot-dir", metavar="DIR", help="folder for the figures; implies --plot [plots]")
    parser.epilog = (
        f"{pilot.CONDITIONS}\nFor a race, further columns show the results without residuals and, "
        "unless you give --track,\non the unseen track eval."
    )


def run(arguments: argparse.Namespace) -> int:
    choice = pilot.choose(arguments)
    episodes = EPISODES if arguments.episodes is None else arguments.episodes
    is_plotting = arguments.plot or arguments.plot_dir is not None
    folder = Path(arguments.plot_dir or "plots")
    if arguments.vary:
        return vary.run(arguments, choice, episodes, folder if is_plotting else None)

    options = choice.options()
    courses = _courses(choice, options)
    first = next(iter(courses))
    cases = dict(courses)
    without_residuals = f"{first}, no residuals"
    if has_course(choice.task) and (
        options["observation_residual"] or options["dynamics_residual"]
    ):
        off: dict[str, Any] = dict.fromkeys(tagged(choice.task, "residual_switch"), False)
        unset = dict.fromkeys(["residuals", "residual_scale"])  # if given, they would be refused
        cases = {first: {}, without_residuals: off | unset} | courses

    if is_plotting:
        check_writable(folder / "episode.png")
        if (arguments.episodes or 0) > MOST_PLOTS:
            raise ValueError(
                f"--plot draws each of --episodes, so give at most {MOST_PLOTS}; or leave "
                f"--episodes out, to measure {EPISODES:,} and draw the first {USUAL_PLOTS}"
            )
    solved = courses if arguments.optimum else {}
    optimal = {name: optimum.figures(choice.options(**solved[name])) for name in solved}
    reports = {name: choice.evaluate(arguments, episodes, **cases[name]) for name in cases}
    for name in reports if optimal else ():
        reports[name] = optimum.beside(reports[name], optimal.get(name, optimal[first]))
    for one in reports.values():
        for seat, name in zip(one.get("seats", ()), choice.seat_names(), strict=False):
            seat["policy"] = name
    plots = _plot(arguments, choice, courses, folder) if is_plotting else []

    console = report.console(stderr=arguments.json)
    if arguments.json:
        console.print(choice.describe(episodes))
        more = {
            "plots": list(map(str, plots)),
            "without_residuals": reports.get(without_residuals),
            "tracks": {name: reports[name] for name in courses} if len(courses) > 1 else None,
        }
        report.print_json(reports[first] | {key: value for key, value in more.items() if value})
        return 0
    for name in courses if arguments.per_episode else ():
        console.print(report.episode_table(name, reports[name]["per_episode"]))
        console.print()
    console.print(f"{choice.describe(episodes)}:\n")
    console.print(report.evaluation_table(reports))
    if left_out := reports[first].get("optimum_leaves_out"):
        console.print(f"\nThe optimum leaves out: {', '.join(left_out)}.")
    for name, one in reports.items():
        if "seats" in one:
            console.print(f"\nEach seat on {name}, with the places on the grid rotated:\n")
            console.print(report.seat_table(one["seats"]))
    if plots:
        console.print(f"\nSaved {', '.join(map(str, plots))}")
    return 0


def _courses(choice: pilot.Choice, options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Columns, by what each changes. Unless a track is named, a race is also shown on `eval`."""
    if not has_course(choice.task):
        return {task_name(choice.task): {}}
    courses: dict[str, dict[str, Any]] = {name_of(options["track"]): {}}
    if "track" not in choice.given:
        with contextlib.suppress(ValueError):  # the run's offset or frames may not suit that track
            choice.simulator(1, 0, track="eval")
            courses.setdefault("eval", {"track": "eval"})
    return courses


def _plot(
    arguments: argparse.Namespace,
    choice: pilot.Choice,
    courses: Mapping[str, Mapping[str, Any]],
    folder: Path,
) -> list[Path]:
    """Flies the first episodes of the evaluation again, this time keeping every step."""
    from flybots.render.episode_figure import plot_episode
    from flybots.render.playlist import default_title

    pilots = choice.seat_names() if choice.rivals else ()
    paths = []
    for name, changes in courses.items():
        sim = choice.simulator(arguments.episodes or USUAL_PLOTS, arguments.seed, **changes)
        stem = report.file_stem(f"{task_name(choice.task)}_{name}" if sim.has_gates else name)
        for n, flown in enumerate(record(sim, choice.pilot, rivals=choice.rivals, lean=True), 1):
            title = f"{default_title(sim, flown.track)}, episode {n}"
            paths.append(plot_episode(sim, flown, folder / f"{stem}_{n}.png", title, pilots=pilots))
    return paths
