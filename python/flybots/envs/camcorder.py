"""`render_mode="rgb_array"`: pictures of drones that are still flying."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from flybots.checks import unknown
from flybots.sim.vecsim import VecSim

if TYPE_CHECKING:
    from flybots.render.live_frames import LiveFrames

RENDER_MODES = ["rgb_array"]
MOST_DRONES = 64


class Camcorder:
    """An env tells it of every reset and step.

    Until the first picture it only counts, as trainers set a render mode that they never use.
    """

    def __init__(self, sim: VecSim) -> None:
        if sim.num_envs > MOST_DRONES:
            raise ValueError(
                f"render_mode draws every drone, so it takes at most {MOST_DRONES}; got "
                f"{sim.num_envs:,}. Record in a second, smaller env"
            )
        self._sim = sim
        self._steps = 0
        self._started = np.zeros(sim.num_envs, int)
        """The step at which each drone's episode began."""
        self._reasons: Any = 0
        """Of the last step: a single env's name, or a batch's codes."""
        self._live: LiveFrames | None = None

    def restart(self, who: np.ndarray | None = None) -> None:
        self._started[slice(None) if who is None else who] = self._steps
        if self._live is not None:
            self._note(self._live, who)

    def record(self, info: Mapping[str, Any], restarted: np.ndarray | None = None) -> None:
        """`info` is that of the step just flown, from a batch or a single env."""
        self._steps += 1
        self._reasons = info["reason"]
        if restarted is not None:
            self._started[restarted] = self._steps
        if self._live is not None:
            self._note(self._live)

    def frame(self, drone: int) -> np.ndarray:
        if self._live is None:
            from flybots.render.live_frames import LiveFrames

            self._live = LiveFrames(self._sim)
            self._note(self._live)
        return self._live.draw(drone)

    def frames(self) -> list[np.ndarray]:
        return [self.frame(drone) for drone in range(self._sim.num_envs)]

    def _note(self, live: "LiveFrames", who: np.ndarray | None = None) -> None:
        sim, reasons = self._sim, self._reasons
        if not isinstance(reasons, str):
            reasons = np.take(sim.reasons, reasons)
        drones = np.arange(sim.num_envs) if who is None else np.flatnonzero(who)
        live.note(drones, self._steps - self._started, np.broadcast_to(reasons, sim.num_envs))


def camcorder_for(sim: VecSim, render_mode: str | None) -> Camcorder | None:
    if render_mode is None:
        return None
    if render_mode not in RENDER_MODES:
        raise unknown("render_mode", render_mode, ["None", *RENDER_MODES])
    return Camcorder(sim)


def warn_of_no_render_mode() -> None:
    gymnasium.logger.warn(
        'render() gives nothing unless the env is made with render_mode="rgb_array"'
    )
