"""What `flybots train` says of a policy that does not solve its task."""

import collections
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from flybots._support.checks import counted
from flybots.cli import flags
from flybots.learn.algorithms.dagger import DAgger
from flybots.learn.selection import is_solved, solved_percent
from flybots.learn.settings import budget
from flybots.learn.training.trainer import Run

_MOST_EPISODES = 2000
_AT_ONCE = 5
"""Steps. No policy can be blamed for an episode this short."""


def explain_failure(training: Run, evaluation: Mapping[str, Any]) -> str:
    count = min(evaluation["episodes"], _MOST_EPISODES)
    episodes = training.final_evaluation(count, per_episode=True)["per_episode"]
    by_reason = collections.defaultdict(list)
    for episode in episodes:
        if not episode.get("is_success", episode["reason"] == "success"):
            by_reason[episode["reason"]].append(episode)
    failures = sorted(by_reason.values(), key=len, reverse=True)
    lines = [
        f"Not solved: {evaluation['pct_success']:.1f}% of episodes succeed, "
        f"and it takes {solved_percent(training.config.target_success):.0f}%.",
        *(f"  {len(alike) / len(episodes):6.1%} {_describe(alike)}" for alike in failures),
        "What to try:",
        *(f"  {advice}" for advice in _advice(training, evaluation)),
    ]
    return "\n".join(lines)


def _describe(alike: list[dict[str, Any]]) -> str:
    """Episodes that fail for one reason."""

    def typical(key: str) -> Any:
        return statistics.median_low(episode[key] for episode in alike)

    text = f"end by {alike[0]['reason']}, typically after {counted(typical('length'), 'step')}"
    if "next_gate" in alike[0]:
        gate = statistics.mode(episode["next_gate"] for episode in alike) + 1
        return (
            f"{text} and {counted(typical('gates_passed'), 'gate')}, most heading for gate {gate}"
        )
    if "distance" in alike[0]:
        return f"{text}, {typical('distance'):.2f} m from the goal"
    return text


def _advice(training: Run, evaluation: Mapping[str, Any]) -> Iterator[str]:
    learner, options = training.learner, training.plan.task_options
    if evaluation["mean_length"] <= _AT_ONCE:
        yield "Episodes end at once: check where drones start, the limits, and max_episode_steps."
        return
    if isinstance(learner, DAgger) and not is_solved(teacher := learner.evaluate_teacher()):
        yield (
            f"A better teacher, as this one succeeds in only {teacher['pct_success']:.0f}%: start "
            "afresh with the recipe's own budget, once the course is solved with no sensing"
        )
        return
    name = budget(training.config).setting
    rounds = learner.iterations // learner.round_length  # a budget that is named has no overtime
    longer = max(4, 2 * rounds) * getattr(training.config, name)
    longer = max(longer, getattr(training.plan.tuned, name))
    yield f"A longer run: {flags.flag(name)} {longer:_}"
    if not training.best.hidden_sizes:
        yield "A network in place of a linear policy: --optimizer ppo"
    elif training.config.optimizer == "bptt":
        yield "A learner that explores, and sees further ahead: --optimizer ppo"
    if evaluation.get("mean_gates", 1) < 1 and options["num_gates"] != 1:
        yield "One gate first, with --num-gates 1, and then --resume that policy with more"
    delays = options["action_delay"], *options["action_delay_range"], options["observation_delay"]
    knows_state = options.get("sensing", "state") == "state"
    sees_rivals = options["rivals_observed"] or options["observe_traffic"]
    if knows_state and not sees_rivals and evaluation.get("pct_drone_collision", 0) > 1:
        yield "An observation of the other drones: --observe-traffic"
    if options["history"] == 1 and not knows_state:
        yield "A history of observations, since one image shows no speed: --history 4"
    elif options["history"] == 1 and (any(delays) or options["randomize"]):
        yield "A history of observations, for the delay or the randomised drone: --history 4"
    yield f"Another seed: --seed {training.config.seed + 1}"
