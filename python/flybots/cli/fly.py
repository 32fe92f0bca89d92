"""`flybots fly`."""

import argparse
import traceback

from rich.live import Live
from rich.text import Text

from flybots._flying.mission import CONDITIONS, PLACES, spell_point
from flybots._flying.session import FlightResult, Status, run_session
from flybots._support.checks import counted
from flybots.cli import flags, report
from flybots.sim.options import built_in_tasks, declared

EXAMPLE = (
    "flybots fly race-fpv\n"
    "  flybots fly policies/race.npz --link msp:///dev/ttyUSB0 --pose udp://:5005 --check"
)
TAKES_TASK = False
SETTINGS = ("arm", "check", "log", "seconds", "bounds", "lockstep", "seed")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "flybots fly POLICY [flags]"
    add = parser.add_argument
    add("policy", metavar="POLICY", help="a policy file, or a shipped policy's name")
    add(
        "--link",
        default="sim",
        help="sim for a rehearsal; msp://PORT or msp+tcp://HOST:PORT for Betaflight; or a "
        "Crazyflie's radio://... [sim]",
    )
    add(
        "--pose",
        metavar="SOURCE",
        help="udp://:PORT for lines of `t x y z qx qy qz qw`, or a motion-capture system and its "
        "rigid body, such as vicon://HOST/BODY",
    )
    text = "with the propellers off, verify the link, the settings, the delay and the pose's axes"
    add("--check", action="store_true", help=text)
    add("--arm", action="store_true", help="let a real link spin the motors")
    add(
        "--bounds",
        type=float,
        nargs=6,
        metavar=("X", "Y", "Z") * 2,
        help="the lowest and the highest corner of the space to fly in, m [the track's]",
    )
    text = "how long the policy flies at most; 0 only takes off and lands [to its finish]"
    add("--seconds", type=float, metavar="S", help=text)
    add("--log", metavar="FILE", help="write the flight as a CSV for `flybots fit`")
    add("--seed", type=flags.whole, default=0, metavar="N", help="draws a rehearsal's drone [0]")
    text = "keep time by the poses' stamps, for a simulator that waits for each command"
    add("--lockstep", action="store_true", help=text)
    for title, names in [
        ("where to fly; the default is the policy's own, and a race has one lap", PLACES),
        ("a rehearsal's drone and air; the default is as in the policy's training", CONDITIONS),
    ]:
        group = parser.add_argument_group(title)
        options = {k: v for task in built_in_tasks() for k, v in declared(task).items()}
        for name in names:
            flags.add_option(group, options[name], shows_default=False)


def run(arguments: argparse.Namespace) -> int:
    console, latest = report.console(stderr=arguments.json), list[Status]()

    def watch(status: Status) -> None:
        latest[:] = [status]

    # The line is drawn by a thread of its own, so a stalled terminal cannot stall the flight.
    with Live(console=console, get_renderable=lambda: _line(latest), transient=True):
        given = flags.given(arguments, [*SETTINGS, *PLACES, *CONDITIONS])
        result = run_session(arguments.policy, arguments.link, arguments.pose, watch=watch, **given)

    if isinstance(result.error, Exception) and not isinstance(result.error, OSError):
        traceback.print_exception(result.error)  # it is a fault of ours
    if arguments.json:
        summary = {k: v for k, v in vars(result).items() if k not in ("figures", "error")}
        report.print_json(summary | result.figures | {"link": arguments.link, "log": arguments.log})
    else:
        console.print("\n".join(_describe(result, arguments)))
    if result.error and not isinstance(result.error, Exception):
        raise result.error
    return int(result.outcome not in ("landed", "passed"))


def _line(latest: list[Status]) -> Text:
    for status in latest:
        gate = f"  gate {status.gate}" if status.gate else ""
        pose = f"pose age {1000 * status.pose_age:3.0f} ms" if status.pose_age < 10 else "no pose"
        return Text(
            f"{status.time:5.1f} s  {status.phase:8}{gate}  at {spell_point(status.position)}  "
            f"{pose}  loop {1000 * status.loop_time:.1f} ms  {status.note}"
        )
    return Text("connecting")


def _describe(result: FlightResult, arguments: argparse.Namespace) -> list[str]:
    is_real, figures = arguments.link != "sim", result.figures
    what = "check" if arguments.check else "flight"
    lines = [
        f"A {what} over {arguments.link}" if is_real else f"A rehearsal of a {what}, in simulation"
    ]
    lines += [f"{time:7.1f} s  {phase}" for phase, time in result.phases.items()]
    if "pct_steps_with_pose" in figures:
        lines.append(
            f"Of the control steps, {figures['pct_steps_with_pose']:.0f}% had a pose, and "
            f"{figures['pct_steps_with_report']:.0f}% a report from the flight controller."
        )
    if "delay" in figures:
        lines.append(f"The pose and the link delay a command by {1000 * figures['delay']:.0f} ms.")
    if "fly" in result.phases and result.gates_passed is not None:
        finish = f", and finished in {result.finish_time:.2f} s" if result.finish_time else ""
        lines.append(f"It passed {counted(result.gates_passed, 'gate')}{finish}.")
    if "take off" in result.phases:
        lines.append(f"The longest control step took {1000 * figures['longest_loop_time']:.1f} ms.")
        lines += [f"Wrote {arguments.log}"] * bool(arguments.log)
    lines += [f"  - {detail}" for detail in result.details]
    ending = ""
    if "take off" in result.phases and result.outcome != "landed":
        ending = ". It landed" if result.has_landed else ". It did not land under control"
    return [*lines, f"Outcome: {result.outcome}{ending}"]
