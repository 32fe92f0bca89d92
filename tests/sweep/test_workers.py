"""Local workers that die, and sweeps that are stopped."""

import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from flybots.sweep.definition import read_sweep
from flybots.sweep.job import ATTEMPTS, Job
from flybots.sweep.local import run_locally
from flybots.sweep.study import Study

ONE_SHORT_ONE_ENDLESS = ("iterations = [1, 10_000_000]", "[settings]\ndirections = 2")


class Fatal(Job):
    """Ends the worker that receives it, as a crash in the core would."""

    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


def test_a_run_whose_worker_is_killed_is_made_again_with_the_same_result(sweep):
    sweep.write("seed = [0, 1, 2, 3]")
    sweep.run("--workers 1 --output calm")
    study, killed = Study(read_sweep("sweep.toml")), []

    def kill_every_worker_once(cell, outcome):
        if not killed:
            killed.extend(multiprocessing.active_children())
            for worker in killed:
                worker.kill()

    study.collect(run_locally(study.pending, 2, 1), kill_every_worker_once)
    assert len(killed) == 2
    assert Path("out/results.csv").read_bytes() == Path("calm/results.csv").read_bytes()
    assert not multiprocessing.active_children()


def test_a_run_that_kills_every_worker_fails_alone(sweep):
    sweep.write("seed = [0]")
    jobs = Study(read_sweep("sweep.toml")).pending
    outcomes = dict(run_locally({"fatal": Fatal("hover", {}, 1)} | jobs, 1, 1))
    assert f"died in each of {ATTEMPTS} attempts (signal 9)" in outcomes.pop("fatal").error
    assert [outcome.error for outcome in outcomes.values()] == [None]


@pytest.fixture
def midway(sweep):
    """A sweep in a process group of its own, with one run finished and one under way."""
    sweep.write(*ONE_SHORT_ONE_ENDLESS)
    command = [sys.executable, "-m", "flybots", "sweep", "sweep.toml", "--workers=2", "--threads=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, process_group=0, **pipes) as process:
        try:
            assert any(line.startswith("1/2") for line in process.stdout)
            yield process
        finally:
            if not process.stdout.closed:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_what_is_finished_and_stops_the_workers(sweep, midway, number):
    os.killpg(midway.pid, number)  # as a terminal or a scheduler does
    output, _ = midway.communicate(timeout=60)  # workers hold this pipe for as long as they live
    assert midway.returncode == 128 + number
    assert "Interrupted, with 1 of 2 runs finished" in output
    assert "Traceback" not in output
    assert [row["status"] for row in sweep.rows()] == ["finished", "pending"]
    assert "1 to do, 1 finished earlier" in sweep.run("--dry-run")


def test_workers_do_not_outlive_a_sweep_that_is_killed(sweep, midway):
    midway.kill()
    midway.communicate(timeout=60)
    assert "1 to do, 1 finished earlier" in sweep.run("--dry-run")
