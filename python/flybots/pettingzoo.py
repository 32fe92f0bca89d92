"""The drones of one world as the agents of a PettingZoo `ParallelEnv`."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from flybots.checks import check_keys, import_extra

import_extra("pettingzoo", "pettingzoo", "a PettingZoo environment")

import pettingzoo  # noqa: E402

from flybots.envs.camcorder import RENDER_MODES, camcorder_for, warn_of_no_render_mode  # noqa: E402
from flybots.envs.spaces import numbers, spaces_of  # noqa: E402
from flybots.episodes.trajectory import Trajectory  # noqa: E402
from flybots.sim.dict_observations import rows_of  # noqa: E402
from flybots.sim.options import TaskLike, task_name  # noqa: E402
from flybots.sim.state import STATE_WIDTHS  # noqa: E402
from flybots.sim.vecsim import VecSim  # noqa: E402

Each = dict[str, Any]
"""A value for each agent."""


class ParallelEnv(pettingzoo.ParallelEnv):  # type: ignore[misc]
    """The agents are `drone_0`, `drone_1` and so on, and each leaves when its flight ends.

    An agent's info holds `reason` by name, each reward term and the task's measures. `sim` is the
    simulator beneath, and `trajectory` the last episode that `flybots.rollout` flew.
    """

    def __init__(
        self,
        task: TaskLike,
        seed: int | None = None,
        render_mode: str | None = None,
        flat_observation: bool = False,
        **options: Any,
    ) -> None:
        self.sim = sim = VecSim(task, 1, seed, autoreset=False, **options)
        self.render_mode = render_mode
        self._camcorder = camcorder_for(sim, render_mode)
        self.metadata = {
            "name": f"flybots_{task_name(sim.task).lower()}_v0",
            "render_modes": RENDER_MODES,
            "render_fps": 1 / sim.dt,
        }
        self._seats = {f"drone_{seat}": seat for seat in range(sim.drones)}
        self.possible_agents = list(self._seats)
        self.agents: list[str] = []
        # Each has its own, or seeding one agent's space would seed them all.
        spaces = {agent: spaces_of(sim, flat_observation) for agent in self._seats}
        self.observation_spaces = {agent: own.observation for agent, own in spaces.items()}
        self.action_spaces = {agent: own.action for agent, own in spaces.items()}
        self._present = spaces["drone_0"].present
        self.state_space = numbers(sim.drones * sum(STATE_WIDTHS.values()))
        self.trajectory: Trajectory | None = None
        self.given_options = {name for name, value in options.items() if value is not None}
        """Those that its maker chose, and that a policy therefore cannot object to."""

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Each, Each]:
        # PettingZoo asks that other options be taken, and ignored.
        if meant := [name for name in options or {} if name in self.sim.options]:
            raise ValueError(f"reset takes no options; give {meant} when making the env")
        observations = rows_of(self._present(self.sim.reset(seed)))
        self.agents = list(self._seats)
        if self._camcorder is not None:
            self._camcorder.restart()
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, ArrayLike]) -> tuple[Each, Each, Each, Each, Each]:
        """It needs an action for each of `agents`, and ignores one for an agent that has left."""
        if not self.agents:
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
        if self._camcorder is not None:
            self._camcorder.record(info)

        columns = {"reason": [self.sim.reasons[code] for code in info["reason"].tolist()]}
        columns |= {name: info[name].tolist() for name in self.sim.info_kinds}
        infos = self._by_agent(rows_of(columns))
        observed = self._by_agent(rows_of(self._present(observations)))
        rewards, terminated, truncated = (self._by_agent(array.tolist()) for array in results)
        self.agents = [one for one in self.agents if not (terminated[one] or truncated[one])]
        return observed, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """For a central critic: the true `VecSim.get_state` of one drone after another."""
        return np.hstack(list(self.sim.get_state().values()), dtype=np.float32).ravel()

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, the world around the first drone that still flies."""
        if self._camcorder is None:
            warn_of_no_render_mode()
            return None
        return self._camcorder.frame(self._seats[self.agents[0]] if self.agents else 0)

    def dismiss(self) -> None:
        """Ends the episode, after it was flown on the simulator itself."""
        self.agents = []
        if self._camcorder is not None:
            self._camcorder.restart()

    def _by_agent(self, rows: Any) -> Each:
        return {agent: rows[self._seats[agent]] for agent in self.agents}


parallel_env = ParallelEnv
