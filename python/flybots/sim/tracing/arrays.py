"""An array that records what NumPy does to it."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from flybots.sim.tracing import elementwise
from flybots.sim.tracing.graph import BRANCHES, Node, Untraceable

COMPOSED: dict[Any, Callable[..., Any]] = {}
"""NumPy's functions that do more than move, add and multiply. `functions.py` fills it."""
_LEAVES = "hands a drone's values to code outside NumPy's own functions; write that step in NumPy"


class Traced(NDArrayOperatorsMixin):
    """Each of `values` is a node or a constant, and `dtype` is what NumPy's result would have.

    Rows chosen by a drone's own flag are all kept, with those flags as `chosen`, until they are
    assigned to the same rows.
    """

    def __init__(self, values: Any, dtype: Any = float, chosen: "Traced | None" = None) -> None:
        self.values, self.dtype, self.chosen = np.asarray(values, object), np.dtype(dtype), chosen

    shape = property(lambda self: self.values.shape)
    ndim = property(lambda self: self.values.ndim)
    size = property(lambda self: self.values.size)
    T = property(np.transpose)
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    @property
    def is_constant(self) -> bool:
        return self.chosen is None and not any(isinstance(x, Node) for x in self.values.flat)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if not self.is_constant:
            raise Untraceable(_LEAVES)
        return self.values.astype(dtype or self.dtype)

    def __bool__(self) -> bool:
        if not self.is_constant:
            raise Untraceable(BRANCHES)
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __index__(self) -> int:
        return int(np.asarray(self))

    def __len__(self) -> int:
        if self.chosen is not None:
            raise Untraceable("counts the drones for which something holds; use np.where instead")
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        """An array's other methods are NumPy's functions."""
        if name.startswith("_") or not hasattr(np.ndarray, name) or not hasattr(np, name):
            raise AttributeError(name)
        return functools.partial(getattr(np, name), self)

    def reshape(self, *shape: Any) -> Self:
        return type(self)(self.values.reshape(*shape), self.dtype, self.chosen)

    def transpose(self, *axes: Any) -> Self:
        return type(self)(self.values.transpose(*axes), self.dtype, self.chosen)

    def flatten(self) -> Any:
        return np.ravel(self).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def setflags(self, write: bool) -> None:
        """NumPy has enforced them, in a run on real numbers."""

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        kinds, values = self.dtype.kind + np.dtype(dtype).kind, self.values.copy()
        if kinds[1] == "b" != kinds[0]:
            values = each(elementwise.is_nonzero, values)
        elif kinds in ("fi", "fu"):
            values = each(elementwise.truncate, values)
        return Traced(values, dtype, self.chosen)

    def __getitem__(self, key: Any) -> Any:
        key, index = _split(key)
        if index is None:
            return _wrapped(self.values[key], self.dtype, self.chosen)
        if index.dtype == bool:
            return Traced(self.values[key(slice(None))].copy(), self.dtype, index)
        found: Any = 0.0
        for plain, is_it in self._candidates(key, index):
            found = each(elementwise.select, is_it, self.values[plain], found)
        return Traced(found, self.dtype, index.chosen)

    def __setitem__(self, key: Any, given: Any) -> None:
        (key, index), values = _split(key), traced(given).astype(self.dtype).values
        if index is None:
            self.values[key] = values if values.ndim else values.item()
            return
        if index.dtype == bool:
            whole = key(slice(None))
            places = [(whole, _leading(index.values, self.values[whole]))]
        else:
            places = self._candidates(key, index)
        for plain, is_it in places:
            self.values[plain] = each(elementwise.select, is_it, values, self.values[plain])

    def _candidates(self, key: "_Key", index: "Traced") -> list[tuple[Any, np.ndarray]]:
        """For each number that an index may be: the key with that, and where it is that."""
        if any(isinstance(one, slice | None) or one is ... for one in key.before):
            raise Untraceable("indexes a later axis by a drone's value; use np.take_along_axis")
        size, found = self.shape[len(key.before)], []
        index = np.where(index < 0, index + size, index)  # type: ignore[assignment]
        for number in range(size):
            is_it = index == number
            if index.chosen is not None:
                is_it = is_it & index.chosen
            plain = key(np.full(index.shape, number))
            shape = np.broadcast_shapes(*map(np.shape, plain[: len(key.before) + 1]))
            found.append(
                (plain, _leading(np.broadcast_to(is_it.values, shape), self.values[plain]))
            )
        return found

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **settings: Any
    ) -> Any:
        where, inputs = settings.pop("where", True), tuple(map(_listless, inputs))
        result = _ufunc(ufunc, method, inputs, settings)
        if out is None:
            return result
        if not isinstance(out[0], Traced):
            raise Untraceable(_LEAVES)
        out[0][...] = result if where is True else np.where(where, result, out[0])
        return out[0]

    def __array_function__(self, function: Any, _types: Any, arguments: Any, keywords: Any) -> Any:
        return call(function, *arguments, **keywords)


class _Key:
    """An index whose one traced part is left open."""

    def __init__(self, before: tuple[Any, ...], after: tuple[Any, ...]) -> None:
        self.before, self.after = before, after

    def __call__(self, part: Any) -> tuple[Any, ...]:
        return *self.before, part, *self.after


def _split(key: Any) -> tuple[Any, Traced | None]:
    """The key in plain NumPy, and the one part of it that depends on a drone, if any."""
    parts = tuple(_plain(one) for one in (key if isinstance(key, tuple) else (key,)))
    varying = [i for i, one in enumerate(parts) if isinstance(one, Traced)]
    if len(varying) == 2 and parts[0].dtype == bool:  # the chosen rows, each at its own place
        parts, varying = (np.arange(parts[0].shape[0]), *parts[1:]), varying[1:]
    if not varying:
        return parts, None
    first = varying[0]
    if len(varying) > 1 or (parts[first].dtype == bool and first > 0):
        raise Untraceable("indexes several axes by a drone's values; choose with np.where")
    return _Key(parts[:first], parts[first + 1 :]), parts[first]


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Traced) and value.is_constant else value


def _leading(flags: np.ndarray, like: np.ndarray) -> np.ndarray:
    return flags.reshape(flags.shape + (1,) * (like.ndim - flags.ndim))


def each(function: Callable[..., Any], *arrays: Any) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def _mapped(function: Callable[[Traced], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: _mapped(function, one) for name, one in tree.items()}
    if isinstance(tree, list | tuple):
        return (tuple if isinstance(tree, tuple) else list)(_mapped(function, x) for x in tree)
    return function(tree) if isinstance(tree, Traced) else tree


def traced(value: Any) -> Traced:
    """Of an array, a number, or lists of those."""
    if isinstance(value, Traced):
        return value
    if any(isinstance(one, Traced) for one in leaves(value)):
        return traced(np.stack([traced(one) for one in value]))
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise Untraceable(f"uses an array of {array.dtype}; use numbers or flags")
    return Traced(array.astype(float), array.dtype)


def _listless(value: Any) -> Any:
    return traced(value) if isinstance(value, list | tuple) else value


def _wrapped(result: Any, dtype: Any, chosen: Traced | None) -> Any:
    """A single constant is NumPy's own number again, for code that wants one."""
    return (
        np.dtype(dtype).type(result) if isinstance(result, float) else Traced(result, dtype, chosen)
    )


def _as_traced(result: Any) -> Any:
    if isinstance(result, list | tuple) and result and isinstance(result[0], np.ndarray):
        return tuple(map(_as_traced, result))
    is_numeric = isinstance(result, np.ndarray) and result.dtype.kind in "biuf"
    return traced(result) if is_numeric else result


def _stand_in(array: Traced) -> np.ndarray:
    """What NumPy works on, to tell the type of its result."""
    return np.asarray(array) if array.is_constant else np.zeros(array.shape, array.dtype)


def _chosen(tree: Any) -> Traced | None:
    found = (one.chosen for one in leaves(tree) if isinstance(one, Traced))
    return next((one for one in found if one is not None), None)


def _ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], settings: dict[str, Any]) -> Any:
    example = getattr(ufunc, method)(*_mapped(_stand_in, inputs), **settings)
    arrays = [traced(one) for one in inputs]
    if all(one.is_constant for one in arrays):
        return _as_traced(example)
    settings.pop("dtype", None)
    function: Any = ufunc
    if example.dtype == bool and ufunc in elementwise.LOGIC:
        function, arrays = elementwise.LOGIC[ufunc], [one.astype(bool) for one in arrays]
    elif ufunc in elementwise.FUNCTIONS:
        function = elementwise.FUNCTIONS[ufunc]
    elif ufunc.signature is None:  # a product of matrices works on nodes as it is
        raise Untraceable(f"calls np.{ufunc.__name__}, which the core lacks; use simpler functions")
    if function is not ufunc:
        function = np.frompyfunc(function, ufunc.nin, 1, identity=None)
    values = getattr(function, method)(*(one.values for one in arrays), **settings)
    return _wrapped(values, example.dtype, _chosen(inputs))


def call(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Any function of NumPy's. Its arrays come back traced, so that they can be assigned to."""
    given = [one for one in leaves((arguments, keywords)) if isinstance(one, Traced)]
    if function is np.copyto or (function in COMPOSED and not all(x.is_constant for x in given)):
        return COMPOSED[function](*arguments, **keywords)

    def run_on(take: Callable[[Traced], np.ndarray]) -> Any:
        return function(*_mapped(take, arguments), **_mapped(take, keywords))

    example = run_on(_stand_in)
    if function in (np.shape, np.ndim, np.size) or all(one.is_constant for one in given):
        return _as_traced(example)
    keywords.pop("dtype", None)
    try:
        values = run_on(lambda one: np.asarray(one) if one.is_constant else one.values)
    except (TypeError, Untraceable) as error:
        name = function.__name__
        raise Untraceable(
            f"calls np.{name}, which the core lacks; use simpler functions"
        ) from error
    if isinstance(example, list | tuple):
        return [Traced(one, like.dtype) for one, like in zip(values, example, strict=True)]
    return _wrapped(values, example.dtype, _chosen((arguments, keywords)))
