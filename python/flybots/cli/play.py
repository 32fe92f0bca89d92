"""`flybots play`."""

import argparse
import contextlib
import functools
import importlib
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flybots.checks import number, whole_number
from flybots.cli import flags, pilot, report
from flybots.episodes.recorder import record
from flybots.episodes.trajectory import Trajectory
from flybots.render.output import VIEWS, check_angle, check_output, time_limit
from flybots.seeds import Seeds
from flybots.sim.vecsim import VecSim

EXAMPLE = "flybots play race --gif race.gif --episodes 1 --seconds 10"
TAKES_TASK = True

EPISODES, MOST_EPISODES = 5, 100
_ENDINGS = {"gif": ".gif", "record": ".mp4", "html": ".html"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pilot.add_flags(parser)
    add("--episodes", type=flags.whole, metavar="N", help=f"[{EPISODES}; 1 with --drones]")
    add("--seed", type=flags.whole, default=0, metavar="N", help="as for evaluate [0]")
    add_file = functools.partial(add, nargs="?", const=True, metavar="FILE")
    add_file("--gif", help="write a GIF [a new flight.gif]")
    add_file("--record", help="write an MP4 (needs the video extra)")
    add_file("--html", help="write a page that replays offline (needs the viewer extra)")
    add("--render-fps", type=float, metavar="N", help="steps shown in a second [real time]")
    add(
        "--view",
        choices=VIEWS,
        default="panels",
        help="[panels: overview, chase and onboard at once]",
    )
    add("--title", metavar="TEXT", help="[the task and track]")
    add("--seconds", type=float, metavar="N", help="fly only the start of each flight [all]")
    add("--size", type=flags.whole, nargs=2, metavar=("W", "H"), help="[GIF 800 450, MP4 1280 720]")
    add_view_flags(parser)
    parser.epilog = f"{pilot.CONDITIONS}\nWith no file to write, it opens the live viewer."


def add_view_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--angle",
        type=float,
        nargs=2,
        metavar=("AZIMUTH", "ELEVATION"),
        help="the overview camera's side and height, in degrees from x towards y and up [clearest]",
    )
    add("--port", type=flags.whole, default=8080, metavar="N", help="or the next free one [8080]")
    add("--no-browser", action="store_true", help="only print the viewer's address")


def run(arguments: argparse.Namespace) -> int:
    from flybots.render.film import Film
    from flybots.render.show import make_show

    angle = check_angle(arguments.angle)
    choice = pilot.choose(arguments)
    pilots = choice.seat_names()
    count = EPISODES if len(pilots) == 1 else 1  # worlds of several drones take turns
    if arguments.episodes is not None:
        count = whole_number("--episodes", arguments.episodes, 1, MOST_EPISODES)
    sim = VecSim(choice.task, count, Seeds.derive(arguments.seed).final, **choice.options())
    seconds = time_limit(arguments.seconds)
    speed = 1.0
    if arguments.render_fps is not None:
        speed = number("--render-fps", arguments.render_fps, 1, 10_000) * sim.dt

    outputs = flags.given(arguments, _ENDINGS)
    paths = [
        check_output(_unused_name(_ENDINGS[name]) if path is True else path, [_ENDINGS[name]])
        for name, path in outputs.items()
    ]
    with naming_alternatives("--gif FILE.gif, and with the video extra --record FILE.mp4"):
        if not outputs or "html" in outputs:
            importlib.import_module("flybots.viewer")
    films = [
        Film.plan(path, arguments.view, arguments.size, None, speed, arguments.seconds)
        for path in paths
    ]

    steps = None if arguments.seconds is None else math.ceil(min(seconds / sim.dt - 1e-9, 1e9))
    flown = record(sim, choice.pilot, rivals=choice.rivals, steps=steps, lean=True)
    show = make_show(sim, flown, arguments.title, angle, pilots if choice.rivals else ())
    result: dict[str, Any] = {"episodes": _list_drones(flown)}
    console = report.console(stderr=arguments.json)
    console.print(f"{choice.describe(count)}:\n")
    console.print(report.episode_table("episode", result["episodes"]))
    console.print()
    if not films:
        from flybots.render.browser.stage import browser_view

        view = browser_view(arguments.view)
        return serve(arguments, show, result, speed=speed, view=view, seconds=arguments.seconds)
    for film in films:
        film.write(show)
        console.print(f"Saved {film.path} ({film.path.stat().st_size / 1e6:.1f} MB)")
    if arguments.json:
        report.print_json(result | {"files": list(map(str, paths))})
    return 0


def _unused_name(ending: str) -> str:
    names = (f"flight{f'-{count}' if count > 1 else ''}{ending}" for count in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


@contextlib.contextmanager
def naming_alternatives(alternatives: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}\nWithout it you can use {alternatives}") from error


def serve(arguments: argparse.Namespace, show: Any, result: dict[str, Any], **how: Any) -> int:
    """Runs the live viewer until Ctrl-C."""
    from flybots.viewer import Viewer

    with Viewer(show, arguments.port, **how) as viewer:
        if arguments.json:
            report.print_json(result | {"url": viewer.url})
        report.console(stderr=arguments.json).print(f"Watch at {viewer.url} (Ctrl-C stops)")
        print(end="", flush=True)  # a script that reads the address through a pipe needs it now
        viewer.run(browser=not arguments.no_browser)
    return 0


def _list_drones(worlds: list[Trajectory]) -> list[dict[str, Any]]:
    """With the keys of `evaluate --per-episode`."""
    rows = []
    for world, first in enumerate(worlds):
        for seat, flown in enumerate([first, *first.rivals]):
            where = {"world": world, "seat": seat} if first.rivals else {}
            rank = {} if first.ranks is None else {"rank": int(first.ranks[-1, seat])}
            rows.append(where | rank | _summarise(flown))
    return rows


def _summarise(flown: Trajectory) -> dict[str, Any]:
    race = {"gates_passed": int(flown.task_state["gates_passed"][-1])} if flown.track else {}
    return {
        "return": flown.total_reward,
        "length": len(flown.rewards),
        "reason": flown.reason,
        "final_position": flown.position[-1].tolist(),
        **race,
    }
