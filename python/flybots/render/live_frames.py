"""Frames of drones that are still flying."""

import collections
import math
from typing import Any

import numpy as np

from flybots.render.frames import Frames
from flybots.render.playback import FARTHEST, TASK_KEYS, TRAIL_SECONDS, Playback
from flybots.render.scene import Scene
from flybots.render.show import default_title
from flybots.sim.vecsim import VecSim

SIZE = (640, 360)
RACING_SPEED, OTHER_SPEED = 15.0, 5.0
"""In m/s, and less for small gates. A trail's colours cannot wait for the episode's top speed."""
_KEPT = ("position", "velocity", "quaternion", *TASK_KEYS)


class LiveFrames:
    """Keeps enough of each drone's past for a trail."""

    def __init__(self, sim: VecSim) -> None:
        self._sim = sim
        self._pasts: list[collections.deque[dict[str, Any]]] = [
            collections.deque(maxlen=round(TRAIL_SECONDS / sim.dt) + 2) for _ in range(sim.num_envs)
        ]
        self._endings = [""] * sim.num_envs
        self._sets: dict[int, tuple[Scene, Frames]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sets": {}}  # canvases cannot be pickled, and are soon made anew

    def note(self, drones: np.ndarray, steps: np.ndarray, reasons: np.ndarray) -> None:
        """`steps` into its episode and the name of its last reason have a row for every drone."""
        sim = self._sim
        state = sim.get_state() | sim.get_task_state()
        for drone in drones.tolist():
            past = self._pasts[drone]
            if not steps[drone]:
                past.clear()
                self._sets.pop(drone, None)
            elif self._endings[drone]:
                continue
            is_over = steps[drone] and reasons[drone] != "flying"
            self._endings[drone] = str(reasons[drone]) if is_over else ""
            row = {name: values[drone] for name, values in state.items() if name in _KEPT}
            if not past or all((np.abs(values) < FARTHEST).all() for values in row.values()):
                past.append(row | {"time": steps[drone] * sim.dt})

    def draw(self, drone: int) -> np.ndarray:
        past = self._pasts[drone]
        columns = {name: np.array([row[name] for row in past], float) for name in past[0]}
        flight = Playback(0, **columns, ending=self._endings[drone])
        now = flight.at(flight.duration)
        scene = self._sets[drone][0] if drone in self._sets else None
        if not (scene and scene.holds(now) and scene.scenery == self._sim.get_scenery(drone)):
            self._sets[drone] = self._build_set(drone, flight)
        return np.array(self._sets[drone][1].draw([now]))

    def _build_set(self, drone: int, flight: Playback) -> tuple[Scene, Frames]:
        """Where the drone will go is not known, so the scene has room to spare, and grows."""
        sim = self._sim
        track = sim.get_track(drone) if "track" in sim.options else None
        room = [flight.position] if flight.goal is None else [flight.position, flight.goal]
        spare, angle = 0.5 if track else 1.5, None
        if drone in self._sets:
            outgrown, _ = self._sets[drone]
            room.append(outgrown.points)
            spare, angle = max(2 * outgrown.course.scale, outgrown.size / 4), outgrown.angle
        around = flight.position[-1] + spare * np.array([[-1, -1, -1], [1, 1, 1]])
        if flight.position[-1, 2] > -0.5:
            around[:, 2] = np.maximum(around[:, 2], 0)
        scene = Scene(track, sim.get_scenery(drone), sim.options, room=[*room, around], angle=angle)
        scene.top_speed = math.ceil(RACING_SPEED * scene.course.scale) if track else OTHER_SPEED
        return scene, Frames(scene, default_title(sim, track), "panels", SIZE)
