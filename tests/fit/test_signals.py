"""Logs in other axes or with fewer signals fit alike, and a wrong one gets its likely cause."""

import re
import shlex

import numpy as np
import pytest

from flybots import Vehicle
from flybots.fit import fit_logs
from flybots.fit.airframe import fit_vehicle, hover_speed
from flybots.fit.columns import parse_mapping
from flybots.fit.flight_log import read_log
from flybots.fit.initial_vehicle import check_thrust
from support.flight_logs import (
    as_text,
    attitude,
    fly_logs,
    named,
    north_east_down,
    real_logs,
    vectors,
    with_angles,
    without,
)

RACER = Vehicle.load("racer")


@pytest.fixture(scope="module", params=["simulated", "race_track", "figure8_medium"])
def log(request):
    if request.param == "simulated":
        return without(fly_logs(1, 8)[0], "est")
    (path,) = [path for path in real_logs("neurobem") if path.stem == request.param]
    table = np.genfromtxt(path, delimiter=",", names=True)
    return without({name: table[name] for name in table.dtype.names}, "neurobem")


@pytest.fixture
def fit(tmp_path):
    def fit(log, columns=None, **keywords):
        path = tmp_path / "log.csv"
        path.write_text(as_text(log))
        flight = read_log(path, RACER, parse_mapping(columns or {}), **keywords)
        check_thrust(flight, RACER)
        vehicle = fit_vehicle([flight], RACER)
        # The three kinds of drag can stand in for one another, so their sum at 5 m/s is compared.
        rotors = 4 * hover_speed(vehicle) * np.take(vehicle.rotor_drag, [0, 0, 1])
        drag = vehicle.drag + rotors + 5 * np.array(vehicle.quadratic_drag)
        return [1e6 * vehicle.thrust_coefficient, vehicle.translational_lift, *drag]

    return fit


def scaled(log, factor, *names):
    return log | {name: factor * log[name] for name in names}


def with_dropouts(log):
    rows = np.arange(len(log["t"]))
    lost = log | {"rotor2": np.where(rows % 37 == 0, np.nan, log["rotor2"])}
    return {name: np.delete(values, slice(300, 315)) for name, values in lost.items()}


def test_north_east_down_with_euler_angles_fits_the_same(log, fit):
    ned = with_angles(north_east_down(log))
    assert fit(ned, frame="ned") == pytest.approx(fit(log), rel=1e-3)
    with pytest.raises(ValueError, match="Leave out --frame ned"):
        fit(log, frame="ned")


@pytest.mark.parametrize(
    "change",
    [with_dropouts, lambda log: without(log, "w"), lambda log: without(log, "v", "w", "a")],
    ids=["dropouts", "no rates", "pose alone"],
)
def test_a_poorer_log_fits_within_5_percent(log, fit, change):
    assert fit(change(log)) == pytest.approx(fit(log), rel=0.05)


def w_first(log):
    return log | named("q", vectors(log, "q", "wxyz"), "xyzw")


def turned(log, prefix, inverse=False):
    return log | named(prefix, attitude(log).apply(vectors(log, prefix), inverse))


MISTAKES = {
    "north-east-down axes. Give --frame ned": north_east_down,
    "axes. Give --frame ned": lambda log: without(north_east_down(log), "a", "v", "w"),
    "north-east-down axes, but for az": lambda log: scaled(north_east_down(log), -1, "az"),
    "the attitude is in other axes": lambda log: scaled(log, -1, "qy", "qz"),
    "the quaternion has w first": w_first,
    "the quaternion turns world to body": lambda log: scaled(log, -1, "qw"),
    "in degrees a second": lambda log: scaled(log, 57.3, "wx", "wy", "wz"),
    "wx, wy, wz are in other axes": lambda log: scaled(log, -1, "wy", "wz"),
    "px, py, pz are in cm": lambda log: scaled(log, 100, "px", "py", "pz"),
    "vx, vy, vz are in the body frame": lambda log: turned(log, "v", inverse=True),
    "attitude never changes": lambda log: scaled(with_angles(log), 0, "roll", "pitch", "yaw"),
    "roll, pitch, yaw must be in rad": lambda log: scaled(with_angles(log), 57.3, "roll", "pitch"),
    "must be in the world frame and in metres": lambda log: scaled(log, 0, "vx", "vy", "vz"),
    "motor commands in microseconds": lambda log: (
        log | {f"rotor{i}": 1000 + log[f"rotor{i}"] / 2.33 for i in (1, 2, 3, 4)}
    ),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_refused_with_its_cause(log, fit, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        fit(MISTAKES[cause](log))


@pytest.mark.parametrize("frame", ["enu", "ned"])
@pytest.mark.parametrize(
    "mistake",
    [
        w_first,
        lambda log: scaled(log, -1, "qw"),
        lambda log: turned(log, "v", inverse=True),
        lambda log: scaled(log, 57.3, "wx", "wy", "wz"),
    ],
)
def test_the_advice_gives_the_right_fit(log, fit, mistake, frame):
    wrong = mistake(north_east_down(log) if frame == "ned" else log)
    with pytest.raises(ValueError, match="--columns") as refusal:
        fit(wrong, frame=frame)
    advice = shlex.split(str(refusal.value).partition("--columns")[2])
    columns = dict(pair.split("=") for pair in advice)
    assert fit(wrong, columns, frame=frame) == pytest.approx(fit(log), rel=0.05)


def test_an_accelerometer_in_the_world_frame_is_turned(log, fit):
    assert fit(turned(north_east_down(log), "a"), frame="ned") == pytest.approx(fit(log), rel=1e-3)


@pytest.mark.parametrize("mistake", [north_east_down, lambda log: scaled(log, -1, "qw")])
def test_turning_the_accelerometer_hides_no_other_mistake(log, fit, mistake):
    with pytest.raises(ValueError, match=r"differ from how|is off body z"):
        fit(mistake(turned(log, "a")))


def test_an_estimate_is_held_against_the_truth(fit):
    (log,) = fly_logs(1, 2, obs_noise=True)
    with pytest.raises(ValueError, match="the estimated quaternion has w first"):
        fit(log | named("est_q", vectors(log, "est_q", "wxyz"), "xyzw"))


def test_an_unknown_frame_lists_the_choices():
    with pytest.raises(ValueError, match="Choose from: enu, ned"):
        fit_logs("log.csv", RACER, frame="nwu")
