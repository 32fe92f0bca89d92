"""One simulated flight, written as each version of PX4 and ArduPilot logs it, fits the same."""

import numpy as np
import pytest

from flybots import Vehicle
from flybots.fit import fit_logs
from flybots.fit.dynamics import fit_vehicle_and_motors
from flybots.fit.flight_log import read_log
from support.autopilot_files import MOTORS, as_dataflash, as_ulog
from support.flight_logs import fly_x500, without

X500 = Vehicle.load("x500")


@pytest.fixture(scope="module")
def log():
    return fly_x500(10)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / ("log.ulg" if content.startswith(b"ULog") else "log.bin")
        path.write_bytes(content)
        return read_log(path, X500, {})

    return read


def outputs(log, low, high, every=1):
    return every, {f"output[{i - 1}]": low + (high - low) * log[f"command{i}"] for i in MOTORS}


def escs(log, factor, every, source="rotor"):
    return every, {f"esc[{i - 1}].esc_rpm": factor * log[f"{source}{i}"] for i in MOTORS}


def old_px4(log, low, high, instance=0, **parameters):
    """With no control allocation and no ESC telemetry. Any other outputs are idle servos."""
    topics = {"esc_status": escs(log, 0, 5), "actuator_outputs": outputs(log, 1500, 1500)}
    topics["actuator_outputs" + " 1" * instance] = outputs(log, low, high)
    return as_ulog(log, "actuator_motors", parameters, topics)


def px4(log, esc_status, every=1, controls=lambda u: u, **parameters):
    motors = {f"control[{i - 1}]": controls(log[f"command{i}"]) for i in MOTORS}
    return as_ulog(
        log, "", parameters, {"esc_status": esc_status, "actuator_motors": (every, motors)}
    )


def ardupilot(log, pulse=(1150, 1950), edit=list, **parameters):
    """By default as ArduCopter 4 is set up: commands at 10 Hz, and no ESC telemetry."""

    def usual(streams):
        kept = [(kind, 5 if kind == "RCOU" else n, f) for kind, n, f in edit(streams)]
        return [stream for stream in kept if stream[0] != "ESC"]

    parameters = parameters or {"MOT_SPIN_MIN": 0.15, "MOT_SPIN_MAX": 0.95}
    return as_dataflash(log, parameters=parameters, pulse=pulse, edit=usual)


def second_core(streams, old=False):
    """The first core has no velocity, and the second is the primary one."""
    (_, every, good), (_, _, dead), *others = streams
    cores = [(dead | {"C": 0}, {"C": 0, "SS": 1}), (good | {"C": 1}, {"C": 1, "SS": 63})]
    names = [("NKF1", "NKF4"), ("NKF6", "NKF9")] if old else [("XKF1", "XKF4")] * 2
    for (state, status), (state_name, status_name) in zip(cores, names, strict=True):
        pair = [(state_name, state), (status_name, status | {"PI": 1})]
        others += [(name, every, without(f, "C") if old else f) for name, f in pair]
    return others


def numbered_escs(streams, factor=1):
    return [
        (f"ESC{f['Instance'] + 1}", n, {"RPM": factor * f["RPM"]})
        if kind == "ESC"
        else (kind, n, f)
        for kind, n, f in streams
    ]


RPM = 30 / np.pi
WITHOUT_SPEEDS = {
    "MOT_SPIN_MAX": ardupilot,
    "speed from the shortest pulse": lambda log: ardupilot(log, (1000, 1950)),
    "MOT_THST_MAX": lambda log: ardupilot(
        log, (1130, 1130 + 0.9 * 870), THR_MIN=130, MOT_THST_MAX=0.9
    ),
    "second core": lambda log: ardupilot(log, edit=second_core),
    "second core in NKF6": lambda log: ardupilot(log, edit=lambda s: second_core(s, old=True)),
    "PWM_MIN": lambda log: old_px4(log, 1075, 1950, PWM_MIN=1075, PWM_MAX=1950),
    "PWM_MAIN_MIN": lambda log: old_px4(
        log, 1075, 1950, PWM_MAIN_MIN=1075, PWM_MAIN_MAX=1950, PWM_MAIN_MAX1=-1
    ),
    "limits for each channel": lambda log: old_px4(
        log, 1000, 1900, PWM_MAIN_MAX=2000, **{f"PWM_MAIN_MAX{i}": 1900 for i in MOTORS}
    ),
    "second outputs": lambda log: old_px4(
        log, 1100, 1900, 1, PWM_AUX_MIN=1100, PWM_AUX_MAX=1900, PWM_MAIN_MAX=2000
    ),
    "DShot": lambda log: old_px4(log, 1, 1999, DSHOT_CONFIG=600, PWM_MIN=1075),
    "DShot on the second outputs": lambda log: old_px4(
        log, 109, 1999, 1, DSHOT_CONFIG=600, DSHOT_MIN=0.055, SYS_USE_IO=1
    ),
    "CAN": lambda log: old_px4(log, 1, 8191, 1),
    "THR_MDL_FAC": lambda log: px4(
        log, escs(log, 0, 5), controls=lambda u: 0.2 * u + 0.8 * u**2, THR_MDL_FAC=0.8
    ),
    "hardware in the loop": lambda log: px4(log, escs(log, 6000, 1, "command"), SYS_HITL=1),
}
WITH_SPEEDS = {
    "ESC1 to ESC4": lambda log: as_dataflash(log, edit=numbered_escs),
    "ESC1 in thousands": lambda log: as_dataflash(log, edit=lambda s: numbered_escs(s, 1e-3)),
    "esc_status at 4 Hz": lambda log: px4(log, escs(log, RPM, 12), every=5),
    "Gazebo": lambda log: px4(log, escs(log, X500.max_rotor_speed, 1, "command"), SIM_GZ_EN=1),
}


@pytest.mark.parametrize("dialect", WITHOUT_SPEEDS | WITH_SPEEDS)
def test_each_dialect_gives_the_thrust_over_weight(log, read, dialect):
    flight = read((WITHOUT_SPEEDS | WITH_SPEEDS)[dialect](log))
    vehicle, motors = fit_vehicle_and_motors([flight], X500)
    assert vehicle.thrust_to_weight == pytest.approx(X500.thrust_to_weight, rel=0.03)
    assert (flight.measured_speeds is not None) == (dialect in WITH_SPEEDS)
    assert vehicle.thrust_coefficient == pytest.approx(X500.thrust_coefficient, rel=0.01)
    if dialect == "Gazebo":  # its speeds have no lag, but the accelerometer shows it
        assert motors.lag == pytest.approx(X500.motor_time_constant, rel=0.2)


def test_an_estimator_with_no_velocity_is_the_cause(log, read):
    with pytest.raises(ValueError, match="no horizontal velocity"):
        read(ardupilot(log, edit=lambda s: [*s, ("XKF4", 5, {"C": 0, "SS": 0b10100101, "PI": 0})]))


def test_speeds_from_too_few_escs_are_left_out_with_a_note(log, read):
    flight = read(as_dataflash(log | {"rotor2": 0 * log["t"]}))
    assert flight.notes[0] == "left out its rotor speeds, as 3 ESCs report one and not 4"


def test_speeds_that_no_such_drone_flies_on_are_left_out_with_the_factor(log, tmp_path):
    (tmp_path / "log.ulg").write_bytes(px4(log, escs(log, 1, 1)))
    result = fit_logs(tmp_path / "log.ulg", X500)
    assert "needs 9.6 times what its ESCs report" in "".join(result.notes)
    assert result.vehicle.thrust_to_weight == pytest.approx(X500.thrust_to_weight, rel=0.03)


def test_a_wrong_pole_count_is_named_and_no_unit(log, tmp_path):
    (tmp_path / "log.ulg").write_bytes(px4(log, escs(log, 2 * RPM, 12)))
    with pytest.raises(ValueError, match="pole count") as refusal:
        fit_logs(tmp_path / "log.ulg", X500)
    assert "rad/s" not in str(refusal.value)


def test_an_estimate_that_contradicts_itself_is_not_blamed_on_units(log, read):
    rough = read(as_dataflash(log | {"px": log["px"] + 0.35 * np.sin(3 * log["t"])}))
    assert "its estimate is rough" in rough.notes[0]
    with pytest.raises(ValueError, match="the autopilot's state estimate is inconsistent"):
        read(as_dataflash(log | {"px": 100 * log["px"]}))
