"""Rounded and noisy paths are flown as well as the curve behind them, and exact ones stay exact."""

import math
import pickle

import numpy as np
import pytest
from scipy import interpolate, signal

import flybots
from flybots import FlightPath

TIME = np.arange(0, 10, 0.01)
BURSTS = np.add.outer(TIME[::3], [0, 1e-5, 2e-5]).ravel()


def circle(time=TIME, rate=math.tau / 10):
    return np.column_stack([time, np.cos(rate * time), np.sin(rate * time), 2 + 0 * time])


def eight(time=TIME):
    """An open path."""
    return np.column_stack([time, 2 * np.sin(1.3 * time), np.sin(2.6 * time), 2 + 0.03 * time])


def dash(time=TIME):
    """It rests for most of the time, around one minimum-jerk move."""
    s = np.clip(time - 7, 0, 2) / 2
    return np.column_stack([time, s**3 * (10 - 15 * s + 6 * s * s), 0 * time, 2 + 0 * time])


def square(rate):
    time, corners = np.arange(0, 8, 1 / rate), np.arange(9) * 1.03
    x, y = (np.interp(time, corners, at) for at in ([0, 1, 1, 0] * 2 + [0], [0, 0, 1, 1] * 2 + [0]))
    return np.column_stack([time, x, y, 2 + 0 * time])


def noise(size, shape=(1000, 3)):
    return np.random.default_rng(0).normal(0, size, shape)


def moved(rows, offsets):
    return rows + np.pad(offsets, ((0, 0), (1, 0)))


def positions(path, time):
    knots, coefficients = path.pieces()
    return interpolate.PPoly(coefficients.transpose(2, 0, 1)[::-1], knots)(time)[:, :3]


def tracking_error(path):
    report = flybots.evaluate("trajectory", "cascaded", 2, path=path, threads=1)
    assert report["pct_success"] == 100
    return report["tracking_error"]


# How a curve is recorded, and how far the path may then be from the curve, RMS in m.
RECORDERS = {
    "6 decimals": (lambda curve: curve().round(6), 2e-5),
    "5 decimals": (lambda curve: curve().round(5), 2e-5),
    "3 decimals": (lambda curve: curve().round(3), 5e-4),
    "2 decimals": (lambda curve: curve().round(2), 4e-3),
    "1 mm of noise": (lambda curve: moved(curve(), noise(1e-3)), 1e-3),
    "2 cm of noise": (lambda curve: moved(curve(), noise(0.02)), 0.01),
    "filtered noise": (
        lambda curve: moved(curve(), signal.lfilter(*signal.butter(2, 0.2), noise(0.01), axis=0)),
        6e-3,
    ),
    "10 Hz": (lambda curve: moved(curve(np.linspace(0, 10, 101)), noise(0.01, (101, 3))), 0.01),
    "uneven times": (
        lambda curve: curve(np.sort(np.r_[0, abs(TIME + noise(4e-3, 1000))])).round(6),
        5e-5,
    ),
    "bursts": (lambda curve: curve(BURSTS).round(5), 5e-5),
    "a dropout": (lambda curve: np.delete(moved(curve(), noise(1e-3)), range(400, 450), 0), 2e-3),
}


@pytest.mark.parametrize("curve", [circle, eight, dash])
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_recording_is_flown_like_the_curve_behind_it(recorder, curve):
    record, tolerance = RECORDERS[recorder]
    path = FlightPath.from_rows(record(curve))
    distances = np.linalg.norm(positions(path, TIME) - curve()[:, 1:], axis=1)
    assert np.sqrt(np.mean(distances**2)) < tolerance
    assert tracking_error(path) < tracking_error(curve()) + 0.002


@pytest.mark.parametrize(
    ("time", "period"), [(TIME, 10), (np.linspace(0, 10, 1001), 10), (TIME, 9.996)]
)
def test_a_noisy_loop_keeps_its_period_and_its_turning_yaw(time, period):
    rows = np.column_stack([circle(time, math.tau / period), math.tau * time / period + 1])
    loop = FlightPath.from_rows(moved(rows, noise(1e-3, (len(time), 4))))
    assert loop.is_closed
    assert loop.duration == pytest.approx(period, abs=1e-3)
    np.testing.assert_allclose(loop.pieces()[1][:, 3, 0], rows[:1000, 4], atol=0.01)


def test_a_noisy_path_that_does_not_return_stays_open():
    noisy = moved(circle(), noise(1e-3))
    assert not FlightPath.from_rows(noisy[:-5]).is_closed
    assert not FlightPath.from_rows(np.column_stack([noisy, 0.2 * TIME])).is_closed


@pytest.mark.parametrize(
    "rows",
    [
        *[curve(TIME[::every]) for curve in (circle, eight, dash) for every in (1, 10, 20)],
        *[square(rate) for rate in (5, 10, 100)],
        moved(circle(TIME[::25]), noise(0.3, (40, 3))),  # waypoints
        moved(circle(TIME[:190:10]), noise(0.01, (19, 3))),
    ],
)
def test_an_exact_or_sparse_path_passes_through_its_rows(rows):
    np.testing.assert_allclose(
        positions(FlightPath.from_rows(rows), rows[:, 0]), rows[:, 1:], rtol=0, atol=1e-12
    )


def test_a_stored_path_is_never_smoothed_or_rescaled():
    rows = circle().round(3)
    for time in (rows[:, 0], rows[:, 0] * 1e9):
        stored = {"time": time.tolist(), "position": rows[:, 1:].tolist(), "yaw": None}
        path = pickle.loads(pickle.dumps(FlightPath.from_dict(stored)))
        np.testing.assert_allclose(positions(path, time), rows[:, 1:], rtol=0, atol=1e-12)
    assert FlightPath.from_rows(rows, smooth=False) == FlightPath(rows[:, 0], rows[:, 1:])
    smoothed = FlightPath.from_rows(rows)
    assert FlightPath.from_dict(smoothed.to_dict()) == smoothed


def test_lost_tracking_is_refused_and_not_smoothed_into_a_detour():
    rows = moved(eight(), noise(1e-3))
    rows[500, 1:] = 0
    with pytest.raises(ValueError, match=r"row 501: the position jumps"):
        FlightPath.from_rows(rows)


def test_a_dropout_that_is_too_long_to_bridge_is_refused():
    rows = np.delete(moved(eight(), noise(2e-3)), range(400, 750), axis=0)
    with pytest.raises(ValueError, match=r"row 401: the recording has a gap of 3\.51 s"):
        FlightPath.from_rows(rows)
