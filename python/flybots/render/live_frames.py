"""Frames of drones that are still flying."""

import collections
import math
from typing import Any

import numpy as np

from flybots.episodes.trajectory import sight_of
from flybots.render.frames import Frames
from flybots.render.playlist import default_title
from flybots.render.poses import MAX_MAGNITUDE, TASK_KEYS, TRAIL_SECONDS, Moment, Playback, Poses
from flybots.render.scene import Scene
from flybots.sim.vecsim import VecSim

SIZE = (640, 360)
RACING_SPEED, OTHER_SPEED = 15.0, 5.0
"""In m/s, and less for small gates. A trail's colours cannot wait for the episode's top speed."""
_KEPT = ("position", "velocity", "quaternion", *TASK_KEYS)


class LiveFrames:
    """Keeps enough of each drone's past for a trail."""

    def __init__(self, sim: VecSim) -> None:
        self._sim = sim
        self._histories: list[collections.deque[dict[str, Any]]] = [
            collections.deque(maxlen=round(TRAIL_SECONDS / sim.dt) + 2) for _ in range(sim.num_envs)
        ]
        self._endings = [""] * sim.num_envs
        self._scenes: dict[int, tuple[Scene, Frames]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_scenes": {}}  # canvases cannot be pickled, and are soon rebuilt

    def note(self, drones: np.ndarray, steps: np.ndarray, reasons: np.ndarray) -> None:
        """`steps` into its episode and the name of its last reason have a row for every drone."""
        sim = self._sim
        state = sim.get_state() | sim.get_task_state()
        for drone in drones.tolist():
            history = self._histories[drone]
            if not steps[drone]:
                history.clear()
                self._scenes.pop(drone, None)
            elif self._endings[drone]:
                continue
            is_over = steps[drone] and reasons[drone] != "flying"
            self._endings[drone] = str(reasons[drone]) if is_over else ""
            row = {name: values[drone] for name, values in state.items() if name in _KEPT}
            if not history or all(
                (np.abs(values) < MAX_MAGNITUDE).all() for values in row.values()
            ):
                history.append(row | {"time": steps[drone] * sim.dt})

    def draw(self, drone: int) -> np.ndarray:
        """With the others of its world."""
        sim = self._sim
        seat = drone % sim.drones
        world = range(drone - seat, drone - seat + sim.drones)
        sight = sight_of(sim, sim.observe()[drone, None])
        flights = [self._flight(row, sight if row == drone else {}) for row in world]
        ranks = sim.get_task_state().get("rank")
        poses = Poses(flights, None if ranks is None else ranks[None, world])
        now = Moment(poses, poses.duration, seat)
        scene = self._scenes[drone][0] if drone in self._scenes else None
        if not (scene and scene.contains(now) and scene.scenery == sim.get_scenery(drone)):
            self._scenes[drone] = self._build_scene(drone, now)
        return np.array(self._scenes[drone][1].draw(now))

    def _flight(self, drone: int, sight: dict[str, np.ndarray]) -> Playback:
        """Only its last step is shown, so the present `sight` stands for all."""
        history, drones = self._histories[drone], self._sim.drones
        columns: dict[str, Any] = {
            name: np.array([row[name] for row in history], float) for name in history[0]
        }
        sights = {
            k: np.broadcast_to(now, (len(history), *now.shape[1:])) for k, now in sight.items()
        }
        seat = drone % drones if drones > 1 else None
        return Playback(0, **columns, ending=self._endings[drone], sight=sights, seat=seat)

    def _build_scene(self, drone: int, now: Moment) -> tuple[Scene, Frames]:
        """Where the drones will go is not known, so the scene has a margin, and grows."""
        sim = self._sim
        scenery = sim.get_scenery(drone)
        track = sim.get_track(drone) if scenery.gates else None
        kept = []
        margin, angle = 0.5 if track else 1.5, None
        if drone in self._scenes:
            outgrown, _ = self._scenes[drone]
            kept.append(outgrown.points)
            margin, angle = max(2 * outgrown.course.scale, outgrown.size / 4), outgrown.angle
        around = np.vstack([now.positions - margin, now.positions + margin])
        if now.positions[:, 2].min() > -0.5:
            around[:, 2] = np.maximum(around[:, 2], 0)
        scene = Scene(track, scenery, sim.options, now.poses.flights, [*kept, around], angle)
        scene.top_speed = math.ceil(RACING_SPEED * scene.course.scale) if track else OTHER_SPEED
        return scene, Frames(scene, default_title(sim, track), "panels", SIZE)
