"""`resume="auto"` and sweeps know a run again, and never take another run for it."""

import functools
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots.cli.main import main
from flybots.learn.training.identity import fingerprint, fingerprints
from flybots.learn.training.outputs import Places
from flybots.learn.training.plan import make_plan
from support import echo
from support.echo import Echo

QUICK = {"iterations": 2, "directions": 2, "max_episode_steps": 20, "threads": 1}
STORED = Path(__file__).parents[1] / "stored/format_2_commands"
HEIGHT = 0


def height_now():
    return HEIGHT


class Hold(flybots.Task):
    height = 0

    def reward(self, drones):
        return drones.position[:, 2] - self.height - height_now()


def by_closure(height):
    class Made(flybots.Task):
        def reward(self, drones):
            return drones.position[:, 2] - (height if np.isscalar(height) else 0)

    return Made


def by_default_argument(height):
    return type("Made", (flybots.Task,), {"reward": lambda self, drones, h=height: h})


def by_class_attribute(height):
    Hold.height = height
    return Hold


def by_global(height):
    globals()["HEIGHT"] = height
    return Hold


def at_a_prompt(height):
    source = f"class Typed(Task):\n def reward(self, drones): return [{height} for _ in 'a'][0]"
    exec(source, names := {"Task": flybots.Task, "__name__": "prompt"})
    return names["Typed"]


def by_static_method(height):
    return type("Made", (Hold,), {"goal": staticmethod(functools.cache(lambda: height))})


def by_weights_of_a_policy(height):
    return by_closure(flybots.MLPPolicy(1, 1, parameters=[height, 0]))


def by_a_module_of_its_own(height):
    echo.HEIGHT = height
    return type("Made", (flybots.Task,), {"reward": lambda self, drones: echo.HEIGHT})


def beside_what_has_no_content(height):
    return by_closure({"lock": threading.Lock(), "height": height})


def by_function_attribute(height):
    task = Hold()
    task.goal = lambda: np.full(5000, height)
    return task


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, few_held_out):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        *(by_closure, by_default_argument, by_class_attribute, by_global, at_a_prompt),
        *(by_static_method, by_weights_of_a_policy, by_function_attribute),
        *(by_a_module_of_its_own, beside_what_has_no_content),
    ],
)
def test_a_task_is_known_by_all_that_its_methods_reach(make):
    first, again, other = (make_plan(make(h), None, None, None, {}).command for h in (1, 1, 5))
    assert first == again != other


def test_another_process_gives_a_task_the_same_fingerprint():
    source = "import flybots, numpy as np\nNAMES = {'a', 'b', 'c'}\nclass T(flybots.Task):\n"
    Path("t.py").write_text(source + " def reward(self, d): return np.exp(len(NAMES))")
    code = (
        "from flybots.learn.training.plan import *; print(make_plan('t.py:T',*[None]*3,{}).command)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    theirs = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert theirs.strip() == make_plan("t.py:T", None, None, None, {}).command


def test_only_a_class_that_its_file_describes_matches_a_fingerprint_of_the_file_alone():
    for task, matches in ((Echo, True), (by_closure(1), False), (at_a_prompt(1), False)):
        now = make_plan(task, None, None, None, {}).identity()
        then = {key: now["task"][key] for key in ("name", "base", "source", "attributes")}
        assert (fingerprint(now | {"task": then}) in fingerprints(now)) == matches


def test_two_classes_from_one_factory_are_two_runs():
    train = functools.partial(flybots.train, resume="auto", checkpoint_dir="c", **QUICK)
    low, high = (train(by_closure(height)).best_return for height in (1, 5))
    assert low - high == pytest.approx(4 * 20, rel=0.1)


def test_a_finished_run_names_the_file_that_holds_its_policy_now():
    def train(**more):
        places = {"checkpoint_dir": "c", "save_path": "p.npz"}
        return flybots.train("hover", resume="auto", keep="last", **places, **QUICK, **more)

    first, other, again = train(), train(gravity=3), train()
    assert (other.path, again.path) == (Path("p.npz"), Path("p.1.npz"))
    assert np.array_equal(flybots.MLPPolicy.load(again.path).parameters, first.policy.parameters)
    again.path.unlink()
    assert flybots.MLPPolicy.load(train().path).options["gravity"] == 9.81
    assert flybots.MLPPolicy.load(train(gravity=3).path).options["gravity"] == 3


@pytest.mark.parametrize("task", ["hover", "lift.py:Lift"])
def test_runs_that_a_release_stored_are_known_again(task):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    Path("lift.txt").rename("lift.py")

    def plan(**changes):
        return make_plan(task, None, None, "auto", QUICK | changes, Places(None, "checkpoints"))

    assert plan().checkpoint.record.finished
    assert not plan(seed=1).checkpoint
    assert not plan(keep="last").checkpoint


def test_a_stored_sweep_of_a_python_task_keeps_its_run_and_takes_keep(capsys):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    Path("lift.txt").rename("lift.py")
    with Path("sweep.toml").open("a") as file:
        file.write('keep = ["best", "last"]\n')
    assert main(["sweep", "sweep.toml", "--workers", "1", "--json"]) == 0
    output = capsys.readouterr()
    assert "1 to do, 1 finished earlier" in output.err
    last = json.loads(output.out)["runs"][1]
    assert last["best_steps"] == last["steps"]
