"""Parses the command line, and turns bad input into a message."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

import flybots
from flybots.cli import flags
from flybots.sim.options import as_task, built_in_tasks
from flybots.sim.task_source import blame_task

COMMANDS = {
    "train": "Train a policy for a task",
    "evaluate": "Measure how well a policy flies",
    "optimum": "Solve for the quickest flight of an ideal drone round a track",
    "play": "Watch a policy fly, live or as a video or an HTML replay",
    "visualize": "Draw a track from above and in 3-D, or open it in the live viewer",
    "sweep": "Train over a grid of seeds and settings, here or on a cluster",
    "fly": "Fly a policy on a real drone, or rehearse that flight in simulation",
    "fit": "Fit a vehicle and residual models to flight logs",
    "export": "Write a policy as ONNX or as a C header",
    "list": "Show the tasks, vehicles, tracks and shipped policies",
}
"""Each is a module here, with EXAMPLE, TAKES_TASK, `configure(parser)` and `run(arguments)`."""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # as a program
        argv = sys.argv[1:]
        gc.freeze()  # the modules live until the end, so the collector need not walk them
    try:
        return _run(flags.hyphenate(argv))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:  # a task's own code can raise anything
        if place := blame_task(error):
            message = f"in {place}: {type(error).__name__}: {error}"
        elif isinstance(error, ValueError | OSError | ImportError | MemoryError):
            message = str(error) or "out of memory"
        else:
            raise
        print(f"flybots: error: {message}", file=sys.stderr)
        return 2


def _run(words: list[str]) -> int:
    """Parses in three passes, as the command decides if there is a task, and the task its flags."""
    top = argparse.ArgumentParser(
        prog="flybots",
        description=flybots.__doc__,
        usage="flybots COMMAND [TASK] [flags]",
        epilog="example:\n  flybots train race",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=flybots.__version__)
    commands = top.add_subparsers(
        title="commands",
        dest="command",
        metavar="COMMAND",
        prog="flybots",
        required=True,
        parser_class=flags.Parser,
    )
    parsers = {
        name: commands.add_parser(name, help=text, formatter_class=top.formatter_class)
        for name, text in COMMANDS.items()
    }
    chosen, rest = top.parse_known_args(words or ["--help"])
    name, parser = chosen.command, parsers[chosen.command]
    command = importlib.import_module(f"flybots.cli.{name}")

    parser.description = f"{COMMANDS[name]}.\n\nexample:\n  {command.EXAMPLE}"
    parser.usage = "%(prog)s TASK [flags]" if command.TAKES_TASK else "%(prog)s [flags]"
    command.configure(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    if command.TAKES_TASK:
        _add_task(parser, rest)
    elif hasattr(command, "add_flags_for"):  # its task is a flag's value
        command.add_flags_for(parser, rest)
    parser.add_argument(
        "-h", "--help", action="help", help="show this help; defaults are in [brackets]"
    )

    arguments, unknown = parser.parse_known_args(rest)
    if unknown:
        raise flags.unknown_flag(unknown[0], parser.format_help())
    return int(command.run(arguments))


def _add_task(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """`arguments.task` stays as it was typed, and `as_task` resolves it."""
    text = "CPU threads to use [all cores]"
    parser.add_argument("--threads", type=flags.whole, metavar="N", help=text)
    tasks = ", ".join(built_in_tasks())
    text = (
        f"{tasks}, FILE.py:Class or module:Class; TASK --help adds its own flags, such as --vehicle"
    )
    argument = parser.add_argument("task", metavar="TASK", help=text)
    argument.required = False  # --help needs none
    task = parser.parse_known_args(words)[0].task
    argument.required = True
    if task is not None:
        flags.add_task_options(parser, as_task(task))
