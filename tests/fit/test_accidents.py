"""What is not normal flight is left out, and logs that no one vehicle explains are refused."""

import dataclasses
import shlex

import numpy as np
import pytest

from flybots import Vehicle
from flybots.fit import fit_logs
from flybots.fit.columns import parse_mapping
from flybots.fit.dynamics import fit_vehicle_and_motors
from flybots.fit.flight_log import read_log
from support.autopilot_files import MOTORS, as_dataflash
from support.flight_logs import fly_by_commands, fly_x500, without, write_logs

X500 = Vehicle.load("x500")
RIGHT = pytest.approx(X500.thrust_to_weight, rel=0.03)


@pytest.fixture(scope="module")
def log():
    return fly_x500(10)


@pytest.fixture
def fit(tmp_path):
    def fit(*logs, columns=None, given=X500):
        paths = write_logs(tmp_path, list(logs))
        flights = [read_log(path, given, parse_mapping(columns or {})) for path in paths]
        return fit_vehicle_and_motors(flights, given)[0], flights[0]

    return fit


def scaled(log, factor, prefix="command"):
    return without(log, "rotor") | {f"{prefix}{i}": factor * log[f"{prefix}{i}"] for i in MOTORS}


def joined(first, second, pause=0.02):
    second = second | {"t": second["t"] + first["t"][-1] + pause}
    return {name: np.r_[first[name], second[name]] for name in first}


def parked(log, seconds, commands):
    """Level and at rest, where the log ends."""
    time = np.arange(0, seconds, 0.02)
    values = {name: log[name][-1] for name in ("px", "py", "pz")} | {"qw": 1, "az": 9.81}
    values |= {f"command{i}": commands(time) for i in MOTORS} | {"t": time}
    return {name: values.get(name, 0) + 0 * time for name in log}


@pytest.mark.parametrize("lacking", [(), ("rotor",)], ids=["speeds", "accelerometer"])
def test_the_fall_after_a_motor_fails_is_left_out(fit, lacking):
    vehicle, flight = fit(without(fly_x500(11, dead_from=8), *lacking))
    assert vehicle.thrust_to_weight == RIGHT
    assert 7 < flight.time[-1] < 8
    assert flight.notes[0].startswith("it loses thrust or control at 8.")


def test_thrust_that_drag_cancels_is_no_failure(fit):
    racer = Vehicle.load("racer")
    _, flight = fit(fly_by_commands(6, racer, 0), given=racer)
    assert flight.accelerometer[-100:, 2].mean() < 0.5 * 9.81
    assert flight.notes == []


def test_what_follows_a_ground_strike_is_left_out(log, fit):
    """The ground pushes along the thrust, and by less than 3 g."""
    after = parked(log, 6, lambda time: 0.6 + 0.1 * np.sin(3 * time))
    after["az"][:5] += 15
    after["vx"] += 0.3  # the estimate drifts
    vehicle, flight = fit(without(joined(log, after), "rotor"))
    assert vehicle.thrust_to_weight == RIGHT
    assert flight.notes[0].startswith("it hits something at 10.0 s")


def test_a_steady_hover_is_flight_and_a_spin_up_is_not(log, fit):
    hover = X500.thrust_to_weight**-0.5
    log = without(log, "rotor")
    _, flight = fit(joined(log, parked(log, 5, lambda time: hover)))
    assert flight.seconds == pytest.approx(15, abs=0.1)
    start = {name: values[:1] for name, values in log.items()}
    spin_up = parked(start, 5, lambda time: 0.85 * hover * time / 5)
    spin_up["vz"] += 0.3 * (spin_up["t"] > 2)  # the rotors' wash upsets the barometer
    spin_up["pz"] += 0.3 * (np.maximum(spin_up["t"], 2) - 5)
    assert fit(joined(spin_up, log))[1].time[0] > 4.7


@pytest.mark.parametrize("logs", [lambda *two: two, lambda *two: [joined(*two, pause=30)]])
def test_flights_at_different_hover_commands_are_refused_for_that(log, fit, logs):
    with pytest.raises(ValueError, match=r"hover at different commands: .* gets 1.5\d times"):
        fit(*logs(scaled(log, 1), scaled(log, 1.25)))


def test_a_clean_log_overrules_the_prior_on_the_curve(log, fit):
    """Thrust is linear in these commands."""
    linear = without(log, "rotor") | {f"command{i}": log[f"command{i}"] ** 2 for i in MOTORS}
    assert fit(linear)[0].thrust_to_weight == RIGHT


def test_a_battery_between_two_flights_does_not_flatten_the_curve(log, fit):
    assert fit(scaled(log, 0.96), scaled(log, 1.04))[0].thrust_to_weight == RIGHT


@pytest.mark.parametrize("mass", [1.6, 2.4])
def test_dshot_values_are_refused_with_advice_that_gives_the_right_fit(fit, mass):
    """At 2.4 kg they stay above 1,000, as pulses would."""
    dshot, given = scaled(fly_x500(8, mass=mass), 2000), dataclasses.replace(X500, mass=mass)
    with pytest.raises(ValueError, match=r"run from [\d.]+ to \d+.* DShot") as refusal:
        fit(dshot, given=given)
    advice = shlex.split(str(refusal.value).partition("--columns")[2].partition(". ")[0])
    vehicle, _ = fit(dshot, columns=dict(pair.split("=") for pair in advice), given=given)
    assert vehicle.max_thrust == pytest.approx(X500.max_thrust, rel=0.03)


def test_an_autopilots_commands_are_not_doubted(log, tmp_path):
    wandering = {f"command{i}": 0.55 + 0.1 * np.sin(5 * log["t"]) for i in MOTORS}
    silent = {f"rotor{i}": 0 * log["t"] for i in MOTORS}
    (tmp_path / "log.bin").write_bytes(as_dataflash(log | wandering | silent))
    with pytest.raises(ValueError, match="may have touched the ground") as refusal:
        fit_logs(tmp_path / "log.bin", X500)
    assert "columns" not in str(refusal.value)


def test_the_top_speed_is_never_below_what_was_flown(log, fit):
    given = dataclasses.replace(X500, max_rotor_speed=770)
    vehicle, flight = fit(without(log, "command"), given=given)
    assert vehicle.max_rotor_speed == pytest.approx(flight.rotor_speed.max(), rel=0.01)
    assert vehicle.max_rotor_speed > 790


@pytest.mark.parametrize(("unit", "factor"), [("rpm", "0.10472"), ("Hz", "6.2832")])
def test_the_advice_on_rotor_speeds_has_the_factor_that_they_need(log, tmp_path, unit, factor):
    paths = write_logs(tmp_path, [scaled(without(log, "command"), 1 / float(factor), "rotor")])
    with pytest.raises(ValueError, match=rf"in {unit}, give --columns 'rotor1=rotor1\*{factor}'"):
        fit_logs(paths, X500)
