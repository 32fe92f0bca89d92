"""The drones of one world as the agents of a PettingZoo `ParallelEnv`."""

# ruff: noqa: E402
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from flybots._support.checks import check_keys, import_extra

import_extra("pettingzoo", "pettingzoo", "a PettingZoo environment")

import pettingzoo

from flybots.envs.adapter import Adapter, unbounded
from flybots.sim.dict_observations import rows_of
from flybots.sim.options import TaskLike, task_name
from flybots.sim.state import STATE_WIDTHS
from flybots.sim.vecsim import VecSim

PerAgent = dict[str, Any]


class ParallelEnv(Adapter, pettingzoo.ParallelEnv):  # type: ignore[misc]
    """The agents are `drone_0`, `drone_1` and so on, and each leaves when its flight ends.

    An agent's info holds `reason` by name, each reward term and the task's measures.
    """

    def __init__(
        self,
        task: TaskLike,
        seed: int | None = None,
        render_mode: str | None = None,
        flat_observation: bool = False,
        **options: Any,
    ) -> None:
        sim = VecSim(task, 1, seed, autoreset=False, **options)
        super().__init__(sim, render_mode, flat_observation, options)
        self.metadata["name"] = f"flybots_{task_name(sim.task).lower()}_v0"
        self._seats = {f"drone_{seat}": seat for seat in range(sim.drones)}
        self.possible_agents = list(self._seats)
        self.agents: list[str] = []
        self._was_reset = False
        # Each has its own, or seeding one agent's space would seed them all.
        self.observation_spaces = {agent: self._spaces()[0] for agent in self._seats}
        self.action_spaces = {agent: self._spaces()[1] for agent in self._seats}
        self.state_space = unbounded(sim.drones * sum(STATE_WIDTHS.values()))

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[PerAgent, PerAgent]:
        # PettingZoo asks that other options be taken, and ignored.
        if meant := [name for name in options or {} if name in self.sim.options]:
            raise ValueError(f"reset takes no options; give {meant} when making the env")
        observations = rows_of(self._format(self.sim.reset(seed)))
        self.agents, self._was_reset = list(self._seats), True
        if self._recorder:
            self._recorder.restart()
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, ArrayLike]) -> tuple[PerAgent, ...]:
        """It needs an action for each of `agents`, and ignores one for an agent that has left."""
        if not self.agents:
            if self._was_reset and not len(actions):  # SuperSuit finds the end by such a step
                return {}, {}, {}, {}, {}
            raise RuntimeError("no drone is flying: call reset() before step()")
        if not isinstance(actions, Mapping):
            raise ValueError(f"step takes a dict with an action for each of {self.agents}")
        check_keys("agent", actions, self._seats, required=self.agents)
        rows = np.zeros((self.sim.drones, self.sim.action_size), np.float32)
        for agent in self.agents:
            if (shape := np.shape(actions[agent])) != rows.shape[1:]:
                raise ValueError(f"{agent}'s action must have shape {rows.shape[1:]}; got {shape}")
            rows[self._seats[agent]] = actions[agent]
        observations, *results, info = self.sim.step(rows)
        if self._recorder:
            self._recorder.record(info["reason"])

        columns = {"reason": [self.sim.reasons[code] for code in info["reason"].tolist()]}
        columns |= {name: info[name].tolist() for name in self.sim.info_kinds}
        infos = self._by_agent(rows_of(columns))
        observed = self._by_agent(rows_of(self._format(observations)))
        rewards, terminated, truncated = (self._by_agent(array.tolist()) for array in results)
        self.agents = [one for one in self.agents if not (terminated[one] or truncated[one])]
        return observed, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """For a central critic: the true `VecSim.get_state` of one drone after another."""
        return np.hstack(list(self.sim.get_state().values()), dtype=np.float32).ravel()

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, the world around the first drone that still flies."""
        return self._draw(self._seats[self.agents[0]] if self.agents else 0)

    def dismiss(self) -> None:
        """Ends the episode, after it was flown on the simulator itself."""
        self.agents = []
        if self._recorder:
            self._recorder.restart()

    def _by_agent(self, rows: Any) -> PerAgent:
        return {agent: rows[self._seats[agent]] for agent in self.agents}


parallel_env = ParallelEnv
