"""What a sweep file may say. Nothing here trains."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flybots._support.files import shipped
from flybots.sweep.definition import read_sweep
from flybots.sweep.grid import expand

ROOT = Path(__file__).parents[2]


def cells(path="sweep.toml"):
    return expand(read_sweep(path))


def names():
    return [cell.name for cell in cells()]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"grid": "sead = [0]"}, "Did you mean 'seed'"),
        ({"settings": "[settings]\niteratons = 3"}, "Did you mean 'iterations'"),
        ({"settings": "[setings]\niterations = 3"}, "Did you mean 'settings'"),
        ({"settings": "iterations = 3"}, "iterations goes under [settings]"),
        ({"settings": "settings = 3"}, "settings must be a table"),
        ({"settings": "[settings]\nseed = 3"}, "seed is under both"),
        ({"settings": "[settings]\nthreads = 3"}, "--threads"),
        ({"settings": "[settings]\niterations = 0"}, "iterations must be a whole number"),
        ({"settings": "[settings]\nlr = 0.1\noptimizer = 'ars'"}, "lr is a setting of ppo"),
        ({"settings": "[settings]\nrecipe = ['swift']"}, "unknown recipe"),
        ({"settings": "[settings]\nshaping = 1"}, "shaping must be a table"),
        ({"settings": "[settings.shaping]\nspawn_tlit = 1"}, "Did you mean 'spawn_tilt'"),
        ({"settings": "[settings]\nvehicle = 'qaud'"}, "Did you mean 'quad'"),
        ({"settings": "[settings]\nvehicle = 'no.toml'"}, "there is no vehicle file no.toml"),
        ({"grid": ""}, "[grid] is empty"),
        ({"grid": "seed = 3"}, "seed must be a list"),
        ({"grid": "seed = []"}, "seed must be a list"),
        ({"grid": "seed = [1, 2, 1]"}, "lists 1 twice"),
        ({"grid": "seed = [0"}, "not valid TOML"),
        ({"grid": "seed = [2027-01-01]"}, "seed must be a whole number"),
        ({"grid": "task = ['hover']"}, "task goes at the top"),
        ({"grid": "hidden_sizes = [64, 64]"}, "list of lists, such as [[64, 64]]"),
        ({"grid": f"seed = {[*range(101)]}\nnoise = {[*range(100)]}"}, "at most 10,000"),
        ({"head": "output = 'out'\n"}, "missing key: task"),
        ({"head": "task = 'hover'\n"}, "missing key: output"),
        ({"head": "task = 'hovr'\noutput = 'out'\n"}, "Did you mean 'hover'"),
        ({"head": "task = 'hover'\noutput = 3\n"}, "output must be the name of a folder"),
        ({"head": "task = 'hover'\noutput = 'sweep.toml'\n"}, "not a writable folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(sweep, parts, message):
    sweep.write(**{"grid": "seed = [0]"} | parts)
    error = sweep.run(code=2)
    assert message in error
    assert "sweep.toml" in error
    assert not Path("out").exists()


def test_a_missing_file_and_other_encodings(sweep):
    assert "there is no sweep file" in sweep.run(code=2)
    sweep.write("seed = [0]")
    text, plain = Path("sweep.toml").read_text(), names()
    Path("sweep.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert names() == plain
    Path("sweep.toml").write_text(text, encoding="utf-16")
    assert "save it as UTF-8" in sweep.run(code=2)


def test_list_valued_options_go_in_either_table(sweep):
    head, settings = 'task = "race"\noutput = "out"\n', "[settings]\nhidden_sizes = [8, 4]"
    sweep.write("gate_offset = [[0, 0, 0], [0, 0, 0.5]]", settings, head)
    plans = [cell.job.plan() for cell in cells()]
    assert [plan.task_options["gate_offset"] for plan in plans] == [(0, 0, 0), (0, 0, 0.5)]
    assert {plan.config.hidden_sizes for plan in plans} == {(8, 4)}


def test_compared_learners_each_take_their_own_settings(sweep):
    settings = "[settings]\niterations = 7\ntimesteps = 1e5"
    sweep.write('optimizer = ["ars", "ppo"]\ndirections = [2, 4]', settings)
    configs = [cell.job.plan().config for cell in cells()]
    assert [config.optimizer for config in configs] == ["ars", "ars", "ppo"]
    assert [(c.iterations, c.directions) for c in configs[:2]] == [(7, 2), (7, 4)]
    assert configs[2].timesteps == 100_000

    sweep.write('optimizer = ["ars", "cem"]', settings)
    assert "timesteps is a setting of ppo" in sweep.run(code=2)


def test_a_runs_name_follows_what_decides_it_and_not_how_it_is_written(sweep):
    sweep.write("seed = [0, 1]", "[settings]\niterations = 3")
    first = names()
    sweep.write('iterations = [3.0]\nseed = [1, 0]\nvehicle = ["quad"]', "")
    assert names() == first[::-1]
    sweep.write("seed = [0, 1]", "[settings]\niterations = 4")
    assert not set(names()) & set(first)
    sweep.write("seed = [0, 1]", "[settings]\niterations = 3", 'task = "hover"\noutput = "out"\n')
    assert not set(names()) & set(first)  # other eval_episodes


def test_files_are_found_beside_the_sweep_and_count_by_their_content(sweep):
    Path("study").mkdir()
    vehicle = Path(shutil.copy(shipped("vehicles")["racer"], "study/mine.toml"))
    shutil.copy(shipped("tracks")["uzh"], "study/loop.toml")
    grid = 'vehicle = ["mine.toml"]\ntrack = ["loop.toml", "random", "train"]'
    sweep.write(grid, "", 'task = "race"\noutput = "out"\n', "study/sweep.toml")
    assert read_sweep("study/sweep.toml").output == Path("study/out")
    before = cells("study/sweep.toml")
    assert [cell.refusal for cell in before] == [None] * 3

    vehicle.write_text(re.sub(r"(?m)^mass = [\d.]+", "mass = 0.8", vehicle.read_text()))
    assert not {c.name for c in cells("study/sweep.toml")} & {c.name for c in before}


def test_a_path_is_found_beside_the_sweep_and_none_is_no_file(sweep):
    Path("study").mkdir()
    Path("study/line.csv").write_text("t,x,y,z\n0,0,0,3\n1,1,0,3\n2,2,0,3\n3,3,0,3\n")
    head, settings = 'task = "trajectory"\noutput = "out"\n', '[settings]\nresiduals = "none"'
    sweep.write('path = ["line.csv", "none"]', settings, head, "study/sweep.toml")
    paths = [cell.job.plan().task_options["path"] for cell in cells("study/sweep.toml")]
    assert [path is None for path in paths] == [False, True]


def test_two_spellings_of_one_run_are_refused(sweep):
    shutil.copy(shipped("vehicles")["quad"], "quad.toml")
    sweep.write('vehicle = ["quad", "quad.toml"]')
    assert "are the same run" in sweep.run(code=2)


def test_the_example_and_the_docs_are_valid_sweeps(sweep):
    assert "18 to do" in sweep.run("--dry-run --output out", path=str(ROOT / "examples/sweep.toml"))
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/sweeps.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        Path("sweep.toml").write_text(block)
        sweep.run("--dry-run")
    assert [path.name for path in Path().iterdir()] == ["sweep.toml"]


def test_the_command_loads_neither_matplotlib_nor_ray_until_it_needs_them():
    code = "import sys, flybots.cli.sweep; assert not {'matplotlib', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_file_with_settings_that_are_no_more_still_opens(tmp_path, caplog):
    path = tmp_path / "old.toml"
    path.write_text(
        'task = "race"\noutput = "out"\n[settings]\ncaution_ramp = 9\nseed = 4\n'
        '[grid]\nstyle = ["wary", "daring"]\n'
    )
    assert [cell.point for cell in cells(path)] == [{"seed": 4}]
    assert "style is no longer a setting" in caplog.text
