"""Removes rounding and measurement noise from densely sampled positions.

Controllers feed a path's acceleration and jerk forward. A spline through samples 10 ms apart turns
an error of 0.01 mm into a jerk of about 100 m/s^3, so noisy samples are first replaced by the
values of a least-squares spline. The Bayesian information criterion (BIC) chooses its knot spacing.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flybots.model.path.samples import MAX_SAMPLES, SAME_PLACE, Samples

MIN_SAMPLES = 20  # fewer are waypoints
MAX_STEP = 0.21  # s; so are samples at under 5 Hz
MIN_KNOT_SPACING = 0.1  # s; a drone cannot follow finer detail
NOISE_CORRELATION = 0.05  # s; the errors of a filtered estimate persist for about this long
HARMLESS_NOISE = 0.01  # m/s^3: its standard deviation over the step cubed
MAX_OUTLIER = 0.25  # m, unless the noise is itself of that order
_DEGREE = 5


class _Fit(NamedTuple):
    curve: Callable[[np.ndarray], np.ndarray]
    bic: float
    stride: int
    """Samples from one knot to the next."""
    end: float
    """The time of the last sample, or a loop's period."""


def denoise(samples: Samples) -> Samples:
    """Evenly spaced samples of the smoothed path. Exact or sparse ones are returned as they are."""
    time, step = samples.time, samples.step
    if len(time) < MIN_SAMPLES or step > MAX_STEP:
        return samples
    finest = _fit(samples, max(2, math.ceil(MIN_KNOT_SPACING / step - 1e-3)))
    if not _is_noisy(samples, finest.curve(time)):
        return samples
    fits = (_fit(samples, round(finest.stride * 1.3**n)) for n in range(16))
    fit = min(fits, key=lambda fit: fit.bic)

    _check_outliers(samples, fit)
    loop = _fit_loop(samples, fit)
    if samples.closing_time() is not None or (samples.yaw_closes() and loop.bic < fit.bic):
        fit = loop
    even = np.linspace(0, fit.end, min(round(fit.end / step) + 1, MAX_SAMPLES))
    rows = np.column_stack([even, fit.curve(even)])
    _check_gaps(samples, rows)
    if samples.has_yaw:
        yaw = np.interp(even, time, samples.unwrapped_yaw)
        if fit is loop:
            yaw[-1] = yaw[0]
        rows = np.column_stack([rows, yaw - math.tau * np.trunc(yaw / math.tau)])
    return samples._replace(rows=rows, lines=samples.lines[np.searchsorted(time[:-1], even)])


def _check_outliers(samples: Samples, fit: _Fit) -> None:
    errors = np.linalg.norm(samples.position - fit.curve(samples.time), axis=1)
    if errors.max() > max(MAX_OUTLIER, 10 * np.median(errors)):
        raise samples.error(
            int(errors.argmax()),
            f"the position jumps: it is {errors.max():.2g} m from the curve through the "
            f"{samples.noun}s around it. If tracking was lost here, remove those {samples.noun}s",
        )


def _check_gaps(samples: Samples, rows: np.ndarray) -> None:
    """Across a long dropout, the spline may swing far outside the space that was flown."""
    low, high = samples.position.min(axis=0), samples.position.max(axis=0)
    outside = np.maximum(low - rows[:, 1:], rows[:, 1:] - high).max(axis=1)
    if outside.max() > MAX_OUTLIER:
        at = int(np.searchsorted(samples.time[:-1], rows[outside.argmax(), 0]))
        raise samples.error(
            at,
            f"the recording has a gap of {samples.time[at] - samples.time[max(at - 1, 0)]:.3g} s "
            "here, which is too long to bridge. Keep the part before the gap, or the part after it",
        )


def _fit(samples: Samples, stride: int, period: float | None = None) -> _Fit:
    from scipy.interpolate import BSpline
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import splu

    time, origin = samples.time, samples.position[0]
    spans = max((len(time) - 1) // stride, 1 if period is None else _DEGREE)
    knots = np.interp(np.linspace(0, len(time) - 1, spans + 1), np.arange(len(time)), time)
    if period is None:
        count, knots = spans + _DEGREE, np.pad(knots, _DEGREE, "edge")
    else:
        knots[-1] = period
        before, after = knots[-1 - _DEGREE : -1] - period, knots[1 : _DEGREE + 1] + period
        count, knots = spans, np.concatenate([before, knots, after])
    # In a periodic spline, the last coefficients are the first again.
    basis = BSpline.design_matrix(time, knots, _DEGREE)
    basis = csr_array((basis.data, basis.indices % count, basis.indptr), (len(time), count))
    offsets = samples.position - origin  # so that a constant coordinate stays exactly so
    coefficients = splu((basis.T @ basis).tocsc()).solve(basis.T @ offsets)
    spline = BSpline(knots, coefficients[np.arange(spans + _DEGREE) % count], _DEGREE)

    variance = np.mean((basis @ coefficients - offsets) ** 2) + 1e-24
    independent = len(time) * min(samples.step / NOISE_CORRELATION, 1)
    bic = independent * math.log(variance) + count * math.log(len(time))
    return _Fit(lambda at: spline(at) + origin, bic, stride, period or time[-1])


def _fit_loop(samples: Samples, fit: _Fit) -> _Fit:
    """The best periodic fit. A loop ends on its first sample, or up to one step before it."""
    end, step = fit.end, samples.step
    start, before_last, last = fit.curve(np.array([0, end - step, end]))
    gap, move = start - last, last - before_last
    steps_short = gap @ move / max(move @ move, 1e-30)
    loops = [_fit(samples, fit.stride, period) for period in (end, end + step)]
    if 0 < steps_short < 1:
        loop = _fit(samples, fit.stride, end + steps_short * step)
        loops.append(loop._replace(bic=loop.bic + math.log(len(samples.time))))  # a fitted period
    return min(loops, key=lambda loop: loop.bic)


def _is_noisy(samples: Samples, fitted: np.ndarray) -> bool:
    """Noise makes most samples rougher than a fit. An exact path's corners make only a few so."""
    time, position = samples.time, samples.position
    raw, smooth = _roughness(time, position), _roughness(time, fitted)
    moving = np.count_nonzero((position[5:] != position[:-5]).any(axis=1) | (raw > 0))
    matters = raw > HARMLESS_NOISE * samples.step**3
    error = abs(position - fitted).max()
    if samples.step > 0.06 and error > 0.01 and _is_polyline(samples):
        return False  # at so low a rate, most samples are near a corner
    # Rounding may leave the straight parts exact, so fewer samples will do if the fit is close.
    is_close = error < SAME_PLACE
    return bool(
        np.sum(matters & (raw > 2 * smooth)) > 0.5 * moving
        or (is_close and np.sum(matters & (raw > 10 * smooth)) > 0.1 * moving)
    )


def _is_polyline(samples: Samples) -> bool:
    velocity = np.diff(samples.position, axis=0) / np.diff(samples.time)[:, None]
    is_straight = abs(np.diff(velocity, axis=0)).max(axis=1) < 1e-9
    return bool(is_straight[velocity[1:].any(axis=1)].mean() > 1 / 3)


def _roughness(time: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Fifth divided differences, scaled so that white noise gives its standard deviation."""
    for order in range(1, 6):
        spans = time[order:] - time[:-order]
        position = np.diff(position, axis=0) / spans[:, None]
    gain = math.sqrt(math.comb(10, 5)) * 5**5 / math.factorial(5)
    return np.asarray(np.linalg.norm(position, axis=1) * spans**5 / gain)
