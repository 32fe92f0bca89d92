"""`flybots export`."""

import argparse

from flybots.cli import report
from flybots.export import export_policy
from flybots.export.interface import describe
from flybots.sim.options import built_in_tasks

EXAMPLE = "flybots export policies/race.npz race.h"
TAKES_TASK = False


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "flybots export POLICY OUT [flags]"
    add = parser.add_argument
    add("policy", metavar="POLICY", help="a file, or a shipped policy's name")
    add("out", metavar="OUT", help="ends in .onnx or .h")
    add("--task", choices=built_in_tasks(), help="for a policy whose file does not name its task")
    add("--name", help="what the names in a C header begin with [the name of OUT]")


def run(arguments: argparse.Namespace) -> int:
    path, interface, earlier = export_policy(
        arguments.policy, arguments.out, task=arguments.task, name=arguments.name
    )
    console = report.console(stderr=arguments.json)
    if earlier:
        console.print(f"The earlier {path} is now {earlier}")
    if arguments.json:
        report.print_json({"file": str(path), **(interface.to_dict() if interface else {})})
    else:
        console.print("\n".join([*describe(interface), "", f"Wrote {path}"]))
    return 0
