"""Reads the data in a pickle and runs none of it: nothing that it names is imported or called."""

import io
import pickle
from typing import Any, Self

import numpy as np


class Record:
    """Stands for any class or function that a pickle names, and keeps what it is given."""

    name = ""
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> Self:
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Record":
        return Record(*arguments)

    def __setitem__(self, key: Any, value: Any) -> None:
        """The items of a dict's subclass, which no reader needs."""


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Record]:
        return type("Record", (Record,), {"name": name})


def read_pickle(content: bytes) -> Any:
    """Plain data, with a `Record` in place of each object."""
    try:
        return _InertUnpickler(io.BytesIO(content)).load()
    except (pickle.UnpicklingError, EOFError, OverflowError) as error:
        raise ValueError(f"it is not a whole pickle: {error}") from error


def floats(value: Any) -> np.ndarray:
    """The numbers of a pickled NumPy array or scalar, or of a live one."""
    if not isinstance(value, Record):
        return np.asarray(value, np.float64)
    if value.name == "_reconstruct":
        _, shape, dtype, is_fortran, content = value.state
        order = "F" if is_fortran else "C"
    elif value.name == "_frombuffer":
        content, dtype, shape, order = value.arguments
    elif value.name == "scalar":
        (dtype, content), shape, order = value.arguments, (), "C"
    else:
        raise ValueError(f"it has a {value.name} where numbers belong")
    array = np.frombuffer(content, dtype.state[1] + dtype.arguments[0])
    return array.reshape(shape, order="F" if order == "F" else "C").astype(np.float64)
