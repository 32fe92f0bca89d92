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
        sim = VecSim(
            pilot.task, FLIGHTS, threads=1, **{**pilot.options, "spawn_mid_course_prob": 0}
        )
        act, observation = pilot.policy.in_core(sim.num_envs), sim.reset()
        points, gates, endings = [], [], []
        waited, longest = np.zeros(sim.num_envs), 0.0
        for _ in range(min(sim.options["max_episode_steps"] or 1500, 1500)):
            state, progress = sim.get_state(), sim.get_task_state()
            points.append(np.hstack([state["position"], FORESIGHT * state["velocity"]]))
            gates.append(progress["next_gate"])
            observation, _, terminated, truncated, info = sim.step(act(observation))
            has_ended = terminated | truncated
            has_passed = info["gates_passed"] > progress["gates_passed"]
            endings += [sim.reasons[code] for code in info["reason"][has_ended]]
            longest = waited[has_passed].max(initial=longest)
            waited = np.where(has_ended | has_passed, 0, waited + sim.dt)

        crashes = sum(ending not in ("finished", "time_limit") for ending in endings)
        self.crash_share = crashes / max(len(endings), FLIGHTS)
        self.patience = 2 * longest + 1
        """The time in s without a gate that counts as astray."""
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
