"""`flybots visualize`."""

import argparse
import importlib
from pathlib import Path

from flybots.cli import flags, report
from flybots.cli.play import add_view_flags, naming_alternatives, serve
from flybots.seeds import Seeds
from flybots.sim.vecsim import VecSim
from flybots.track import RANDOM, Track

EXAMPLE = "flybots visualize --track uzh --output uzh.png"
TAKES_TASK = False


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--track", "--map", default="train", metavar="NAME", help="a name or a TOML file [train]")
    add("--output", metavar="FILE", help="a .png, .pdf or .svg [track_NAME.png]")
    add("--live", action="store_true", help="open it in the viewer (needs the viewer extra)")
    add("--title", metavar="TEXT", help="[the track's name]")
    add("--seed", type=flags.whole, default=0, metavar="N", help="chooses a random track [0]")
    add_view_flags(parser)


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
