"""Puts flown episodes, or a track alone, into scenes."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import gymnasium

from flybots._support.checks import counted, items
from flybots._support.files import StrPath
from flybots.episodes.trajectory import Trajectory
from flybots.render import style
from flybots.render.arguments import check_angle
from flybots.render.poses import Playback
from flybots.render.scene import Scene
from flybots.sim.descriptions import Scenery
from flybots.sim.options import task_name
from flybots.sim.vecsim import VecSim
from flybots.track import Track

EnvOrSim = gymnasium.Env[Any, Any] | VecSim
"""Where trajectories were flown."""


class Playlist(NamedTuple):
    """Scenes to be shown one after another."""

    title: str
    scenes: list[Scene]

    @property
    def episodes(self) -> int:
        return self.scenes[-1].flights[-1].episode + 1


def default_title(sim: VecSim, track: Track | None) -> str:
    course = track or sim.options.get("path")
    return style.one_line(task_name(sim.task) + (f" on {course.name}" if course else ""))


def sim_of(env: EnvOrSim) -> VecSim:
    sim = env if isinstance(env, VecSim) else getattr(getattr(env, "unwrapped", None), "sim", None)
    if not isinstance(sim, VecSim):
        raise ValueError(
            f"env must be a VecSim, or come from flybots.make or gymnasium.make; got {env!r}"
        )
    return sim


def make_playlist(
    env: EnvOrSim,
    trajectories: Trajectory | Iterable[Trajectory],
    title: str | None = None,
    angle: Sequence[float] | None = None,
    pilots: Sequence[str] = (),
) -> Playlist:
    """Episodes of one drone fly together in a scene, as long as all that they fly among is the
    same. A world of several has a scene to itself."""
    sim, chosen = sim_of(env), check_angle(angle)
    flown: list[Any] = list(trajectories) if isinstance(trajectories, Iterable) else [trajectories]
    if not flown or not all(isinstance(one, Trajectory) for one in flown):
        got = ", ".join(sorted({type(one).__name__ for one in flown})) or "none"
        raise ValueError(f"give one or more trajectories from flybots.rollout or record; got {got}")

    def setting(episode: int) -> tuple[Any, ...]:
        one = flown[episode]
        return one.track, one.scenery, episode if one.rivals else None

    scenes: list[Scene] = []
    for (track, scenery, _), group in itertools.groupby(range(len(flown)), setting):
        flights = [flight for n in group for flight in _flights(flown[n], n, pilots)]
        is_jittered = scenes and scenes[-1].track == track  # and the camera should not jump
        side = scenes[-1].angle if is_jittered else chosen
        ranks = flown[flights[0].episode].ranks
        scenes.append(Scene(track, scenery, sim.options, flights, angle=side, ranks=ranks))
    name = default_title(sim, flown[0].track) if title is None else style.one_line(title)
    top_speed = max(scene.top_speed for scene in scenes)
    for scene in scenes:  # a colour means one speed throughout
        scene.top_speed = top_speed
    return Playlist(name, scenes)


def _flights(first: Trajectory, episode: int, pilots: Sequence[str]) -> list[Playback]:
    if not first.rivals:
        return [Playback.of(first, episode)]
    drones = [first, *first.rivals]
    names = items("pilots", pilots or [""] * len(drones), len(drones), "names, one for each seat")
    return [Playback.of(one, episode, seat, names[seat]) for seat, one in enumerate(drones)]


def track_playlist(
    track: Track | StrPath, title: str | None = None, angle: Sequence[float] | None = None
) -> Playlist:
    """A track with nothing flying on it."""
    course = track if isinstance(track, Track) else Track.load(track)
    kind = "waypoint" if all(gate.radius for gate in course.gates) else "gate"
    scenery = Scenery.of(course)
    default = f"{course.name}: {counted(len(scenery.gates), kind)}"
    if scenery.obstacles:
        default += f", {counted(len(scenery.obstacles), 'obstacle')}"
    scene = Scene(course, scenery, {}, angle=check_angle(angle))
    return Playlist(style.one_line(default if title is None else title), [scene])
