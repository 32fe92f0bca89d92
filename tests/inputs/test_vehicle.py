import dataclasses

import numpy as np
import pytest

import flybots
from flybots import Vehicle
from flybots.files import shipped

RACER = Vehicle.load("racer")
RACER_TEXT = shipped("vehicles")["racer"].read_text()


@pytest.mark.parametrize(
    ("name", "mass", "rotor_thrust"),
    [
        ("quad", 1.5, 8.55e-6 * 1100**2),
        ("racer", 0.752, 8.5),
        ("crazyflie", 0.0319, 0.12),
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
        ({"mass": 4}, "cannot hover.*34 N"),
        ({"inertia": (1e-3, 1e-3, 3e-3)}, "inertia.*impossible"),
        ({"inertia": (1e-3, 1e-3)}, "inertia must be a list of 3"),
        ({"drag": (0, -1, 0)}, "drag must be from 0"),
        ({"motor_time_constant": -0.01}, "motor_time_constant"),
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
        (RACER_TEXT.encode("utf-16"), "not UTF-8"),
        (b"#" * 2_000_000, "at most"),
    ],
    ids=["misspelt", "missing", "comma", "utf-16", "huge"],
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
