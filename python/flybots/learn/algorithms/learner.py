"""What the training run needs of a learner."""

import abc
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import threadpoolctl
from numpy.typing import ArrayLike

from flybots._support.seeds import Seeds
from flybots.learn.algorithms.widening import widened
from flybots.learn.recipes.presets import Values
from flybots.learn.selection import Criterion
from flybots.learn.settings import TrainConfig, budget
from flybots.policy.matching import check_fit
from flybots.policy.mlp import MLPPolicy
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


def one_blas_thread() -> Any:
    """Takes effect at once; as a context, it ends with the block.

    NumPy's matrices are small here, and its own threads would only fight the core's for the CPU.
    Some builds of BLAS keep the limit for each calling thread, so each must set it.
    """
    return _thread_pools().limit(limits=1, user_api="blas")


class Learner(abc.ABC):
    """All that a learner draws at random must follow from the seed and `iteration`, so that a
    resumed run goes on as the first would have."""

    method: str
    """In words."""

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
    pretraining_criterion: Criterion = "time"
    pretrains_from_line = True
    """Whether that run's success is judged from the start line alone."""

    current: MLPPolicy

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        """Why it cannot serve this run, with the way forward; empty if it can.

        `asked` has the settings, options and shaping that the caller or the task's class chose.
        """
        return ""

    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        self.sim, self.config, self.start = sim, config, start
        self.conditions = conditions
        """The options in which the run is judged. Those of `sim` have the shaping over them."""
        self.seeds = Seeds.derive(config.seed)
        self.round_length = self.iterations = budget(config).iterations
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
            array[...] = state.get(name, array)  # an earlier release may not have had it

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


class GradientLearner(Learner):
    """It takes gradient steps after each rollout."""

    continues_episodes = True

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if start and start.has_own_bounds:
            return (
                "only a random search can go on from a policy whose actions have other bounds than "
                "-1 and 1; resume it with the optimizer ars or cem"
            )
        return ""

    @property
    def rollout_size(self) -> int:
        return int(self.sim.num_envs * self.config.n_steps)

    @property
    def learning_rate(self) -> float:
        done = self.iteration % self.round_length
        warmth = min((done + 1) / (self.config.warm_up + 1), 1)
        spent = done / self.round_length if self.config.lr_decay else 0
        return warmth * self.config.lr * min((1 - spent) / (1 - self.config.lr_hold), 1)

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """The minibatches of every epoch."""
        count = max(len(rows) // self.config.batch_size, 1)
        orders = (random.permutation(rows) for _ in range(self.config.epochs))
        return [batch for order in orders for batch in np.array_split(order, count)]
