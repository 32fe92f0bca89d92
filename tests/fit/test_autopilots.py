"""PX4 and ArduPilot logs: real ones reach a report, and simulated ones read as they were flown."""

import json
import re
import sys

import numpy as np
import pytest

from flybots import VecSim, Vehicle
from flybots.cli.main import main
from flybots.fit import fit_logs
from flybots.fit.flight_log import read_log
from support.autopilot_files import MOTORS, as_dataflash, as_ulog
from support.flight_logs import attitude, fly_logs, vectors
from support.recordings import recorded

RACER = Vehicle.load("racer")


@pytest.fixture(scope="module")
def log():
    (log,) = fly_logs(1, 3)
    return log | {f"command{i}": log[f"rotor{i}"] / RACER.max_rotor_speed for i in MOTORS}


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        return read_log(tmp_path / name, RACER, {})

    return read


FORMS = {
    "new.ulg": as_ulog,
    "old.ulg": lambda log: as_ulog(log, lacking="actuator_motors"),
    "cut short.ulg": lambda log: as_ulog(log)[:-11],
    "garbled.ulg": lambda log: as_ulog(log, ax=np.where(np.arange(300) == 151, 1e30, log["ax"])),
    "00000042.BIN": as_dataflash,
    "cut short.bin": lambda log: as_dataflash(log)[:-11],
}


@pytest.mark.parametrize("name", FORMS)
def test_topics_of_different_rates_are_joined_in_our_axes(log, read, name):
    flight = read(name, FORMS[name](log))
    rows = np.round(flight.time * 100).astype(int)
    assert flight.seconds > 2.9
    for got, flown, tolerance in (  # averaging over a step blurs them: rotors by 6 rad/s of 1,100
        (flight.body_velocity, attitude(log).inv().apply(vectors(log, "v")), 0.01),
        (flight.body_rates, vectors(log, "w"), 0.03),
        (flight.specific_force, vectors(log, "a"), 0.03),
        (flight.rotor_speeds, vectors(log, "rotor", "1234"), 10),
        (flight.commands.during(flight.time), vectors(log, "command", "1234"), 1e-6),
    ):
        assert np.sqrt(np.mean((got - flown[rows]) ** 2)) < tolerance
    (note,) = flight.notes
    assert "only the drone's own estimate" in note


def test_vibration_is_averaged_out_and_not_aliased(log, read):
    shaken = log | {"ax": log["ax"] + np.resize([3, -3], 300)}
    calm, flight = (read("log.ulg", as_ulog(some)) for some in (log, shaken))
    np.testing.assert_allclose(flight.specific_force[1:], calm.specific_force[1:], atol=1e-3)


def test_nothing_is_made_up_where_the_estimate_is_lost(log, read):
    flight = read("log.ulg", as_ulog(log, valid=abs(log["t"] - 1.5) > 0.26))
    assert abs(flight.time - 1.5).min() > 0.26
    assert flight.notes[:2] == [
        "dropped 29 samples at which a signal is missing",
        "split at 1 gap of over 0.1 s",
    ]


def test_the_autopilots_word_on_landing_is_taken(log, read):
    assert 1.5 < read("log.ulg", as_ulog(log, landed=log["t"] >= 2)).time[-1] < 2


def test_a_drifting_estimate_with_the_motors_off_is_no_flight(log, read):
    parked = log | {f"command{i}": 0 * log["t"] for i in MOTORS} | {"az": 9.81 + 0 * log["t"]}
    with pytest.raises(ValueError, match="never takes off"):
        read("log.bin", as_dataflash(parked))


FAULTS = {
    "is damaged, or is not a PX4 ULog file": lambda log: as_ulog(log)[:8] + bytes(range(128, 256)),
    "not a PX4 ULog file": as_dataflash,
    "lacks the topic vehicle_attitude": lambda log: as_ulog(log, lacking="vehicle_attitude"),
    "no horizontal velocity": lambda log: as_ulog(log, valid=0),
    "never takes off": lambda log: as_ulog(log, landed=1),
    "it drives 6 motors": lambda log: as_ulog(log, command5=0.5, command6=0.5),
    "logged at 5 Hz": lambda log: as_ulog({name: values[::10] for name, values in log.items()}),
    "not an ArduPilot DataFlash file": as_ulog,
    "it says 'Frame: HEXA/X'": lambda log: as_dataflash(log, frame="HEXA/X"),
    "drives 6 motors": lambda log: as_dataflash(log, channels=range(1, 7)),
    "no XKF1 or NKF1 or EKF1 messages": lambda log: as_dataflash(log).replace(b"XKF1", b"XKF9"),
    "lack the field 'AccZ'": lambda log: as_dataflash(log).replace(b"AccZ", b"AccW"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_log_gets_its_file_and_cause_named(log, read, cause, capfd):
    name = "bad.ulg" if list(FAULTS).index(cause) < 7 else "bad.bin"
    with pytest.raises(ValueError, match=f"{name}: .*{re.escape(cause)}"):
        read(name, FAULTS[cause](log))
    assert capfd.readouterr() == ("", "")


def test_the_extra_is_named_if_it_is_missing(log, read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyulog", None)
    with pytest.raises(ImportError, match=re.escape('pip install ".[logs]"')):
        read("log.ulg", as_ulog(log))


def test_a_simulated_px4_hop_reaches_a_report(tmp_path, capsys):
    path = recorded("autopilots/px4_hop.ulg")
    assert main(["fit", str(path), "--vehicle", "x500", "--output", str(tmp_path), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert 5 < summary["seconds_in_the_air"][str(path)] < 7.5  # of 31
    assert summary["motors"]["lag"] is None  # its commands are logged at 10 Hz
    thrust = 4 * np.polyval(summary["motors"]["thrust_curve"][::-1], 0.495)  # its hover command
    assert thrust == pytest.approx(2.0 * 9.81, rel=0.02)
    assert "own estimate" in (tmp_path / "report.md").read_text()


def test_a_real_ardupilot_flight_reaches_a_report_without_its_crash(tmp_path):
    result = fit_logs(recorded("autopilots/ardupilot_flight.bin"), mass=1.5, diagonal=0.45)
    result.save(tmp_path)
    assert 150 < sum(result.seconds.values()) < 155  # of 242
    assert "hits something at 227.7 s" in (tmp_path / "report.md").read_text()
    errors = result.summary()["motors"]["pooled"]
    assert errors["fitted"] < 0.9 * errors["no_lag"]
    sim = VecSim("hover", vehicle=tmp_path / "vehicle.toml", residuals=tmp_path)
    assert 1.5 < sim.vehicle.thrust_to_weight < 4


def test_a_board_on_the_bench_is_refused_before_anything_is_asked():
    with pytest.raises(ValueError, match="the drone never takes off"):
        fit_logs(recorded("autopilots/px4_on_the_bench.ulg"))


def real(name):
    result = fit_logs(recorded(f"autopilots/{name}"), mass=1.5, diagonal=0.45)
    return result.vehicle, sum(result.seconds.values()), "\n".join(result.notes)


def test_a_real_flight_is_fitted_without_its_fall():
    vehicle, _, notes = real("ardupilot_ends_tumbling.bin")
    assert "loses thrust or control at 77.3 s" in notes
    assert 1.86 < vehicle.thrust_to_weight < 2.5  # its own hover throttle implies 2.4


def test_a_gentle_flight_with_a_rough_estimate_is_fitted():
    vehicle, seconds, notes = real("ardupilot_gentle.bin")
    assert "its estimate is rough" in notes
    assert 50 < seconds < 58  # two flights, of about 30 and 26 s
    assert 2.2 < vehicle.thrust_to_weight < 3.5  # it hovers at 44%, and MOT_THST_HOVER is 0.29


def test_a_real_steady_hover_is_flight():
    assert real("ardupilot_steady_hover.bin")[1] == pytest.approx(48, abs=1.5)


def test_a_real_racer_gets_its_curve_from_slow_esc_telemetry():
    vehicle, _, notes = real("px4_racer.ulg")
    assert "left out its rotor speeds" not in notes
    hover = vehicle.max_rotor_speed / vehicle.thrust_to_weight**0.5
    assert hover == pytest.approx(1080, rel=0.05)  # as its ESCs report
    assert 1 / 0.13 < vehicle.thrust_to_weight < 15  # it hovers at 13%
