"""NumPy's functions that compare, choose or reduce, in terms of its elementwise ones."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from flybots.sim.tracing import elementwise
from flybots.sim.tracing.arrays import COMPOSED, Traced, call, each, traced
from flybots.sim.tracing.graph import Untraceable


def _where(condition: Any, *sides: Any) -> Any:
    flags = traced(condition).astype(bool)
    if not sides:  # the flags serve as an index just as the numbers of their rows would
        return (flags,)
    arrays = [flags, *map(traced, sides)]
    values = each(elementwise.select, *(one.values for one in arrays))
    chosen = next((one.chosen for one in arrays if one.chosen is not None), None)
    return Traced(values, np.result_type(arrays[1].dtype, arrays[2].dtype), chosen)


def _reduce(ufunc: np.ufunc, a: Any, axis: Any = None, **settings: Any) -> Any:
    if axis is None and ufunc in (np.logical_or, np.logical_and):
        # Such a test only skips work that no drone of the batch needs, and some drone may need it.
        return ufunc is np.logical_or
    return ufunc.reduce(traced(a), axis=axis, **settings)


def _mean(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    total = np.sum(traced(a), axis=axis, keepdims=keepdims)
    return total * (np.size(total) / traced(a).size)


def _variance(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _mean((a - _mean(a, axis, keepdims=True)) ** 2, axis, keepdims)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, along = traced(x), {"axis": axis, "keepdims": keepdims}
    if ord in (None, "fro") or (ord == 2 and np.ndim(axis) == 0):
        return np.sqrt(np.sum(x * x, **along))
    if ord == np.inf:
        return np.max(abs(x), **along)
    return np.sum(abs(x) ** ord, **along) ** (1 / ord)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **named: Any) -> Any:
    low, high = named.get("min", a_min), named.get("max", a_max)
    a = a if low is None else np.maximum(a, low)
    return np.minimum(a, np.inf if high is None else high, out=out)


def _argument(is_better: np.ufunc, a: Any, axis: int) -> Any:
    best, *others = call(np.moveaxis, traced(a), axis, 0)
    index: Any = np.zeros(best.shape, int)
    for number, one in enumerate(others, 1):
        wins = is_better(one, best)
        best, index = np.where(wins, one, best), np.where(wins, number, index)
    return index


def _sort(a: Any, axis: int = -1) -> Any:
    rows = list(np.moveaxis(a, axis, 0))
    for i, j in itertools.combinations(range(len(rows)), 2):
        rows[i], rows[j] = np.minimum(rows[i], rows[j]), np.maximum(rows[i], rows[j])
    return np.stack(rows, axis)


def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    options = np.split(traced(arr), arr.shape[axis], axis)
    return _select([indices == number for number in range(len(options))], options)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _interpolate(x: Any, xp: Any, fp: Any) -> Any:
    knots, values = np.asarray(xp, float), traced(fp)
    pieces = zip(itertools.pairwise(knots), np.diff(values), strict=True)
    return values[0] + sum(rise * np.clip((x - a) / (b - a), 0, 1) for (a, b), rise in pieces)


def _as_array(value: Any, dtype: Any = None, copy: Any = None) -> Traced:
    array = traced(value)
    return (
        array if dtype in (None, array.dtype) and not copy else array.astype(dtype or array.dtype)
    )


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _as_array(np.broadcast_to(fill_value, shape), dtype, copy=True)


def _like(value: Any, a: Any, dtype: Any = None, shape: Any = None) -> Any:
    like = traced(a)
    filled = _full(like.shape if shape is None else shape, value, dtype or like.dtype)
    filled.chosen = like.chosen
    return filled


def _copy_to(dst: Any, src: Any, where: Any = True) -> None:
    if not isinstance(dst, Traced):
        raise Untraceable("writes into an array that was made outside the task's own code")
    dst[...] = np.where(where, src, dst)


_REDUCTIONS: dict[Any, np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.any: np.logical_or,
    np.all: np.logical_and,
    **dict.fromkeys([np.max, np.amax], np.maximum),
    **dict.fromkeys([np.min, np.amin], np.minimum),
}
COMPOSED |= {
    **{function: functools.partial(_reduce, ufunc) for function, ufunc in _REDUCTIONS.items()},
    **dict.fromkeys([np.asarray, np.asanyarray, np.ascontiguousarray], _as_array),
    **dict.fromkeys([np.zeros_like, np.empty_like], functools.partial(_like, 0)),
    **dict.fromkeys(
        [np.round, np.around], lambda a, decimals=0: np.rint(a * 10**decimals) / 10**decimals
    ),
    np.array: lambda value, dtype=None, copy=True: _as_array(value, dtype, copy),
    np.ones_like: functools.partial(_like, 1),
    np.full_like: lambda a, fill_value, dtype=None: _like(fill_value, a, dtype),
    np.full: _full,
    np.copyto: _copy_to,
    np.where: _where,
    np.nonzero: _where,
    np.flatnonzero: lambda a: _where(a)[0],
    np.select: _select,
    np.choose: lambda a, choices: _select([a == i for i in range(len(choices))], choices),
    np.take_along_axis: _take_along_axis,
    np.clip: _clip,
    np.mean: _mean,
    np.var: _variance,
    np.std: lambda *arguments, **named: np.sqrt(_variance(*arguments, **named)),
    np.ptp: lambda a, axis=None: np.max(a, axis) - np.min(a, axis),
    np.count_nonzero: lambda a, axis=None: np.sum(a != 0, axis),
    np.linalg.norm: _norm,
    np.argmin: functools.partial(_argument, np.less),
    np.argmax: functools.partial(_argument, np.greater),
    np.sort: _sort,
    np.interp: _interpolate,
    np.searchsorted: lambda a, v, side="left": sum(v > x if side == "left" else v >= x for x in a),
    np.isclose: lambda a, b, rtol=1e-5, atol=1e-8: abs(a - b) <= atol + rtol * abs(b),
    np.nan_to_num: lambda x, **_: x,
}


class _Ufunc:
    """NumPy itself would not notice traced arrays in a list."""

    def __init__(self, ufunc: Any) -> None:
        self._ufunc = ufunc

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        lifted = (traced(x) if isinstance(x, list | tuple | np.ndarray) else x for x in arguments)
        return self._ufunc(*lifted, **keywords)

    def __getattr__(self, name: str) -> "_Ufunc":
        return _Ufunc(getattr(self._ufunc, name))


class _Columns:
    def __getitem__(self, arrays: Any) -> Any:
        return call(np.column_stack, arrays)


class _Module:
    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return tracing_version(getattr(self._module, name))


def tracing_version(member: Any) -> Callable[..., Any] | Any:
    """Of NumPy or one of its members: the same, but every array that it makes is traced."""
    if member is np or member is np.linalg:
        return _Module(member)
    if member is np.c_:
        return _Columns()
    if isinstance(member, np.ufunc):
        return _Ufunc(member)
    is_function = callable(member) and not isinstance(member, type)
    return functools.partial(call, member) if is_function else member
