"""What a learner declares, and what the training run needs of it."""

import abc
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import threadpoolctl
from numpy.typing import ArrayLike

from flybots.learn.algorithms.settings import Settings
from flybots.learn.algorithms.widening import widened
from flybots.learn.recipes.presets import DEFAULT, Recipe, Resuming, Values
from flybots.policy.matching import check_fit
from flybots.policy.mlp import MLPPolicy
from flybots.seeds import Seeds
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


def one_blas_thread() -> Any:
    """Takes effect at once; as a context, it ends with the block.

    NumPy's matrices are small here, and its own threads would only fight the core's for the CPU.
    Some builds of BLAS keep the limit for each calling thread, so each must set it.
    """
    return _thread_pools().limit(limits=1, user_api="blas")


class Assignment(NamedTuple):
    task: str | Task
    options: Mapping[str, Any]
    """For `VecSim` while training, with any shaping."""
    config: Any
    """A `TrainConfig`, and so an instance of the learner's own `settings`."""
    start: MLPPolicy | None
    """A policy to go on from."""
    resuming: Resuming | None


class Learner(abc.ABC):
    """The class declares, and is imported with flybots. An instance learns.

    All that a learner draws at random must follow from the seed and `iteration`, so that a
    resumed run goes on as the first would have.
    """

    name: ClassVar[str]
    """As `optimizer` takes it."""
    settings: ClassVar[type[Settings]]
    budget_setting: ClassVar[str]
    free_settings: ClassVar[tuple[str, ...]] = ()
    """Those that, like the budget, may change while a run stays the same run."""
    defaults: ClassVar[Values] = {}
    """Tuned settings for any task, under those of a recipe."""
    recipes: ClassVar[Sequence[Recipe]] = ()

    evaluations = 20
    """Held-out ones in a run, each with a checkpoint. A long run has more: see `longest_gap`."""
    longest_gap = 100
    """Iterations between two evaluations."""
    pretraining_name = ""
    """What it calls the policy that it builds on."""
    pretraining_tries = 1
    """Seeds for that policy's run. It takes the best."""
    keeps_records = False
    """Whether its runs are long enough for the command to write checkpoints and logs unasked."""

    method: str
    """In words."""

    @classmethod
    def setting_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls.settings)]

    @classmethod
    def recipe(cls, name: str, base: str) -> Recipe | None:
        """Every learner has a default one."""
        found = {recipe.task: recipe for recipe in cls.recipes if recipe.name == name}
        untuned = Recipe(DEFAULT, None, {}) if name == DEFAULT else None
        return found.get(base) or found.get(None) or untuned

    @classmethod
    @abc.abstractmethod
    def count_iterations(cls, config: Any) -> int:
        """In the budget."""

    @classmethod
    def count_rounds(cls, config: Any) -> int:
        """How many times a run may spend the budget, while it is not solved."""
        return 1

    @classmethod
    @abc.abstractmethod
    def count_worlds(cls, config: Any, drones: int) -> int:
        """In its simulator, with so many drones in each."""

    @classmethod
    @abc.abstractmethod
    def makes(cls, policy: MLPPolicy) -> bool:
        """Whether a policy is of its kind, and so goes on with it unless told otherwise."""

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        """Why it cannot serve this run, with the way forward; empty if it can.

        `asked` has the settings, options and shaping that the caller or the task's class chose.
        """
        return ""

    @classmethod  # noqa: B027 - optional
    def check(cls, config: Any) -> None:
        """Refuses settings that are each in range, and do not go together."""

    @classmethod
    def complete(cls, given: Values) -> Values:
        """The caller's settings, with any that follow from them."""
        return given

    @classmethod
    def fine_tuning(cls, tuned: Any, resuming: Resuming) -> Values:
        """What changes in a tuned config when the run starts from a policy."""
        return {}

    @classmethod
    def settings_from(cls, policy: MLPPolicy, resuming: Resuming) -> Values:
        """Those that a policy hands on to a run with no recipe of the caller's choosing."""
        return {}

    def __init__(self, assignment: Assignment) -> None:
        self.config = assignment.config
        self.seeds = Seeds.derive(self.config.seed)
        worlds = self.count_worlds(self.config, assignment.options["drones"])
        self.sim = VecSim(assignment.task, worlds, self.seeds.training, **assignment.options)
        self.sim.reset()  # from here on, a reset goes to the next episode
        self.round_length = self.iterations = self.count_iterations(self.config)
        """`iterations` grows by that with each round of overtime."""
        self.iteration = 0
        self.steps = 0

    @property
    @abc.abstractmethod
    def budget(self) -> str:
        """In words."""

    @property
    def usual_gap(self) -> int:
        return max(self.round_length // self.evaluations, 1)

    def add_round(self) -> bool:
        """Whether there was one left."""
        is_left = self.iterations < self.round_length * self.count_rounds(self.config)
        self.iterations += self.round_length if is_left else 0
        return is_left

    @abc.abstractmethod
    def policy(self) -> MLPPolicy:
        """A copy of the policy as it stands."""

    @abc.abstractmethod
    def improve(self) -> dict[str, float]:
        """One iteration. It adds to `steps`, and returns figures for the log."""

    def pretraining(self) -> Values | None:
        """If it needs another run's policy before its first iteration: the keywords of `train`
        in which that run differs from this one."""
        return None

    def build_on(self, policy: MLPPolicy) -> None:  # noqa: B027 - optional
        """Takes that policy."""

    def state(self) -> dict[str, np.ndarray]:
        """Copies of what a checkpoint needs beside the policy."""
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:  # noqa: B027 - optional
        """Takes what `state` gave, in a learner that started from the policy of that moment."""

    def companions(self, path: Path) -> list[Path]:
        """The other files that `save` writes beside a policy's."""
        return []

    def save(self, policy: MLPPolicy, path: Path, extra: Values | None = None) -> None:
        policy.save(path, extra)

    def check_finite(self, what: str, values: ArrayLike) -> None:
        if not np.isfinite(values).all():
            raise ValueError(
                f"training broke down in iteration {self.iteration + 1}: {what} not finite. "
                "Look for a reward or an observation that is huge or NaN, or learn more slowly"
            )

    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.seeds.learner, self.iteration])

    def first_policy(self, start: MLPPolicy | None, **network: Any) -> MLPPolicy:
        if start is not None:
            start = widened(start, self.sim)
            check_fit(self.sim, start)
            return start.with_parameters(start.parameters)
        sizes = self.sim.observation_size, self.sim.action_size
        return MLPPolicy(
            *sizes,
            input_centre=self.sim.observation_centre,
            input_gain=1 / self.sim.observation_spread,
            seed=self.seeds.learner,
            **network,
        )
