"""What a learner can be told. Each setting is declared here once, for Python and the CLI."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from flybots.checks import number, unknown, whole_number
from flybots.policy.mlp import clean_hidden_sizes
from flybots.seeds import MAX_SEED

SEARCH = ("ars", "cem")
PPO = ("ppo", "sb3-ppo")
OPTIMIZERS = SEARCH + PPO


def _setting(default: Any, used_by: tuple[str, ...], text: str, allowed: Any = None) -> Any:
    """`allowed` is the choices of a string, or the least and greatest of a number."""
    metadata = {"used_by": used_by, "help": text, "allowed": allowed}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """A learner and its settings. docs/training.md says what each one does.

    These are plain defaults. Given no config, `train` starts from the task's tuned recipe.
    """

    optimizer: str = _setting("ars", OPTIMIZERS, "the learner", OPTIMIZERS)
    iterations: int = _setting(120, SEARCH, "updates of the policy", (1, 10**7))
    directions: int = _setting(16, ("ars",), "perturbations tried both ways", (1, 10**4))
    top_directions: int = _setting(8, ("ars",), "how many of the best are kept", (1, 10**4))
    step_size: float = _setting(0.02, ("ars",), "length of an update", (0, 100))
    noise: float = _setting(0.03, SEARCH, "size of the perturbations", (1e-9, 100))
    episodes_per_candidate: int = _setting(8, SEARCH, "episodes that score one", (1, 10**4))
    fixed_task_seeds: bool = _setting(True, SEARCH, "fly the same episodes in every iteration")
    hidden_sizes: tuple[int, ...] = _setting((), OPTIMIZERS, "widths of the hidden layers")
    seed: int = _setting(0, OPTIMIZERS, "decides the whole run", (0, MAX_SEED))

    population: int = _setting(40, ("cem",), "candidates in an iteration", (2, 10**5))
    elite_fraction: float = _setting(0.25, ("cem",), "share that the fit keeps", (1e-6, 1))
    noise_floor: float = _setting(0.01, ("cem",), "least deviation of a parameter", (0, 100))

    timesteps: int = _setting(10_000_000, PPO, "steps to train for, over all drones", (1, 10**12))
    n_envs: int = _setting(512, PPO, "drones that fly at once", (1, 10**6))
    n_steps: int = _setting(64, PPO, "steps of each between updates", (1, 10**5))
    batch_size: int = _setting(2048, PPO, "samples in a gradient step", (2, 10**6))
    epochs: int = _setting(3, PPO, "passes over each rollout", (1, 1000))
    lr: float = _setting(2e-3, PPO, "learning rate at the start", (0, 1))
    lr_decay: bool = _setting(True, PPO, "let the learning rate fall linearly to zero")
    warm_up: int = _setting(0, PPO, "rollouts over which it first rises from zero", (0, 10**6))
    gamma: float = _setting(0.99, PPO, "discount for each step", (0, 1))
    gae_lambda: float = _setting(0.95, PPO, "how far advantages look ahead", (0, 1))
    clip_range: float = _setting(0.2, PPO, "limit on the probability ratio's change", (1e-6, 10))
    ent_coef: float = _setting(0.0, PPO, "weight of the entropy bonus", (0, 10))
    max_grad_norm: float = _setting(0.5, PPO, "limit on a gradient's length", (1e-9, 1e9))
    log_std_init: float = _setting(-0.7, PPO, "log of the first action noise", (-10, 2))
    soap: bool = _setting(True, ("ppo",), "descend by SOAP, which needs fewer steps than Adam")
    bfloat16: bool = _setting(True, ("ppo",), "multiply in bfloat16 where the CPU can")
    device: str = _setting("auto", ("sb3-ppo",), "for torch", ("auto", "cpu", "cuda", "mps"))

    shaping: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Task options that hold while training, and not in evaluation."""

    def __post_init__(self) -> None:
        for field in settings():
            object.__setattr__(self, field.name, _clean(field, getattr(self, field.name)))
        if not isinstance(self.shaping, Mapping):
            raise ValueError(f"shaping must be a table of task options; got {self.shaping!r}")
        object.__setattr__(self, "shaping", dict(self.shaping))
        if self.optimizer == "ars" and self.top_directions > self.directions:
            raise ValueError(
                f"top_directions ({self.top_directions}) cannot exceed directions "
                f"({self.directions}); set both"
            )
        candidates = {"ars": 2 * self.directions, "cem": self.population}.get(self.optimizer, 0)
        if candidates * self.episodes_per_candidate > 1_000_000:
            raise ValueError(
                f"{candidates:,} candidates x {self.episodes_per_candidate:,} episodes is over the "
                "limit of 1,000,000 episodes in an iteration"
            )
        if self.optimizer in PPO and not 2 <= self.n_envs * self.n_steps <= 20_000_000:
            raise ValueError(
                f"n_envs x n_steps must be from 2 to 20,000,000; got {self.n_envs * self.n_steps:,}"
            )


def settings() -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(TrainConfig) if field.metadata]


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
