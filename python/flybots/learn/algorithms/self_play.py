"""Earlier copies of a policy, as rivals. Against itself alone, a policy may come to count on a
rival's habits of the moment."""

import numpy as np

from flybots.episodes.experience import have_ended
from flybots.sim.vecsim import VecSim

COPIES = 8
COPIES_IN_A_BUDGET = 16
"""So that the oldest is half a budget old."""


class PastPolicies:
    """They fly the last `seats` of every world, but never all."""

    def __init__(self, sim: VecSim, seats: int, parameters: np.ndarray, iterations: int) -> None:
        self._sim = sim
        self.seats = min(seats, sim.drones - 1)
        self._gap = max(iterations // COPIES_IN_A_BUDGET, 1)
        self.copies = np.tile(parameters, (COPIES if self.seats else 0, 1))
        self.is_learner = np.arange(sim.num_envs) % sim.drones < sim.drones - self.seats
        """For each row."""

    def take_seats(
        self, parameters: np.ndarray, iteration: int, random: np.random.Generator
    ) -> np.ndarray | None:
        """Before a rollout: the parameters of each seat, or None if the learner has them all."""
        if not self.seats:
            return None
        count, since = divmod(iteration, self._gap)
        if since == 0:
            self.copies[count % COPIES] = parameters
        self._restart_where_only_copies_fly()
        own = np.tile(parameters, (self._sim.drones - self.seats, 1))
        return np.vstack([own, random.choice(self.copies, self.seats, replace=False)])

    def arrays(self) -> dict[str, np.ndarray]:
        return {"past_selves": self.copies} if self.seats else {}

    def _restart_where_only_copies_fly(self) -> None:
        sim = self._sim
        is_over = have_ended(sim) | ~self.is_learner
        sim.reset(mask=is_over)  # which takes only whole worlds
