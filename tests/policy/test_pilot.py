"""A Pilot, given only the states of a simulated flight, repeats that flight's closed loop."""

import math

import numpy as np
import pytest

import flybots
from flybots import FlightPath, MLPPolicy, Pilot, Track, VecSim
from flybots.sim.options import resolve_options
from support.pilots import EXACT, STATE, known_course, state_of, untrained

GATES = flybots.pretrained("race").options["track"].placed_gates()
AT_REST = [0, 0, 2], [0, 0, 0], [0, 0, 0, 1], [0, 0, 0]
FROM_THE_LINE = EXACT | {"spawn_mid_course_prob": 0}


def fly_beside(sim, pilot, steps, surroundings=lambda sim: {}, tolerance=2e-6):
    """The simulator flies by its own observation. Returns the reason that it ended for."""
    observation = sim.reset(3)
    if "goal_distance" in sim.options:
        pilot.set_goal(sim.get_task_state()["goal"][0])
    for _ in range(steps):
        command = pilot.step(*state_of(sim), **surroundings(sim))
        actions = pilot.policy.act(observation)
        np.testing.assert_allclose(pilot.observation, observation[0], rtol=0, atol=tolerance)
        np.testing.assert_allclose(command.action, actions[0], rtol=0, atol=10 * tolerance)
        task_state = sim.get_task_state()
        for name in task_state.keys() - {"heading", "rank"}:
            assert np.array_equal(getattr(pilot, name), task_state[name][0])
        assert not pilot.finished

        observation, _, terminated, truncated, info = sim.step(actions)
        applied = sim.snapshot().get("smoothed_actions", actions[:, None])[0, 0]
        values = [np.interp(x, [-1, 0, 1], c[2:]) for x, c in zip(applied, sim.action_channels)]  # noqa: B905
        scale = [c.at_one - c.at_minus_one for c in sim.action_channels]
        np.testing.assert_allclose((command.values - values) / scale, 0, atol=1e-6 + 10 * tolerance)
        if terminated[0] or truncated[0]:
            pilot.step(*state_of(sim), **surroundings(sim))
            return sim.reasons[info["reason"][0]]
    return None


@pytest.mark.parametrize(
    ("name", "given", "ending"),
    [
        ("race", {"laps": 2}, "finished"),
        ("race-generalist", {"track": "eval", "laps": 1}, "finished"),
        ("hover", {"goal": (1, -1, 2)}, None),
        ("waypoint", {}, "goal_reached"),
        ("landing", {}, "landed"),
        ("trajectory", {}, None),
    ],
)
def test_it_repeats_a_shipped_policys_flight(name, given, ending):
    pilot = Pilot(name, seed=3, **given)
    plain = FROM_THE_LINE if pilot.track else EXACT
    plain = plain | {k: 0 for k in ("path_variation", "observation_delay") if k in pilot.options}
    sim = VecSim(pilot.task, autoreset=False, **pilot.options | plain)
    for _ in range(2):
        assert fly_beside(sim, pilot, 600 if ending else 100) == ending
        assert pilot.finished == bool(ending)
        pilot.reset()


@pytest.mark.parametrize("history", [{"history": 3}, {"history": 4, "history_span": 12}])
def test_it_repeats_a_race_with_history_jitter_and_a_sensor_range(history):
    shipped = flybots.pretrained("race")
    obstacles = [
        flybots.Obstacle("sphere", np.add(gate.position, (0, 0, 2)), radius=0.3) for gate in GATES
    ]
    track = Track(
        shipped.options["track"].start, shipped.options["track"].gates, obstacles=obstacles
    )
    options = FROM_THE_LINE | history | {"track": track, "laps": 1, "action_smoothing": 0.7}
    options |= {"gates_ahead": 2, "observe_obstacles": True, "observe_body_rates": True}
    options |= {"gate_jitter": (0.1, 0.1, 0.1), "gate_yaw_jitter_deg": 5, "sensor_range": 3}
    options |= {"obstacle_jitter": (0.2, 0.2, 0.2)}
    policy = widened(shipped, resolve_options("race", options))
    sim = VecSim("race", autoreset=False, **policy.options)
    pilot = Pilot(policy)
    assert fly_beside(sim, pilot, 400, known_course, tolerance=2e-5) == "finished"
    assert pilot.finished
    assert sim.snapshot()["obstacles_seen"].any()


def test_it_sees_stands_and_tilted_gates_and_commands_a_yaw_angle():
    seeing = {"gates_ahead": 2, "observe_obstacles": True, "history": 2, "action_smoothing": 0.6}
    jitter = {"gate_jitter": (0.1, 0.1, 0.1), "gate_yaw_jitter_deg": 9, "gate_tilt_jitter_deg": 5}
    policy = untrained("race", track="lsy-5", vehicle="crazyflie-lsy", **seeing, **jitter)
    sim, pilot = VecSim("race", autoreset=False, **policy.options | FROM_THE_LINE), Pilot(policy)

    def found(sim):
        pairs = zip(sim.get_scenery().gates, pilot.track.placed_gates(), strict=True)
        return {"gates": [true._replace(stand=planned.stand) for true, planned in pairs]}

    fly_beside(sim, pilot, 10, found, tolerance=2e-5)
    command = pilot.step(*AT_REST)
    assert np.array_equal([command.thrust, *command.attitude], command.values)
    assert (command.body_rates, command.yaw_rate) == (None, None)


def widened(policy, options):
    """It flies nearly as before, and every input that the options add has a small weight."""
    size, width = VecSim("race", **options).observation_size, policy.hidden_sizes[0]
    more, at = size - policy.observation_size, policy.observation_size * width
    weights = np.random.default_rng(0).normal(0, 1e-4, more * width)
    return MLPPolicy(
        size,
        4,
        policy.hidden_sizes,
        activation=policy.activation,
        negative_slope=policy.negative_slope,
        output=policy.output,
        input_centre=np.append(policy.input_centre, np.zeros(more)),
        input_gain=np.append(policy.input_gain, np.ones(more)),
        parameters=np.insert(policy.parameters, at, weights),
        task="race",
        options=options,
    )


def test_it_repeats_a_race_among_rivals_who_come_and_go():
    policy = untrained(
        "race", drones=4, rivals_observed=2, observe_traffic=True, history=2, **EXACT
    )
    sim = VecSim("race", autoreset=False, **policy.options | FROM_THE_LINE)
    counts = []

    def rivals(sim):
        if len(counts) == 5:
            sim.set_state(np.arange(4) == 2, position=[0, 0, -1])  # it crashes in the next step
        state, is_present = sim.get_state(), sim.snapshot()["is_present"].ravel() > 0
        counts.append(is_present.sum())
        return {"rivals": np.hstack([state["position"], state["velocity"]])[is_present][1:]}

    pilot, observation = Pilot(policy), sim.reset(0)
    for _ in range(10):
        others = rivals(sim)
        observation = sim.observe()
        pilot.step(*state_of(sim), **others)
        np.testing.assert_allclose(pilot.observation, observation[0], atol=1e-5)
        observation = sim.step(policy.act(observation))[0]
    assert (counts[0], counts[-1]) == (4, 3)


@pytest.mark.parametrize("mode", ["rates", "attitude", "wrench", "velocity", "rotors"])
def test_a_command_has_the_parts_of_its_action_mode(mode):
    pilot = Pilot(untrained("hover", action_mode=mode, action_smoothing=0.4, **EXACT))
    assert fly_beside(VecSim("hover", autoreset=False, **pilot.options), pilot, 5) is None
    command = pilot.step([0, 0, 2], [0, 0, 0], [0, 0, 3 * math.sin(1), 3 * math.cos(1)], [0, 0, 0])
    a, b, c, d = command.values
    expected = {
        "rates": (a, [b, c, d], None, None),
        "attitude": (a, None, [b, c, 2], d),
        "wrench": (a, None, None, None),
        "velocity": (None, None, None, d),
        "rotors": (None, None, None, None),
    }
    for part, wanted in zip(command, expected[mode], strict=False):
        assert part is None if wanted is None else np.allclose(part, wanted)


def test_an_open_path_ends_and_its_goal_moves_with_the_time():
    path = FlightPath.from_rows([[t, t, 0, 2] for t in np.linspace(0, 0.5, 6)])
    pilot = Pilot("trajectory", path=path)
    while not pilot.finished:
        pilot.step(*AT_REST)
        np.testing.assert_allclose(pilot.goal, [min(pilot.time, 0.5), 0, 2], atol=1e-5)
    assert 0.5 <= pilot.time < 0.5 + pilot.dt


def test_a_pass_counts_although_the_map_says_that_the_drone_touched_the_frame():
    pilot = Pilot("race")
    gate = pilot.track.placed_gates()[0]
    right, through, _ = gate.axes
    for aside, passes in [(0.51, 0), (0.49, 1)]:
        pilot.reset()
        for along in (-0.1, 0.1):
            pilot.step(gate.position + aside * gate.width * right + along * through, *AT_REST[1:])
        assert (pilot.gates_passed, pilot.next_gate) == (passes, passes)


def test_a_referee_can_set_the_next_gate():
    pilot = Pilot("race")
    pilot.next_gate = 3
    pilot.step(*AT_REST)
    corners = pilot.observation[VecSim("race").observation_slices["gate_corners"]]
    gate = pilot.track.placed_gates()[3]
    np.testing.assert_allclose(corners.reshape(4, 3), gate.corners - AT_REST[0], atol=1e-5)
    assert np.array_equal(pilot.goal, gate.position)
    with pytest.raises(ValueError, match="next_gate"):
        pilot.next_gate = len(pilot.track.gates)


def test_strayed_is_small_in_flight_and_large_far_from_it():
    pilot = Pilot("hover")
    assert pilot.strayed == 0
    pilot.step([0.5, 0, 2.5], *AT_REST[1:])
    assert pilot.strayed == 0
    pilot.step([15, 0, 3], *AT_REST[1:])
    assert 5 < pilot.strayed < 15  # the goal's spread is 1 m


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"position": [0, math.nan, 0]}, "position must be finite"),
        ({"velocity": [1e30, 0, 0]}, "velocity must be finite"),
        ({"quaternion": [0, 0, 0, 0]}, "quaternion must not be zero"),
        ({"body_rates": [0, 0]}, r"body_rates must have shape \(3,\)"),
        ({"body_rates": None}, "body_rates must"),
        ({"position": "here"}, "position must"),
        ({"gates": GATES[:2]}, "gates must list the track's 5"),
        ({"gates": np.zeros((5, 3))}, "expected a PlacedGate"),
        ({"gates": [g._replace(yaw=math.nan) for g in GATES]}, "gates must be finite"),
        ({"gates": GATES[::-1], "position": [math.inf, 0, 0]}, "position must be finite"),
        ({"rivals": [1, 2, 3]}, "rivals must be rows"),
    ],
)
def test_a_refused_step_changes_nothing(bad, message):
    policy = untrained("race", history=3)
    pilot, twin = Pilot(policy), Pilot(policy)
    for one in (pilot, twin):
        one.step(*AT_REST)
    with pytest.raises(ValueError, match=message):
        pilot.step(**dict(zip(STATE, AT_REST, strict=True)) | bad)
    assert np.array_equal(pilot.step(*AT_REST).values, twin.step(*AT_REST).values)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Pilot("race-pixels"), "sensing is 'pixels'"),
        (lambda: Pilot("race-generalist"), "give the track"),
        (lambda: Pilot("cascaded"), "only an MLPPolicy"),
        (lambda: Pilot(MLPPolicy(18, 4)), "does not say what it was trained on"),
        (lambda: Pilot("hover", task="landing"), "trained on hover"),
        (lambda: Pilot("race", history=2), "another history"),
        (lambda: Pilot("race", action_delay=0.02), "option of a Pilot"),
        (lambda: Pilot("waypoint").step(*AT_REST), "needs a goal"),
        (lambda: Pilot("race").set_goal([0, 0, 1]), "no goal that can be set"),
        (lambda: Pilot("hover").step(*AT_REST, gates=GATES), "belong to a race"),
    ],
)
def test_what_it_cannot_fly_is_refused_with_the_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
