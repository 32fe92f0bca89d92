"""`flybots export`."""

import argparse

from flybots.cli import flags, report
from flybots.export import export_policy
from flybots.export.description import describe
from flybots.sim.options import as_task, declared

EXAMPLE = "flybots export policies/race.npz race.h"
TAKES_TASK = False


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "flybots export POLICY OUT [flags]"
    add = parser.add_argument
    add("policy", metavar="POLICY", help="a policy file, an SB3 zip, or a shipped policy's name")
    add("out", metavar="OUT", help="the file to write: NAME.h for C99, or NAME.onnx")
    add(
        "--task",
        help="the task that the policy was trained on, if its file does not say: a task's name or "
        "FILE.py:Class. That task's flags, such as --vehicle and --action-mode, are then accepted",
    )
    add("--name", help="prefix of the names in a C header [OUT, without .h]")
    flags.add_vec_normalize(parser)


def add_flags_for(parser: argparse.ArgumentParser, words: list[str]) -> None:
    finder = argparse.ArgumentParser(parser.prog, parser.usage, add_help=False, allow_abbrev=False)
    finder.add_argument("--task")
    if task := finder.parse_known_args(words)[0].task:
        flags.add_task_options(parser, as_task(task))


def run(arguments: argparse.Namespace) -> int:
    task = as_task(arguments.task) if arguments.task else None
    path, interface, earlier = export_policy(
        arguments.policy,
        arguments.out,
        task=task,
        name=arguments.name,
        vec_normalize=arguments.vec_normalize,
        **flags.given(arguments, declared(task) if task else []),
    )
    console = report.console(stderr=arguments.json)
    report.print_moved(console, {path: earlier} if earlier else {})
    if arguments.json:
        report.print_json({"file": str(path), **(interface.to_dict() if interface else {})})
    else:
        console.print("\n".join([*describe(interface), "", f"Wrote {path}"]))
    return 0
