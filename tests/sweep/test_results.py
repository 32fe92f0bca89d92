"""What a sweep leaves, and what it makes of that when started again."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

import flybots
from flybots._support.files import shipped
from flybots.learn.training.trainer import Run
from flybots.sweep.chart import MOST_ROWS, plot_sweep
from flybots.sweep.definition import read_sweep
from flybots.sweep.grid import expand
from flybots.sweep.job import Outcome, run_job
from flybots.sweep.study import Group, Study


@pytest.fixture
def trained(monkeypatch):
    """Trains in this process, which is quicker, and lists the seeds of the runs."""
    seeds = []

    def run_here(jobs, workers, threads):
        for name, job in jobs.items():
            print("noise, as Ray makes")
            seeds.append(job.keywords.get("seed"))
            yield name, run_job(name, job, threads)

    monkeypatch.setattr("flybots.cli.sweep.run_locally", run_here)
    return seeds


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr("flybots.sweep.chart.plot_sweep", lambda *_: None)


def test_a_sweep_gives_what_train_gives_and_sums_it_up_over_seeds(sweep):
    sweep.write("hidden_sizes = [[], [4]]\nseed = [0, 1, 2]")
    output = sweep.run("--workers 2")
    rows = sweep.rows()
    assert [(row["hidden_sizes"], row["seed"]) for row in rows] == [
        (sizes, seed) for sizes in ("[]", "[4]") for seed in "012"
    ]

    alone = flybots.train("hover", iterations=3, episodes_per_candidate=2, hidden_sizes=[4], seed=2)
    kept = flybots.MLPPolicy.load(Path("out", rows[-1]["policy"]))
    np.testing.assert_array_equal(kept.parameters, alone.policy.parameters)
    assert float(rows[-1]["mean_return"]) == flybots.evaluate("hover", kept, 20, 2)["mean_return"]

    returns = [float(row["mean_return"]) for row in rows[3:]]
    mean, std = np.mean(returns), np.std(returns, ddof=1)
    summary = sweep.rows("out/summary.csv")[1]
    assert float(summary["mean_return"]) == pytest.approx(mean)
    assert float(summary["mean_return_std"]) == pytest.approx(std)
    assert f"{mean:.1f} ± {std:.1f}" in output
    expected = stats.ttest_1samp(returns, 0).confidence_interval()
    assert json.loads(summary["mean_return_interval"]) == pytest.approx(list(expected))
    assert "{:.1f} to {:.1f}".format(*json.loads(summary["pct_success_interval"])) in output
    assert "pct_success_interval" not in rows[0]
    assert "6/6" in output
    with Image.open("out/summary.png") as picture:
        assert np.asarray(picture).std() > 10


def test_a_race_with_ppo_reports_json(sweep, trained, no_plot):
    settings = "[settings]\ntimesteps = 256\nn_envs = 8\nbatch_size = 64\nmax_episode_steps = 50"
    sweep.write("seed = [0]", settings, 'task = "race"\noutput = "out"\neval_episodes = 4\n')
    result = json.loads(sweep.run("--json"))
    (run,), (summary,) = result["runs"], result["summary"]
    assert (run["status"], run["steps"], run["lap_time"]) == ("finished", 256, None)
    assert (summary["mean_return"], summary["mean_return_std"]) == (run["mean_return"], None)
    assert summary["pct_success_interval"] is None


def test_only_runs_that_are_new_or_damaged_are_made_again(sweep, trained, no_plot):
    sweep.write("seed = [0, 1, 2, 3]")
    sweep.run()
    first = Path("out/results.csv").read_bytes()
    assert "0 to do, 4 finished earlier" in sweep.run()
    assert trained == [0, 1, 2, 3]

    policies = [Path("out", row["policy"]) for row in sweep.rows()]
    policies[0].unlink()
    policies[1].write_bytes(b"cut short")
    policies[2].with_name("run.json").write_text("{")
    sweep.run()
    assert trained[4:] == [0, 1, 2]
    assert Path("out/results.csv").read_bytes() == first

    sweep.write("seed = [9, 3]")
    sweep.run()
    assert trained[7:] == [9]
    assert [row["seed"] for row in sweep.rows()] == ["9", "3"]
    assert all(policy.exists() for policy in policies)


def test_a_run_that_fails_is_recorded_and_tried_again(sweep, trained, no_plot, monkeypatch):
    finish = Run.finish
    sweep.write("seed = [0, 1, 2]")
    with monkeypatch.context() as patch:
        patch.setattr(Run, "finish", lambda run: 1 / 0 if run.config.seed == 1 else finish(run))
        output = sweep.run(code=1)
    assert "seed=1: ZeroDivisionError" in output
    assert "2 of 3" in output
    rows = sweep.rows()
    assert [row["status"] for row in rows] == ["finished", "failed", "finished"]
    assert (rows[1]["policy"], rows[1]["mean_return"]) == ("", "")
    assert "Traceback" in Path("out/runs", rows[1]["run"], "run.json").read_text()

    sweep.run()
    assert trained == [0, 1, 2, 1]


def test_a_combination_that_makes_no_sense_fails_alone_and_at_once(sweep, trained, no_plot):
    sweep.write("directions = [2, 4]\ntop_directions = [4]")
    output = sweep.run(code=1)
    assert output.index("cannot exceed directions") < output.index("return")
    assert [row["status"] for row in sweep.rows()] == ["failed", "finished"]


def test_a_worker_with_another_flybots_refuses_the_run(sweep, monkeypatch):
    sweep.write("seed = [0]")
    (cell,) = expand(read_sweep("sweep.toml"))
    monkeypatch.setattr(flybots, "__version__", "9.9")
    assert "install the same on every node" in run_job(cell.name, cell.job, 1).error


def test_files_that_no_sweep_wrote_are_moved_aside(sweep, trained, no_plot):
    Path("out/runs").mkdir(parents=True)
    Path("out/results.csv").write_text("mine")
    sweep.write("seed = [0]")
    assert "is now out/results.1.csv" in sweep.run()
    assert "is now" not in sweep.run()
    assert Path("out/results.1.csv").read_text() == "mine"


def test_users_text_stays_text(sweep, trained):
    names = ["=1+1.toml", "@[red]a,b.toml", r"$\nope{$ é.toml"]
    for name, preset in zip(names, ("quad", "racer", "x500"), strict=True):
        shutil.copy(shipped("vehicles")[preset], name)
    sweep.write(f"vehicle = {json.dumps(names)}\nspawn_tilt = [-1, 0.1]")
    output = sweep.run(code=1)
    assert all(name in output for name in names)
    for table in ("out/results.csv", "out/summary.csv"):
        rows = sweep.rows(table)[::2]
        assert [row["vehicle"] for row in rows] == [f"'{names[0]}", f"'{names[1]}", names[2]]
        assert rows[0]["spawn_tilt"] == "-1"  # a number is no formula
    assert Path("out/summary.png").exists()  # Matplotlib would have refused that as mathematics


def test_no_column_can_hide_another():
    for task, summary in flybots.sim.options.built_in_tasks().items():
        sim = flybots.VecSim(task)
        figures = flybots.evaluate(task, lambda o: o[:, :4] * 0, 1, max_episode_steps=2)
        axes = {*summary.options, *dataclasses.asdict(flybots.TrainConfig())}
        assert not axes & {*figures, *sim.reward_terms, "run", "status", "steps", "policy", "error"}


def test_a_success_interval_counts_the_episodes_of_all_seeds(sweep):
    sweep.write("seed = [0, 1, 2]")
    study = Study(read_sweep("sweep.toml"))
    study.outcomes = {name: Outcome({"pct_success": 100.0}) for name in study.cells}
    expected = stats.binomtest(60, 60).proportion_ci(method="wilson")
    assert study.summary()[0]["pct_success_interval"] == pytest.approx([100 * expected.low, 100])


def test_the_plot_shows_success_and_lap_time_where_runs_have_them(tmp_path, monkeypatch):
    def run(*laps):
        rows = [{"mean_return": 1.0, "pct_success": 50.0, "lap_time": lap} for lap in laps]
        return Outcome(rows[-1], [row | {"steps": 10 * n} for n, row in enumerate(rows)])

    earlier_release = Outcome({"mean_return": 0.0}, [{"steps": 0, "mean_return": 0.0}])
    seeds = [run(None, 6.0, 5.0, 4.0), run(None, None, 4.0, 3.0), run(None, None, None, None)]
    groups = [Group({"lr": 1}, 3, seeds, 10), Group({"lr": 2}, 1, [earlier_release], 10)]
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    plot_sweep(groups, tmp_path / "plot.png", "laps")

    *ends, _, _, lap_curves = figures[0].axes
    assert [axes.get_xlabel() for axes in ends] == ["success, %", "return", "flying lap, s"]
    assert list(ends[2].lines[0].get_xdata()) == [4.0, 3.0]
    (curve,) = lap_curves.lines
    np.testing.assert_allclose(curve.get_xydata()[[0, -1]], [[20, 4.5], [30, 3.5]])


def test_the_plot_of_a_large_grid_stays_a_readable_size(tmp_path):
    history = [{"steps": 0, "mean_return": 0.0}, {"steps": 10, "mean_return": 1.0}]
    groups = [Group({"lr": n}, 1, [Outcome({"mean_return": n}, history)]) for n in range(500)]
    plot_sweep(groups, tmp_path / "plot.png", "many")
    with Image.open(tmp_path / "plot.png") as picture:
        assert picture.height < 60 * MOST_ROWS
