"""The choice of the best policy, and what a run says of it."""

import dataclasses
import json

import pytest

import flybots
from flybots.cli.main import main
from flybots.cli.verdict import explain_failure
from flybots.learn.selection import is_better
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run
from support.echo import Echo


def best_of(*rows):
    """Each is episodes of 256 that succeed, gates and return."""
    history, best = [], 0
    for successes, gates, mean_return in rows:
        row = {"pct_success": successes / 2.56, "mean_gates": gates, "mean_return": mean_return}
        history.append(row)
        if is_better(row, history[best], history, "progress"):
            best = len(history) - 1
    return best


def test_success_outranks_progress_and_progress_outranks_return():
    assert best_of((200, 10, 50), (100, 30, 90)) == 0
    assert best_of((0, 0, 50), (0, 0.5, 5), (0, 0.1, 60)) == 1  # not the parked drone
    assert best_of((256, 30, 50), (256, 30, 51), (256, 30, 49)) == 1


def test_a_few_lucky_episodes_are_a_tie_with_the_highest_so_far():
    assert best_of((256, 20, 50), (253, 38, 90)) == 1
    assert best_of((256, 20, 50), (252, 38, 90)) == 0
    assert best_of((256, 20, 50), (253, 30, 70), (250, 38, 90)) == 1
    assert best_of((256, 38, 50), (255, 37.9, 90)) == 1  # the same crash cost those gates


def test_a_short_run_on_a_hard_track_keeps_a_racer_and_says_that_it_is_not_solved(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    line = "train race --optimizer ppo --track uzh --timesteps 1e6 --eval-episodes 200 --json"
    assert main(line.split()) == 0
    output = capsys.readouterr()
    result = json.loads(output.out)
    assert result["solved"] is False
    assert result["mean_gates"] > 0.5
    verdict = output.err[output.err.index("Not solved") :]
    assert f"{result['pct_gate_collision']:.1f}% end by gate_collision" in verdict
    assert "heading for gate" in verdict
    assert "A longer run: --timesteps 12_000_000" in verdict  # the recipe's


def test_a_solved_task_gets_no_advice(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "landing", "--eval-episodes", "200", "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["solved"] is True
    assert "Not solved" not in output.err


@pytest.mark.parametrize(
    ("task", "start", "solved"),
    [("landing", "landing", True), ("hover", None, False), (Echo, None, None)],
)
def test_the_result_says_whether_it_is_solved(task, start, solved):
    assert flybots.train(task, resume=start, iterations=1).solved is solved


def test_the_advice_goes_beyond_the_overtime_spent_and_knows_every_delay(few_held_out):
    keywords = {"timesteps": 64, "n_envs": 4, "n_steps": 16, "overtime": 3, "history": 1}
    plan = make_plan("race", None, None, None, keywords | {"action_delay_range": (0, 0.02)})
    run = Run(dataclasses.replace(plan, tuned=plan.config))
    assert run.finish().steps == 256
    advice = explain_failure(run, run.final_evaluation(8))
    assert "--timesteps 512\n" in advice
    assert "--history 4" in advice
