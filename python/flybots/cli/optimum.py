"""`flybots optimum`, and the rows that `flybots evaluate --optimum` adds."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots._support.files import check_writable, write_atomically
from flybots.cli import flags, report
from flybots.planning.time_optimal import (
    MAX_ITERATIONS,
    OPTIONS,
    NotConvergedError,
    optimum,
)

EXAMPLE = "flybots optimum --track split-s --vehicle cpc"
TAKES_TASK = False

_NAMES = ("track", "vehicle", *OPTIONS)
_COLUMNS = "t,x,y,z,vx,vy,vz,qx,qy,qz,qw,wx,wy,wz,thrust1,thrust2,thrust3,thrust4"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_task_options(parser, "race", only=_NAMES)
    add = parser.add_argument
    add("--output", metavar="FILE", help="CSV file to write the states and rotor thrusts to")
    text = f"iterations allowed to each run of the solver [{MAX_ITERATIONS}]"
    add("--max-iterations", type=flags.whole, default=MAX_ITERATIONS, metavar="N", help=text)
    parser.epilog = (
        "By default it solves for a flying lap: at speed, from the first gate round to that gate.\n"
        "With --laps or --num-gates it solves for a race from a standing start.\n"
        "The track must be a fixed one, and not 'random'."
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.output is not None:
        check_writable(arguments.output)
    best = optimum(**flags.given(arguments, [*_NAMES, "max_iterations"]))
    result: dict[str, Any] = {"lap_time": best.lap_time, "race_time": best.race_time}
    result |= {"gate_times": best.gate_times.tolist(), "leaves_out": best.leaves_out}
    console = report.console(stderr=arguments.json)
    kind = "race" if best.lap_time is None else "flying lap"
    console.print(f"The quickest {kind} of an ideal drone takes {best.path.time[-1]:.3f} s.")
    console.print(f"The model leaves out: {', '.join(best.leaves_out)}.")
    if (depth := -best.path.position[:, 2].min()) >= 0.01:
        console.print(f"This flight dips {depth:.2f} m below the ground.")
    if arguments.output is not None:
        thrusts = np.vstack([best.thrusts, best.thrusts[-1]])
        rows = np.column_stack([best.path.time, *best.states.values(), thrusts])
        with write_atomically(arguments.output) as file:
            np.savetxt(file, rows, "%.9g", ",", header=_COLUMNS, comments="")
        result["file"] = arguments.output
        console.print(f"Saved {arguments.output}")
    if arguments.json:
        report.print_json(result)
    return 0


def figures(options: Mapping[str, Any]) -> dict[str, Any]:
    """The optimum under a race's options, as keys of its evaluation."""
    if "track" not in options:
        raise ValueError("--optimum is for a race")
    try:
        best = optimum(**{name: options[name] for name in _NAMES})
    except NotConvergedError as error:  # the evaluation is still of use
        print(f"flybots: {error}", file=sys.stderr)
        return {}
    key = "optimal_race_time" if best.lap_time is None else "optimal_lap_time"
    return {key: best.lap_time or best.race_time, "optimum_leaves_out": best.leaves_out}


def beside(evaluation: dict[str, Any], optimal: Mapping[str, Any]) -> dict[str, Any]:
    """The evaluation with `figures`, and the ratio of the two times."""
    key = "race_time" if "optimal_race_time" in optimal else "lap_time"
    flown, best = evaluation.get(key), optimal.get(f"optimal_{key}")
    return {**evaluation, **optimal, "time_over_optimum": flown / best if flown and best else None}
