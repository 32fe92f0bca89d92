import csv
from pathlib import Path

import pytest

from flybots.cli.main import main

HEAD = 'task = "hover"\noutput = "out"\neval_episodes = 20\n'
QUICK = "[settings]\niterations = 3\nepisodes_per_candidate = 2\n"


class Sweeper:
    """Writes `sweep.toml` in the working directory, and runs it."""

    def __init__(self, capsys):
        self._capsys = capsys

    def write(self, grid, settings=QUICK, head=HEAD, path="sweep.toml"):
        Path(path).write_text(f"{head}{settings}\n[grid]\n{grid}\n", encoding="utf-8")

    def run(self, flags="--workers 1", code=0, path="sweep.toml"):
        status = main(["sweep", path, "--threads", "1", *flags.split()])
        output = self._capsys.readouterr()
        assert status == code, output
        return output.err if code == 2 else output.out

    def rows(self, path="out/results.csv"):
        with Path(path).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Sweeper(capsys)
