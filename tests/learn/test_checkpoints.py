"""Which checkpoint a run goes on from, and checkpoints that another release wrote."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots.learn.training.outputs import Places
from flybots.learn.training.plan import make_plan
from support.echo import Echo

QUICK = {"iterations": 6, "directions": 2, "max_episode_steps": 20}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stopped(at=4, **keywords):
    """The last checkpoint of a run that got that far."""
    saved = []

    def stop(run):
        if run.learner.iteration == at:
            saved.append(run.outputs.last_checkpoint)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        flybots.train("hover", checkpoint_dir="c", on_progress=stop, **QUICK | keywords)
    return saved[0]


def plan(resume="c", save_path=None, **keywords):
    return make_plan("hover", None, None, resume, keywords, Places(save_path, "c"))


def rewrite(path, entry, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    values = json.loads(str(arrays[entry]))
    change(values)
    np.savez(path, **arrays | {entry: json.dumps(values)})


def test_a_copied_folder_gives_its_furthest_checkpoint():
    stopped()
    for age, path in enumerate(sorted(Path(shutil.copytree("c", "copy")).iterdir())):
        os.utime(path, (1e9 - age, 1e9 - age))
    assert plan("copy").checkpoint.record.iteration == 4


@pytest.mark.parametrize("resume", ["c", "auto"])
def test_a_damaged_checkpoint_is_passed_over_with_a_word(resume, caplog):
    last = stopped()
    last.write_bytes(last.read_bytes()[:-200])
    assert plan(resume, **QUICK).checkpoint.record.iteration == 3
    assert f"{last} is damaged" in caplog.text


def test_of_two_runs_in_a_folder_it_takes_the_one_meant_or_asks():
    first, second = stopped(4, seed=1, save_path="a.npz"), stopped(2, seed=2, save_path="b.npz")
    assert plan(seed=1).checkpoint.record.iteration == 4
    assert plan(seed=2).checkpoint.record.iteration == 2
    assert plan(save_path="a.npz").config.seed == 1
    with pytest.raises(ValueError, match=f"several runs.*{second}, {first}"):
        plan()
    assert f"from {second}, as a new run: gravity changed" == plan(gravity=3).resumed


def test_a_run_that_was_continued_is_still_one_run():
    stopped(2)
    stopped(4, resume="c")
    assert plan().checkpoint.record.iteration == 4


def test_auto_knows_its_own_command_and_no_other():
    stopped(save_path="p.npz")
    assert (
        plan("auto", "./p.npz", **QUICK, threads=1, gravity=9.81).checkpoint.record.iteration == 4
    )
    for change in ({"seed": 1}, {"iterations": 7}, {"gravity": 3}, {"save_path": "q.npz"}):
        other = plan("auto", **{"save_path": "p.npz"} | QUICK | change)
        assert (other.checkpoint, other.start) == (None, None)
    with pytest.raises(ValueError, match="needs a checkpoint_dir"):
        flybots.train("hover", resume="auto")


def test_auto_returns_a_finished_run_and_replaces_only_a_missing_policy():
    def train(task, **more):
        places = {"save_path": "p.npz", "checkpoint_dir": "c"}
        return flybots.train(task, resume="auto", iterations=3, **places, **more)

    first = train(Echo)
    content = first.path.read_bytes()
    first.path.unlink()
    again = train(Echo, on_progress=lambda run: pytest.fail("it trained"))
    assert (again.history, again.path.read_bytes()) == (first.history, content)

    other = Echo()
    other.difficulty = 2
    assert train(other).history != first.history


def test_an_option_that_the_file_lacks_was_off():
    path = stopped()
    rewrite(path, "meta", lambda meta: meta["options"].pop("gust_speed"))
    assert plan(path).checkpoint
    assert "gust_speed changed" in plan(path, gust_speed=1).resumed


def test_a_setting_that_the_file_lacks_was_off_and_one_that_is_gone_spoils_nothing():
    path = stopped(directions=32)
    rewrite(path, "run", lambda run: run["config"].pop("fixed_task_seeds"))
    assert plan(path).checkpoint.config.fixed_task_seeds is flybots.TrainConfig().fixed_task_seeds
    rewrite(path, "run", lambda run: run["config"].update(momentum=0.9))
    assert "as a new run: this flybots has no setting momentum" in plan(path).resumed
    with np.load(path) as archive:
        assert np.array_equal(plan(path).start.parameters, archive["best_parameters"])


def test_a_later_format_is_refused_and_still_flies():
    path = stopped()
    rewrite(path, "run", lambda run: run.update(version=99))
    with pytest.raises(ValueError, match=r"format 99.*upgrade flybots"):
        plan(path)
    assert flybots.MLPPolicy.load(path).task == "hover"
