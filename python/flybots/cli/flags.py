"""Makes command-line flags from the declarations of task options and learner settings."""

import argparse
import functools
import re
from collections.abc import Iterable
from typing import Any

from flybots._support.checks import spell, unknown
from flybots.learn.settings import OPTIMIZERS, SETTINGS, USERS
from flybots.sim.options import Option, declared, task_name
from flybots.sim.task import Task

_ALIASES = {
    "track": ["--map"],
    "episodes_per_candidate": ["--episodes"],
    "hidden_sizes": ["--hidden"],
}
_USUAL = """
    --policy --rivals --episodes --vary --seconds --gif --record --html --plot --live
    --output --recipe --resume --optimizer --timesteps --iterations --seed --keep
    --task --track --vehicle --drones --mass --diagonal --dry-run --json -h
    --link --pose --arm --check --log --bounds
"""


def _is_usual(name: str) -> bool:
    """Whether it is among the few that a command's help shows first."""
    return name in _USUAL.split() or not name.startswith("-")


class Parser(argparse.ArgumentParser):
    """Keeps its first list of flags for the usual ones."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, add_help=False, allow_abbrev=False)
        self.others = self.add_argument_group("less usual options")

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        add = super().add_argument if _is_usual(names[0]) else self.others.add_argument
        return add(*names, **settings)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def hyphenate(arguments: Iterable[str]) -> list[str]:
    """Lets flags be spelt with underscores. Their values stay as they are."""
    parts = (argument.partition("=") for argument in arguments)
    return [(a.replace("_", "-") if a.startswith("--") else a) + b + c for a, b, c in parts]


def whole(text: str) -> int:
    """Reads 3000000, 3_000_000 and 3e6."""
    try:
        return int(text)
    except ValueError:
        if not float(text).is_integer():
            raise
        return int(float(text))


whole.__name__ = "whole number"  # argparse names the type in its errors


def add_task_options(
    parser: argparse.ArgumentParser, task: str | Task, only: Iterable[str] = ()
) -> None:
    group = parser.add_argument_group(f"more options of {task_name(task)}")
    options = declared(task)
    for option in (options[name] for name in only or options):
        add_option(parser if _is_usual(flag(option.name)) else group, option)


def add_option(group: Any, option: Option, shows_default: bool = True) -> None:
    default = f" [{spell(option.default)}]" * shows_default
    add = functools.partial(
        group.add_argument,
        flag(option.name),
        *_ALIASES.get(option.name, []),
        help=(option.help + default).replace("%", "%%"),
    )
    if option.kind == "flag":
        add(action=argparse.BooleanOptionalAction)
    elif option.kind == "numbers":
        names = ("X", "Y", "Z") if len(option.default) == 3 else ("LOW", "HIGH")
        add(type=float, nargs=len(names), metavar=names)
    elif option.kind == "choice":
        add(choices=option.choices)
    elif option.kind in ("residuals", "path", "obstacles"):
        add(metavar="FILE")
    elif option.kind == "camera":
        add(metavar="WxH[,KEY=N...]")
    else:
        kind = {"integer": whole, "number": float}.get(option.kind, str)
        add(type=kind, metavar="NAME" if kind is str else "N")


def add_learner_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "learner settings (hyperparameters; the defaults come from the task's tuned recipe)"
    )
    text = (
        "the learning algorithm [the task's default; if that lacks a setting that you give, the "
        "first in this list that has them all]"
    )
    parser.add_argument("--optimizer", choices=OPTIMIZERS, help=text)
    for field in (field for field in SETTINGS.values() if field.metadata):
        users, text = USERS[field.name], field.metadata["help"].replace("%", "%%")
        add = functools.partial(
            (parser if _is_usual(flag(field.name)) else group).add_argument,
            flag(field.name),
            *_ALIASES.get(field.name, []),
            help=text if len(users) == len(OPTIMIZERS) else f"{text} ({', '.join(users)})",
        )
        if field.type is bool:
            add(action=argparse.BooleanOptionalAction)
        elif field.type is str:
            add(choices=field.metadata["allowed"])
        elif field.name == "hidden_sizes":
            add(type=whole, nargs="*", metavar="N")
        else:
            add(type=whole if field.type is int else float, metavar="N")


def add_vec_normalize(parser: argparse.ArgumentParser) -> None:
    text = "for an SB3 zip trained with VecNormalize: the file of its statistics, or 'none'"
    parser.add_argument("--vec-normalize", metavar="FILE", help=text)


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def unknown_flag(argument: str, help_text: str) -> ValueError:
    if not argument.startswith("--"):
        return ValueError(f"unexpected argument {argument!r}")
    entries = " ".join(re.findall(r"^  (-\S+(?: \S+)*)", help_text, re.MULTILINE))
    names = dict.fromkeys(re.findall(r"--(?!no-)[\w-]+", entries))
    return unknown("flag", argument.partition("=")[0], names)
