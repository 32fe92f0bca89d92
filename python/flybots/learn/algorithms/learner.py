"""What a learner declares, and what the training run needs of it."""

import abc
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


class Budget(NamedTuple):
    iterations: int
    worlds: int
    """In the learner's simulator."""
    text: str


class Learner(abc.ABC):
    """The class declares, and is imported with flybots. An instance learns.

    All that a learner draws at random must follow from the seed and `iteration`, so that a
    resumed run goes on as the first would have.
    """

    name: ClassVar[str]
    """As `optimizer` takes it."""
    method: str
    """In words."""
    settings: ClassVar[type[Settings]]
    budget_setting: ClassVar[str]
    defaults: ClassVar[Values] = {}
    """Tuned settings for any task, under those of a recipe."""
    recipes: ClassVar[Sequence[Recipe]] = ()

    evaluations = 20
    """Held-out ones in a run, each with a checkpoint. A long run has more: see `longest_gap`."""
    longest_gap = 100
    """Iterations between two evaluations."""
    continues_episodes = False
    """Whether its drones fly on from one iteration to the next, so that checkpoints hold them."""
    suffixes: ClassVar[tuple[str, ...]] = (".npz",)
    """Of the files that `save` writes."""
    pretraining_name = ""
    """What it calls the policy that it builds on."""
    pretraining_tries = 1
    """Seeds for that policy's run. It takes the best."""

    current: MLPPolicy

    @classmethod
    def recipe(cls, name: str, base: str) -> Recipe | None:
        """Every learner has a default one."""
        found = {recipe.task: recipe for recipe in cls.recipes if recipe.name == name}
        untuned = Recipe(DEFAULT, None, {}) if name == DEFAULT else None
        return found.get(base) or found.get(None) or untuned

    @classmethod
    @abc.abstractmethod
    def budget(cls, config: Any, drones: int = 1) -> Budget:
        """It also refuses settings that are each in range, and do not go together."""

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

    @classmethod
    @abc.abstractmethod
    def fine_tuning(cls, tuned: Any, resuming: Resuming, start: MLPPolicy | None) -> Values:
        """What changes in a tuned config when the run starts from a policy. `start` is None if the
        caller named a recipe, whose settings outrank any that the policy would hand on."""

    def __init__(self, sim: VecSim, config: Any, start: MLPPolicy | None) -> None:
        self.sim, self.config, self.start = sim, config, start
        self.seeds = Seeds.derive(config.seed)
        self.round_length = self.iterations = self.budget(config).iterations
        """`iterations` grows by that with each round of overtime."""
        self.iteration = 0
        self.steps = 0

    @abc.abstractmethod
    def improve(self) -> dict[str, float]:
        """One iteration. It adds to `steps`, and returns figures for the log."""

    def policy(self) -> MLPPolicy:
        """A copy of the policy as it stands."""
        return self.current.with_parameters(self.current.parameters)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that it remembers beside the policy: the arrays themselves, not copies."""
        return {}

    def pretraining(self) -> Values | None:
        """If it needs another run's policy before its first iteration: the keywords of `train`
        in which that run differs from this one."""
        return None

    def build_on(self, policy: MLPPolicy) -> None:  # noqa: B027 - optional
        """Takes that policy."""

    def save(self, policy: MLPPolicy, path: Path, extra: Values | None = None) -> None:
        policy.save(path, extra)

    @property
    def usual_gap(self) -> int:
        return max(self.round_length // self.evaluations, 1)

    def state(self) -> dict[str, np.ndarray]:
        drones = self.sim.snapshot() if self.continues_episodes else {}
        return {name: array.copy() for name, array in self.arrays().items()} | drones

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Takes what `state` gave, in a learner that started from the policy of that moment."""
        if self.continues_episodes:
            self.sim.restore({name: state[name] for name in state.keys() - self.arrays().keys()})
        for name, array in self.arrays().items():
            array[...] = state[name]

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
        return MLPPolicy(
            self.sim.observation_size,
            self.sim.action_size,
            input_centre=self.sim.observation_centre,
            input_gain=1 / self.sim.observation_spread,
            seed=self.seeds.learner,
            **network,
        )
