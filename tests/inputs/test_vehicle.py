import dataclasses
import json
import pickle

import numpy as np
import pytest

import flybots
from flybots import Battery, VecSim, Vehicle
from flybots._support.files import shipped
from flybots.sim.options import from_json, to_json

RACER = Vehicle.load("racer")
RACER_TEXT = shipped("vehicles")["racer"].read_text()
OPTIONAL_TEXT = """
rotor_drag = [5e-5, 8e-5]
translational_lift = 2e-3
quadratic_drag = [0.008, 0.009, 0.02]
rotor_inertia = 6e-6
motor_time_constant_down = 0.05
rotor_radius = 0.0648
"""
BATTERY_TEXT = "[battery]\ncells = 6\ncapacity_ah = 1.3\n"


@pytest.mark.parametrize(
    ("name", "mass", "rotor_thrust"),
    [
        ("quad", 1.5, 8.55e-6 * 1100**2),
        ("racer", 0.752, 8.5),
        ("crazyflie", 0.0319, 0.12),
        ("crazyflie-brushless", 0.04338, 0.2),
        ("x500", 2.0, 15.9),
        ("cpc", 0.85, 6.879),
    ],
)
def test_presets_lift_what_their_sources_say(name, mass, rotor_thrust):
    vehicle = Vehicle.load(name)
    assert vehicle.mass == mass
    assert vehicle.max_thrust == pytest.approx(4 * rotor_thrust, rel=1e-6)
    assert np.sign(vehicle.rotor_positions)[:, :2].tolist() == [[1, -1], [-1, -1], [-1, 1], [1, 1]]
    assert "estimate" in vehicle.source


def test_a_vehicle_is_frozen_and_hashable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        RACER.mass = 2
    from_arrays = dataclasses.replace(RACER, inertia=np.array(RACER.inertia), name="other")
    assert len({RACER, from_arrays}) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mass": -1}, "mass must be from"),
        ({"mass": float("nan")}, "mass must be a finite number"),
        ({"mass": "0.7"}, "mass must be a finite number"),
        ({"mass": True}, "mass must be a finite number"),
        ({"mass": 752}, "cannot hover.*34 N.*not grams"),
        ({"inertia": (1e-3, 1e-3, 3e-3)}, "inertia.*impossible"),
        ({"inertia": (1e-3, 1e-3)}, "inertia must be a list of 3"),
        ({"inertia": np.diag(RACER.inertia)}, r"write \[ixx, iyy, izz\]"),
        ({"inertia": (2e-3, 0, 0, 2e-3, 0, 3e-3)}, r"write \[ixx, iyy, izz\]"),
        ({"motor_time_constant": 33}, "motor_time_constant.*seconds, not ms"),
        ({"unusual": "no"}, "unusual must be true or false"),
        ({"drag": (0, -1, 0)}, "drag must be from 0"),
        ({"motor_time_constant": -0.01}, "motor_time_constant"),
        ({"rotor_drag": 5e-5}, r"rotor_drag must be a list of 2 numbers, \[edgewise, axial\]"),
        ({"rotor_drag": (-5e-5, 0)}, "rotor_drag must be from 0"),
        ({"rotor_drag": (0.26, 0.42)}, "divide a drag in N s/m by 4346"),
        ({"translational_lift": -1e-3}, "translational_lift must be from 0"),
        ({"translational_lift": 0.5}, "translational_lift equals the weight at only 1.9 m/s"),
        ({"quadratic_drag": 0.01}, "quadratic_drag must be a list of 3"),
        ({"quadratic_drag": (1.04, 1.04, 1.04)}, "multiply a plain coefficient"),
        ({"rotor_inertia": 60}, r"rotor_inertia.*g cm\^2"),
        ({"motor_time_constant_down": 50}, "motor_time_constant_down.*seconds, not ms"),
        ({"rotor_radius": 0.127}, "rotor_radius.*half the diameter"),
        ({"battery": "4S"}, "battery must be a table of cells and capacity_ah"),
        ({"battery": {"cells": 4}}, "missing battery key: capacity_ah"),
        ({"battery": {"cells": 4, "capacity": 1}}, "Did you mean 'capacity_ah'"),
        ({"battery": {"cells": 14.8, "capacity_ah": 1.3}}, "cells must be a whole number"),
        ({"battery": {"cells": 4, "capacity_ah": 1, "efficiency": 75}}, "efficiency must be from"),
        ({"battery": Battery(4, 1300)}, "Ah, not mAh"),
        ({"battery": Battery(1, 0.25)}, "lasts under a minute"),
        ({"rotor_spins": (1, 1, 1, 1)}, "rotor_spins give no control of yaw"),
        ({"rotor_spins": (1, 1, -1, -1)}, "rotor_spins give no control of yaw"),
        ({"rotor_spins": (1, 0, 1, -1)}, "rotor_spins must each be 1 or -1"),
        ({"rotor_positions": [(x, 0, 0) for x in (-2, -1, 1, 2)]}, "rotor_positions.*one line"),
        ({"rotor_positions": np.zeros((4, 3))}, "rotor_positions.*degenerate"),
        ({"rotor_positions": np.add(RACER.rotor_positions, (1, 0, 0))}, "centre of mass"),
        ({"rotor_positions": np.zeros((6, 3))}, "rotor_positions must be a list of 4"),
    ],
)
def test_an_impossible_vehicle_is_refused_with_field_and_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(RACER, **changes)


@pytest.mark.parametrize("preset", shipped("vehicles"))
@pytest.mark.parametrize(
    ("field", "factor", "message"),
    [
        ("mass", 1000, "kg, not grams"),
        ("max_rotor_speed", 9.549, "max_rotor_speed is in rad/s"),
        ("thrust_coefficient", 1 / 91.19, r"per rpm\^2"),
        ("thrust_coefficient", 39.48, "times its weight"),  # per (rev/s)^2
        ("torque_per_thrust", 1e-5, "torque coefficient divided by the thrust coefficient"),
        ("torque_per_thrust", 100, "torque_per_thrust.*not mm"),
        ("rotor_positions", 100, "rotor_positions.*not mm or cm"),
        ("radius", 100, "radius.*not mm or cm"),
        ("inertia", 1000, r"kg m\^2"),
        ("inertia", 1e-3, r"kg m\^2"),
        ("max_body_rates", 57.3, "max_body_rates.*in rad/s"),
    ],
)
def test_a_slip_of_unit_is_refused_with_the_right_unit(preset, field, factor, message):
    vehicle = Vehicle.load(preset)
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(vehicle, **{field: np.multiply(getattr(vehicle, field), factor)})


@pytest.mark.parametrize(
    ("mass", "arm", "inertia", "torque", "thrust_to_weight", "lag"),
    [
        (0.019, 0.023, 4e-6, 0.003, 6, 0.02),  # a whoop
        (0.45, 0.08, 8e-4, 0.008, 18, 0.015),  # a racer with a light battery
        (100, 0.8, 12, 0.07, 1.7, 0.3),  # a crop sprayer, full
    ],
)
def test_real_drones_of_every_size_are_accepted(mass, arm, inertia, torque, thrust_to_weight, lag):
    vehicle = dataclasses.replace(
        RACER,
        mass=mass,
        inertia=(inertia, inertia, 1.8 * inertia),
        rotor_positions=np.sign(RACER.rotor_positions) * arm,
        thrust_coefficient=thrust_to_weight * mass * 9.81 / 4 / RACER.max_rotor_speed**2,
        torque_per_thrust=torque,
        motor_time_constant=lag,
        drag=(0.5 * mass,) * 3,
        radius=2.5 * arm,
        max_body_rates=np.radians([1998, 1998, 1998]),
    )
    assert vehicle.thrust_to_weight == pytest.approx(thrust_to_weight)


def test_an_unusual_vehicle_opens_if_its_file_says_so_or_a_policy_holds_it(tmp_path):
    path = tmp_path / "odd.toml"
    text = RACER_TEXT.replace("2332.3643", "22272")
    path.write_text(text)
    with pytest.raises(ValueError, match=r"odd\.toml: it lifts 420 times.*unusual = true"):
        Vehicle.load(path)
    path.write_text(text + "unusual = true")
    odd = Vehicle.load(path)
    stored = from_json(to_json({"vehicle": odd}))["vehicle"]
    for same in (stored, pickle.loads(pickle.dumps(odd))):
        assert same == odd
        assert dataclasses.replace(same, mass=1).max_rotor_speed == 22272
    assert not from_json(to_json({"vehicle": RACER}))["vehicle"].unusual


def test_the_optional_fields_are_read_and_stored(tmp_path):
    path = tmp_path / "full.toml"
    path.write_text(RACER_TEXT + OPTIONAL_TEXT + BATTERY_TEXT)
    vehicle = Vehicle.load(path)
    assert (vehicle.rotor_drag, vehicle.battery) == ((5e-5, 8e-5), Battery(6, 1.3))
    stored = from_json(json.loads(json.dumps(to_json({"vehicle": vehicle}))))["vehicle"]
    assert len({stored, vehicle}) == 1
    assert stored != RACER


def test_optional_fields_that_are_off_are_not_stored_but_a_lag_of_zero_is():
    lagless = dataclasses.replace(RACER, motor_time_constant_down=0, rotor_drag=[0, 0])
    assert lagless.to_dict().keys() - RACER.to_dict().keys() == {"motor_time_constant_down"}
    assert len(RACER.to_dict()) == 13


def test_a_urdf_is_told_what_to_write(tmp_path):
    (tmp_path / "drone.urdf").write_text('<?xml version="1.0"?><robot name="mine"/>')
    with pytest.raises(
        ValueError, match=r"drone\.urdf: .*inertia = \[ixx, iyy, izz\].*racer\.toml"
    ):
        Vehicle.load(tmp_path / "drone.urdf")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("# Größe\n" + text).encode(),
    ],
)
def test_a_file_flies_as_the_preset_however_it_was_saved(tmp_path, save):
    path = tmp_path / "mine.toml"
    path.write_bytes(save(RACER_TEXT))
    actions = np.full((1, 4), 0.3)
    mine, preset = (flybots.VecSim("free", vehicle=source) for source in (path, "racer"))
    assert mine.vehicle.name == "mine"
    assert np.array_equal(mine.step(actions)[0], preset.step(actions)[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RACER_TEXT.replace("mass", "mas").encode(), "'mas'. Did you mean 'mass'"),
        (RACER_TEXT.replace("radius =", "# radius =").encode(), "missing vehicle key: radius"),
        (RACER_TEXT.replace("0.752", "0,752").encode(), "not valid TOML.*line 4"),
        ((BATTERY_TEXT + RACER_TEXT).encode(), r"move \[battery\] and its keys to the end"),
        (RACER_TEXT.encode("utf-16"), "not UTF-8"),
        (b"#" * 2_000_000, "at most"),
    ],
    ids=["misspelt", "missing", "comma", "battery first", "utf-16", "huge"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    path = tmp_path / "mine.toml"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"mine.toml: .*{message}"):
        Vehicle.load(path)


def test_an_unknown_name_lists_the_presets_and_a_missing_file_is_named():
    with pytest.raises(ValueError, match=r"Did you mean 'racer'.*crazyflie"):
        Vehicle.load("racr")
    with pytest.raises(FileNotFoundError, match=r"nowhere\.toml"):
        Vehicle.load("nowhere.toml")


def test_hovering_is_judged_at_the_gravity_in_force():
    weak = dataclasses.replace(RACER, max_rotor_speed=RACER.max_rotor_speed * 0.4)
    assert weak.thrust_to_weight < 1
    assert VecSim("hover", vehicle=weak, gravity=1.62).vehicle == weak
    with pytest.raises(ValueError, match="cannot hover at this gravity"):
        VecSim("hover", vehicle=weak)
