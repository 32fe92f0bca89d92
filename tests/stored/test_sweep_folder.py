"""A sweep's folder as the first release left it. It must keep its runs: never remake it."""

import csv
import json
import shutil
from pathlib import Path

import flybots
from flybots.cli.main import main
from flybots.learn.training.identity import fingerprint
from flybots.sweep.job import Job
from flybots.sweep.store import Store


def test_its_finished_runs_still_count_and_a_new_one_joins_them(tmp_path, monkeypatch, capsys):
    shutil.copytree(Path(__file__).parent / "format_1/sweep", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    released = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    file = Path("sweep.toml")
    file.write_text(file.read_text().replace("3.71]", "3.71, 5]"))

    assert main(["sweep", "sweep.toml", "--workers", "1", "--json"]) == 0
    output = capsys.readouterr()
    assert "1 to do, 2 finished earlier" in output.err
    *kept, new = json.loads(output.out)["runs"]
    for then, now in zip(released, kept, strict=True):
        assert {key: "" if now[key] is None else str(now[key]) for key in then} == then
    assert new["status"] == "finished"

    monkeypatch.setattr(flybots, "__version__", "9.9")
    assert main(["sweep", "sweep.toml", "--dry-run"]) == 0
    assert "0 to do, 3 finished earlier" in capsys.readouterr().out
    file.write_text(file.read_text().replace("iterations = 3", "iterations = 4"))
    assert main(["sweep", "sweep.toml", "--dry-run"]) == 0
    assert "Runs     3 to do\n" in capsys.readouterr().out


def test_a_race_by_ppo_is_not_made_again_for_the_overtime_that_its_recipe_has_gained(tmp_path):
    released = json.loads((Path(__file__).parent / "format_1/sweep_identity_race.json").read_text())
    record = tmp_path / "runs/earlier/run.json"
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"details": {"identity": released}}))

    def earlier_name(**keywords):
        job = Job("race", {"optimizer": "ppo", **keywords}, 20)
        return Store(tmp_path).renamed(()).get(fingerprint(job.identity(job.plan())))

    assert earlier_name() == earlier_name(timesteps=12_000_000) == "earlier"
    assert earlier_name(overtime=5) is None
