"""Finds the task class that a user names as `FILE.py:Class` or `module:Class`.

This runs their code, so a name from a policy file must never come here.
"""

import copyreg
import hashlib
import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from flybots._support.checks import unknown
from flybots.sim.task import Task


def load_task(source: str) -> Task:
    place, _, name = source.rpartition(":")
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise FileNotFoundError(f"there is no task file {place}")
    # As under `python -m`, a module may be in the working folder; and as with a script, a file
    # can import the modules beside it.
    folder = str(Path(place).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        module = _run_file(Path(place).resolve()) if is_file else importlib.import_module(place)
    except Exception as error:  # the user's code can raise anything
        raise ValueError(f"cannot load {place}{_line_of(error, place)}: {error!r}") from error

    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Task) and value is not Task
    }
    if not classes:
        raise ValueError(f"{place} has no subclass of flybots.Task")
    if name not in classes:
        raise unknown(f"task class in {place}", name, classes)
    if is_file:  # another process cannot import it by name
        whole = f"{module.__file__}:{name}"
        copyreg.pickle(classes[name], lambda task: (load_task, (whole,), vars(task)))
    try:
        return classes[name]()
    except Exception as error:
        raise ValueError(f"cannot make {name}(){_line_of(error, place)}: {error!r}") from error


def blame_task(error: Exception) -> str:
    """Which line of a task's method raised an error; empty if none did."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        code = frame.f_code
        owner = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if isinstance(owner, Task) and hasattr(type(owner), code.co_name):
            return f"{owner.name}.{code.co_name} ({code.co_filename}, line {line})"
    return ""


def _run_file(path: Path) -> ModuleType:
    """Once for each content."""
    name = f"task_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _line_of(error: Exception, place: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == Path(place).resolve()]
    return f", line {lines[-1]}" if lines else ""
