"""The thrust curve, lag and delay come back from the commands of simulated flights."""

import dataclasses

import numpy as np
import pytest

from flybots import Vehicle
from flybots.cli.main import main
from flybots.fit.dynamics import fit_vehicle_and_motors
from flybots.fit.flight_log import read_log
from support.autopilot_files import as_dataflash
from support.flight_logs import as_text, fly_by_commands, without, write_logs

GIVEN = Vehicle.load("racer")
TRUE = dataclasses.replace(GIVEN, motor_time_constant=0.06, max_rotor_speed=2000)
COMMANDS = [f"command{i}" for i in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def log():
    return fly_by_commands(6, TRUE, 0.015)


@pytest.fixture
def fit(tmp_path):
    def fit(*logs, given=GIVEN):
        flights = [read_log(path, given, {}) for path in write_logs(tmp_path, list(logs))]
        return fit_vehicle_and_motors(flights, given)

    return fit


def noisy(log):
    random, sizes = np.random.default_rng(0), {"a": 0.2, "r": 10}
    return {k: v + random.normal(0, sizes.get(k[0], 0), len(v)) for k, v in log.items()}


def with_commands(log, change):
    return log | {name: change(log[name]) for name in COMMANDS}


@pytest.mark.parametrize("lacking", [(), ("rotor",)], ids=["speeds", "accelerometer"])
@pytest.mark.parametrize(
    ("preset", "lag", "delay"),
    [("racer", 0.02, 0.01), ("crazyflie", 0.1, 0.035), ("x500", 0.04, 0)],
)
def test_lag_delay_and_top_thrust_come_back_through_noise(fit, preset, lag, delay, lacking):
    given = Vehicle.load(preset)
    top = 0.9 * given.max_rotor_speed
    true = dataclasses.replace(given, motor_time_constant=lag, max_rotor_speed=top)
    vehicle, motors = fit(without(noisy(fly_by_commands(10, true, delay)), *lacking), given=given)
    assert vehicle.motor_time_constant == pytest.approx(lag, rel=0.1)
    assert motors.shows_delay == (delay > 0)
    assert motors.delay == pytest.approx(delay, rel=0.1, abs=0.001)
    assert vehicle.max_thrust == pytest.approx(true.max_thrust, rel=0.1)


FORMS = {
    "microseconds": lambda log: with_commands(log, lambda u: 1000 + 1000 * u),
    "thrust linear in the command": lambda log: with_commands(log, np.square),
    "rotors in another order": lambda log: log | {"rotor1": log["rotor3"], "rotor3": log["rotor1"]},
    "lost rows": lambda log: {k: np.delete(v, slice(None, None, 23)) for k, v in log.items()},
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_same_motors(log, fit, form):
    vehicle, motors = fit(FORMS[form](log))
    assert (motors.lag, motors.delay) == pytest.approx((0.06, 0.015), rel=0.1)
    assert vehicle.max_thrust == pytest.approx(TRUE.max_thrust, rel=0.1)


def test_the_pose_alone_gives_the_lag_and_the_delay(log, fit):
    """Though differences blur the force."""
    _, motors = fit(without(log, "rotor", "v", "w", "a"))
    assert motors.lag == pytest.approx(0.06, rel=0.03)
    assert motors.lag + motors.delay == pytest.approx(0.075, rel=0.02)


@pytest.mark.parametrize("lag", [0.025, 0.04])
def test_poses_at_a_control_rate_give_a_short_lag(fit, lag):
    """At 50 Hz, a difference blurs the force by almost as much as these motors do."""
    log = fly_by_commands(10, dataclasses.replace(TRUE, motor_time_constant=lag), 0, rate=50)
    _, motors = fit(without(log, "rotor", "v", "w", "a"))
    assert motors.lag == pytest.approx(lag, rel=0.05)


def test_an_autopilots_thinned_commands_give_the_delay(log, tmp_path):
    """Held for 0.01 s, a command of the simulator is on average 0.005 s old."""
    (tmp_path / "log.bin").write_bytes(as_dataflash(log))
    _, motors = fit_vehicle_and_motors([read_log(tmp_path / "log.bin", GIVEN, {})], GIVEN)
    assert (motors.lag, motors.delay) == pytest.approx((0.06, 0.015 + 0.005), rel=0.1)


def test_speeds_from_commands_take_the_scale_of_measured_ones(log, fit):
    given = dataclasses.replace(GIVEN, thrust_coefficient=2e-6)
    vehicle, _ = fit(without(log, "rotor"), without(log, "command"), given=given)
    assert vehicle.thrust_coefficient == pytest.approx(TRUE.thrust_coefficient, rel=0.01)
    assert vehicle.max_rotor_speed == pytest.approx(2000, rel=0.02)


def test_a_lag_that_the_log_cannot_show_stays_as_given(log, fit):
    steady = with_commands(without(log, "rotor"), lambda u: 0 * u + 0.5)
    for poor in ({name: values[::10] for name, values in log.items()}, steady):
        vehicle, motors = fit(poor)
        assert vehicle.motor_time_constant == GIVEN.motor_time_constant
        assert not motors.shows_delay


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda u: 65535 * u, "must be from 0 to 1"),
        (lambda u: 0.5 + 0.2 * np.sin(np.arange(600) / 20), "thrust hardly follows"),
        (lambda u: 1 - u, "thrust hardly follows"),
    ],
)
def test_other_columns_than_commands_are_refused(log, fit, change, cause):
    with pytest.raises(ValueError, match=cause):
        fit(with_commands(without(log, "rotor"), change))


def test_the_command_writes_the_lag_and_advises_the_delay(log, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(as_text(log))
    assert main(["fit", "log.csv", "--vehicle", "racer"]) == 0
    printed = capsys.readouterr()
    assert float(printed.out.partition("--action-delay")[2]) == pytest.approx(0.015, rel=0.02)
    assert "max_rotor_speed is extrapolated" in printed.err
    assert Vehicle.load("fitted/vehicle.toml").motor_time_constant == pytest.approx(0.06, rel=0.01)
