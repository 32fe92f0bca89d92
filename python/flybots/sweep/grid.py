"""Turns a sweep's grid into its runs, each checked and named before any starts."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from flybots._support.files import shipped
from flybots.learn.settings import OPTIMIZERS, USERS
from flybots.learn.training.identity import fingerprint, fingerprints
from flybots.sim.options import NONE, as_task, file_options, plain_value
from flybots.sweep.definition import Sweep, locate
from flybots.sweep.job import Job


@dataclasses.dataclass(frozen=True)
class Cell:
    """One combination of the grid's values."""

    name: str
    """The same for the same run, wherever it stands in whichever grid."""
    point: dict[str, Any]
    """The grid's values, as the file gives them."""
    job: Job | None
    refusal: str | None = None
    """Why there is no job: a grid may hold combinations that make no sense."""
    aliases: tuple[str, ...] = ()
    """Names that `Store.renamed` may know it by."""


def expand(sweep: Sweep) -> list[Cell]:
    load = functools.cache(functools.partial(_load, sweep))
    cells: dict[str, Cell] = {}
    for point, shared in _points(sweep):
        cell = _check(sweep, point, shared, load)
        first = cells.setdefault(cell.name, cell)
        if first.point != point:
            raise ValueError(
                f"{sweep.path}: {describe(first.point)} and {describe(point)} are the same run"
            )
    if not any(cell.job for cell in cells.values()):
        raise ValueError(f"{sweep.path}: {next(iter(cells.values())).refusal}")
    return list(cells.values())


def spell(value: Any) -> str:
    """A value of the grid, much as the file has it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def describe(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={spell(value)}" for name, value in point.items())


def _points(sweep: Sweep) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each run's own values and shared ones. Where learners are compared, each gets only the
    settings that it uses. One that none of them uses stays, to be refused."""
    compared = sweep.grid.get("optimizer", [])
    for values in itertools.product(*sweep.grid.values()):
        point = dict(zip(sweep.grid, values, strict=True))
        own = point.get("optimizer")
        for_others = _settings_of(compared) - _settings_of([own]) if own in OPTIMIZERS else set()
        yield (
            {name: value for name, value in point.items() if name not in for_others},
            {name: value for name, value in sweep.settings.items() if name not in for_others},
        )


def _settings_of(optimizers: list[Any]) -> set[str]:
    return {name for name, users in USERS.items() if any(one in optimizers for one in users)}


def _check(
    sweep: Sweep, point: dict[str, Any], shared: dict[str, Any], load: Callable[[str, str], Any]
) -> Cell:
    given = shared | point
    try:
        keywords = {k: load(k, v) if isinstance(v, str) else v for k, v in given.items()}
        job = Job(sweep.task, keywords, sweep.eval_episodes)
        plan = job.plan()
    except (ValueError, OSError) as error:
        return Cell(fingerprint({"refused": given}), point, None, str(error))
    identity = job.identity(plan)
    job = dataclasses.replace(job, task_identity=identity["task"])
    return Cell(fingerprint(identity), point, job, aliases=tuple(fingerprints(identity)))


def _load(sweep: Sweep, kind: str, source: str) -> Any:
    if kind not in file_options(as_task(sweep.task)):
        return source
    path = locate(sweep.path, source)
    presets = shipped(f"{kind}s") if kind in ("vehicle", "track") else ()
    is_name = source in presets or not (path.suffix or path.is_file())
    return plain_value(kind, source if is_name else path) or NONE
