"""Races between policies: who flies which seat, what each observes, and what is reported."""

import json

import numpy as np
import pytest
from flybots.seats import seated
from numpy.testing import assert_allclose

import flybots
from flybots import MLPPolicy, VecSim, race_observation
from flybots._support.seeds import Seeds
from flybots.cli.main import main
from flybots.episodes.seats import in_seats

AT_THE_LINE = {"obs_noise": False, "spawn_mid_course_prob": 0, "autoreset": False}


def hovering(observations):
    return np.zeros((len(observations), 4))


def random_policy(task="race", **options):
    sim = VecSim(task, **options)
    policy = MLPPolicy(sim.observation_size, 4, task=task, options=sim.options)
    noise = np.random.default_rng(0).normal(0, 0.002, policy.parameter_count)
    return policy.with_parameters(noise)


def test_rivals_take_the_other_seats_in_turn():
    assert in_seats("a", "bc", 6) == list("abcbcb")
    assert in_seats("a", "", 3) == list("aaa")


@pytest.mark.parametrize(
    "view",
    [
        {"rivals_observed": 2, "relative_position": True, "observe_traffic": True},
        {"sensing": "detections", "history": 3, "history_span": 6, "fill_corners": True},
        {"sensing": "pixels", "camera": "16x12,fov_deg=120", "mask_pooling": 2, "history": 2},
    ],
)
def test_each_pilot_acts_on_what_a_simulator_with_its_own_view_shows(view):
    conditions = {"drones": 3, "downwash": True, "gust_speed": 1, "gyro_bias": 0.1, "seed": 5}
    sim, other = (VecSim("race", 3, autoreset=False, **conditions | own) for own in ({}, view))
    for one in (sim, other):
        one.reset(), one.reset()  # a later episode
    first, rival = flybots.pretrained("race"), random_policy(**view)
    act, observation = seated(sim, first, [rival, hovering]), sim.observe()
    for _ in range(25):
        actions = act(observation)
        assert_allclose(actions[0::3], first.act(observation[0::3]), atol=1e-5)
        assert_allclose(actions[1::3], rival.act(other.observe()[1::3]), atol=1e-5)
        assert not actions[2::3].any()
        observation, _ = sim.step(actions)[0], other.step(actions)

    sim.set_state(position=(0, 0, 3))
    with pytest.raises(ValueError, match="a state was set"):
        act(sim.observe())


def test_a_report_of_seats_agrees_with_racing_by_hand():
    first, generalist = map(flybots.pretrained, ("race", "race-generalist"))
    rivals = [generalist, "cascaded", first]
    limits = {"obs_noise": False, "laps": 1, "max_episode_steps": 240}
    report = flybots.evaluate("race", first, 12, rivals=rivals, per_episode=True, **limits)

    sim = VecSim("race", 12, Seeds.derive(0).final, drones=4, **AT_THE_LINE | limits)
    observation, actions = sim.reset(), np.zeros((48, 4))
    for _ in range(240):
        state = {k: v for k, v in sim.get_state().items() if k != "rotor_speeds"}
        where = {"track": sim.get_track(), "next_gate": sim.get_task_state()["next_gate"]}
        built = race_observation(**state, previous_action=actions, policy=generalist, **where)
        actions[0::4], actions[1::4] = first.act(observation[0::4]), generalist.act(built[1::4])
        actions[2::4], actions[3::4] = sim.cascaded_actions()[2::4], first.act(observation[3::4])
        observation, _, _, _, info = sim.step(actions)
    ends = np.array(sim.reasons)[info["reason"]].reshape(12, 4)
    ranks = info["rank"].reshape(12, 4)

    seats, episodes = report.pop("seats"), report.pop("per_episode")
    assert report == seats[0]
    assert [seat["episodes"] for seat in seats] == [12] * 4
    assert [(one["world"], one["seat"]) for one in episodes] == list(np.ndindex(12, 4))
    assert [one["reason"] for one in episodes] == ends.ravel().tolist()
    assert [one["rank"] for one in episodes] == ranks.ravel().tolist()
    for key, flags in {
        "pct_wins": (ranks == 0) & np.isin(ends, ["finished", "time_limit"]),
        "pct_finished": ends == "finished",
        "pct_drone_collision": ends == "drone_collision",
    }.items():
        assert flags.any()
        assert_allclose([seat[key] for seat in seats], 100 * flags.mean(axis=0))
    steps = [one["length"] for one in episodes[1::4] if one["reason"] == "finished"]
    assert seats[1]["race_time"] == pytest.approx(np.median(steps) / 48)
    assert seats[2]["race_time"] is None


def test_a_policy_against_itself_is_reported_as_when_it_has_all_seats():
    options = {"drones": 3, "max_episode_steps": 450}
    together = flybots.evaluate("race", "race", 9, **options)
    apart = flybots.evaluate("race", "race", 9, rivals=["race"], **options)
    assert together["episodes"] == 9
    for key in ("mean_gates", "pct_drone_collision", "lap_time", "pct_wins"):
        assert [seat[key] for seat in together["seats"]] == [seat[key] for seat in apart["seats"]]
    mean = np.mean([seat["mean_return"] for seat in together["seats"]])
    assert together["mean_return"] == pytest.approx(mean)
    assert len({seat["lap_time"] for seat in together["seats"]}) == 3


def test_when_all_crash_no_one_wins():
    report = flybots.evaluate("race", lambda rows: hovering(rows) - 1, 4, drones=2)
    assert [seat["pct_wins"] for seat in report["seats"]] == [0, 0]


def test_the_runs_number_of_drones_holds_unless_another_is_given():
    policy = random_policy(drones=4, rivals_observed=2, downwash=True, max_episode_steps=5)

    def seats(first=policy, **more):
        return len(flybots.evaluate("race", first, 2, **more).get("seats", [0]))

    assert (seats(), seats(drones=1), seats(rivals=["race"])) == (4, 1, 4)
    assert (seats(rivals=["race"] * 5), seats(drones=2, rivals=["cascaded"])) == (6, 2)
    assert seats(lambda rows: rows[:, 27:].reshape(len(rows), 4), rivals=[policy]) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"rivals": ["race-split-s"]},
            r"rival 1 was trained with vehicle cpc \(here racer\)",
        ),
        ({"rivals": ["race", "hover"]}, "trained on hover, not race"),
        ({"rivals": ["race", "race"], "drones": 2}, "with 2 rivals, drones must be 3 or more"),
        ({"rivals": "race"}, "rivals must be a list"),
        ({"rivals": ["racer"]}, "unknown policy 'racer'"),
        ({"rivals": [MLPPolicy(7, 4)]}, "maps 7 observations"),
        ({"rivals": [lambda _: np.zeros(4)]}, r"must have shape \(3, 4\)"),
    ],
)
def test_rivals_that_cannot_share_the_race_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        flybots.evaluate("race", "race", 3, **arguments)


def test_the_command_names_each_seat(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = (
        "evaluate race --rivals race-fast cascaded --drones 4 --episodes 4 --num-gates 2 --laps 1"
    )
    words += " --track train --no-obs-noise"
    assert main([*words.split(), "--json"]) == 0
    seats = json.loads(capsys.readouterr().out)["seats"]
    assert [seat["policy"] for seat in seats] == ["race", "race-fast", "cascaded", "race-fast"]
    assert main([*words.split(), "--per-episode"]) == 0
    row = next(line for line in capsys.readouterr().out.splitlines() if "2 cascaded" in line)
    keys = "pct_wins", "pct_success", "pct_finished", "pct_drone_collision"
    assert row.split()[2:6] == [f"{seats[2][key]:.1f}%" for key in keys]
