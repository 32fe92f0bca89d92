"""Runs that are stopped, in every way and at any moment, lose nothing."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy
from flybots._support.files import shipped
from flybots.cli.main import main
from flybots.learn.algorithms.bptt import BPTT
from flybots.learn.algorithms.dagger import DAgger

SMALL = {"timesteps": 60_000, "n_envs": 32, "hidden_sizes": (16,), "max_episode_steps": 100}
COMMAND = (
    "train race --timesteps 60_000 --n-envs 32 --hidden 16 --max-episode-steps 100 --threads 1 "
    "--eval-episodes 8 --resume auto --seed"
)
POLICY = Path("policies/race.npz")
EARLIER = shipped("policies")["race"].read_bytes()

STOPS = {
    "SIGINT": (lambda process: process.send_signal(signal.SIGINT), 130),
    "SIGTERM": (lambda process: [process.terminate(), process.terminate()], 143),
    "SIGKILL": (lambda process: process.kill(), -signal.SIGKILL),
    "closed pipe": (lambda process: process.stdout.close(), 1),
    "full disk": (
        lambda process: resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (99, 99)),
        2,
    ),
}


@pytest.fixture(autouse=True)
def in_a_folder_with_a_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POLICY.parent.mkdir()
    POLICY.write_bytes(EARLIER)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The policy file of each of two seeds, and their logs."""
    folder = tmp_path_factory.mktemp("undisturbed")
    results = [
        flybots.train("race", seed=n, save_path=folder / f"{n}.npz", **SMALL) for n in (0, 1)
    ]
    return [result.path.read_bytes() for result in results], [r.history for r in results]


def run_and_stop(words, stop, lines, seconds=0.0):
    """Stops it that long after that many lines of output."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "flybots", *words], **pipes) as process:
        try:
            for _ in range(lines):
                process.stdout.readline()
            time.sleep(seconds)
            stop(process)
            output = "" if process.stdout.closed else process.stdout.read()
            return output + process.stderr.read(), process.wait(60)
        finally:
            process.kill()


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("way", STOPS)
def test_two_runs_in_one_folder_end_as_if_never_stopped(way, undisturbed, capsys):
    if way == "full disk" and not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process")
    policies, histories = undisturbed
    (stop, status), moments = STOPS[way], random.Random(way)
    statuses = []
    for seed in (0, 1, 1, 0):
        moment = moments.randint(9, 17), moments.uniform(0, 0.03)
        output, code = run_and_stop([*COMMAND.split(), str(seed)], stop, *moment)
        statuses.append(code)
        assert "Traceback" not in output
        assert POLICY.read_bytes() in (EARLIER, *policies)
        assert all(MLPPolicy.load(path).task == "race" for path in Path().rglob("*.npz"))
    assert status in statuses

    for seed in (0, 1):
        assert main([*COMMAND.split(), str(seed)]) == 0
        name = capsys.readouterr().out.partition("Log: logs/")[2].split()[0]
        with np.load(max(Path("checkpoints").glob(f"{name}_*"))) as checkpoint:
            history = json.loads(str(checkpoint["run"]))["history"]
        assert [row | {"seconds": 0} for row in history] == [
            row | {"seconds": 0} for row in histories[seed]
        ]
    assert POLICY.read_bytes() in policies
    assert {path.read_bytes() for path in POLICY.parent.glob("*.npz")} == {EARLIER, *policies}

    before = files()
    assert main([*COMMAND.split(), "0"]) == 0
    assert "nothing to do" in capsys.readouterr().out
    assert files() == before


def test_a_kill_between_any_two_file_operations_loses_nothing(tmp_path, monkeypatch):
    def train(folder):
        places = {"save_path": POLICY, "checkpoint_dir": "checkpoints", "best_model_dir": "best"}
        monkeypatch.chdir(folder)
        settings = {"iterations": 5, "directions": 2, "max_episode_steps": 20}
        return flybots.train("hover", resume="auto", **places, **settings)

    work = tmp_path / "work"
    shutil.copytree(POLICY.parent, work / POLICY.parent)
    left = []

    def keeping_what_a_kill_would_leave(operation):
        def wrapped(*arguments, **keywords):
            left.append(shutil.copytree(work, tmp_path / str(len(left))))
            return operation(*arguments, **keywords)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, keeping_what_a_kill_would_leave(getattr(os, name)))
        finished = train(work).path.read_bytes()
    assert {(folder / POLICY).read_bytes() for folder in left} == {EARLIER, finished}
    for folder in left:
        assert train(folder).path.read_bytes() == finished
        assert Path("best/hover.npz").read_bytes() == finished
        assert {path.read_bytes() for path in POLICY.parent.glob("*.npz")} == {EARLIER, finished}


def test_sigterm_saves_a_run_that_keeps_no_checkpoints_and_says_how_to_go_on(capsys):
    words = ["train", "hover", "--iterations", "4000", "--episodes", "2", "--output", "my/p.npz"]
    output, code = run_and_stop(words, subprocess.Popen.terminate, 9)
    assert code == 143
    assert MLPPolicy.load("my/p.npz").parameters.any()
    (checkpoint,) = Path("checkpoints").iterdir()
    assert f"To go on: flybots train hover --resume {checkpoint}" in output

    iterations = int(output.partition("Interrupted after ")[2].split()[0].replace(",", "")) + 1
    assert main(f"train hover --resume checkpoints --iterations {iterations}".split()) == 0
    assert "of the same run" in capsys.readouterr().out
    assert sorted(path.name for path in Path("my").iterdir()) == ["p.curve.png", "p.npz"]


def test_an_unfinished_policy_goes_beside_a_finished_one_until_its_run_ends():
    def fail(run):
        if run.learner.iteration == 3:
            raise ZeroDivisionError

    places = {"save_path": POLICY, "checkpoint_dir": "c", "best_model_dir": POLICY.parent}
    with pytest.raises(ZeroDivisionError):
        flybots.train("race", on_progress=fail, **places, **SMALL)
    assert POLICY.read_bytes() == EARLIER
    (beside,) = POLICY.parent.glob("race.unfinished-*.npz")
    assert MLPPolicy.load(beside).hidden_sizes == (16,)

    flybots.train("race", resume="c", **places)
    assert MLPPolicy.load(POLICY).hidden_sizes == (16,)
    assert [path.read_bytes() for path in POLICY.parent.iterdir() if path != POLICY] == [EARLIER]


def test_training_outlasts_a_disk_of_logs_and_checkpoints_that_fails(undisturbed, caplog):
    def break_then_mend(run):
        if run.learner.iteration == 10:
            shutil.rmtree("disk", ignore_errors=True)
            Path("disk").touch()
        if run.learner.iteration == run.learner.iterations - 1:
            Path("disk").unlink()

    places = {name: f"disk/{name}" for name in ("log_dir", "checkpoint_dir", "best_model_dir")}
    result = flybots.train(
        "race", save_path="p.npz", on_progress=break_then_mend, **places, **SMALL
    )
    assert result.path.read_bytes() == undisturbed[0][0]
    assert caplog.text.count("Cannot write the log") == 1
    (log,) = Path("disk").rglob("progress.csv")
    assert len(log.read_text().splitlines()) == len(result.history)  # a header, and no first row


def test_the_programs_own_signal_handlers_stay():
    def own(*_):
        pass

    during = []
    before = signal.signal(signal.SIGTERM, own)
    try:
        look = lambda run: during.append(signal.getsignal(signal.SIGTERM))  # noqa: E731
        flybots.train("hover", iterations=1, on_progress=look)
    finally:
        signal.signal(signal.SIGTERM, before)
    flybots.train("hover", iterations=1)
    assert during == [own]
    assert signal.getsignal(signal.SIGTERM) == before


def test_checkpoints_leave_the_room_that_the_policy_needs(tmp_path):
    def on_a_small_disk(*words):
        script = 'mount -t tmpfs -o size=400k tmpfs "$0" && cd "$0" && "$@"'
        command = ["unshare", "-rm", "sh", "-c", script, tmp_path, *words]
        return subprocess.run(command, capture_output=True, text=True)

    if not shutil.which("unshare") or on_a_small_disk("true").returncode:
        pytest.skip("this process may not mount a disk of its own")
    code = (
        "import flybots\n"
        "places = {'checkpoint_dir': 'c', 'best_model_dir': 'b', 'save_path': 'p.npz'}\n"
        "places |= {'hidden_sizes': (64, 64)}\n"
        "result = flybots.train('race', timesteps=12288, max_episode_steps=20, **places)\n"
        "assert (flybots.MLPPolicy.load('p.npz').parameters == result.policy.parameters).all()"
    )
    done = on_a_small_disk(sys.executable, "-c", code)
    assert done.returncode == 0, done.stderr
    assert "No space left" in done.stderr


@pytest.mark.parametrize("resume", ["auto", "c"])
@pytest.mark.parametrize(
    ("keywords", "stop_at"),
    [({"drones": 2}, 3), ({"recipe": "detections", "history": 2, "batch_size": 32}, 7)],
    ids=["solo racer", "second teacher"],
)
def test_a_stop_in_pretraining_loses_no_update(
    keywords, stop_at, resume, monkeypatch, few_held_out
):
    monkeypatch.setattr("flybots.learn.training.trainer.SECONDS_AT_RISK", 0)
    monkeypatch.setattr(DAgger, "pretraining_tries", 3)
    small = {"timesteps": 4 * 4096, "n_envs": 256, "hidden_sizes": (8,), "max_episode_steps": 20}
    keywords = {**keywords, **small, "keep": "last", "threads": 1}
    updates, improve = [], BPTT.improve

    def counting(learner):
        updates.append(learner.iteration)
        if len(updates) == stop_at:
            raise KeyboardInterrupt
        return improve(learner)

    monkeypatch.setattr(BPTT, "improve", counting)
    with pytest.raises(KeyboardInterrupt):
        flybots.train("race", checkpoint_dir="c", **keywords)
    with pytest.raises(ValueError, match="only go on as the same run, but lr changed"):
        flybots.train("race", resume="c", lr=0.1)
    resumed = flybots.train("race", resume=resume, checkpoint_dir="c", **keywords)
    in_two_parts = len(updates) - 1
    whole = flybots.train("race", **keywords)
    assert len(updates) - 1 == 2 * in_two_parts
    assert resumed.steps == whole.steps
    assert np.array_equal(resumed.policy.parameters, whole.policy.parameters)
