"""Task options. The core declares them; this resolves them and stores them in files."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from flybots import backends
from flybots._support.checks import check_keys, name_of, naming, unknown, without_none
from flybots.model.camera import Camera
from flybots.model.path import FlightPath
from flybots.model.residuals import Residuals
from flybots.model.vehicle import Vehicle
from flybots.sim.stability import check_stability
from flybots.sim.task import Task
from flybots.sim.task_source import load_task
from flybots.track import RANDOM, Track
from flybots.track.clearance import Sizes, check_clearance, check_random_clearance
from flybots.track.obstacle_set import ObstacleSet

TaskLike = str | Task | type[Task]

_FILE_TYPES: dict[str, Any] = {
    "vehicle": Vehicle,
    "track": Track,
    "residuals": Residuals,
    "path": FlightPath,
    "obstacles": ObstacleSet,
}
"""The kinds of option that Python loads from files. The one option of each has its kind's name."""
_ARRAYS = (tuple, np.ndarray, np.generic)
NONE = "none"
"""Overrides the residuals, path or obstacles of a checkpoint or a Python task, as None cannot."""


Tag = Literal["policy", "view", "reward", "no_cost", "course", "residual_switch"]
"""What an option bears on. `api/options.hpp` in the core says what each means."""
_ATTITUDE_SCALE = ("attitude_tilt_deg", "max_tilt_deg")
"""One quantity. A task that has both names uses the second for its tumble limit."""


class Option(NamedTuple):
    name: str
    kind: str
    default: Any
    help: str
    tags: frozenset[Tag]
    choices: list[str]


class TaskSummary(NamedTuple):
    description: str
    options: dict[str, Option]


@functools.cache
def built_in_tasks() -> dict[str, TaskSummary]:
    return {
        name: TaskSummary(task["description"], _as_options(task["options"]))
        for name, task in backends.load().list_tasks().items()
    }


def _as_options(described: list[tuple[Any, ...]]) -> dict[str, Option]:
    options = {fields[0]: Option(*fields) for fields in described}
    if camera := options.get("camera"):
        options["camera"] = camera._replace(default=Camera(*camera.default))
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


def file_options(task: str | Task) -> list[str]:
    return [name for name, option in declared(base_of(task)).items() if option.kind in _FILE_TYPES]


def has_course(task: str | Task) -> bool:
    return bool(tagged(task, "course"))


def _resolve(task: str | Task, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options in plain types, with their files loaded. None means unset."""
    options, files = declared(task), file_options(task)
    check_keys(f"{task_name(task)} option", given, options)
    values = {name: options[name].default for name in files} | _own_defaults(task)
    values |= without_none(given)
    if given.keys() == options.keys():  # resolved before, so that None says there is none
        values |= {name: given[name] for name in files if not declared(base_of(task))[name].default}
    if wants_residuals(task, values):
        values.setdefault("obs_noise", True)
    return without_none({name: plain_value(name, value) for name, value in values.items()})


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
    given = given if is_whole else without_none(given)
    chosen = {**(inherited or {}), **given}
    values = _resolve(task, chosen)
    options, _, idle = _ask_core(task, values)
    while idle:
        for name, refusal in idle.items():
            is_own = name in own_options(task) and name not in chosen
            if is_own and chosen:
                resolve_options(task, {})  # a class's options answer for their own setting only
            elif is_own or (name in given and not is_whole):
                raise ValueError(refusal)
            del values[name]
        options, _, idle = _ask_core(task, values)
    options |= {name: values[name] for name in _FILE_TYPES if name in values}
    if has_course(task):
        _check_track(options)
    check_stability(options)
    return options


def _ask_core(task: str | Task, given: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    """Each option's value, its default with the others as they are, and why any has no effect."""
    values, defaults, refusals = backends.load().resolve_options(base_of(task), for_core(given))
    if "camera" in values:
        values["camera"] = Camera(*values["camera"])
        defaults["camera"] = Camera(*defaults["camera"])
    return values, defaults, refusals


def for_core(options: Mapping[str, Any]) -> dict[str, Any]:
    values = {k: list(v) if isinstance(v, tuple) else v for k, v in without_none(options).items()}
    if "camera" in values:
        values["camera"] = list(vars(options["camera"]).values())
    if "obstacles" in values:
        values["obstacles"] = options["obstacles"].as_track()
    return values | {"track": RANDOM} if values.get("track") == RANDOM.name else values


def chosen_options(task: str | Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that differ from what they would be if left out. They resolve to the same again, and
    a changed `obs_noise` or `randomize` still reaches the options that follow it."""
    usual = _ask_core(task, _resolve(task, options))[1] | _own_defaults(task)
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
    kept = {k: v for k, v in trained_with.items() if k in options and "policy" in options[k].tags}
    if scales := [trained_with[name] for name in _ATTITUDE_SCALE if name in trained_with]:
        kept[next(name for name in _ATTITUDE_SCALE if name in options)] = scales[0]
    if given.get("track") is not None and kept.get("num_gates"):
        # All the gates of one track means all the gates of another.
        tracks = kept.get("track"), plain_value("track", given["track"])
        if any(isinstance(one, Track) and kept["num_gates"] >= len(one.gates) for one in tracks):
            del kept["num_gates"]
    if given.get("vehicle") is not None and "vehicle" in kept:
        new, old = plain_value("vehicle", given["vehicle"]).controller, kept["vehicle"].controller
        if new and new != old:  # a vehicle that names another controller brings it along
            kept["controller"] = new.name
    chosen = kept | without_none(given)
    if trained_with.get("controller", "ideal") == "ideal" != chosen.get("controller", "ideal"):
        kept.pop("physics_steps", None)  # too few to follow real firmware
    return kept | without_none(given)


def wants_residuals(task: str | Task, options: Mapping[str, Any]) -> bool:
    """Whether they name fitted models or a scale, either of which would be idle with the residuals
    off, and leave the switches to their defaults."""
    value = options.get("residuals")
    is_fitted = value is not None and not (isinstance(value, str) and value == NONE)
    if is_fitted or options.get("residual_scale") is None:
        return is_fitted
    return all(options.get(name) is None for name in tagged(task, "residual_switch"))


def to_json(options: Mapping[str, Any]) -> dict[str, Any]:
    """An object is stored whole, so that a policy outlives the file that it came from."""
    return {k: v.to_dict() if hasattr(v, "to_dict") else v for k, v in options.items()}


def from_json(stored: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    if "camera" in options:
        options["camera"] = Camera.parse(stored["camera"])
    for name, kind in _FILE_TYPES.items():
        if stored.get(name) not in (None, RANDOM.name):
            options[name] = kind.from_dict(stored[name])
    if isinstance(options.get("track"), Track):
        try:
            _check_track(options)
        except (ValueError, KeyError):  # it was flown, so it was meant
            options["track"] = Track.from_dict(stored["track"] | {"unusual": True})
    try:
        check_stability({"controller": "ideal"} | options)
    except ValueError:
        options["vehicle"] = Vehicle.from_dict(stored["vehicle"] | {"unusual": True})
    return options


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
    with naming(f"track {name_of(track)}{' with this gate_offset' if any(offset) else ''}"):
        if isinstance(track, Track):
            if more := options.get("obstacles"):
                track = dataclasses.replace(track, obstacles=track.obstacles + more.obstacles)
            check_clearance(track.shifted(offset) if any(offset) else track, sizes)
        else:
            check_random_clearance(offset, sizes)


def plain_value(name: str, value: Any) -> Any:
    """An option's value as a list, a number or an object, with any file loaded."""
    if value is not None and name in _FILE_TYPES:
        return _loaded(name, value)
    if value is not None and name == "camera":
        return Camera.parse(value)
    if isinstance(value, _ARRAYS):
        return list(value) if isinstance(value, tuple) else value.tolist()
    return value


def _loaded(name: str, value: Any) -> Any:
    kind = _FILE_TYPES[name]
    if isinstance(value, kind):
        return value
    if not isinstance(value, str | os.PathLike):
        if kind in (FlightPath, ObstacleSet):
            return kind.from_rows(value)
        choices = "a path, 'none'" if kind is Residuals else "a name, a path"
        raise ValueError(f"{name} must be {choices} or a {kind.__name__}; got {value!r}")
    if value == NONE and kind in (Residuals, FlightPath, ObstacleSet):
        return None
    return value if kind is Track and value == RANDOM.name else kind.load(value)
