"""A task's closed loop under autograd."""

import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from flybots import backends
from flybots.learn.algorithms.minimum_time import MinimumTime
from flybots.learn.settings import TrainConfig
from flybots.sim.options import TaskLike, task_name
from flybots.sim.state import STATE_WIDTHS, clean_mask
from flybots.sim.vecsim import VecSim
from flybots.torch.window import STATE_EDGES, StepNode, Window, as_array

Tensor = torch.Tensor
Step = tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Tensor]]

RISK_MULTIPLIER = 4.0
"""On a race's barriers. `bptt` finds its own from the crashes that it measures."""
_PATH_WEIGHTS = ("reference_path", "detour")


class Env:
    """A `VecSim` on tensors, whose observations and costs have gradients in all earlier actions.

    Args:
        cost: Weights that replace the defaults in `info["cost"]`. False leaves the cost out.
        dtype: float32, or float64, which by default is computed by the backend "reference".
        autoreset: True restarts a drone in the step that ends it, and False never.
        **options: Any of the task's options. The other arguments are `VecSim`'s too.
    """

    # The last step's results that carry gradients back to it; None at the start of a window.
    _variables: Tensor | None
    _state: Tensor | None

    def __init__(
        self,
        task: TaskLike,
        num_envs: int = 1,
        seed: int | ArrayLike | None = 0,
        threads: int | None = None,
        autoreset: bool = True,
        backend: str | None = None,
        *,
        cost: Mapping[str, float] | bool = True,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        self.dtype = dtype or (
            torch.float64 if backend == "reference" else torch.get_default_dtype()
        )
        if self.dtype not in (torch.float32, torch.float64):
            raise ValueError(f"dtype must be torch.float32 or torch.float64; got {self.dtype!r}")
        if autoreset not in (True, False):
            raise ValueError(f"autoreset must be True or False; got {autoreset!r}")
        if not isinstance(cost, bool | Mapping):
            raise ValueError(f"cost must be a dict of weights, True or False; got {cost!r}")
        backend = backend or ("reference" if self.dtype == torch.float64 else None)
        self.sim = sim = VecSim(task, num_envs, seed, threads, autoreset, backend, **options)
        """Describes the observation and the actions, and reads what has no gradient."""
        if not sim.is_in_core:
            raise ValueError(
                f"flybots.torch.Env cannot send gradients through the methods that "
                f"{task_name(sim.task)} has in Python. Make it from the task {sim.base!r}, and "
                "write those methods in torch, from env.get_state()"
            )
        self.num_envs, self.dt = sim.num_envs, sim.dt
        self.observation_size, self.action_size = sim.observation_size, sim.action_size
        self._autoreset, self._memory = bool(autoreset), backends.usable_memory()
        self._observation: Tensor | None = None
        self._adopt({} if cost is True else None if cost is False else dict(cost))
        self._begin_window()

    def reset(self, seed: int | ArrayLike | None = None, mask: ArrayLike | None = None) -> Tensor:
        """As `VecSim.reset`. Gradients stop here, for the drones that restart."""
        observation = torch.from_numpy(self.sim.reset(seed, mask)).to(self.dtype)
        chosen = clean_mask(mask, self.num_envs)
        if chosen is None or self._observation is None or self._state is None:
            self._begin_window()
        else:
            drones = self.sim.drones
            chosen = chosen.reshape(-1, drones).all(1).repeat(drones)
            self._window.note_reset(chosen)
            rows = torch.from_numpy(chosen)[:, None]
            observation = observation.where(rows, self._observation)
            self._state = self._state.masked_fill(rows, 0)
        self._observation = observation
        return observation

    def step(self, action: Tensor | ArrayLike) -> Step:
        """As `VecSim.step`. The observation, `info["final_obs"]` and `info["cost"]` have
        gradients, and the reward has none."""
        if self._observation is None:  # restarts nobody, but the next reset is no longer the first
            self.reset(mask=np.zeros(self.num_envs, bool))
        if self.sim.engine is not self._engine:  # after `set_options`
            self._adopt(self._given_weights)
            self._begin_window()
        if not isinstance(action, Tensor):
            action = torch.from_numpy(np.array(action, np.float64))
        is_linked = self._variables is not None
        record = None
        if torch.is_grad_enabled() and (action.requires_grad or is_linked):
            record = self._window.next_record(self.sim, self._memory)
        (observation, *signals, info), doubles = self._engine.step_recorded(
            as_array(action),
            self._autoreset,
            self._given_weights is not None,
            self.dtype == torch.float64,
            record,
        )

        if "cost" in doubles and self.dtype == torch.float32:
            doubles["cost"] = doubles["cost"].astype(np.float32)
        info = {name: torch.from_numpy(rows) for name, rows in (info | doubles).items()}
        observation = (
            info.pop("observation") if "observation" in info else torch.from_numpy(observation)
        )
        if record is not None:
            self._window.records.append(record)
            observation = self._link(action, observation, info)
        elif is_linked:
            self._begin_window()
        self._observation = observation
        reward, terminated, truncated = map(torch.from_numpy, signals)
        return observation, reward.to(self.dtype), terminated, truncated, info

    def get_state(self) -> dict[str, Tensor]:
        """As `VecSim.get_state`, with gradients. A drone that has just restarted has none."""
        state = self.sim.get_state()
        columns = torch.from_numpy(np.hstack([state[name] for name in STATE_WIDTHS]))
        if self._state is not None:
            columns = columns + self._state
        parts = torch.split(columns.to(self.dtype), list(STATE_WIDTHS.values()), 1)
        return dict(zip(STATE_WIDTHS, parts, strict=True))

    def detach(self) -> Tensor:
        """Ends the window: the drones fly on, and the steps so far are forgotten. Returns the
        observation now, which has no gradient."""
        self._begin_window(self._window.close())
        observation = torch.from_numpy(self.sim.observe())
        if self._observation is not None:  # which in float64 has more digits
            last = self._observation.detach()
            observation = last.where(last.float() == observation, observation)
        return observation.to(self.dtype)

    def set_cost(self, **weights: float) -> None:
        """Changes these weights of the cost. It ends the window, as `detach` does."""
        self._adopt((self._given_weights or {}) | weights)
        self._begin_window(self._window.close())

    def __repr__(self) -> str:
        return repr(self.sim).replace("VecSim", "flybots.torch.Env", 1)

    def _begin_window(self, spare: list[Any] | None = None) -> None:
        self._window = Window(spare or [])
        self._variables = self._state = None

    def _link(self, action: Tensor, observation: Tensor, info: dict[str, Tensor]) -> Tensor:
        """Puts the step that has just been flown into the graph."""
        seen = [observation, info["final_obs"]] if self._sees_state else [None, None]
        results = [*seen, info.get("cost"), *(zeros.detach() for zeros in self._carriers)]
        *seen, cost, self._variables, self._state = StepNode.apply(
            self._window, results, action, self._variables
        )
        if cost is not None:
            info["cost"] = cost
        if self._sees_state:
            observation, info["final_obs"] = seen
        return observation

    def _adopt(self, given: dict[str, float] | None) -> None:
        """Takes the simulator's present core, and these weights; None for no cost."""
        sim = self.sim
        weights = {} if given is None else _default_weights(sim) | given
        # Each drone's path through a random track is planned outside the memory that a step keeps.
        if isinstance(sim.options.get("track"), str):
            asked = {**weights, **sim.options}
            if name := next((k for k in (*_PATH_WEIGHTS, "guide_weight") if asked.get(k)), None):
                raise ValueError(
                    f"flybots.torch.Env cannot have {name} on random tracks; leave it 0"
                )
        if given is not None:
            try:
                sim.engine.set_cost(weights)
            except ValueError as error:
                if "no differentiable cost" not in str(error):
                    hint = (
                        "" if sim.has_gates else ". This task's reward options weigh its cost too"
                    )
                    raise ValueError(f"in the cost's weights: {error}{hint}") from None
                raise ValueError(
                    f"the task {task_name(sim.task)} has no differentiable cost. Pass cost=False, "
                    "and write a loss of your own from the observation or env.get_state()"
                ) from None
        self._engine, self._given_weights = sim.engine, given
        self.cost_weights: Mapping[str, float] = types.MappingProxyType(weights)
        """Those in force. A goal task's others are its reward options."""
        self._sees_state = sim.options.get("sensing", "state") == "state"
        zero = torch.zeros((), dtype=torch.float64, device="cpu")
        shapes = [(sim.engine.variable_count(),), (sim.num_envs, int(STATE_EDGES[-1]))]
        self._carriers = [zero.expand(shape) for shape in shapes]


def _default_weights(sim: VecSim) -> dict[str, float]:
    """Those of `bptt`, once no reference path guides it."""
    weights = {"rivals": 10.0, "rival_margin": sim.vehicle.radius / 0.3}
    if not sim.has_gates:
        return weights
    race = MinimumTime(sim.task, sim.options, TrainConfig(), 1, None)
    race.multiplier[...] = RISK_MULTIPLIER
    off = dict.fromkeys(_PATH_WEIGHTS, 0.0) if race.course.is_random else {}
    return weights | race.weights(0) | off
