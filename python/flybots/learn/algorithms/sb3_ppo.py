"""PPO by stable-baselines3, under the same training run as the other learners.

Its settings are declared whenever flybots is imported, so torch is imported where it is used.
"""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flybots._support.files import write_atomically
from flybots.learn.algorithms.actor_critic import ActorCritic
from flybots.learn.recipes.presets import Values
from flybots.learn.settings import TrainConfig
from flybots.policy import sb3_zip
from flybots.policy.layers import absorb_scaling
from flybots.policy.mlp import MLPPolicy
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

if TYPE_CHECKING:
    import stable_baselines3


class SB3PPO(ActorCritic):
    continues_episodes = False
    suffixes = (".npz", ".zip")

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if (why := super().unsupported(task, asked, start)) or start is None:
            return why
        if start.output == "tanh":
            what = "whose output is squashed, as from bptt, ars, cem or SAC"
        elif start.input_limit is not None:
            what = "that clips its observations, as under VecNormalize"
        else:
            return ""
        return (
            f"sb3-ppo cannot go on from a policy {what}, since its zip could not hold that; "
            "the optimizer ppo can"
        )

    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        from flybots.learn.algorithms.sb3_env import ScaledEnv  # first: it says what to install

        # isort: split
        import torch

        super().__init__(sim, config, start, conditions)
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        if not present.get(self.config.device, True):
            raise ValueError(f"torch finds no {self.config.device} device; choose auto or cpu")
        self.env = ScaledEnv(sim, self.seeds.training, self.template)
        first = self.assemble(self.template.parameters, self.first_critic, self.first_log_std)
        with self._borrowed_globals():
            self.model = self._build(first)
        self.method = f"PPO by stable-baselines3, on {self.model.device}"

    def policy(self) -> MLPPolicy:
        state = self.model.policy.state_dict()
        actor, critic = (sb3_zip.flatten(state, net)[1] for net in (sb3_zip.ACTOR, sb3_zip.CRITIC))
        return self.assemble(actor, critic, state["log_std"].cpu().numpy())

    def improve(self) -> dict[str, float]:
        self.model.lr_schedule = lambda _: self.learning_rate
        self.env.term_sums = dict.fromkeys(self.env.term_sums, 0.0)
        if self.model._last_obs is not None and (who := self.stagger(self.env.sim)).any():
            self.model._last_obs = self.env.restarted(who)
        with self._borrowed_globals():
            self.model.learn(self.rollout_size, reset_num_timesteps=False)
        self.steps += self.rollout_size
        logged = self.model.logger.name_to_value
        return {
            "policy_loss": float(logged["train/policy_gradient_loss"]),
            "value_loss": float(logged["train/value_loss"]),
            "action_noise": float(logged["train/std"]),
            **{name: total / self.rollout_size for name, total in self.env.term_sums.items()},
        }

    def save(self, policy: MLPPolicy, path: Path, extra: Values | None = None) -> None:
        super().save(policy, path, extra)
        absorb = functools.partial(
            absorb_scaling, centre=policy.input_centre, gain=policy.input_gain
        )
        raw = self.assemble(
            absorb(policy.parameters, policy.sizes),
            absorb(policy.training["critic"], self.critic_sizes),
            policy.training["log_std"],
        )
        with self._borrowed_globals():
            model = self._build(raw)
        model.num_timesteps = self.steps
        model.flybots = sb3_zip.describe(policy)  # type: ignore[attr-defined]
        with write_atomically(path.with_suffix(".zip")) as file:
            model.save(file)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def _borrowed_globals(self) -> Iterator[None]:
        """SB3 works on the process's random numbers and threads, which are the caller's."""
        import torch

        threads, shuffling = torch.get_num_threads(), np.random.get_state()  # noqa: NPY002
        on_mps = self.config.device == "mps"
        devices = [0] if on_mps else range(torch.cuda.device_count())
        forked = torch.random.fork_rng(devices, device_type="mps" if on_mps else "cuda")
        with forked, warnings.catch_warnings():
            # The swift recipe leaves a short last batch, which is harmless.
            warnings.filterwarnings("ignore", "You have specified a mini-batch size", UserWarning)
            try:
                torch.set_num_threads(self.sim.threads)
                torch.manual_seed(int(self.random().integers(2**63)))
                np.random.seed(self.random().integers(2**32))  # noqa: NPY002
                yield
            finally:
                torch.set_num_threads(threads)
                np.random.set_state(shuffling)  # noqa: NPY002

    def _build(self, policy: MLPPolicy) -> "stable_baselines3.PPO":
        import stable_baselines3
        import torch
        from stable_baselines3.common.logger import Logger

        config = self.config
        activation = sb3_zip.torch_activation(policy)
        model = stable_baselines3.PPO(
            "MlpPolicy",
            self.env,
            learning_rate=config.lr,
            n_steps=config.n_steps,
            batch_size=min(config.batch_size, self.rollout_size),
            n_epochs=config.epochs,
            gamma=config.gamma,
            gae_lambda=config.gae_lambda,
            clip_range=config.clip_range,
            ent_coef=config.ent_coef,
            max_grad_norm=config.max_grad_norm,
            policy_kwargs={"net_arch": list(policy.hidden_sizes), "activation_fn": activation},
            device=config.device,
        )
        model.set_logger(Logger(None, []))
        state = {
            "log_std": policy.training["log_std"],
            **sb3_zip.unflatten(policy.parameters, policy.sizes, sb3_zip.ACTOR),
            **sb3_zip.unflatten(policy.training["critic"], self.critic_sizes, sb3_zip.CRITIC),
        }
        model.policy.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return model
