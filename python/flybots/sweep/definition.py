"""Reads a sweep file, and checks all of it that does not depend on a single run."""

import dataclasses
import logging
import math
from pathlib import Path
from typing import Any

from flybots._support.checks import check_keys, whole_number
from flybots._support.files import StrPath, read_toml
from flybots.episodes.evaluation import MAX_EPISODES
from flybots.learn.settings import RETIRED, SETTINGS
from flybots.sim.options import as_task, declared
from flybots.sim.task import Task

MAX_RUNS = 10_000

_KEYS = ("task", "output", "eval_episodes", "settings", "grid")


@dataclasses.dataclass(frozen=True)
class Sweep:
    path: Path
    task: str
    """As `as_task` takes it, from any working directory."""
    output: Path
    eval_episodes: int
    settings: dict[str, Any]
    """Shared by all runs."""
    grid: dict[str, list[Any]]


def read_sweep(source: StrPath) -> Sweep:
    path = Path(source)
    return read_toml("sweep", path, lambda values: _build(path, values))


def locate(file: Path, name: str) -> Path:
    """Paths start at the file's folder, so it means the same from any working directory."""
    return file.parent / Path(name).expanduser()


def _locate_task(file: Path, task: Any) -> Any:
    place, _, name = str(task).rpartition(":")
    return f"{locate(file, place).absolute()}:{name}" if place.endswith(".py") else task


def _build(path: Path, values: dict[str, Any]) -> Sweep:
    tables = {name: values.get(name, {}) for name in ("settings", "grid")}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise ValueError(f"{name} must be a table: begin it with the line [{name}]")
        if misplaced := [key for key in table if key in _KEYS]:
            raise ValueError(f"{misplaced[0]} goes at the top of the file, not under [{name}]")
    if "task" not in values:
        check_keys("key", values, _KEYS, ["task"])
    source = _locate_task(path, values["task"])
    task = as_task(source)
    names = [*SETTINGS, "recipe", "backend", *declared(task)]
    if misplaced := [key for key in values if key in names]:
        raise ValueError(f"{misplaced[0]} goes under [settings], or as a list under [grid]")
    check_keys("key", values, _KEYS, ["output", "grid"])
    if not isinstance(values["output"], str) or not values["output"].strip():
        raise ValueError(f"output must be the name of a folder; got {values['output']!r}")

    settings, grid = tables.values()
    _drop_retired(settings, grid)
    if "threads" in settings | grid:
        raise ValueError("threads changes no result, so it is a flag: --threads")
    check_keys("setting or task option", settings | grid, names)
    if both := [key for key in grid if key in settings]:
        raise ValueError(f"{both[0]} is under both [settings] and [grid]; keep one")
    _check_grid(task, grid)
    episodes = whole_number("eval_episodes", values.get("eval_episodes", 1000), 1, MAX_EPISODES)
    return Sweep(path, source, locate(path, values["output"]), episodes, settings, grid)


def _drop_retired(settings: dict[str, Any], grid: dict[str, Any]) -> None:
    for name in RETIRED:
        if name in settings | grid:
            logging.getLogger("flybots").warning(
                "%s is no longer a setting, and is left out; see target_success", name
            )
        settings.pop(name, None)
        if grid.pop(name, None) and not grid:
            grid["seed"] = [settings.pop("seed", 0)]


def _check_grid(task: str | Task, grid: dict[str, Any]) -> None:
    if not grid:
        raise ValueError("[grid] is empty; give it a list, such as seed = [0, 1]")
    take_lists = ["hidden_sizes", *(o.name for o in declared(task).values() if o.kind == "numbers")]
    for name, values in grid.items():
        if not isinstance(values, list) or not values:
            raise ValueError(
                f"under [grid], {name} must be a list of one or more values; got {values!r}. "
                "A value for all runs goes under [settings]"
            )
        if name in take_lists and not all(isinstance(value, list) for value in values):
            raise ValueError(
                f"each value of {name} is a list, so under [grid] it takes a list of lists, "
                f"such as [{values!r}]. A value for all runs goes under [settings]"
            )
    sizes = [len(values) for values in grid.values()]
    if math.prod(sizes) > MAX_RUNS:
        raise ValueError(
            f"the grid has {' x '.join(map(str, sizes))} = {math.prod(sizes):,} runs, "
            f"and a sweep may have at most {MAX_RUNS:,}"
        )
    for name, values in grid.items():
        for index, value in enumerate(values):
            if value in values[:index]:
                raise ValueError(f"under [grid], {name} lists {value!r} twice")
