"""`render_mode="rgb_array"`: pictures of drones that are still flying."""

from typing import TYPE_CHECKING, Any

import numpy as np

from flybots.sim.vecsim import VecSim

if TYPE_CHECKING:
    from flybots.render.live_frames import LiveFrames

MAX_DRONES = 64


class FrameRecorder:
    """An env tells it of every reset and step.

    Until the first picture it only counts, as trainers set a render mode that they never use.
    """

    def __init__(self, sim: VecSim) -> None:
        if sim.num_envs > MAX_DRONES:
            raise ValueError(
                f"render_mode draws every drone, so it takes at most {MAX_DRONES}; got "
                f"{sim.num_envs:,}. Record in a second, smaller env"
            )
        self._sim = sim
        self._steps = 0  # adding to an array would cost half as much as a single env's step
        self._started = np.zeros(sim.num_envs, int)
        """The step at which each drone's episode began."""
        self._reasons: Any = 0
        """Of the last step: a single env's name, or a batch's codes."""
        self._live: LiveFrames | None = None

    def restart(self, mask: np.ndarray | None = None) -> None:
        self._started[slice(None) if mask is None else mask] = self._steps
        self._update(mask)

    def record(self, reasons: str | np.ndarray, restarted: np.ndarray | None = None) -> None:
        self._steps += 1
        self._reasons = reasons
        if restarted is not None:
            self._started[restarted] = self._steps
        self._update()

    def draw(self, drone: int) -> np.ndarray:
        if self._live is None:
            from flybots.render.live_frames import LiveFrames

            self._live = LiveFrames(self._sim)
            self._update()
        return self._live.draw(drone)

    def _update(self, mask: np.ndarray | None = None) -> None:
        if self._live is None:
            return
        sim, reasons = self._sim, self._reasons
        names = reasons if isinstance(reasons, str) else np.take(sim.reasons, reasons)
        drones = np.arange(sim.num_envs) if mask is None else np.flatnonzero(mask)
        self._live.note(drones, self._steps - self._started, np.broadcast_to(names, sim.num_envs))
