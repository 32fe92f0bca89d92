"""`flybots fit`, and the files that it writes."""

import dataclasses
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from flybots import Battery, Residuals, VecSim, Vehicle
from flybots.cli.main import main
from flybots.fit import fit_logs
from flybots.fit.result import FILES, vehicle_toml
from support.flight_logs import fly_logs, without, write_logs

IN_RPM = " ".join(f"rotor{i}=rotor{i}*9.55" for i in (1, 2, 3, 4))


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both, forces = fly_logs(2, 3, obs_noise=True)
    return write_logs(Path(), [both, without(forces, "est")])


def test_it_writes_what_the_simulator_reads_and_keeps_earlier_results(capsys):
    Path("out").mkdir()
    Path("out/residuals.json").write_text("earlier")
    command = "fit flight0.csv flight1.csv --vehicle racer --output out --json"
    assert main(command.split()) == 0
    printed = capsys.readouterr()
    summary = json.loads(printed.out)
    assert "out/residuals.1.json" in printed.err
    assert Path("out/residuals.1.json").read_text() == "earlier"
    assert {path.name for path in Path("out").iterdir()} == {*FILES, "residuals.1.json"}

    sim = VecSim("race", vehicle="out/vehicle.toml", residuals="out/residuals.json")
    assert list(sim.vehicle.drag) == summary["vehicle"]["drag"]
    assert list(summary["force"]["left_out"]) == ["flight0.csv", "flight1.csv"]
    assert len(summary["observation"]["left_out"]) == 4
    pooled = summary["force"]["pooled"]["with_residuals"]
    assert f"{pooled['xy']:.3f} / {pooled['z']:.3f}" in Path("out/report.md").read_text()
    assert Path("out/report.png").read_bytes().startswith(b"\x89PNG")


def test_test_logs_are_scored_and_not_fitted(logs):
    result = fit_logs(logs[1], "racer", test_logs=logs[0])
    assert list(result.summary()["force"]["left_out"]) == ["flight0.csv"]
    assert result.residuals == fit_logs(logs[1], "racer").residuals


def test_names_stay_text(logs):
    name = 'a"\nmass = 9 # <b>|$\\x$ [x](y) \x7f é'
    given = dataclasses.replace(Vehicle.load("racer"), name=name)
    result = fit_logs(logs[1].rename(name + ".csv"), given)
    result.save("out")
    assert Vehicle.load("out/vehicle.toml") == result.vehicle
    assert Residuals.load("out") == result.residuals
    report = Path("out/report.md").read_text(encoding="utf-8")
    assert r"mass = 9 \# \<b\>\|\$\\x\$ \[x\](y)" in report
    assert "<b>" not in report


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nowhere.csv", "there is no log file nowhere.csv"),
        (".", "it is a folder"),
        ("flight1.csv ./flight1.csv", "given twice"),
        ("flight1.csv --test flight1.csv", "given twice"),
        ("flight1.csv --columns t", "NAME=COLUMN"),
        ("flight1.csv --clearance nan", "clearance must be a finite number"),
        ("flight1.csv --output flight0.csv", "is not a writable folder"),
        ("flight1.csv --diagonal 0.25", "--vehicle or --diagonal, not both"),
        ("flight1.csv --vehicle crazyflie", "flight1.csv: on the vehicle crazyflie"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(words, cause, capsys):
    assert main(["fit", "--vehicle", "racer", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("fitted").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "mass in kg (--mass) and the distance of opposite motors in m (--diagonal)"),
        ("--mass 0.75", "Give the distance of opposite motors in m (--diagonal), or"),
        ("--mass 750 --diagonal 0.25", "mass, in kg, must be from"),
        ("--mass 0.75 --diagonal 250", "diagonal, in m, must be from"),
        ("--mass 32 --diagonal 0.09", "mind the units"),
        (f"--mass 0.75 --diagonal 0.25 --columns {IN_RPM}", "must be in rad/s"),
    ],
)
def test_with_no_vehicle_it_needs_the_mass_and_size(words, cause, capsys):
    assert main(["fit", "flight1.csv", *words.split()]) == 2
    assert cause in capsys.readouterr().err


def test_a_terminal_is_asked_for_them(monkeypatch, capsys):
    answers = io.StringIO("0,752\n0.25\n")
    answers.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", answers)
    assert main(["fit", "flight1.csv", "--json"]) == 0
    printed = capsys.readouterr()
    assert "give its take-off mass in kg: " in printed.err
    assert "those of a typical drone" in json.loads(printed.out)["notes"][0]
    vehicle, racer = Vehicle.load("fitted/vehicle.toml"), Vehicle.load("racer")
    assert vehicle.thrust_coefficient == pytest.approx(racer.thrust_coefficient, rel=0.03)
    assert vehicle.inertia == pytest.approx(racer.inertia, rel=0.15)


def test_the_fields_that_are_not_fitted_are_kept():
    kept = {"battery": Battery(4, 1.3), "rotor_radius": 0.06, "motor_time_constant_down": 0.05}
    vehicle = dataclasses.replace(Vehicle.load("racer"), rotor_drag=(4e-5, 0), **kept)
    Path("my.toml").write_text(vehicle_toml(vehicle))
    assert Vehicle.load("my.toml") == vehicle


def test_the_commands_load_no_heavy_library_until_they_need_it():
    code = (
        "import sys, flybots.cli.main, flybots.cli.fit, flybots.cli.export\n"
        "heavy = {'matplotlib', 'onnx', 'pymavlink', 'pyulog', 'scipy', 'torch'}\n"
        "assert not heavy & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
