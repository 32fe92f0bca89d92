"""Whole flights in simulation, their logs, and the command as a user types it."""

import csv
import dataclasses
import json
import math

import numpy as np
import pytest

import flybots
from flybots._flying.mission import Mission
from flybots._flying.pose_sources import Lockstep
from flybots._flying.rehearsal import Rehearsal, standing_drone
from flybots._flying.session import run_flight
from flybots.cli.main import main


def rehearse(mission, seed=0, watch=None, **state):
    drone = Rehearsal(standing_drone(mission, seed), seed)
    if state:
        drone.sim.set_state(**state)
    return run_flight(
        mission, drone, Lockstep(drone.sample, mission.pilot.dt), True, None, watch
    ), drone


@pytest.mark.parametrize("seed", range(3))
def test_a_race_goes_from_the_floor_to_the_floor(race, seed):
    result, drone = rehearse(race, seed)
    assert (result.outcome, result.gates_passed, result.has_landed) == ("landed", 5, True)
    phases = "check, arm, take off, move, set down, fly, finish, brake, land, disarm, done"
    assert ", ".join(result.phases) == phases
    assert drone.sim.get_task_state()["gates_passed"][0] >= 5  # by the simulator's own count
    assert not drone.crash and not drone.is_armed
    for _ in range(20):
        drone.sample()
    assert drone.sim.get_state()["position"][0, 2] < 1e-3 and not drone.crash


def test_a_race_over_some_of_the_gates_ends_at_the_last_of_them():
    result = flybots.fly("race-fpv", num_gates=2)
    assert (result.outcome, result.gates_passed) == ("landed", 2)


def test_the_race_takes_as_long_as_in_evaluation():
    usual = flybots.evaluate("race", "race", episodes=64, laps=1, obs_noise=False, threads=1)
    result = flybots.fly("race", obs_noise=False)
    assert result.finish_time == pytest.approx(usual["race_time"], abs=0.1)


@pytest.mark.parametrize(
    ("policy", "options", "reached"),
    [
        ("hover", {"goal": (1, -1, 1.5), "seconds": 2}, (1, -1, 1.5)),
        ("waypoint", {"goal": (2, 1, 2)}, (2, 1, 2)),
        ("landing", {}, (0, 0, 0)),
        ("trajectory", {"path": [[0, 0, 0, 2], [2, 1, 0, 2], [4, 1, 1, 2.5]]}, (1, 1, 2.5)),
    ],
)
def test_the_other_tasks_fly_too(policy, options, reached):
    steps = []
    result = flybots.fly(policy, watch=steps.append, **options)
    assert result.outcome == "landed"
    last = [step for step in steps if step.phase == "fly"][-1]
    assert math.dist(last.position, reached) < 0.4


@pytest.mark.parametrize("factor", [0.7, 1.3])
def test_no_seconds_only_takes_off_and_lands_even_with_a_wrong_mass(factor):
    result = flybots.fly("race-fpv", seconds=0, mass_range=(factor, factor))
    assert (result.outcome, result.gates_passed) == ("landed", 0)


def test_it_lands_beside_a_table_that_stands_where_it_would_have_landed():
    def lands_at(track):
        result, drone = rehearse(Mission("race", {"track": track, "obs_noise": False}))
        assert (result.outcome, drone.crash) == ("landed", "")
        return drone.sim.get_state()["position"][0]

    track = flybots.Track.load("train")
    x, y, _ = lands_at(track)
    table = flybots.Obstacle("box", (x, y, 0.2), size=(0.8, 0.8, 0.4))
    place = lands_at(flybots.Track(track.start, track.gates, obstacles=[table]))
    assert 0.55 < math.dist(place[:2], (x, y)) < 1.4 and place[2] < 0.05


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"position": (3, 0, 1e-4)}, "put it below the start"),
        ({"quaternion": (0, 0, -0.7071, 0.7071)}, "heading -90°"),
        ({"quaternion": (0.2, 0, 0.6928, 0.6928)}, "tilts by 23°"),
    ],
)
def test_a_misplaced_drone_is_never_armed(race, state, reason):
    result, _ = rehearse(race, **state)
    assert result.outcome == "misplaced" and reason in result.details[0]
    assert "arm" not in result.phases


def test_a_crash_in_a_rehearsal_is_reported():
    result = flybots.fly("race", action_delay=0.15)
    assert result.outcome != "landed" and not result.has_landed
    assert "the simulated drone crashed" in result.details[-1]


def test_the_estimate_follows_a_drone_that_is_unlike_its_model():
    ranges = {f"{name}_range": (1.25, 1.25) for name in ("mass", "drag", "motor_lag")}
    mission, errors = Mission("race-fpv", ranges), []
    drone = Rehearsal(standing_drone(mission, 0), 0)
    step = mission.pilot.step

    def compare(*state):
        truth = [rows[0] for rows in drone.sim.get_state().values()]
        errors.append([math.dist(state[i], truth[i]) for i in (0, 1, 3)])
        return step(*state)

    mission.pilot.step = compare
    run_flight(mission, drone, Lockstep(drone.sample, mission.pilot.dt), True)
    assert len(errors) > 100
    # Measured: 0.9 mm, 0.06 m/s and 0.8 rad/s. The rates are smoothed, and so lag in a hard turn.
    assert (np.sqrt(np.mean(np.square(errors), axis=0)) < (0.002, 0.1, 1.0)).all()


def test_a_light_drone_with_no_delay_races_as_it_does_on_its_true_state():
    """The estimator's model has the mean delay of the training, 25 ms."""
    light = {f"{name}_range": (0.75, 0.75) for name in ("mass", "drag", "motor_lag")}
    light |= {"thrust_range": (1, 1), "action_delay_range": (0, 0.005), "obs_noise": False}
    mission = Mission("race-fpv", light)
    for seed in range(4):
        mission.pilot.reset()
        assert rehearse(mission, seed)[0].outcome == "landed"


def test_fit_reads_the_logs_and_keeps_the_controller(tmp_path):
    ranges = {f"{name}_range": (1.25, 1.25) for name in ("mass", "drag", "motor_lag")}
    logs = [tmp_path / f"{seed}.csv" for seed in range(2)]
    for seed, log in enumerate(logs):
        flybots.fly("race", log=log, seed=seed, laps=2, obs_noise=False, **ranges)
    with logs[0].open() as file:
        assert {"take off", "fly", "land"} < {row["phase"] for row in csv.DictReader(file)}

    tune = flybots.Controller("crazyflie-pid", {"pid_rate.roll_kp": 150, "build.gyro_cutoff_hz": 0})
    given = flybots.Vehicle.load("racer")
    given = dataclasses.replace(given, controller=tune, body=(0.2, 0.2, 0.05))
    flybots.fit.fit_logs(logs, given, mass=1.25 * given.mass).save(tmp_path / "fitted")
    fitted = flybots.Vehicle.load(tmp_path / "fitted/vehicle.toml")
    assert (fitted.controller, fitted.body) == (tune, given.body)
    assert fitted.max_thrust == pytest.approx(given.max_thrust, rel=0.02)
    assert fitted.motor_time_constant == pytest.approx(1.25 * 0.033, rel=0.02)
    assert fitted.drag == pytest.approx(1.25 * np.array(given.drag), rel=0.1)


def test_the_command_rehearses_by_default(tmp_path, capsys):
    log = tmp_path / "flight.csv"
    log.write_text("an earlier flight")
    assert main(["fly", "race", "--json", "--log", str(log)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["outcome"], result["link"], result["gates_passed"]) == ("landed", "sim", 5)
    assert log.with_suffix(".1.csv").read_text() == "an earlier flight"
    assert main(["fly", "race", "--action-delay", "0.15"]) == 1


def test_a_terminal_shows_a_live_line(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    main(["fly", "race", "--seconds", "0"])
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("done", "gate 1", "pose age", "loop "))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("race-fpv --link usb", "unknown link 'usb'"),
        ("race --link msp://x --pose udp://:1", "trained for the controller ideal"),
        ("race-fpv --link radio://0/80 --pose udp://:1", "reaches crazyflie-pid or"),
        ("race-fpv --link msp://x", "give --pose"),
        ("race-fpv --link msp://x --pose udp://:1", "needs the bounds"),
        ("race-fpv --link msp://x --pose udp://:1 --lockstep", "is for a simulator"),
        ("race-fpv --link msp://x --pose udp://:1 --wind 1 0 0", "only a rehearsal takes wind"),
        ("race-fpv --link msp://x --pose udp:// --check", "has no port"),
        ("race-fpv --link msp://x --pose tcp://:1 --check", "unknown pose source"),
        ("race-fpv --link msp://x --pose vicon://host --check", "the rigid body's name"),
        ("race-fpv --link msp://x --pose udp://:1 --track uzh", "of its simulated flights"),
        ("race --pose udp://:1", "--pose needs a real --link"),
        ("race --check --arm", "spins no motor"),
        ("race --bounds 0 0 0 -1 1 1", "the least x, y and z"),
        ("race --bounds -1 -1 0 7 9 3", "gate 4, at (8.50, 7.00, 1.80), is outside"),
        ("race --seconds -1", "seconds must be at least 0"),
        ("hover --laps 2", "unknown option for flying hover 'laps'"),
        ("waypoint", "needs a goal"),
        ("race-pixels", "flies by the drone's state"),
        ("race-generalist", "give the track"),
    ],
)
def test_bad_input_is_refused_before_anything_is_opened(words, message, capsys):
    assert main(["fly", *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_only_true_arms():
    with pytest.raises(ValueError, match="arm must be True or False"):
        flybots.fly("race", arm="no")
