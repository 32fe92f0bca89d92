"""Files of format 2 as their release wrote them, and what that release did with them. They must
keep opening: migrate, and never remake them.

Each run left a checkpoint after 3 of its 6 iterations, its finished policy, and in `NAME.next.npz`
the figures that these tests compare with.
"""

import csv
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flybots
from flybots.cli.main import main

FOLDER = Path(__file__).with_name("format_2")


class Climb(flybots.Task):
    options = {"vehicle": "quad", "control_rate": 50, "action_mode": "attitude", "max_tilt_deg": 20}

    def spawn(self, random):
        return {"position": random.normal([0, 0, 1], 0.1), "height": random.uniform(0.5, 2)}

    def observe(self, drones):
        return {"error": drones.height - drones.position[:, 2], "velocity": drones.velocity}

    def reward(self, drones):
        drift = np.linalg.norm(drones.velocity, axis=1)
        return {"height": -np.abs(drones.height - drones.position[:, 2]), "drift": -drift}

    def ending(self, drones):
        return {"low": drones.position[:, 2] < 0.3}


SEARCHES = {
    "ars-hover-attitude": "hover",
    "ars-hover-tilts": "hover",  # attitude mode, with its own scale and its own tumble limit
    "cem-landing": "landing",
}
WITH_DRONES = {
    "ppo-race-attitude": "race",
    "ppo-race-tilt": "race",  # attitude mode, with its own scale
    "ppo-rivals": "race",
    "ppo-fitted": "race",
    "ppo-idle-options": "race",  # stored with options that had no effect in their setting
    "ppo-python-task": Climb,
    "bptt-race": "race",
    "bptt-rivals": "race",
    "bptt-path": "trajectory",
    "dagger-detections": "race",
    "dagger-pixels": "race",
}
RUNS = SEARCHES | WITH_DRONES | {"sb3-race": "race"}
POLICIES = {name + end: task for name, task in RUNS.items() for end in (".npz", ".checkpoint.npz")}
POLICIES |= {"sb3-race.zip": "race", "racer.npz": "race"}
FILES = {
    "hover": {"vehicle": FOLDER / "files/drone.toml", "ground_effect": True},
    "race": {"track": FOLDER / "files/course.toml", "residuals": FOLDER / "files/residuals.json"},
    "trajectory": {"path": FOLDER / "files/path.csv", "observe_heading": True},
}


def released(name):
    if name.startswith("sb3"):
        pytest.importorskip("stable_baselines3")
    return dict(np.load(FOLDER / f"{name.partition('.')[0]}.next.npz"))


def score(task, file, **more):
    """Each episode's return, length and last position. It names whatever has a default."""
    policy = flybots.MLPPolicy.load(FOLDER / file)
    options = {"obs_noise": policy.options["obs_noise"], "max_episode_steps": 100, **more}
    options |= {"spawn_mid_course_prob": 0.0} if task == "race" else {}
    report = flybots.evaluate(task, policy, 8, seed=1, per_episode=True, threads=1, **options)
    return [[one["return"], one["length"], *one["final_position"]] for one in report["per_episode"]]


def stored_drones(name, task, arrays):
    """The simulator of a checkpoint's run, with the drones that the checkpoint holds."""
    file = FOLDER / f"{name}.checkpoint.npz"
    with np.load(file) as stored:
        config = json.loads(str(stored["run"]))["config"]
        options = flybots.MLPPolicy.load(file).options | config["shaping"]
        sim = flybots.VecSim(task, config["n_envs"] // options["drones"], threads=1, **options)
        sim.restore({key: stored[f"learner_{key}"] for key in arrays})
    return sim


def fly_on(sim):
    """Thirty steps with no feedback. The first row of observations is from before them."""
    waves = np.sin(np.arange(30)[:, None, None] / 4 + np.arange(4 * sim.num_envs).reshape(-1, 4))
    first, steps = sim.observe(), [sim.step(0.2 * actions) for actions in waves]
    return {
        "observations": np.array([first, *(step[0] for step in steps[::7])]),
        "rewards": np.array([step[1] for step in steps]),
        "reasons": np.array([[sim.reasons[code] for code in step[4]["reason"]] for step in steps]),
    }


def assert_flies_alike(now, then):
    assert np.array_equal(now["reasons"], then["reasons"])
    assert_allclose(now["observations"][:2], then["observations"][:2], rtol=1e-5, atol=3e-4)
    assert_allclose(now["observations"], then["observations"], atol=2e-3)  # rounding grows
    assert_allclose(now["rewards"], then["rewards"], atol=1e-3)


def resume(name, task, folder):
    """The resumed run's history, and its last parameters."""
    checkpoint = FOLDER / f"{name}.checkpoint.npz"
    history = flybots.train(task, resume=checkpoint, checkpoint_dir=folder, threads=1).history
    return history, flybots.MLPPolicy.load(max(folder.glob("*.npz"))).parameters


@pytest.mark.parametrize(("file", "task"), POLICIES.items(), ids=list(POLICIES))
def test_a_policy_scores_as_it_did(file, task):
    then = released(file)["checkpoint_score" if "checkpoint" in file else "score"]
    assert_allclose(score(task, file), then, rtol=1e-3, atol=5e-3)


def test_stored_rivals_race_as_they_did():
    rivals = [FOLDER / "racer.npz", FOLDER / "dagger-detections.npz"]
    now = score("race", "bptt-rivals.npz", rivals=rivals, drones=3)
    assert_allclose(now, released("bptt-rivals")["score_with_rivals"], rtol=1e-3, atol=5e-3)


@pytest.mark.parametrize(("name", "task"), WITH_DRONES.items(), ids=list(WITH_DRONES))
def test_the_drones_fly_on_as_they_did(name, task):
    then = released(name)
    assert_flies_alike(fly_on(stored_drones(name, task, then["arrays"].tolist())), then)


RELEARNT = ("bptt-race", "bptt-rivals", "dagger-detections", "dagger-pixels")
"""Their learners have changed since: the race's cost, and which students count as lost."""
REPEATED = {name: task for name, task in RUNS.items() if name not in RELEARNT}


@pytest.mark.parametrize("name", [*RELEARNT, "ppo-python-task"])
def test_the_run_trains_on_to_its_end(name, tmp_path):
    then = released(name)
    history, parameters = resume(name, RUNS[name], tmp_path)
    assert [row["steps"] for row in history] == then["steps"].tolist()
    stored = flybots.MLPPolicy.load(FOLDER / f"{name}.checkpoint.npz").parameters
    now, before = (np.linalg.norm(end - stored) for end in (parameters, then["parameters"]))
    assert 0.3 * before < now < 3 * before  # from where it stood, and at its own learning rate


@pytest.mark.parametrize(("name", "task"), REPEATED.items(), ids=list(REPEATED))
def test_the_run_ends_as_it_did(name, task, tmp_path, monkeypatch):
    # In the core, a task of one's own would explore with other noise than it did then.
    monkeypatch.setattr("flybots.sim.tracing.engine.MOST_TRACES", 0)
    then = released(name)
    history, parameters = resume(name, task, tmp_path)
    assert [row["steps"] for row in history] == then["steps"].tolist()
    assert_allclose([row["mean_return"] for row in history], then["returns"], rtol=1e-2, atol=1e-2)
    # The error is measured against how far the last three iterations moved the policy.
    stored = flybots.MLPPolicy.load(FOLDER / f"{name}.checkpoint.npz").parameters
    moved = np.linalg.norm(then["parameters"] - stored)
    assert np.linalg.norm(then["parameters"] - parameters) < 0.05 * moved


@pytest.mark.parametrize("task", FILES)
def test_vehicle_track_path_and_residual_files_mean_what_they_did(task):
    start = {"spawn_mid_course_prob": 0.0} if task == "race" else {}
    sim = flybots.VecSim(task, 3, threads=1, **FILES[task], **start)
    assert_flies_alike(fly_on(sim), released(f"files/{task}"))


def test_a_track_file_keeps_every_gate_and_obstacle():
    track = flybots.Track.load(FILES["race"]["track"])
    assert track == flybots.MLPPolicy.load(FOLDER / "ppo-fitted.npz").options["track"]
    corners = [gate.corners for gate in track.placed_gates()]
    assert_allclose(corners, released("files/race")["corners"], atol=1e-9)
    assert [obstacle.shape for obstacle in track.obstacles] == ["cylinder", "box", "sphere"]


def test_pickled_trajectories_open_whole():
    race, landing = pickle.loads((FOLDER / "trajectories.pickle").read_bytes()).values()
    assert type(race) is type(race.rivals[0]) is type(landing) is flybots.Trajectory
    assert race.track == flybots.Track.load("lsy")
    assert (len(race.scenery.gates), len(race.scenery.obstacles)) == (4, 4)
    assert (race.ranks.shape, landing.goal.shape) == ((4, 2), (4, 3))


def test_a_sweep_folder_keeps_its_finished_runs(tmp_path, monkeypatch, capsys):
    for name in ("sweep", "files"):
        shutil.copytree(FOLDER / name, tmp_path / name)
    monkeypatch.chdir(tmp_path / "sweep")
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert main(["sweep", "sweep.toml", "--workers", "1", "--json"]) == 0
    output = capsys.readouterr()
    # bptt's recipe is no longer the released one, so its run is another. The earlier one stays.
    assert "1 to do, 1 finished earlier" in output.err
    by_ppo = json.loads(output.out)["runs"][1]
    assert {key: "" if by_ppo[key] is None else str(by_ppo[key]) for key in rows[1]} == rows[1]
    for stored in (FOLDER / "sweep").glob("out/runs/*/*"):
        assert stored.relative_to(FOLDER / "sweep").read_bytes() == stored.read_bytes()
