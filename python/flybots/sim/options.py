"""Task options. The core declares them; this resolves them and stores them in files."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from flybots import backends
from flybots._support.checks import check_keys, unknown
from flybots.model.camera import Camera
from flybots.model.path import FlightPath
from flybots.model.residuals import Residuals
from flybots.model.vehicle import Vehicle
from flybots.sim.task import Task
from flybots.sim.task_source import load_task
from flybots.track import RANDOM, Track
from flybots.track.clearance import Sizes, check_clearance, check_random_clearance

TaskLike = str | Task | type[Task]

OBJECTS = ("vehicle", "track", "residuals", "path")
"""The options that Python loads from files, and that the core does not hand back."""
RESIDUAL_SWITCHES = ("obs_noise", "observation_residual", "dynamics_residual")
NONE = "none"
"""Overrides the residuals or the path of a checkpoint or of a Python task, as None cannot."""


Tag = Literal["policy", "view", "reward", "no_cost", "course", "residual_switch"]
"""What an option bears on. `api/options.hpp` in the core says what each means."""
_ATTITUDE_SCALE = ("attitude_tilt_deg", "max_tilt_deg")
"""One quantity. A task that has both names uses the second for its tumble limit."""


class Option(NamedTuple):
    name: str
    kind: str
    value: Any
    default: Any
    """What it would be if left out, with the other options as they are."""
    help: str
    tags: frozenset[Tag]
    choices: list[str]
    refusal: str
    """Why the value has no effect with the other options as they are; empty if it has one."""

    @property
    def inherited(self) -> bool:
        return "policy" in self.tags

    @property
    def is_reward(self) -> bool:
        return "reward" in self.tags


class TaskSummary(NamedTuple):
    description: str
    options: dict[str, Option]


@functools.cache
def built_in_tasks() -> dict[str, TaskSummary]:
    return {
        name: TaskSummary(task["description"], _as_options(task["options"]))
        for name, task in backends.load().list_tasks().items()
    }


def _as_options(described: list[dict[str, Any]]) -> dict[str, Option]:
    options = {option["name"]: Option(**option) for option in described}
    if camera := options.get("camera"):
        options["camera"] = camera._replace(
            value=Camera(*camera.value), default=Camera(*camera.default)
        )
    return options


def as_task(task: TaskLike) -> str | Task:
    """Also takes `FILE.py:Class` and `module:Class`, whose code it runs."""
    if isinstance(task, str) and ":" in task:
        task = load_task(task)
    if isinstance(task, type) and issubclass(task, Task):
        task = task()
    if isinstance(task, Task):
        if task.base not in list(built_in_tasks()):
            raise unknown(f"base of {task.name}", task.base, built_in_tasks())
        if not isinstance(task.options, Mapping):
            raise ValueError(f"{task.name}.options must be a dict; got {task.options!r}")
        return task
    if isinstance(task, str) and task in built_in_tasks():
        return task
    raise unknown("task", task, [*built_in_tasks(), "FILE.py:Class for a subclass of flybots.Task"])


def task_name(task: str | Task) -> str:
    return task if isinstance(task, str) else task.name


def base_of(task: str | Task) -> str:
    """The built-in task that it is, or builds on."""
    return task if isinstance(task, str) else task.base


def own_options(task: str | Task) -> Mapping[str, Any]:
    """Those of its class. They are the user's choice, and so outrank a recipe's or another task's
    policy's."""
    return {} if isinstance(task, str) else task.options


def declared(task: str | Task) -> dict[str, Option]:
    """A task's options by name, with its own defaults."""
    if isinstance(task, str):
        return built_in_tasks()[task].options
    options = built_in_tasks()[task.base].options
    check_keys(f"option in {task.name}.options", task.options, options)
    return options | {
        name: options[name]._replace(default=value) for name, value in _own_defaults(task).items()
    }


def tagged(task: str | Task, tag: Tag) -> list[str]:
    return [name for name, option in declared(base_of(task)).items() if tag in option.tags]


def resolve(task: str | Task, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options in plain types, with their files loaded. None means unset."""
    options = declared(task)
    check_keys(f"{task_name(task)} option", given, options)
    values: dict[str, Any] = {
        name: options[name].default for name in ("vehicle", "track") if name in options
    }
    values |= _own_defaults(task)
    values |= {name: value for name, value in given.items() if value is not None}
    if given.keys() == options.keys():  # resolved before, so that None says there is none
        values |= {name: given[name] for name in ("residuals", "path") if name in given}
    if wants_residuals(values):
        values.setdefault("obs_noise", True)
    plain = {name: plain_value(name, value) for name, value in values.items()}
    return {name: value for name, value in plain.items() if value is not None}


def resolve_options(
    task: str | Task, given: Mapping[str, Any], inherited: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Every option in force, checked. None means unset.

    Args:
        given: What the user has chosen. An option that would have no effect is refused, unless
            these are all of the task's options, such as a policy's.
        inherited: What a policy, a recipe or an earlier call has chosen, beneath `given`. An option
            that would have no effect takes its default.
    """
    is_whole = given.keys() == declared(task).keys()
    given = given if is_whole else {k: v for k, v in given.items() if v is not None}
    values = resolve(task, {**(inherited or {}), **given})
    described = _describe(task, values)
    while idle := [name for name, option in described.items() if option.refusal]:
        for name in idle:
            is_own = name in own_options(task) and name not in {**(inherited or {}), **given}
            if is_own and (given or inherited):
                resolve_options(task, {})  # a class's options answer for their own setting only
            elif is_own or (name in given and not is_whole):
                raise ValueError(described[name].refusal)
            del values[name]
        described = _describe(task, values)
    options = {name: option.value for name, option in described.items()}
    options |= {name: values[name] for name in OBJECTS if name in values}
    if "track" in options:
        _check_track(options)
    return options


def _describe(task: str | Task, values: Mapping[str, Any]) -> dict[str, Option]:
    return _as_options(backends.load().resolve_options(base_of(task), for_core(values)))


def for_core(options: Mapping[str, Any]) -> dict[str, Any]:
    values = {
        k: list(v) if isinstance(v, tuple) else v for k, v in options.items() if v is not None
    }
    if "camera" in values:
        values["camera"] = list(dataclasses.astuple(options["camera"]))
    return values | {"track": RANDOM} if values.get("track") == RANDOM.name else values


def chosen_options(task: str | Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that differ from what they would be if left out. They resolve to the same again, and
    a changed `obs_noise` or `randomize` still reaches the options that follow it."""
    described = _describe(task, resolve(task, options))
    usual = {name: option.default for name, option in described.items()} | _own_defaults(task)
    return {
        name: NONE if value is None else value
        for name, value in options.items()
        if plain_value(name, value) != plain_value(name, usual[name])
    }


def inherited(
    task: str | Task, trained_with: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The given options, over those of a policy's own that go with it."""
    options = declared(task)
    kept = {k: v for k, v in trained_with.items() if k in options and options[k].inherited}
    if scales := [trained_with[name] for name in _ATTITUDE_SCALE if name in trained_with]:
        kept[next(name for name in _ATTITUDE_SCALE if name in options)] = scales[0]
    if given.get("track") is not None and kept.get("num_gates"):
        # All the gates of one track means all the gates of another.
        tracks = kept.get("track"), plain_value("track", given["track"])
        if any(isinstance(one, Track) and kept["num_gates"] >= len(one.gates) for one in tracks):
            del kept["num_gates"]
    return kept | {name: value for name, value in given.items() if value is not None}


def wants_residuals(options: Mapping[str, Any]) -> bool:
    """Whether they name fitted models or a scale, either of which would be idle with the residuals
    off, and leave the switches to their defaults."""
    value = options.get("residuals")
    is_fitted = value is not None and not (isinstance(value, str) and value == NONE)
    has_switch = any(options.get(name) is not None for name in RESIDUAL_SWITCHES)
    return is_fitted or (options.get("residual_scale") is not None and not has_switch)


def to_json(options: Mapping[str, Any]) -> dict[str, Any]:
    """Each of `OBJECTS` is stored whole, so that a policy outlives the file that it came from."""
    return {name: _stored(value) for name, value in options.items()}


def from_json(stored: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    if "camera" in options:
        options["camera"] = Camera.parse(stored["camera"])
    if "vehicle" in options:
        options["vehicle"] = Vehicle.from_dict(stored["vehicle"])
    if options.get("track", RANDOM.name) != RANDOM.name:
        options["track"] = Track.from_dict(stored["track"])
        with contextlib.suppress(ValueError, KeyError):  # only an unusual track needs the excuse
            usual = dataclasses.replace(options["track"], unusual=False)
            _check_track(options | {"track": usual})
            options["track"] = usual
    if options.get("path") is not None:
        options["path"] = FlightPath.from_dict(stored["path"])
    if options.get("residuals") is not None:
        options["residuals"] = Residuals.from_dict(stored["residuals"])
    return options


def _stored(value: Any) -> Any:
    is_object = isinstance(value, Residuals | FlightPath | Vehicle | Track | Camera)
    return value.to_dict() if is_object else value


def _own_defaults(task: str | Task) -> dict[str, Any]:
    if isinstance(task, str):
        return {}
    has_limit = declared(task.base)["max_episode_steps"].default
    return {**task.options} if has_limit else {"max_episode_steps": 500, **task.options}


def _check_track(options: Mapping[str, Any]) -> None:
    track, offset = options["track"], options["gate_offset"]
    sizes = Sizes(
        options["vehicle"].radius, **{k: options[k] for k in Sizes._fields if k in options}
    )
    try:
        if isinstance(track, Track):
            check_clearance(track.shifted(offset) if any(offset) else track, sizes)
        else:
            check_random_clearance(offset, sizes)
    except ValueError as error:
        moved = " with this gate_offset" if any(offset) else ""
        raise ValueError(f"track {getattr(track, 'name', track)}{moved}: {error}") from error


def plain_value(name: str, value: Any) -> Any:
    if name in ("vehicle", "track"):
        kind: type[Vehicle | Track] = Vehicle if name == "vehicle" else Track
        if isinstance(value, kind):
            return value
        if not isinstance(value, str | os.PathLike):
            raise ValueError(f"{name} must be a name, a path or a {kind.__name__}; got {value!r}")
        return value if kind is Track and value == RANDOM.name else kind.load(value)
    if name == "camera" and value is not None:
        return Camera.parse(value)
    if name == "residuals" and not isinstance(value, Residuals | None):
        if not isinstance(value, str | os.PathLike):
            raise ValueError(f"residuals must be a path, 'none' or a Residuals; got {value!r}")
        return None if value == NONE else Residuals.load(value)
    if name == "path" and not isinstance(value, FlightPath | None):
        if not isinstance(value, str | os.PathLike):
            return FlightPath.from_rows(value)
        return None if value == NONE else FlightPath.load(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
