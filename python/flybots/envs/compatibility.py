"""Lets libraries that turn all of `info` into tensors cope with the text in `info["reason"]`."""

import contextlib
from collections.abc import Iterable
from typing import Any, Self

import gymnasium
import numpy as np


class Reason(np.str_):  # type: ignore[misc]
    """The name of a way to end. TorchRL needs numbers from `np.stack`, which gives its `code`."""

    code: int
    __repr__ = str.__repr__

    def __new__(cls, name: str, code: int) -> Self:
        self = super().__new__(cls, name)
        self.code = code
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Reason, (str(self), self.code)

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.stack:  # TorchRL fills a gap with an empty name
            return np.array([getattr(reason, "code", 0) for reason in args[0]])
        return np.empty(0).__array_function__(function, (), args, kwargs)


class ObjectArray(np.ndarray):
    """An array of `info` that has no form as a tensor. What is computed from it is plain."""

    def __array_wrap__(self, array: Any, _context: Any = None, is_scalar: bool = False) -> Any:
        return array[()] if is_scalar else array


def as_reasons(names: Iterable[str]) -> tuple[Reason, ...]:
    return tuple(Reason(name, code) for code, name in enumerate(names))


with contextlib.suppress(ImportError, gymnasium.error.DependencyNotInstalled):  # it is optional
    from gymnasium.wrappers.array_conversion import array_conversion

    # `NumpyToTorch` and its kin pass on these two types, which no other env uses.
    array_conversion.register(Reason | ObjectArray, lambda value, *_, **__: value)
