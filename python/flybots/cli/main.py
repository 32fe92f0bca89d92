"""Parses the command line, and turns bad input into a message."""

import argparse
import importlib
import itertools
import os
import sys
from collections.abc import Sequence

import flybots
from flybots.cli import flags
from flybots.sim.options import as_task, built_in_tasks, task_name

COMMANDS = {
    "train": "teach a drone a task",
    "evaluate": "measure how well a policy flies",
    "play": "watch a policy fly, live or in a film or a web page",
    "visualize": "draw a track",
    "sweep": "train over a grid of seeds and settings, here or on a cluster",
    "fit": "fit a vehicle and residual models to flight logs",
    "export": "write a policy as ONNX or as a C header",
    "list": "show the tasks, vehicles, tracks and shipped policies",
}
"""Each is a module here, with EXAMPLE, TAKES_TASK, `configure(parser)` and `run(arguments)`."""


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(flags.hyphenate(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"flybots: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2


def _run(words: list[str]) -> int:
    top = argparse.ArgumentParser(
        prog="flybots",
        description=flybots.__doc__,
        usage="flybots COMMAND [TASK] [flags]",
        epilog="commands:\n"
        + "".join(f"  {name:11}{text}\n" for name, text in COMMANDS.items())
        + "\nexample:\n  flybots train race",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=flybots.__version__)
    top.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    name = top.parse_args(words[:1] or ["--help"]).command
    command = importlib.import_module(f"flybots.cli.{name}")

    parser = argparse.ArgumentParser(
        prog=f"flybots {name}",
        usage=f"flybots {name}{' TASK' * command.TAKES_TASK} [flags]",
        description=f"{COMMANDS[name].capitalize()}.\n\nexample:\n  {command.EXAMPLE}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    command.configure(parser)
    if command.TAKES_TASK:
        tasks = ", ".join(built_in_tasks())
        parser.add_argument("task", metavar="TASK", help=f"{tasks}; TASK --help adds its own flags")
        if task := _find_task(words):
            flags.add_task_options(parser, task)
        flags.add_machine_flags(parser)
    arguments, rest = parser.parse_known_args(words[1:])
    if command.TAKES_TASK:
        as_task(arguments.task)  # a misspelt task after a flag has not been checked yet
    if rest:
        raise flags.unknown_flag(parser, rest[0])
    return int(command.run(arguments))


def _find_task(words: list[str]) -> str | None:
    """The task decides which flags there are, so it is found before they are parsed."""
    if words[1:] and not words[1].startswith("-"):
        return task_name(as_task(words[1]))
    for before, word in itertools.pairwise(words):
        if word in built_in_tasks() and before not in ("--policy", "--model", "--resume"):
            return word
    return None
