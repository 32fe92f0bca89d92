"""The optimum against a published figure, a closed form and the simulator."""

import dataclasses
import json
import math
import signal
import sys

import casadi
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import flybots
from flybots import FlightPath, Gate, Track, VecSim, Vehicle
from flybots.cli.main import main

LOPSIDED = dataclasses.replace(
    Vehicle.load("racer"),
    motor_time_constant=0,
    rotor_positions=((0.09, -0.1, 0), (-0.07, -0.11, 0), (-0.075, 0.1, 0), (0.08, 0.085, 0)),
)
HAIRPINS = Track(
    start=(0, -2, 1),
    gates=[
        Gate((0, 0, 2), yaw_deg=0, size=(1.2, 0.8), roll_deg=20),
        Gate((2, 2, 2), pitch_deg=-90, size=1.0, shape="circle"),
        Gate((0, 0, 2), yaw_deg=180, size=(1.2, 0.8), roll_deg=-20),
        Gate((-1, -2, 2.5), radius=0.3),
    ],
)
AIR = {"gravity": 8.0, "wind": (3.0, -1.0, 0.0)}
OFFSET = (0.2, 0.1, 0.5)


@pytest.fixture(scope="module")
def lap():
    return flybots.optimum(HAIRPINS, LOPSIDED, gate_offset=OFFSET, **AIR)


def test_split_s_takes_the_published_time():
    best = flybots.optimum("split-s", "cpc")
    assert best.lap_time == pytest.approx(6.13, rel=0.005)  # measured: 6.130
    assert best.race_time is None


def test_a_climb_takes_the_time_of_full_thrust():
    drone = Vehicle.load("cpc")
    track = Track((0, 0, 1), [Gate((0, 0, 3), radius=0.2), Gate((0, 0, 6), radius=0.5)])
    best = flybots.optimum(track, drone, laps=1, gravity=5)
    acceleration = drone.max_thrust / drone.mass - 5
    assert best.race_time == pytest.approx(math.sqrt(2 * 4.5 / acceleration), rel=1e-4)
    assert best.lap_time is None


def test_the_thrusts_replayed_row_by_row_give_the_same_states(lap):
    steps = np.diff(lap.path.time)
    for step in np.unique(steps.round(7)):  # one for each leg
        rows = np.flatnonzero(steps.round(7) == step)
        timing = {"control_rate": 1 / step, "physics_steps": 50, "action_mode": "rotors"}
        sim = VecSim("free", len(rows), vehicle=LOPSIDED, backend="reference", **timing, **AIR)
        sim.set_state(**{name: values[rows] for name, values in lap.states.items()})
        speeds = np.sqrt(lap.thrusts[rows] / LOPSIDED.thrust_coefficient)
        sim.step(2 * speeds / LOPSIDED.max_rotor_speed - 1)

        flown = sim.get_state()
        planned = {name: values[rows + 1] for name, values in lap.states.items()}
        turn = Rotation.from_quat(flown["quaternion"]).inv() * Rotation.from_quat(
            planned["quaternion"]
        )
        assert turn.magnitude().max() < 5e-4  # measured: 1.7e-4 rad
        # Measured: 7e-5 m, 1.5e-3 m/s and 3e-4 rad/s.
        for name, tolerance in (("position", 2e-4), ("velocity", 5e-3), ("body_rates", 1e-3)):
            np.testing.assert_allclose(flown[name], planned[name], atol=tolerance, rtol=0)


def distance_to_edge(gate, local):
    half_width, _, half_height = np.abs(gate.half_opening)
    if gate.is_round:
        return half_width - math.hypot(local[0], local[2])
    return min(half_width - abs(local[0]), half_height - abs(local[2]))


def test_each_gate_is_passed_forwards_with_clearance_for_the_drone(lap):
    first, *others = HAIRPINS.shifted(OFFSET).placed_gates()
    nodes = np.searchsorted(lap.path.time, lap.gate_times)
    for gate, node in zip([*others, first], nodes, strict=True):
        position = lap.states["position"][node]
        if gate.radius:
            assert math.dist(position, gate.position) < gate.radius + 1e-4
            continue
        local = gate.axes @ (position - gate.position)
        assert np.all(abs(local) < gate.half_opening + 1e-4)
        assert distance_to_edge(gate, local) > LOPSIDED.radius - 1e-4
        assert gate.axes[1] @ lap.states["velocity"][node] > -1e-4


def test_a_flying_lap_repeats_within_the_vehicles_limits(lap):
    assert lap.path.is_closed
    assert lap.path.duration == pytest.approx(lap.lap_time)
    for name in ("velocity", "body_rates"):
        np.testing.assert_allclose(lap.states[name][0], lap.states[name][-1], atol=1e-4)
    assert abs(lap.states["quaternion"][0] @ lap.states["quaternion"][-1]) == pytest.approx(1)
    assert np.all(abs(lap.states["body_rates"]) <= np.add(LOPSIDED.max_body_rates, 1e-6))


def test_a_race_over_some_gates_goes_from_the_simulators_start_to_the_last_of_them():
    sluggish = dataclasses.replace(Vehicle.load("racer"), max_body_rates=(1, 1, 1))
    track = Track((0, 0, 1), [Gate((1, 0, 1), yaw_deg=-90), Gate((1, 4, 1), yaw_deg=90)])
    best = flybots.optimum(track, sluggish, num_gates=1)
    assert best.gate_times.tolist() == [best.race_time]
    assert np.diff(best.path.time).max() <= 0.06  # though a point mass takes half the time
    assert "motor lag" in best.leaves_out
    sim = VecSim("race", track=track, spawn_mid_course_prob=0, spawn_jitter=0)
    sim.reset()
    for name, values in best.states.items():
        np.testing.assert_allclose(values[0], sim.get_state()[name][0], atol=1e-5)


@pytest.mark.parametrize("iterations", [3, 15], ids=["point mass", "rigid body"])
def test_no_figure_is_given_without_convergence(iterations):
    with pytest.raises(flybots.NotConvergedError, match="maximum iterations exceeded"):
        flybots.optimum(HAIRPINS, LOPSIDED, max_iterations=iterations)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action_delay": 0.02}, "action_delay.*gravity"),
        ({"track": "random"}, "needs one track"),
        ({"track": Track((0, 0, 1), [Gate((0, 3, 1), yaw_deg=0)])}, "single gate"),
        ({"track": Track((0, 0, 1), [Gate((0, 3, 1), 0, 0.2)], unusual=True)}, "too narrow"),
        ({"laps": 1000}, "too long"),
    ],
)
def test_what_the_model_cannot_answer_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        flybots.optimum(**options)


def test_an_interrupt_inside_the_solver_ends_the_call(monkeypatch):
    build = casadi.nlpsol

    def interrupted_soon(*arguments):
        solver = build(*arguments)
        if solver.size1_in(0) > 1000:  # the rigid body, which takes about a second
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        return solver

    monkeypatch.setattr(casadi, "nlpsol", interrupted_soon)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            flybots.optimum()
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_without_casadi_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(ImportError, match=r"\[optimum\]"):
        flybots.optimum()


def test_the_commands_agree_and_the_file_is_a_path(tmp_path, capsys):
    race, file = ["--track", "train", "--num-gates", "1", "--json"], tmp_path / "best.csv"
    assert main(["optimum", *race, "--output", str(file)]) == 0
    seconds = json.loads(capsys.readouterr().out)["race_time"]
    assert FlightPath.load(file).duration == pytest.approx(seconds)

    assert (
        main(["evaluate", "race", "--policy", "race", "--episodes", "8", "--optimum", *race]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert report["optimal_race_time"] == pytest.approx(seconds)
    assert report["time_over_optimum"] == pytest.approx(report["race_time"] / seconds)
    assert report["race_time"] > seconds


@pytest.mark.parametrize(
    ("words", "message"),
    [("optimum --max-iterations 2", "did not converge"), ("evaluate hover --optimum", "a race")],
)
def test_a_command_that_has_no_optimum_says_so(words, message, capsys):
    assert main(words.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
