import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from flybots._support.files import shipped
from flybots.sweep.cluster import run_on_ray
from flybots.sweep.job import ATTEMPTS

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs {what}")


@pytest.fixture(autouse=True)
def own_environment():
    with mock.patch.dict(os.environ):
        os.environ.pop("RAY_ADDRESS", None)
        yield


def test_two_nodes_give_what_one_machine_gives_though_a_worker_is_killed(sweep):
    need(importlib.util.find_spec("ray"), "ray")
    can_isolate = shutil.which("unshare") and not subprocess.run([*ISOLATED, "true"]).returncode
    need(can_isolate, "Linux namespaces")
    shutil.copy(shipped("vehicles")["x500"], "mine.toml")
    # Long enough for both nodes to join in, and for a run to be caught in the middle.
    sweep.write('vehicle = ["quad", "mine.toml"]\nseed = [0, 1, 2, 3]', "[settings]\niterations=25")
    sweep.run("--workers 2")

    script = Path(__file__).with_name("two_nodes.py")
    with tempfile.TemporaryDirectory() as scratch:  # pytest's paths are too long for Ray's sockets
        subprocess.run([*ISOLATED, sys.executable, script, scratch], check=True, timeout=300)
    report = json.loads(Path("report.json").read_text())
    assert report["status"] == 0
    assert report["killed"]
    assert report["busy_nodes"] == 2
    assert {"127.0.0.1"} <= set(report["listening"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    rows = sweep.rows()
    assert [row["status"] for row in rows] == ["finished"] * 8
    for name in ("results.csv", "summary.csv", *(row["policy"] for row in rows)):
        assert Path("ray", name).read_bytes() == Path("out", name).read_bytes(), name


@pytest.mark.parametrize("address", ["local", "", "host", "host:port", "http://localhost:8265"])
def test_no_address_makes_flybots_start_a_ray(sweep, address):
    sweep.write("seed = [0]")
    assert "the address of a running cluster" in sweep.run(f"--ray={address}", code=2)


def test_nor_does_the_environment(sweep):
    os.environ["RAY_ADDRESS"] = "local"
    sweep.write("seed = [0]")
    assert "got 'local'" in sweep.run("--ray auto", code=2)


def test_an_address_with_no_cluster_is_an_error(sweep):
    need(importlib.util.find_spec("ray"), "ray")
    sweep.write("seed = [0]")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and not listening
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert f"cannot join the Ray cluster at {address}" in sweep.run(f"--ray {address}", code=2)


def test_without_ray_the_error_names_the_extra(sweep, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    sweep.write("seed = [0]")
    assert 'pip install ".[ray]"' in sweep.run("--ray auto", code=2)


def test_a_run_that_is_killed_for_memory_is_given_up(monkeypatch):
    need(importlib.util.find_spec("ray"), "ray")
    ray = mock.Mock(exceptions=importlib.import_module("ray.exceptions"))
    ray.wait = lambda waiting: (waiting[:1], waiting[1:])
    ray.get.side_effect = ray.exceptions.OutOfMemoryError("the node is low on memory")
    monkeypatch.setitem(sys.modules, "ray", ray)
    ((_, outcome),) = run_on_ray({"greedy": None}, "auto", 1)
    assert f"each of {ATTEMPTS} attempts (OutOfMemoryError)" in outcome.error
    assert ray.get.call_count == ATTEMPTS
    assert ray.remote.call_args.kwargs["max_retries"] == 0  # with any other, Ray never gives up
