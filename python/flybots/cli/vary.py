"""`flybots evaluate --vary`: a row of results for each value of an option."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flybots._support.checks import SWITCHES, unknown
from flybots._support.files import check_writable
from flybots.cli import flags, pilot, report
from flybots.episodes.evaluation import varied_options
from flybots.episodes.variation import describe
from flybots.sim.options import Option, declared, task_name
from flybots.sim.task import Task

HELP = (
    "evaluate at each value of a task option, as in action_delay=0,0.02,0.04 or "
    "wind=0:0:0,4:0:0; repeat the flag for a grid"
)


def run(
    arguments: argparse.Namespace, choice: pilot.Choice, episodes: int, folder: Path | None
) -> int:
    """The figure goes in `folder`, if there is one."""
    if arguments.optimum:
        raise ValueError("--optimum is for one set of conditions, so it cannot go with --vary")
    task, vary = choice.task, parse(choice.task, arguments.vary)
    plot = folder and folder / f"{report.file_stem('_'.join([task_name(task), *vary]))}.png"
    if plot:
        check_writable(plot)
    cases = varied_options(task, choice.pilot, choice.given, vary, choice.transfer, choice.rivals)
    rows = choice.evaluate(arguments, episodes, vary=vary)
    for row, (_, options) in zip(rows, cases, strict=True):
        names = choice._replace(given=options).seat_names() if "seats" in row else ()
        for seat, name in zip(row.get("seats", ()), names, strict=True):
            seat["policy"] = name

    console = report.console(stderr=arguments.json)
    heading = choice.describe(episodes, [options for _, options in cases])
    if arguments.json:
        console.print(heading)
        report.print_json(rows)
    else:
        for row, (point, _) in zip(rows, cases, strict=True) if arguments.per_episode else ():
            console.print(report.episode_table(describe(point), row["per_episode"]))
            console.print()
        console.print(f"{heading}:\n")
        report.print_unfolded(console, report.variation_table(list(vary), rows))
    if plot:
        from flybots.render.variation_figure import plot_variation  # Matplotlib is slow to load

        title = f"Task: {task_name(task)}. Policy: {Path(choice.sources[0]).stem}"
        console.print(f"\nSaved {plot_variation(rows, plot, title)}")
    return 0


def parse(task: str | Task, words: Iterable[str]) -> dict[str, list[Any]]:
    """Each word is NAME=VALUE,VALUE,... The parts of one value are joined by colons."""
    options, vary = declared(task), {}
    for word in words:
        name, _, text = word.partition("=")
        name, values = name.strip().replace("-", "_"), [one.strip() for one in text.split(",")]
        if not (name and all(values)):
            raise ValueError(
                f"--vary takes NAME=VALUE,VALUE,... such as action_delay=0,0.02,0.04; got {word!r}"
            )
        if name not in options:
            raise unknown(f"{task_name(task)} option to vary", name, options)
        if name in vary:
            raise ValueError(f"--vary names {name} twice; list all its values in one")
        vary[name] = [_read(options[name], value) for value in values]
    return vary


def _read(option: Option, text: str) -> Any:
    try:
        if option.kind == "flag":
            return SWITCHES[text.lower()]
        if option.kind == "integer":
            return flags.whole(text)
        if option.kind == "number":
            return float(text)
        if option.kind == "numbers":
            if len(option.default) == 2 and ":" not in text:
                return float(text)
            parts = zip(text.split(":"), option.default, strict=True)
            return tuple(float(part) for part, _ in parts)
    except (KeyError, ValueError):
        raise ValueError(
            f"--vary: each value of {option.name} must be {_form(option)}; got {text!r}"
        ) from None
    return text.replace(":", ",") if option.kind == "camera" else text


def _form(option: Option) -> str:
    if option.kind == "numbers":
        return "LOW:HIGH, or one number for both" if len(option.default) == 2 else "X:Y:Z"
    return {"flag": "on or off", "integer": "a whole number"}.get(option.kind, "a number")
