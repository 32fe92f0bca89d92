"""Every `flybots` command in the docs is run, in a page's order, with its budget cut short."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from flybots.cli.main import COMMANDS, main
from support.flight_logs import as_text, fly_logs, write_logs

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECORDED = ("neurobem/", "nanobench/")  # tests/fit runs these on the real flights


def commands(page):
    text = page.read_text().replace("\\\n", " ")
    blocks = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    lines = re.findall(r"(?:^|/)flybots (.*)", blocks, re.MULTILINE)
    lines += re.findall(r"`flybots ([^`]*)`", text)
    for words in (shlex.split(line, comments=True) for line in lines):
        is_pattern = any(word.isupper() or word.startswith(RECORDED) for word in words)
        if words[0] in COMMANDS and (len(words) > 1 or words == ["list"]) and not is_pattern:
            yield words


def shortened(words):
    command, flags = words[0], set(words)
    if command == "train":
        searches = words[1] in ("hover", "waypoint", "landing") or flags & {"ars", "cem"}
        by_steps = not searches or flags & {"ppo", "bptt", "--lr", "hardware"}
        budget = "--timesteps 64 --n-envs 2 --n-steps 32" if by_steps else "--iterations 1"
        return [*words, *budget.split(), "--eval-episodes", "2"]
    if command == "play":
        live = not flags & {"--gif", "--record", "--html"}  # tests/viewer runs that
        return [*words, "--episodes", "1", "--seconds", "0.2", *["--gif", "live.gif"] * live]
    if command == "fly" and words[1].endswith(".npz"):  # that policy has hardly been trained
        return [*words, "--seconds", "0"]
    if command == "evaluate":
        return [*words, "--episodes", "1"]
    return words


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("sweeps"))
    sweep = folder / "examples/sweep.toml"
    sweep.write_text(
        "eval_episodes = 2\n" + re.sub(r"iterations = \d+", "iterations = 1", sweep.read_text())
    )
    logs = fly_logs(2, 6)
    (folder / "logs").mkdir()
    write_logs(folder / "logs", logs)
    other = dict(logs[0])
    other |= {
        "timestamp": other.pop("t") * 1e6,
        "x": other.pop("px"),
        "acc_z": other.pop("az") / 9.81,
    }
    (folder / "log.csv").write_text(as_text(other))
    shutil.copy(ROOT / "python/flybots/data/vehicles/racer.toml", folder / "my.toml")
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if any(commands(p))], ids=lambda p: p.name)
def test_a_pages_commands_run(page, readers_folder, tmp_path, monkeypatch, few_held_out):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    for words in commands(page):
        expanded = [
            str(path)
            for word in words
            for path in (Path().glob(word) if word.endswith("*.csv") else [word])
        ]
        try:
            status = main(shortened(expanded))
        except SystemExit as stop:  # as after --help
            status = stop.code
        assert status == 0, words
