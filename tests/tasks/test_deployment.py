"""`race_observation`, against what the simulator observes."""

import itertools

import numpy as np
import pytest

import flybots
from flybots import VecSim, race_observation
from support.courses import MIXED
from support.flight import generic_state, random_actions, worst

SWITCHES = ("relative_position", "relative_heading", "observe_obstacles", "observe_body_rates")
AT_REST = {
    "position": (0, 0, 1),
    "velocity": (0, 0, 0),
    "quaternion": (0, 0, 0, 1),
    "previous_action": (0, 0, 0, 0),
}


def estimate(sim):
    state = sim.get_state(estimated=True)
    return {key: state[key] for key in ("position", "velocity", "quaternion", "body_rates")}


def largest_error(sim, **described):
    """Over a few steps, from generic states near each drone's next gate."""
    count, state = sim.num_envs, generic_state(sim.num_envs)
    sim.reset()
    index = sim.get_task_state()["next_gate"]
    assert len(set(index)) > 1
    centres = np.array([gate.position for gate in sim.get_track().gates])
    sim.set_state(**state | {"position": centres[index] + state["position"] / 4})
    observation, action, built, errors = sim.observe(), np.zeros((count, 4)), None, []
    flying = np.ones(count, bool)
    for following in random_actions(5, count, limit=1.3):
        built = race_observation(
            **estimate(sim),
            previous_action=action,
            next_gate=index,
            previous_observation=built,
            **described,
        )
        assert (built.shape, built.dtype) == (observation.shape, np.float32)
        errors.append(worst(built[flying], observation[flying]))
        observation, _, terminated, truncated, info = sim.step(action := following)
        index, flying = info["next_gate"], flying & ~terminated & ~truncated
    assert flying.sum() > 3
    return max(errors)


@pytest.mark.parametrize("track", ["train", "uzh", "split-s", "random"])
def test_race_observation_rebuilds_what_the_simulator_sees_from_its_drifted_estimate(track):
    sim = VecSim("race", 33, track=track, autoreset=False)
    action = random_actions(1, 33, limit=1.5)[0]
    observation, _, _, _, info = sim.step(action)
    seen = sim.get_state(estimated=True)
    assert worst(seen["position"], sim.get_state()["position"]) > 0.01
    corners = [sim.get_track(i).placed_gates()[n].corners for i, n in enumerate(info["next_gate"])]
    pose = seen["position"], seen["velocity"], seen["quaternion"]
    error = worst(race_observation(*pose, corners, action), observation)
    assert error < 2e-5  # measured 1.9e-6
    in_body = observation[:, 15:27].reshape(-1, 4, 3)
    detected = race_observation(*pose, in_body, action, corners_in_body=True)
    assert worst(detected, observation) < 2e-6  # measured 1.2e-7


@pytest.mark.parametrize("track", ["uzh", pytest.param(MIXED, id="mixed")])
def test_every_combination_of_options(track):
    switches = itertools.product([False, True], repeat=len(SWITCHES))
    for n, values in enumerate(switches):
        options = dict(zip(SWITCHES, values, strict=True))
        options |= {"gates_ahead": (1, 2, 8)[n % 3], "history": (1, 2, 3, 1, 4)[n % 5]}
        scale = (1, 0.4, 3)[n % 3] if options["observe_obstacles"] else 1
        options |= {"obstacle_scale": scale, "laps": n % 3}
        sim = VecSim("race", 33, track=track, autoreset=False, **options)
        assert largest_error(sim, track=track, **options) < 3e-5, options


def test_a_policy_says_what_is_observed_and_where():
    options = {"track": "uzh", "num_gates": 5, "gate_offset": (1, -2, 0.5), "gates_ahead": 3}
    sim = VecSim("race", 33, autoreset=False, observe_obstacles=True, history=2, **options)
    policy = flybots.MLPPolicy(sim.observation_size, 4, task="race", options=sim.options)
    assert largest_error(sim, policy=policy) < 3e-5


@pytest.mark.parametrize(("name", "track"), [("race", None), ("race-generalist", "eval")])
def test_a_shipped_policy_flies_a_lap_on_it(name, track):
    policy = flybots.pretrained(name)
    flown = policy.options | {"track": track or "train", "spawn_mid_course_prob": 0}
    sim = VecSim("race", autoreset=False, **flown)
    track = track and flybots.Track.load(track)
    action, observation, info = np.zeros((1, 4)), None, {"next_gate": [0], "laps": [0]}
    while not info["laps"][0]:
        observation = race_observation(
            **estimate(sim),
            previous_action=action,
            policy=policy,
            track=track,
            next_gate=info["next_gate"],
            previous_observation=observation,
        )
        _, _, terminated, truncated, info = sim.step(action := policy.act(observation))
        assert not (terminated | truncated).any()


@pytest.mark.parametrize("drones", [1, 2, 5])
def test_rivals_are_sorted_and_filled_up_as_the_simulator_does(drones):
    options = {"track": "train", "rivals_observed": 2, "observe_traffic": True}
    options |= {"observe_body_rates": True}
    sim = VecSim("race", 4, drones=drones, obs_noise=False, **options)
    sim.set_state(**generic_state(sim.num_envs))
    own = {key: rows[::drones] for key, rows in estimate(sim).items()}
    others = np.hstack([sim.get_state()[key] for key in ("position", "velocity")])
    built = race_observation(
        **own,
        previous_action=np.zeros(4),
        next_gate=sim.get_task_state()["next_gate"][::drones],
        rivals=others.reshape(4, drones, 6)[:, 1:],
        **options,
    )
    assert worst(built, sim.observe()[::drones]) < 3e-5


def test_a_detector_replaces_only_the_next_gates_corners():
    mapped = AT_REST | {"track": "uzh", "next_gate": 6, "gates_ahead": 2}
    expected, corners = race_observation(**mapped), np.arange(12.0)
    expected[15:27] = corners
    detected = race_observation(**mapped, gate_corners=corners.reshape(4, 3), corners_in_body=True)
    assert worst(detected, expected) == 0
    first = race_observation(**mapped, gate_corners=corners.reshape(4, 3), history=2)
    assert worst(first[47:], first[:43]) == 0  # at the start, the history repeats the frame


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"track": None}, "needs a map"),
        ({"track": "random"}, "needs a map"),
        ({"next_gate": None}, "needs next_gate"),
        ({"next_gate": 5}, "next_gate must be a whole number from 0 to 4"),
        ({"next_gate": [0, -1]}, "next_gate must be a whole number from 0 to 4"),
        ({"previous_action": None}, "needs previous_action"),
        ({"observe_body_rates": True}, "needs body_rates"),
        ({"history": 2, "previous_observation": np.zeros(31)}, r"ends in \(66,\)"),
        ({"rivals_observed": 1}, "needs rivals"),
        ({"sensing": "pixels"}, "`flybots export` says how"),
        ({"history": 3, "history_span": 9}, "with a history_span"),
        ({"position": (0, 0, np.nan)}, "position must be finite"),
        ({"gate_ahead": 2}, "Did you mean 'gates_ahead'"),
        ({"policy": flybots.pretrained("hover")}, "trained on race"),
    ],
)
def test_what_is_missing_or_wrong_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        race_observation(**AT_REST | {"track": "train", "next_gate": 0} | changes)


@pytest.mark.parametrize("count", [3, 17])
def test_any_number_of_rivals_is_observed_as_the_manual_says(count):
    rivals = np.random.default_rng(0).normal((0, 0, 1, 0, 0, 0), 0.7, (count, 6))
    view = {"track": "train", "next_gate": 0, "rivals_observed": 2, "observe_traffic": True}
    built = race_observation(**AT_REST, rivals=rivals, **view)
    relative = rivals - (0, 0, 1, 0, 0, 0)
    nearest = relative[np.linalg.norm(relative[:, :3], axis=1).argsort()[:2]]
    assert worst(built[31:43], nearest.ravel()) < 1e-6
    for horizon, seen in zip((0, 0.15, 0.3), built[43:].reshape(3, 4), strict=True):
        offsets = (relative[:, :3] + horizon * relative[:, 3:]) / (5 * 0.15)
        weights = np.exp(-np.sum(offsets**2, axis=1) / 2)
        assert worst(seen, weights @ np.c_[offsets, np.ones(count)]) < 1e-5


def test_a_changed_policy_or_track_file_is_seen_in_the_next_call(tmp_path):
    policy, file = flybots.pretrained("race"), tmp_path / "one.toml"
    for y, ahead in ((4, 1), (5, 1), (5, 2)):
        file.write_text(f"start = [0, 0, 1]\n[[gates]]\nposition = [0, {y}, 1]\nyaw_deg = 0")
        policy.options["gates_ahead"] = ahead
        built = race_observation(**AT_REST, policy=policy, track=file, next_gate=0)
        assert (len(built), built[16]) == (19 + 12 * ahead, y)
