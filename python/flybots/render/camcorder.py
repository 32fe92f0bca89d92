"""`render_mode="rgb_array"`: pictures of drones that are still flying."""

import collections
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.envs.trajectory import current_goals, observed_points
from flybots.render.flight import FARTHEST, TRAIL_SECONDS, Flight
from flybots.render.frames import Frames
from flybots.render.scene import Scene, default_title, raced_gates
from flybots.sim.vecsim import VecSim

SIZE = (640, 360)
MOST_DRONES = 64
USUAL_TOP_SPEED = {"race": 15.0}
"""The colours of a trail cannot wait for the episode's top speed. Other tasks take 5 m/s."""


class Camcorder:
    """An env tells it of every reset and step, and it keeps enough of the past for a trail."""

    def __init__(self, sim: VecSim) -> None:
        if sim.num_envs > MOST_DRONES:
            raise ValueError(
                f"render_mode draws every drone, so it takes at most {MOST_DRONES}; got "
                f"num_envs={sim.num_envs:,}. Record in a second, smaller env"
            )
        self._sim = sim
        self._pasts: list[collections.deque[dict[str, Any]]] = [
            collections.deque(maxlen=round(TRAIL_SECONDS / sim.dt) + 2) for _ in range(sim.num_envs)
        ]
        self._endings = [""] * sim.num_envs
        self._sets: dict[int, tuple[Scene, Frames]] = {}
        self.restart()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sets": {}}  # canvases cannot be pickled, and are soon made anew

    def restart(self, who: np.ndarray | None = None) -> None:
        everyone = np.ones(self._sim.num_envs, bool)
        restarted = everyone if who is None else who
        self._note(restarted, restarted, {})

    def record(self, info: Mapping[str, Any], restarted: np.ndarray | None = None) -> None:
        """`info` is that of the step just flown, from a batch or a single env."""
        everyone = np.ones(self._sim.num_envs, bool)
        batch = {name: np.atleast_1d(values) for name, values in info.items()}
        self._note(everyone, ~everyone if restarted is None else restarted, batch)

    def frames(self) -> list[np.ndarray]:
        return [self._frame(drone) for drone in range(self._sim.num_envs)]

    def _note(self, who: np.ndarray, restarted: np.ndarray, info: Mapping[str, np.ndarray]) -> None:
        sim = self._sim
        state, goals = sim.get_state(), current_goals(sim)
        for drone in np.flatnonzero(who).tolist():
            past = self._pasts[drone]
            row = {name: state[name][drone] for name in ("position", "velocity", "quaternion")}
            if len(goals):
                row["goal"] = goals[drone]
            if restarted[drone]:
                past.clear()
                self._sets.pop(drone, None)
                self._endings[drone] = ""
                race = (
                    {"next_gate": self._first_gate(drone), "laps": 0} if sim.task == "race" else {}
                )
                past.append(row | race | {"time": 0.0})
            elif not self._endings[drone]:
                reason = info["reason"][drone]
                name = str(reason) if isinstance(reason, str) else sim.reasons[reason]
                self._endings[drone] = "" if name == "flying" else name
                if all((np.abs(values) < FARTHEST).all() for values in row.values()):
                    race = {key: info[key][drone] for key in ("next_gate", "laps") if key in info}
                    past.append(row | race | {"time": past[-1]["time"] + sim.dt})

    def _first_gate(self, drone: int) -> int:
        """A reset gives no `info`, but the drone observes the gate that it is heading for."""
        centre = observed_points(self._sim, "gate_corners")[drone].mean(axis=0)
        gates = raced_gates(self._sim.get_track(drone), self._sim.options)
        return int(np.linalg.norm([gate.position - centre for gate in gates], axis=1).argmin())

    def _frame(self, drone: int) -> np.ndarray:
        past = self._pasts[drone]
        columns = {name: np.array([row[name] for row in past], float) for name in past[0]}
        flight = Flight(0, **columns, ending=self._endings[drone])
        now = flight.at(flight.duration)
        if drone not in self._sets or not self._sets[drone][0].holds(now.position):
            self._sets[drone] = self._build_set(drone, flight)
        return np.array(self._sets[drone][1].draw([now]))

    def _build_set(self, drone: int, flight: Flight) -> tuple[Scene, Frames]:
        """Where the drone will go is not known, so the scene has room to spare, and grows."""
        sim = self._sim
        track = sim.get_track(drone) if sim.task == "race" else None
        room = [flight.position] if flight.goal is None else [flight.position, flight.goal]
        spare = 0.5 if track else 1.5
        if drone in self._sets:
            room.append(self._sets[drone][0].points)
            spare = max(2.0, self._sets[drone][0].size / 4)
        around = flight.position[-1] + spare * np.array([[-1, -1, -1], [1, 1, 1]])
        if flight.position[-1, 2] > -0.5:
            around[:, 2] = np.maximum(around[:, 2], 0)
        scene = Scene(track, sim.options, room=[*room, around])
        scene.top_speed = USUAL_TOP_SPEED.get(str(sim.task), 5.0)
        return scene, Frames(scene, default_title(sim.task, track), "panels", SIZE)
