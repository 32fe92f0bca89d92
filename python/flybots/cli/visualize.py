"""`flybots visualize`."""

import argparse
import importlib
from pathlib import Path

from flybots._support.seeds import Seeds
from flybots.cli import flags, report
from flybots.cli.play import add_view_flags, naming_alternatives, serve
from flybots.sim.vecsim import VecSim
from flybots.track import RANDOM, Track

EXAMPLE = "flybots visualize --track uzh --output uzh.png"
TAKES_TASK = False


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "a name from `flybots list`, a TOML file, or random [train]"
    add("--track", "--map", default="train", metavar="NAME", help=text)
    add("--output", metavar="FILE", help="figure to write: .png, .pdf or .svg [track_NAME.png]")
    add("--live", action="store_true", help="open the live viewer (needs the viewer extra)")
    add("--title", metavar="TEXT", help="title of the figure [the track's name and gate count]")
    add("--seed", type=flags.whole, default=0, metavar="N", help="seed of --track random [0]")
    add_view_flags(parser)
    parser.epilog = "With --live, a figure is written only if --output is given."


def run(arguments: argparse.Namespace) -> int:
    from flybots.render.playlist import track_playlist
    from flybots.render.track_figure import render_track

    track = _load(arguments.track, arguments.seed)
    if arguments.live:
        with naming_alternatives("--output FILE.png"):
            importlib.import_module("flybots.viewer")
    result = {"track": track.name, "gates": len(track.gates)}
    if arguments.output is not None or not arguments.live:
        default = f"track_{Path(arguments.track).stem}.png"
        path = render_track(
            track, arguments.output or default, arguments.title, angle=arguments.angle
        )
        result["file"] = str(path)
        report.console(stderr=arguments.json).print(f"Saved {path}")
    if arguments.live:
        return serve(arguments, track_playlist(track, arguments.title, arguments.angle), result)
    if arguments.json:
        report.print_json(result)
    return 0


def _load(source: str, seed: int) -> Track:
    if source != RANDOM.name:
        return Track.load(source)
    sim = VecSim("race", 1, Seeds.derive(seed).final, track=source)  # episode 1 of `play`
    sim.reset()
    return sim.get_track()
