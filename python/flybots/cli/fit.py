"""`flybots fit`."""

import argparse
import shlex
import sys
from pathlib import Path

from flybots._support.checks import counted
from flybots._support.tables import to_number
from flybots.cli import report
from flybots.fit import fit_logs
from flybots.fit.columns import QUANTITIES
from flybots.fit.flight_log import CLEARANCE, MAX_GAP
from flybots.fit.initial_vehicle import NEEDED
from flybots.fit.kinematics import FRAMES
from flybots.fit.report_tables import printable, sections
from flybots.fit.result import FILES, check_folder

EXAMPLE = "flybots fit logs/*.csv --vehicle racer --output fitted"
TAKES_TASK = False


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "flybots fit LOG... (--vehicle NAME | --mass KG --diagonal M) [flags]"
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="flight logs: CSV, PX4 (.ulg) or ArduPilot (.bin)")
    add(
        "--vehicle",
        metavar="NAME",
        help="the preset or TOML file to start from [a typical drone of this mass and diagonal]",
    )
    add("--mass", type=float, metavar="KG", help="take-off mass [the vehicle's]")
    add(
        "--diagonal",
        type=float,
        metavar="M",
        help="distance between opposite motors; needed if there is no --vehicle",
    )
    add("--output", default="fitted", metavar="DIR", help=f"folder for {', '.join(FILES)} [fitted]")
    add(
        "--columns",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=COLUMN",
        help="read a signal from another column, times an optional factor, as in px=x "
        "'t=timestamp*1e-6'; ax= ignores the signal ax",
    )
    add(
        "--test",
        nargs="+",
        action="extend",
        default=[],
        metavar="LOG",
        help="held-out logs to measure the errors on [cross-validation over the LOGs]",
    )
    add(
        "--clearance",
        type=float,
        default=CLEARANCE,
        metavar="M",
        help=f"drop samples within this distance of a take-off or landing spot [{CLEARANCE}]",
    )
    add(
        "--max-gap",
        type=float,
        default=MAX_GAP,
        metavar="S",
        help=f"split a flight where two samples are further apart than this [{MAX_GAP}]",
    )
    add(
        "--frame",
        choices=FRAMES,
        default="enu",
        help="a CSV's axes; ned is north-east-down, with a forward-right-down body [enu]",
    )
    parser.epilog = (
        "CSV columns, in SI units, with world z up and body axes forward, left, up:\n"
        + "".join(f"  {k.replace('_', ' '):22}{' '.join(v)}\n" for k, v in QUANTITIES.items())
        + "\nEvery CSV needs the time, the position, and a quaternion or angles. Velocity,\n"
        "body rates and specific force are derived if absent. The other columns decide\n"
        "what is fitted:\n"
        "  rotor speeds or commands   thrust, drag and the residual force\n"
        "  commands                   thrust curve, motor lag and delay\n"
        "  all three estimates        the errors of the onboard state estimate\n"
        "Commands are from 0 to 1, or pulses of 1,000 to 2,000 microseconds."
    )


def run(arguments: argparse.Namespace) -> int:
    paths = check_folder(arguments.output)
    numbers = {name: getattr(arguments, name) for name in NEEDED}
    if arguments.vehicle is None and sys.stdin.isatty():
        numbers |= {name: _ask(name) for name, value in numbers.items() if value is None}
    result = fit_logs(
        arguments.logs,
        arguments.vehicle,
        **numbers,
        columns=_mapping(arguments.columns),
        test_logs=arguments.test,
        clearance=arguments.clearance,
        max_gap=arguments.max_gap,
        frame=arguments.frame,
    )
    moved = result.save(arguments.output)
    summary = result.summary()

    console = report.console(stderr=arguments.json)
    for note in result.notes:
        report.console(stderr=True).print(printable(note))
    report.print_moved(console, moved)
    if arguments.json:
        report.print_json(summary | {"files": paths})
        return 0

    count, seconds = len(result.seconds), sum(result.seconds.values())
    console.print(f"Fitted to {seconds:.0f} s in the air, from {counted(count, 'log')}.")
    for title, headers, rows in sections(summary):
        table = report.plain_table(*headers, numbers=True)
        for row in rows:
            table.add_row(*row)
        console.print(f"\n{title}\n")
        console.print(table)
    vehicle, residuals = (shlex.quote(str(path)) for path in paths[:2])
    console.print(f"\nWrote {', '.join(FILES)} to {Path(arguments.output)}. To fine-tune a policy:")
    delay = f" --action-delay {result.delay:g}" if result.delay else ""
    console.print(
        f"  flybots train TASK --resume POLICY --vehicle {vehicle} --residuals {residuals}{delay}"
    )
    return 0


def _ask(name: str) -> float | None:
    """On standard error, as the output may be JSON. None if the user has no answer."""
    print(f"With no --vehicle, give {NEEDED[name]}: ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip()
    if answer and (to_number(answer) is None):
        raise ValueError(f"{name} must be a plain number; got {answer!r}")
    return to_number(answer)


def _mapping(pairs: list[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs:
        name, equals, column = pair.partition("=")
        if not equals or name in mapping:
            raise ValueError(f"--columns takes NAME=COLUMN, once for each name; got {pair!r}")
        mapping[name] = column
    return mapping
