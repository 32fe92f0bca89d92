"""Where a racer flies in simulation, to tell when a real one has strayed."""

import math

import numpy as np

from flybots.policy.closed_loop import Pilot
from flybots.sim.vecsim import VecSim

FLIGHTS, POINTS = 32, 2000  # the points are for each gate
FORESIGHT = 0.2  # s; a velocity counts as the distance that it covers in this time


class Corridor:
    """For each gate, the positions and velocities met on the way to it, in the conditions of the
    policy's training. `Pilot.strayed` pools all gates, and so notices later."""

    def __init__(self, pilot: Pilot) -> None:
        sim = VecSim(pilot.task, FLIGHTS, threads=1, **pilot.options)
        act, observation, points, gates = pilot.policy.in_core(sim.num_envs), sim.reset(), [], []
        for _ in range(min(sim.options["max_episode_steps"] or 1500, 1500)):
            state = sim.get_state()
            points.append(np.hstack([state["position"], FORESIGHT * state["velocity"]]))
            gates.append(sim.get_task_state()["next_gate"])
            observation = sim.step(act(observation))[0]
        rows, gate_of_row = np.vstack(points), np.hstack(gates)
        order = np.random.default_rng(0).permutation(len(rows))
        self._points = {
            gate: rows[order[gate_of_row[order] == gate][:POINTS]] for gate in set(gate_of_row)
        }
        self.width = 0.5 + math.sqrt((rows[:, 3:] ** 2).sum(axis=1).mean()) / 2
        """The distance in m that counts as astray. It grows with the usual speed."""

    def distance(self, gate: int, position: np.ndarray, velocity: np.ndarray) -> float:
        if gate not in self._points:  # no simulated flight got this far
            return math.inf
        offsets = self._points[gate] - np.r_[position, FORESIGHT * velocity]
        return math.sqrt(np.einsum("ij,ij->i", offsets, offsets).min())
