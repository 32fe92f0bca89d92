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

from flybots._support.checks import number, whole_number
from flybots.cli import flags, pilot, report
from flybots.episodes.recorder import record
from flybots.episodes.trajectory import Trajectory
from flybots.render.arguments import VIEWS, check_angle, check_output, time_limit

EXAMPLE = "flybots play race --gif race.gif --episodes 1 --seconds 10"
TAKES_TASK = True

EPISODES, MOST_EPISODES = 5, 100
_ENDINGS = {"gif": ".gif", "record": ".mp4", "html": ".html"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pilot.add_flags(parser)
    text = f"episodes to fly and show together [{EPISODES}; with several drones, 1]"
    add("--episodes", type=flags.whole, metavar="N", help=text)
    text = "random seed; the same seed gives the same episodes as in `flybots evaluate` [0]"
    add("--seed", type=flags.whole, default=0, metavar="N", help=text)
    add_file = functools.partial(add, nargs="?", const=True, metavar="FILE")
    add_file("--gif", help="write a GIF [flight.gif, numbered if that exists]")
    add_file("--record", help="write an MP4 video (needs the video extra)")
    add_file("--html", help="write a web page that replays offline (needs the viewer extra)")
    text = "simulation steps shown per second of playback [the control rate, which is real time]"
    add("--render-fps", type=float, metavar="N", help=text)
    text = "camera; panels shows the overview, chase and onboard views together [panels]"
    add("--view", choices=VIEWS, default="panels", help=text)
    add("--title", metavar="TEXT", help="title of the picture [the task and track]")
    add("--seconds", type=float, metavar="N", help="stop each episode after this time [no limit]")
    text = "width and height in pixels [GIF 800 450, MP4 1280 720]"
    add("--size", type=flags.whole, nargs=2, metavar=("W", "H"), help=text)
    add_view_flags(parser)
    parser.epilog = f"{pilot.CONDITIONS}\nWith no file to write, play opens the live viewer."


def add_view_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = (
        "direction from which the whole course is seen, in degrees: azimuth from x towards y, and "
        "elevation from 0 to 90 [the angle that shows the gates best]"
    )
    add("--angle", type=float, nargs=2, metavar=("AZIMUTH", "ELEVATION"), help=text)
    text = "port of the live viewer; if it is busy, the next free port is used [8080]"
    add("--port", type=flags.whole, default=8080, metavar="N", help=text)
    text = "print the live viewer's address without opening a browser"
    add("--no-browser", action="store_true", help=text)


def run(arguments: argparse.Namespace) -> int:
    from flybots.render.playlist import make_playlist
    from flybots.render.video import Video

    angle = check_angle(arguments.angle)
    choice = pilot.choose(arguments)
    pilots = choice.seat_names()
    count = EPISODES if len(pilots) == 1 else 1  # worlds of several drones take turns
    if arguments.episodes is not None:
        count = whole_number("--episodes", arguments.episodes, 1, MOST_EPISODES)
    sim = choice.simulator(count, arguments.seed)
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
    videos = [
        Video(path, arguments.view, arguments.size, None, speed, arguments.seconds)
        for path in paths
    ]

    steps = None if arguments.seconds is None else math.ceil(min(seconds / sim.dt - 1e-9, 1e9))
    flown = record(sim, choice.pilot, rivals=choice.rivals, steps=steps, lean=True)
    playlist = make_playlist(sim, flown, arguments.title, angle, pilots if choice.rivals else ())
    result: dict[str, Any] = {"episodes": _list_drones(flown)}
    console = report.console(stderr=arguments.json)
    console.print(f"{choice.describe(count)}:\n")
    console.print(report.episode_table("episode", result["episodes"]))
    console.print()
    if not videos:
        from flybots.render.browser.scene_graph import browser_view

        view = browser_view(arguments.view)
        return serve(arguments, playlist, result, speed=speed, view=view, seconds=arguments.seconds)
    for video in videos:
        video.write(playlist)
        console.print(f"Saved {video.path} ({video.path.stat().st_size / 1e6:.1f} MB)")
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


def serve(arguments: argparse.Namespace, playlist: Any, result: dict[str, Any], **how: Any) -> int:
    """Runs the live viewer until Ctrl-C."""
    from flybots.viewer import Viewer

    with Viewer(playlist, arguments.port, **how) as viewer:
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
