"""Prints evaluations."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from flybots._support.checks import spell
from flybots.episodes.intervals import SUFFIX, is_share
from flybots.episodes.summaries import HEADLINES, headlines
from flybots.episodes.variation import spell_varied
from flybots.render.style import one_line
from flybots.sim.options import (
    TaskLike,
    as_task,
    chosen_options,
    declared,
    has_course,
    resolve_options,
)
from flybots.sim.task import Task

INTERVAL = "95% interval"

_FIGURES = {
    "pct_wins": ("wins", "{:.1f}%"),
    "pct_success": ("success", "{:.1f}%"),
    "mean_return": ("return", "{:.1f}"),
    "std_return": ("  standard deviation", "{:.1f}"),
    "mean_length": ("steps", "{:.1f}"),
    "mean_gates": ("gates", "{:.1f}"),
    "mean_laps": ("laps", "{:.1f}"),
    "pct_lap": ("flew a full lap", "{:.1f}%"),
    "pct_gate_in_view": ("next gate in view", "{:.1f}%"),
    "lap_time": ("median flying lap", "{:.2f} s"),
    "race_time": ("median race time", "{:.2f} s"),
    "best_lap_time": ("best flying lap", "{:.2f} s"),
    "optimal_lap_time": ("optimal flying lap", "{:.2f} s"),
    "optimal_race_time": ("optimal race time", "{:.2f} s"),
    "time_over_optimum": ("median over optimal", "{:.2f}"),
    "final_distance": ("final distance", "{:.3f} m"),
    "tracking_error": ("tracking error, RMS", "{:.3f} m"),
}
_SEAT_FIGURES = {
    "pct_wins": ("wins", "{:.1f}%"),
    "pct_success": ("success", "{:.1f}%"),
    "pct_finished": ("finishes", "{:.1f}%"),
    "pct_drone_collision": ("collisions", "{:.1f}%"),
    "lap_time": ("lap", "{:.2f} s"),
    "race_time": ("race", "{:.2f} s"),
}


def console(stderr: bool = False) -> Console:
    """Paths and names are users' text, so nothing is read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, default=str))  # such as a path, or a date in a TOML file


def print_moved(console: Console, moved: Mapping[Any, Any]) -> None:
    for path, aside in moved.items():
        console.print(f"The earlier {path} is now {aside}")


def print_unfolded(console: Console, table: Table) -> None:
    """Wider than a terminal is better than folded numbers."""
    table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.print(table)


def file_stem(name: str) -> str:
    """A name must not lead to another folder."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:80]


def interval_text(ends: Sequence[float] | None) -> str:
    """Of a percentage."""
    return "-" if ends is None else "{:.1f} to {:.1f}".format(*ends)


def plain_table(*headers: str, numbers: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if numbers and index else "left", overflow="fold")
    return table


def evaluation_table(reports: Mapping[str, Mapping[str, Any]]) -> Table:
    """A column for each report."""
    table = plain_table("", *reports, numbers=True)
    first = next(iter(reports.values()))

    def add(label: str, form: str, values: list[Any]) -> None:
        table.add_row(label, *(_cell(form, value) for value in values))

    def column(key: str) -> list[Any]:
        return [report.get(key) for report in reports.values()]

    for key, (label, form) in _FIGURES.items():
        if any(key in report for report in reports.values()):
            add(label, form, column(key))
        if key in HEADLINES and key + SUFFIX in first:
            table.add_row(f"  {INTERVAL}", *map(interval_text, column(key + SUFFIX)))
    table.add_section()
    for key in _endings(first):
        if any(column(key)):
            add(f"ended by {key.removeprefix('pct_')}", "{:.1f}%", column(key))
    if "crashes_by_gate" in first:
        crashes = column("crashes_by_gate")
        for gate in sorted(set().union(*crashes)):
            add(f"crashes heading for gate {gate}", "{}", [counts.get(gate) for counts in crashes])
    table.add_section()
    for key in first:
        if key.startswith("reward_") and any(column(key)):
            add(f"reward: {key.removeprefix('reward_')}", "{:.1f}", column(key))
    return table


def _endings(report: Mapping[str, Any]) -> list[str]:
    return [key for key in report if is_share(key) and key not in _FIGURES]


def variation_table(names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Table:
    """A row for each combination of the varied options, which are `names`."""
    headers = list(names)
    cells = [[one_line(spell_varied(row[name])) for row in rows] for name in names]
    for key in headlines(rows):
        label, decimals = HEADLINES[key]
        headers.append(label)
        cells.append([_cell(f"{{:.{decimals}f}}", row.get(key)) for row in rows])
        if is_share(key):
            headers.append(INTERVAL)
            cells.append([interval_text(row.get(key + SUFFIX)) for row in rows])
    table = plain_table(*headers, numbers=True)
    for row in zip(*cells, strict=True):
        table.add_row(*row)
    return table


def seat_table(seats: list[dict[str, Any]]) -> Table:
    """A row for each seat. A race may have no finish, or only one lap."""
    always = {"pct_wins", "pct_success", "pct_drone_collision"} & seats[0].keys()
    shown = {k: v for k, v in _SEAT_FIGURES.items() if k in always or any(s.get(k) for s in seats)}
    table = plain_table("seat", *(label for label, _ in shown.values()), numbers=True)
    for number, seat in enumerate(seats):
        cells = (_cell(form, seat[key]) for key, (_, form) in shown.items())
        table.add_row(f"{number} {seat['policy']}", *cells)
    return table


def _cell(form: str, value: Any) -> str:
    return "-" if value is None else form.format(value)


def episode_table(title: str, episodes: list[dict[str, Any]]) -> Table:
    terms = [key for key in episodes[0] if key.startswith("reward_")]
    keys = ["seat", "rank", "reason", "length", "gates_passed", "return", *terms]
    keys = [key for key in keys if any(episode.get(key) for episode in episodes)]
    headers = (key.removeprefix("reward_").removesuffix("_passed") for key in keys)
    table = plain_table(title, *headers, "ended at", numbers=True)
    for number, episode in enumerate(episodes):
        cells = (f"{v:.1f}" if isinstance(v, float) else str(v) for v in map(episode.get, keys))
        place = " ".join(f"{value:.1f}" for value in episode["final_position"])
        table.add_row(str(episode.get("world", number) + 1), *cells, place)
    for column in table.columns:  # wider than a terminal is better than folded numbers
        column.min_width = max(len(str(cell)) for cell in (column.header, *column.cells))
    return table


def describe_conditions(task: TaskLike, *cases: Mapping[str, Any]) -> str:
    """To follow "on 100 episodes": how a race starts, and every option that is not as usual.

    Of several sets of options, it tells what they all share.
    """
    first, *others = (_conditions(as_task(task), options) for options in cases)
    return "".join(f", {part}" for part in first if all(part in other for other in others))


def _conditions(task: str | Task, options: Mapping[str, Any]) -> list[str]:
    options = resolve_options(task, {k: v for k, v in options.items() if k in declared(task)})
    parts = []
    if has_course(task) and options["drones"] > 1:
        parts.append("from the grid")
    elif has_course(task):
        mid_course = options["spawn_mid_course_prob"]
        parts.append(f"{mid_course:.0%} from mid-course" if mid_course else "from the start line")
    residuals = options["observation_residual"] or options["dynamics_residual"]
    if residuals or has_course(task):
        state = "on" if options["residuals"] is None else "fitted"
        parts.append(f"residuals {state if residuals else 'off'}")
    told = ("obs_noise", "residuals", "spawn_mid_course_prob")
    chosen = chosen_options(task, options)
    parts += [f"{name} {spell(value)}" for name, value in chosen.items() if name not in told]
    return parts
