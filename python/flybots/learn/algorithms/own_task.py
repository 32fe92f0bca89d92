"""What `bptt` needs to know of a task that is written in Python."""

from typing import Any

import numpy as np

from flybots.learn.recipes.presets import Values
from flybots.policy.conditions import flying_options
from flybots.policy.mlp import MLPPolicy
from flybots.sim.options import declared, tagged, task_name
from flybots.sim.task import Task, has_methods
from flybots.sim.vecsim import VecSim


def why_no_cost(task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
    """What keeps the core from descending a cost that stands for the task; empty if nothing."""
    name = task_name(task)
    if idle := [key for key in tagged(task, "no_cost") if key in asked]:
        return f"has no gradient in {' and '.join(idle)}"
    if not has_methods(task):
        return "" if tagged(task, "reward") else f"needs a cost, and {name} has none"
    options = {key: value for key, value in asked.items() if key in declared(task)}
    options = flying_options(task, start, {}, options, resuming=True)
    _, script, obstacle = VecSim(task, threads=1, **options).engine.trace
    if script is None:
        return f"cannot follow {name}: {obstacle}"
    return f"cannot serve {name}, which {script.why_no_cost}" if script.why_no_cost else ""


def flat_terms(sim: VecSim) -> list[str]:
    """The task's own reward terms that have no gradient."""
    return list(sim.engine.trace.script.flat_terms) if has_methods(sim.task) else []


def reward_scale(sim: VecSim) -> float:
    """The size of a step's smooth reward in short random flights: about 1 over `hover`."""
    options: dict[str, Any] = dict(sim.options)
    trial = VecSim(sim.task, 64, threads=1, backend=sim.backend, **options)
    names = [k for k in trial.reward_terms if k.removeprefix("reward_") not in flat_terms(sim)]
    noise = np.random.default_rng(0).normal(0, 0.1, (round(0.5 / sim.dt) + 1, trial.num_envs, 4))
    steps = [trial.step(trial.hover_action + actions)[-1] for actions in noise]
    sizes = [np.percentile(np.abs([info[name] for info in steps]), 90) for name in names]
    return float(sum(sizes)) or 1.0
