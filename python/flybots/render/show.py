"""Puts flown episodes, or a track alone, into scenes."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import gymnasium

from flybots.checks import counted
from flybots.files import StrPath
from flybots.render import style
from flybots.render.output import check_angle
from flybots.render.playback import Playback
from flybots.render.scene import Scene
from flybots.sim.descriptions import Scenery
from flybots.sim.options import task_name
from flybots.sim.vecsim import VecSim
from flybots.track import FRAME_DEPTH, FRAME_WIDTH, Track
from flybots.trajectory import Trajectory


class Show(NamedTuple):
    """Scenes to be shown one after another."""

    title: str
    scenes: list[Scene]

    @property
    def episodes(self) -> int:
        return sum(len(scene.flights) for scene in self.scenes)


def default_title(sim: VecSim, track: Track | None) -> str:
    course = track or sim.options.get("path")
    return style.one_line(task_name(sim.task) + (f" on {course.name}" if course else ""))


def sim_of(env: gymnasium.Env[Any, Any]) -> VecSim:
    sim = getattr(getattr(env, "unwrapped", None), "sim", None)
    if not isinstance(sim, VecSim):
        raise ValueError(f"env must come from flybots.make or gymnasium.make; got {env!r}")
    return sim


def make_show(
    env: gymnasium.Env[Any, Any],
    trajectories: Trajectory | Iterable[Trajectory],
    title: str | None = None,
    angle: Sequence[float] | None = None,
) -> Show:
    """Episodes fly together in one scene, as long as all that they fly among is the same."""
    sim, chosen = sim_of(env), check_angle(angle)
    flown: list[Any] = list(trajectories) if isinstance(trajectories, Iterable) else [trajectories]
    if not flown or not all(isinstance(one, Trajectory) for one in flown):
        got = ", ".join(sorted({type(one).__name__ for one in flown})) or "none"
        raise ValueError(f"give one or more trajectories from flybots.rollout; got {got}")

    scenes: list[Scene] = []
    for place, group in itertools.groupby(enumerate(flown), lambda n: (n[1].track, n[1].scenery)):
        flights = [Playback.of(one, n) for n, one in group]
        is_jittered = scenes and scenes[-1].track == place[0]  # and the camera should not jump
        side = scenes[-1].angle if is_jittered else chosen
        scenes.append(Scene(*place, sim.options, flights, angle=side))
    name = default_title(sim, flown[0].track) if title is None else style.one_line(title)
    top_speed = max(scene.top_speed for scene in scenes)
    for scene in scenes:  # a colour means one speed throughout
        scene.top_speed = top_speed
    return Show(name, scenes)


def track_show(
    track: Track | StrPath, title: str | None = None, angle: Sequence[float] | None = None
) -> Show:
    """A track with nothing flying on it."""
    course = track if isinstance(track, Track) else Track.load(track)
    kind = "waypoint" if all(gate.radius for gate in course.gates) else "gate"
    gates = tuple(
        gate._replace(frame_width=FRAME_WIDTH) if gate.frame_width is None else gate
        for gate in course.placed_gates()
    )
    scenery = Scenery(
        ground=0.0,
        gates=gates,
        obstacles=tuple(course.placed_obstacles()),
        bounds=course.bounds,
        frame_depth=FRAME_DEPTH,
        pad_radius=0.0,
        goal_radius=0.0,
    )
    usual = f"{course.name}: {counted(len(gates), kind)}"
    if scenery.obstacles:
        usual += f", {counted(len(scenery.obstacles), 'obstacle')}"
    scene = Scene(course, scenery, {}, angle=check_angle(angle))
    return Show(style.one_line(usual if title is None else title), [scene])
