"""A vehicle file's `[controller]`, its `body`, and a file of three numbers."""

import json

import pytest

from flybots import Controller, VecSim, Vehicle

THREE = "mass = 0.6\ndiagonal = 0.22\nthrust_to_weight = 6\n"
BETAFLIGHT = THREE + '[controller]\nname = "betaflight"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_text(text)
        return Vehicle.load(tmp_path / "mine.toml")

    return load


@pytest.mark.parametrize("more", ["", "thrust_coefficient = 2e-6\nmotor_time_constant = 0.02"])
def test_three_numbers_make_a_vehicle_and_the_estimates_are_shown(load, caplog, more):
    vehicle = load(THREE + more)
    assert vehicle.thrust_to_weight == pytest.approx(6, rel=1e-3)
    assert vehicle.rotor_positions[0][:2] == pytest.approx((0.0778, -0.0778), abs=1e-4)
    assert f"inertia = {list(vehicle.inertia)}" in caplog.text
    assert ("motor_time_constant" in caplog.text) == (not more)
    assert vehicle.motor_time_constant == (0.02 if more else 0.05)


@pytest.mark.parametrize(
    "numbers", [(0.03, 0.065, 3), (0.25, 0.15, 5), (0.7, 0.225, 8), (1.2, 0.32, 4), (2, 0.5, 2.2)]
)
def test_betaflights_default_tune_is_stable_on_an_estimated_vehicle(numbers):
    keys = dict(zip(("mass", "diagonal", "thrust_to_weight"), numbers, strict=True))
    assert VecSim("free", vehicle=Vehicle.from_dict(keys), controller="betaflight").tune


def test_a_tune_is_read_as_the_firmwares_tools_show_it(load):
    expected = Controller("betaflight", {"p_roll": 52, "rc_smoothing": 0})
    for off in ('"OFF"', "false", "0"):
        assert load(BETAFLIGHT + f"p_roll = 52\nrc_smoothing = {off}").controller == expected
    assert load(THREE + 'controller = "betaflight"').controller == Controller("betaflight")
    keys = 'pid_rate.roll_kp = 180\n"ctrlMel.kR_xy" = 6e4\n'
    vehicle = load(THREE + '[controller]\nname = "crazyflie-pid"\n' + keys)
    assert vehicle.controller.tune == {"pid_rate.roll_kp": 180, "ctrlMel.kR_xy": 6e4}
    assert Vehicle.from_dict(json.loads(json.dumps(vehicle.to_dict()))) == vehicle


def test_a_body_needs_no_radius():
    vehicle = Vehicle.load("crazyflie-lsy")
    assert (vehicle.body, vehicle.radius) == ((0.14, 0.14, 0.04), 0.07)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BETAFLIGHT + "roll_p = 50", "unknown betaflight setting 'roll_p'.*Choose from: .*p_roll"),
        (BETAFLIGHT + "pid_rate.roll_kp = 50", "unknown betaflight setting 'pid_rate.roll_kp'"),
        (BETAFLIGHT + "p_roll = 300", "p_roll must be a number from 0 to 250; got 300"),
        (BETAFLIGHT + 'p_roll = "high"', "p_roll must be a finite number"),
        (BETAFLIGHT + "p_roll = nan", "p_roll must be a finite number"),
        (BETAFLIGHT + "radius = 0.1", r"\[controller\] holds radius"),
        (THREE + "[controller]\np_roll = 50", "needs a name. Choose from: ideal, betaflight"),
        (THREE + '[controller]\nname = "Betaflight"', "Did you mean 'betaflight'"),
        (THREE + '[controller]\nname = "ideal"\np_roll = 1', "ideal has no settings"),
        (THREE + "controller = 4", "controller must be a name, or a table"),
        (THREE + "body = [140, 140, 40]", "body is .* it is in m, not mm"),
        (THREE + "body = 0.14", "body must be a list of 3"),
        (THREE + "max_rotor_speed = 3000", "give max_rotor_speed or thrust_to_weight, not both"),
        (THREE.replace("0.22", "220"), "diagonal, in m, must be from 0.03 to 4"),
        (THREE.replace("0.6", "600"), "mass, in kg, must be from"),
        (THREE.replace("= 6", "= 0.9"), "thrust_to_weight must be from 1.05 to 30"),
        ("mass = 0.6\ndiagonal = 0.22", "missing vehicle key: thrust_to_weight"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)
