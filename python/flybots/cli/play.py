"""`flybots play`."""

import argparse
import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from flybots.checks import number, whole_number
from flybots.cli import flags, pilot, report
from flybots.envs.registration import make
from flybots.envs.rollout import rollout
from flybots.render.output import VIEWS, check_angle, check_output
from flybots.seeds import Seeds
from flybots.trajectory import Trajectory

EXAMPLE = "flybots play race --gif race.gif --episodes 1 --seconds 10"
TAKES_TASK = True

MOST_EPISODES = 100
_ENDINGS = {"gif": ".gif", "record": ".mp4", "html": ".html"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pilot.add_flags(parser)
    add("--episodes", type=flags.whole, default=5, metavar="N", help="[5]")
    add("--seed", type=flags.whole, default=0, metavar="N", help="as for evaluate [0]")
    add("--gif", metavar="FILE", help="write a GIF")
    add("--record", metavar="FILE", help="write an MP4 (needs the video extra)")
    add("--html", metavar="FILE", help="write a page that replays offline (needs the viewer extra)")
    add("--render-fps", type=float, metavar="N", help="steps shown in a second [real time]")
    add(
        "--view",
        choices=VIEWS,
        default="panels",
        help="[panels: overview, chase and onboard at once]",
    )
    add("--title", metavar="TEXT", help="[the task and track]")
    add("--seconds", type=float, metavar="N", help="show only the start of each flight [all]")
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

    count = whole_number("--episodes", arguments.episodes, 1, MOST_EPISODES)
    angle = check_angle(arguments.angle)
    choice = pilot.choose(arguments)
    env = make(choice.task, **choice.options())
    speed = 1.0
    if arguments.render_fps is not None:
        speed = number("--render-fps", arguments.render_fps, 1, 10_000) * env.sim.dt

    outputs = flags.given(arguments, _ENDINGS)
    paths = [check_output(path, [_ENDINGS[name]]) for name, path in outputs.items()]
    with naming_alternatives("--gif FILE.gif, and with the video extra --record FILE.mp4"):
        if not outputs or "html" in outputs:
            importlib.import_module("flybots.viewer")
    films = [
        Film.plan(path, arguments.view, arguments.size, None, speed, arguments.seconds)
        for path in paths
    ]

    first_seed = Seeds.derive(arguments.seed).final
    flown = [
        rollout(env, choice.pilot, first_seed + n, transfer=choice.transfer) for n in range(count)
    ]
    show = make_show(env, flown, arguments.title, angle)
    result: dict[str, Any] = {"episodes": [_summarise(one) for one in flown]}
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


def _summarise(flown: Trajectory) -> dict[str, Any]:
    race = {"gates_passed": int(flown.task_state["gates_passed"][-1])} if flown.track else {}
    return {
        "return": flown.total_reward,
        "length": len(flown.rewards),
        "reason": flown.reason,
        "final_position": flown.position[-1].tolist(),
        **race,
    }
