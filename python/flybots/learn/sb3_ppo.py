"""PPO by stable-baselines3, under the same training run as the other learners."""

import functools
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from flybots import sb3  # first: it says what to install if the imports below would fail

# isort: split
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from flybots.files import write_atomically
from flybots.learn.actor_critic import ActorCritic
from flybots.learn.learner import Assignment
from flybots.policy import sb3_zip
from flybots.policy.layers import absorb_scaling
from flybots.policy.mlp import MLPPolicy


class _ScaledEnv(sb3.VecEnv):
    """Shows SB3 what the policy's network sees, and sums the reward terms for the log."""

    def __init__(self, assignment: Assignment, seed: int, policy: MLPPolicy) -> None:
        super().__init__(assignment.task, assignment.config.n_envs, seed, **assignment.options)
        self._policy = policy
        self.term_sums = dict.fromkeys(self.sim.reward_terms, 0.0)

    def reset(self) -> np.ndarray:
        return self._scale(super().reset())

    def restarted(self, who: np.ndarray) -> np.ndarray:
        """The observations, after these drones were reset on the simulator itself."""
        self._returns[who] = self._lengths[who] = 0
        return self._scale(self.sim.observe())

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, ended, infos = super().step_wait()
        for name in self.term_sums:
            self.term_sums[name] += float(self.last_info[name].sum())
        for drone in np.flatnonzero(ended):
            infos[drone]["terminal_observation"] = self._scale(infos[drone]["terminal_observation"])
        return self._scale(observation), reward, ended, infos

    def _scale(self, observation: Any) -> np.ndarray:
        return np.asarray((observation - self._policy.input_centre) * self._policy.input_gain)


class SB3PPO(ActorCritic):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        if not present.get(self.config.device, True):
            raise ValueError(f"torch finds no {self.config.device} device; choose auto or cpu")
        torch.set_num_threads(self.sim.threads)
        self.env = _ScaledEnv(assignment, self.seeds.training, self.template)
        first = self.assemble(self.template.parameters, self.first_critic, self.first_log_std)
        self.model = self._build(first)
        self.method = f"PPO by stable-baselines3, on {self.model.device}"

    def policy(self) -> MLPPolicy:
        state = self.model.policy.state_dict()
        actor, critic = (sb3_zip.flatten(state, net)[1] for net in (sb3_zip.ACTOR, sb3_zip.CRITIC))
        return self.assemble(actor, critic, state["log_std"].cpu().numpy())

    def improve(self) -> dict[str, float]:
        torch.manual_seed(int(self.random().integers(2**63)))
        np.random.seed(self.random().integers(2**32))  # noqa: NPY002 - SB3 shuffles with it
        self.model.lr_schedule = lambda _: self.learning_rate
        self.env.term_sums = dict.fromkeys(self.env.term_sums, 0.0)
        if self.model._last_obs is not None and (who := self.stagger(self.env.sim)).any():
            self.model._last_obs = self.env.restarted(who)
        self.model.learn(self.rollout_size, reset_num_timesteps=False)
        self.steps += self.rollout_size
        logged = self.model.logger.name_to_value
        return {
            "policy_loss": float(logged["train/policy_gradient_loss"]),
            "value_loss": float(logged["train/value_loss"]),
            "action_noise": float(logged["train/std"]),
            **{name: total / self.rollout_size for name, total in self.env.term_sums.items()},
        }

    def companions(self, path: Path) -> list[Path]:
        return [path.with_suffix(".zip")]

    def save(self, policy: MLPPolicy, path: Path) -> None:
        super().save(policy, path)
        absorb = functools.partial(
            absorb_scaling, centre=policy.input_centre, gain=policy.input_gain
        )
        raw = self.assemble(
            absorb(policy.parameters, policy.sizes),
            absorb(policy.training["critic"], self.critic_sizes),
            policy.training["log_std"],
        )
        model = self._build(raw)
        model.num_timesteps = self.steps
        model.flybots = sb3_zip.describe(policy)  # type: ignore[attr-defined]
        with write_atomically(self.companions(path)[0]) as file:
            model.save(file)  # type: ignore[arg-type]

    def _build(self, policy: MLPPolicy) -> stable_baselines3.PPO:
        config = self.config
        is_tanh = policy.activation == "tanh"
        activation = (
            torch.nn.Tanh if is_tanh else functools.partial(torch.nn.LeakyReLU, policy.leak)
        )
        # The published Swift recipe leaves a short last batch, which is harmless.
        warnings.filterwarnings("ignore", "You have specified a mini-batch size", UserWarning)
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
