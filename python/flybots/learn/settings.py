"""The learners' settings, declared once for Python, the command line and sweep files."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from flybots._support.checks import number, unknown, whole_number
from flybots._support.seeds import MAX_SEED
from flybots.policy.mlp import ACTIVATIONS, clean_hidden_sizes

OPTIMIZERS = ("ars", "cem", "ppo", "sb3-ppo", "bptt", "dagger")
"""Where several could serve a run, and none is the task's default, the first does."""
SEARCHES = ("ars", "cem")
COST_SETTINGS = {"look_weight", "top_speed", "min_multiplier"}
"""Those that change what a learner aims for, and not how it gets there."""
RACE_SETTINGS = ("target_success", *sorted(COST_SETTINGS))
FIRST_MULTIPLIER = 0.45
"""Of a racer's risk terms. With less, it pays to miss a gate. With more, a racer is cautious before
it is quick, and settles on a long way round."""
RETIRED = ("caution_ramp", "style")
"""Stored runs and sweep files go on without these, since `bptt` now finds what they set."""


def _setting(
    users: tuple[str, ...], default: Any, text: str, allowed: Any = None, needs: str = ""
) -> Any:
    """A stored run that lacks a setting gets `default`, so a new one is off by default.

    Args:
        users: The learners that have it.
        allowed: The choices of a string, or the least and greatest of a number.
        needs: What it has no effect without: a key of `registry.NEEDS`.
    """
    metadata = {"users": users, "help": text, "allowed": allowed, "needs": needs}
    return dataclasses.field(default=default, kw_only=True, metadata=metadata)


def _of(*users: str) -> Any:
    return functools.partial(_setting, users)


_all, _search, _gradient = _of(*OPTIMIZERS), _of(*SEARCHES), _of("ppo", "sb3-ppo", "bptt", "dagger")
_ars, _cem, _ppo, _bptt = _of("ars"), _of("cem"), _of("ppo"), _of("bptt")
_both_ppos, _minibatch = _of("ppo", "sb3-ppo"), _of("ppo", "sb3-ppo", "dagger")


class Budget(NamedTuple):
    setting: str
    iterations: int
    worlds: int
    """In the learner's simulator."""
    text: str


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """A learner and its settings. docs/training.md says what each one does.

    These are plain defaults. Given no config, `train` starts from the task's tuned recipe.
    """

    optimizer: str = "ars"
    seed: int = _all(0, "random seed; it determines the whole run", (0, MAX_SEED))
    hidden_sizes: tuple[int, ...] = _all((), "widths of the hidden layers")
    keep: str = _all("best", "save the best policy, or the last", ("best", "last"))
    shaping: Mapping[str, Any] = dataclasses.field(default_factory=dict, kw_only=True)
    """Task options that hold while training, and not in evaluation."""

    iterations: int = _search(120, "updates of the policy", (1, 10**7))
    noise: float = _search(0.03, "standard deviation of the perturbations", (1e-9, 100))
    episodes_per_candidate: int = _search(8, "episodes that score each candidate", (1, 10**4))
    fixed_task_seeds: bool = _search(True, "fly the same episodes in every iteration")
    input_limit: float = _search(0.0, "clip normalised observations to this; 0 is off", (0, 1e6))
    directions: int = _ars(16, "perturbations, each tried with both signs", (1, 10**4))
    top_directions: int = _ars(8, "number of best directions that an update uses", (1, 10**4))
    step_size: float = _ars(0.02, "step size of an update", (0, 100))
    population: int = _cem(40, "candidates in an iteration", (2, 10**5))
    elite_fraction: float = _cem(0.25, "share of best candidates to refit to", (1e-6, 1))
    noise_floor: float = _cem(0.01, "least standard deviation of a parameter", (0, 100))

    timesteps: int = _gradient(10_000_000, "steps to train for, over all drones", (1, 10**12))
    n_envs: int = _gradient(512, "drones that fly in parallel", (1, 10**6))
    n_steps: int = _gradient(64, "steps of each drone in a rollout", (1, 10**5))
    lr: float = _gradient(2e-3, "initial learning rate", (0, 1))
    lr_decay: bool = _gradient(True, "decay the learning rate linearly to zero")
    lr_hold: float = _gradient(0.0, "share of the budget before that decay begins", (0, 0.99))
    warm_up: int = _gradient(0, "rollouts in which the learning rate ramps up", (0, 10**6))
    overtime: int = _gradient(0, "most extra budgets if success is too low", (0, 100), "success")
    batch_size: int = _minibatch(2048, "samples in a minibatch", (2, 10**6))
    epochs: int = _minibatch(3, "passes over each rollout", (1, 1000))
    bfloat16: bool = _of("ppo", "dagger")(True, "use bfloat16 if the CPU supports it")
    past_seats: int = _of("ppo", "bptt")(1, "rivals that earlier policies fly", (0, 7), "rivals")

    gamma: float = _both_ppos(0.99, "discount factor", (0, 1))
    gae_lambda: float = _both_ppos(0.95, "lambda of generalised advantage estimation", (0, 1))
    clip_range: float = _both_ppos(0.2, "clipping range of the probability ratio", (1e-6, 10))
    ent_coef: float = _both_ppos(0.0, "weight of the entropy bonus", (0, 10))
    max_grad_norm: float = _both_ppos(0.5, "gradients are clipped to this norm", (1e-9, 1e9))
    log_std_init: float = _both_ppos(-0.7, "initial log standard deviation of actions", (-10, 2))
    soap: bool = _ppo(True, "optimise with SOAP, which needs fewer steps than Adam")
    privileged_critic: bool = _ppo(False, "give the critic the true state and conditions too")
    imitation: int = _ppo(0, "rollouts that first imitate `cascaded`", (0, 10**6), "goal")
    device: str = _of("sb3-ppo")("auto", "where torch runs", ("auto", "cpu", "cuda", "mps"))

    activation: str = _bptt("leaky_relu", "of the hidden layers of a new policy", ACTIVATIONS)
    turn_every: int = _bptt(60, "updates between recomputations of SOAP's eigenbasis", (1, 10**6))
    target_success: float = _bptt(
        99.0, "success rate to reach with the quickest possible lap, %", (50, 99.9), "gates"
    )
    look_weight: float = _bptt(0.0, "cost of looking away from the next gate", (0, 100), "gates")
    starts: int = _bptt(1, "short runs side by side; the best is trained on", (1, 256), "gates")
    guided: int = _bptt(0, "updates over which the reference path fades", (0, 10**9), "gates")
    top_speed: float = _bptt(0.0, "speed above this has a cost, m/s; 0 is off", (0, 1000), "gates")
    min_multiplier: float = _bptt(
        FIRST_MULTIPLIER, "least weight of the risk terms", (1e-3, 1000), "gates"
    )

    def __post_init__(self) -> None:
        if self.optimizer not in OPTIMIZERS:
            raise unknown("optimizer", self.optimizer, OPTIMIZERS)
        for field in dataclasses.fields(self):
            if field.metadata:
                object.__setattr__(self, field.name, _clean(field, getattr(self, field.name)))
        if not isinstance(self.shaping, Mapping):
            raise ValueError(f"shaping must be a table of task options; got {self.shaping!r}")
        object.__setattr__(self, "shaping", dict(self.shaping))
        if self.optimizer == "ars" and self.top_directions > self.directions:
            raise ValueError(
                f"top_directions ({self.top_directions}) cannot exceed directions "
                f"({self.directions}); set both"
            )
        budget(self)


SETTINGS = {field.name: field for field in dataclasses.fields(TrainConfig)}
USERS = {name: field.metadata.get("users", OPTIMIZERS) for name, field in SETTINGS.items()}


def budget(config: TrainConfig, drones: int = 1) -> Budget:
    """It refuses an iteration that is too large."""
    if config.optimizer in SEARCHES:
        candidates = 2 * config.directions if config.optimizer == "ars" else config.population
        text = f"{candidates:,} candidates x {config.episodes_per_candidate:,} episodes"
        if (size := candidates * config.episodes_per_candidate) > 1_000_000:
            raise ValueError(f"{text} is over the limit of 1,000,000 episodes in an iteration")
        text = f"{config.iterations} iterations x {text}"
        return Budget("iterations", config.iterations, size, text)
    if not 2 <= (size := config.n_envs * config.n_steps) <= 20_000_000:
        raise ValueError(f"n_envs x n_steps must be from 2 to 20,000,000; got {size:,}")
    iterations, worlds = max(config.timesteps // size, 1), -(-config.n_envs // drones)
    steps = iterations * worlds * drones * config.n_steps
    text = f"{steps:,} steps, in rollouts of {worlds * drones} drones x {config.n_steps}"
    if config.overtime:
        text += f"; up to {1 + config.overtime} times that until it is solved"
    return Budget("timesteps", iterations, worlds, text)


def own_settings(optimizer: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the learner has. Files keep these, so that another learner's never touch them."""
    return {name: value for name, value in values.items() if optimizer in USERS.get(name, ())}


def changed_settings(config: TrainConfig, before: TrainConfig | None = None) -> dict[str, Any]:
    """Those that differ from `before`, or else from the plain defaults."""
    usual = vars(before or TrainConfig())
    return {name: value for name, value in vars(config).items() if value != usual[name]}


def stored_config(stored: Mapping[str, Any]) -> TrainConfig:
    """From what any release wrote. Settings that are no more are left out."""
    optimizer = stored["optimizer"]
    return TrainConfig(**own_settings(optimizer, stored) | {"optimizer": optimizer})


def with_implied(given: Mapping[str, Any]) -> dict[str, Any]:
    """A budget of the caller's own has no overtime, and new `directions` keep their better half."""
    implied = {"overtime": 0} if "timesteps" in given else {}
    if "directions" in given:
        implied["top_directions"] = max(_clean(SETTINGS["directions"], given["directions"]) // 2, 1)
    return {**implied, **given}


def _clean(field: dataclasses.Field[Any], value: Any) -> Any:
    allowed = field.metadata["allowed"]
    if field.type is int:
        return whole_number(field.name, value, *allowed)
    if field.type is float:
        return number(field.name, value, *allowed)
    if field.type is str:
        if value not in allowed:
            raise unknown(field.name, value, allowed)
        return value
    if field.type is bool:
        if value not in (True, False):
            raise ValueError(f"{field.name} must be true or false; got {value!r}")
        return bool(value)
    return clean_hidden_sizes(value)
