"""What Gymnasium's wrappers and worker processes need to know of these envs."""

import functools
import multiprocessing
import sys
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np


@functools.cache
def keep_names_through_array_conversion() -> None:
    """`NumpyToTorch` and its kin convert all of `info`, and have no rule for names."""
    try:
        from gymnasium.wrappers.array_conversion import array_conversion
    except (ImportError, gymnasium.error.DependencyNotInstalled):
        return  # without array-api-compat those wrappers cannot be used either
    convert = array_conversion.dispatch(Iterable)

    def convert_numbers(value: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(value, str) or value.dtype == object:
            return value
        return convert(value, *arguments, **keywords)

    array_conversion.register(str | np.ndarray, convert_numbers)


def register_in_workers() -> None:
    """A worker learns the ids by running the main file's imports, and a notebook has no file."""
    has_main_file = hasattr(sys.modules["__main__"], "__file__")
    if not has_main_file and "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload(["flybots"])
