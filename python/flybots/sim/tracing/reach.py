"""All that a task's methods can reach beside their drones: attributes, globals and closures."""

import copy
import inspect
import operator
import pickle
import sys
from collections.abc import Mapping
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from flybots.sim.task import Task
from flybots.sim.task_names import names_in
from flybots.sim.tracing.arrays import traced
from flybots.sim.tracing.functions import tracing_version
from flybots.sim.tracing.scipy_rotation import TracedRotation

NOT_PLAIN_DATA = (pickle.PicklingError, TypeError, AttributeError, ValueError)
"""What `Reach` raises for a task that holds something which it cannot watch."""
_FIXED = (int, float, str, bytes, type(None), np.generic, FunctionType, ModuleType, type, np.ufunc)


class Reach:
    """Makes a `twin` of a task, in which every array is traced, and watches the original.

    An array that a method makes or looks up must be traced before a drone's values can index it or
    be put into it. The twin's functions are copies with their own globals, so nothing of the user's
    is changed.
    """

    def __init__(self, task: Task) -> None:
        self._own_packages = {one.__module__.partition(".")[0] for one in type(task).__mro__}
        self._own_packages -= {"flybots", "builtins"}
        self._twins: dict[int, tuple[Any, Any]] = {}
        self._getters: list[Any] = []
        self._names: set[str] = set()
        self.twin = self._twin_of(task)
        # An attribute may yet be set on the object, over that of its class.
        self._getters.append(vars(task).__len__)
        self._seen = self._look()
        self._changeable = [one for one in self._seen if not isinstance(one, _FIXED)]
        self._contents = self._pickled()

    @property
    def state(self) -> bytes:
        """Equal for equal values, and for the very same functions."""
        return _dumps(self._seen)

    @property
    def is_talkative(self) -> bool:
        return bool(self._names & {"print", "breakpoint"})

    @property
    def draws_numbers(self) -> bool:
        return "random" in self._names

    def has_changed(self) -> bool:
        now = self._look()
        try:
            is_same = all(map(operator.is_, now, self._seen)) or _dumps(now) == _dumps(self._seen)
            return not is_same or (bool(self._changeable) and self._pickled() != self._contents)
        except NOT_PLAIN_DATA:
            return True

    def _look(self) -> list[Any]:
        return [getter() for getter in self._getters]

    def _pickled(self) -> bytes:
        return _dumps(self._changeable)

    def _watch(self, scope: Mapping[str, Any], name: str) -> Any:
        value = scope[name]
        if not isinstance(value, ModuleType):
            self._getters.append(lambda: scope.get(name))
        return self._twin_of(value)

    def _is_library(self, module: str | None) -> bool:
        return is_library(module, self._own_packages)

    def _twin_of(self, value: Any) -> Any:
        if id(value) not in self._twins:
            self._twins[id(value)] = value, value  # which is all that a cycle sees
            self._twins[id(value)] = value, self._copy(value)
        return self._twins[id(value)][1]

    def _copy(self, value: Any) -> Any:
        module = (
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        )
        if isinstance(value, np.ndarray):
            return traced(value) if value.dtype.kind in "biuf" else value
        if isinstance(value, np.ufunc) or module in ("numpy", "numpy.linalg"):
            return tracing_version(value)
        if isinstance(value, type) and value.__name__ == "Rotation" and module.startswith("scipy"):
            return TracedRotation
        if type(value) in (list, tuple):
            return type(value)(map(self._twin_of, value))
        if type(value) is dict:
            return {key: self._twin_of(one) for key, one in value.items()}
        if isinstance(value, staticmethod | classmethod):
            return type(value)(self._twin_of(value.__func__))
        if isinstance(value, property):
            return property(self._twin_of(value.fget), value.fset)
        if isinstance(value, ModuleType) or self._is_library(module):
            return value
        if isinstance(value, FunctionType):
            return self._copy_function(value)
        if isinstance(value, type):
            return self._copy_class(value) if issubclass(value, Task) else value
        if not hasattr(value, "__dict__"):
            return value
        twin = (
            object.__new__(self._twin_of(type(value)))
            if isinstance(value, Task)
            else copy.copy(value)
        )
        vars(twin).update({name: self._watch(vars(value), name) for name in vars(value)})
        return twin

    def _copy_class(self, kind: type) -> type:
        twin = type(kind.__name__, tuple(map(self._twin_of, kind.__bases__)), {})
        self._twins[id(kind)] = kind, twin  # for `super()` in its methods
        for name, member in vars(kind).items():
            is_special = name.startswith("__") and not inspect.isfunction(member)
            if not is_special and name not in ("base", "options"):
                setattr(twin, name, self._watch(vars(kind), name))
        return twin

    def _copy_function(self, function: FunctionType) -> FunctionType:
        scope, names = function.__globals__, set(names_in(function.__code__))
        self._names |= names
        own = dict(scope)
        for name in sorted(names & scope.keys()):
            own[name] = module = self._watch(scope, name)
            if isinstance(module, ModuleType) and not self._is_library(module.__name__):
                used = {
                    key: self._watch(vars(module), key) for key in sorted(names & {*vars(module)})
                }
                own[name] = SimpleNamespace(**vars(module) | used)
        cells = function.__closure__ or ()
        self._getters += [lambda cell=cell: cell.cell_contents for cell in cells]
        closure = tuple(CellType(self._twin_of(cell.cell_contents)) for cell in cells)
        twin = FunctionType(
            function.__code__, own, None, self._twin_of(function.__defaults__), closure
        )
        twin.__kwdefaults__ = self._twin_of(function.__kwdefaults__)
        return twin


def is_library(module: str | None, own_packages: set[str]) -> bool:
    package = str(module).partition(".")[0]
    is_installed = "-packages" in str(getattr(sys.modules.get(package), "__file__", ""))
    is_known = is_installed or package in (*sys.stdlib_module_names, "flybots")
    return is_known and package not in own_packages


def _dumps(values: list[Any]) -> bytes:
    """Code stands for itself, as it may have no name to be pickled by."""
    is_code = (FunctionType, ModuleType, type, staticmethod, classmethod, property)
    return pickle.dumps([id(one) if isinstance(one, is_code) else one for one in values])
