"""What is to be flown: the policy, its start, its duration and its bounds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots._flying.corridor import Corridor
from flybots._flying.guidance import Surroundings
from flybots._flying.pose_sources import Pose
from flybots._support import quaternions
from flybots._support.checks import check_keys, doubles, number, without_none
from flybots.policy.closed_loop import Pilot
from flybots.sim.options import declared, resolve_options, tagged
from flybots.sim.vecsim import VecSim

PLACES = ("track", "num_gates", "gate_offset", "laps", "goal", "heading", "path")
"""The options that say where to fly."""
CONDITIONS = (
    *("mass_range", "thrust_range", "drag_range", "motor_lag_range", "randomize"),
    *("action_delay", "action_delay_range", "wind", "gust_speed", "residuals", "obs_noise"),
)
"""The options that change a rehearsal's drone and air."""
STRAYED = 0.5  # the limit on `Pilot.strayed`
LOWEST_HOVER = 0.3  # m
NEAR, FACING = 1.0, math.radians(45)
"""How near to a race's start, in m, and to its heading the drone must stand."""


def offered(task: str) -> list[str]:
    known = [*declared(task), *["goal"] * ("goal_distance" in declared(task))]
    return [name for name in (*PLACES, *CONDITIONS) if name in known]


class Mission:
    def __init__(
        self,
        policy: Any,
        options: Mapping[str, Any],
        seconds: float | None = None,
        bounds: ArrayLike | None = None,
    ) -> None:
        trained = Pilot(policy, **{k: v for k, v in options.items() if k == "track"})
        options = without_none(options)
        check_keys(f"option for flying {trained.task}", options, offered(trained.task))
        places = {name: value for name, value in options.items() if name in PLACES}
        self.conditions = {name: value for name, value in options.items() if name not in PLACES}
        if "goal_distance" in trained.options and "goal" not in places:
            raise ValueError(f"{trained.task} needs a goal: give --goal X Y Z")
        if trained.track:
            places.setdefault("laps", trained.options["laps"] or 1)
        self.pilot = pilot = Pilot(trained.policy, **places)
        self.options = pilot.options
        self.flies_on = bool(
            pilot.track
            and not trained.options["laps"]
            and not 0 < self.options["num_gates"] < len(pilot.track.gates)
        )
        """Whether it is a racer that has learnt to fly on after this finish."""

        episode = self.options["max_episode_steps"] * pilot.dt
        usual = math.inf if self.options.get("laps") else episode
        self.seconds = usual if seconds is None else number("seconds", seconds, 0)
        self.start, self.heading = self._find_start()
        self.starts_on_floor = bool(pilot.track and self.options["floor"] and self.seconds)
        self.has_own_bounds = bounds is not None or bool(pilot.track and pilot.track.bounds)
        self.bounds = self._usual_bounds() if bounds is None else _read_bounds(bounds)
        self.around = Surroundings(pilot.task, self.options, self.bounds)
        marks = [
            self.start,
            *(gate.position for gate in (pilot.track.gates if pilot.track else [])),
        ]
        if (margins := self.around.inside(np.array(marks))).min() <= 0:
            what = f"gate {index}" if (index := margins.argmin()) else "the start"
            raise ValueError(
                f"{what}, at {spell_point(np.array(marks)[index])}, is outside the bounds"
            )

        # A first step finds what is wrong with the options, and `strayed` takes 0.1 s at first.
        pilot.step(self.start, (0, 0, 0), (0, 0, 0, 1), (0, 0, 0))
        _ = pilot.strayed
        pilot.reset()
        self.corridor = Corridor(pilot) if pilot.track else None

    def has_strayed(self, position: np.ndarray, velocity: np.ndarray) -> bool:
        """Whether the pilot's last step was far from all that the policy meets in simulation."""
        pilot, corridor = self.pilot, self.corridor
        if corridor and corridor.distance(pilot.next_gate, position, velocity) > corridor.width:
            return True
        return pilot.strayed > STRAYED

    def route_from(self, position: np.ndarray) -> np.ndarray:
        """Straight up from the floor, and then across to the start."""
        return np.array([position, [*position[:2], self.start[2]], self.start])

    def fault_in_placing(self, pose: Pose) -> str | None:
        """Why a drone that stands there may not take off. A wrong frame or unit shows here."""
        where = f"the drone is at {spell_point(pose.position)}"
        if not -0.1 < pose.position[2] < 0.5:
            return f"{where}, so not on the floor: poses are in metres, with z up from the floor"
        if (tilt := quaternions.tilt(pose.quaternion)) > math.radians(15):
            return f"the drone tilts by {math.degrees(tilt):.0f}°: is the quaternion x, y, z, w?"
        if self.around.inside(pose.position) < 0:
            return f"{where}, outside the bounds"
        heading = quaternions.heading(pose.quaternion)
        is_near = math.dist(pose.position[:2], self.start[:2]) < NEAR
        is_facing = abs(math.remainder(heading - self.heading, math.tau)) < FACING
        if self.pilot.track and not (is_near and is_facing):
            return (
                f"{where}, heading {math.degrees(heading):.0f}°: put it below the start, "
                f"{spell_point(self.start)}, heading {math.degrees(self.heading):.0f}°"
            )
        if self.around.clearance_along(self.route_from(pose.position)[None])[0] < 0:
            return f"{where}, and its way to the start is blocked"
        return None

    def _find_start(self) -> tuple[np.ndarray, float]:
        """Where the drone hovers before the policy takes over, and the heading there."""
        pilot = self.pilot
        if pilot.track:
            own = {name: self.options[name] for name in tagged(pilot.task, "policy")}
            own |= {name: self.options[name] for name in ("gate_offset", "floor")}
            own |= {"spawn_mid_course_prob": 0, "spawn_jitter": 0}
            sim = VecSim(pilot.task, threads=1, **resolve_options(pilot.task, {}, own))
            state = sim.get_state()
            start, heading = state["position"][0], quaternions.heading(state["quaternion"][0])
        elif "deadline" in self.options:  # the task is to reach its goal, so it starts elsewhere
            start, heading = np.array([0, 0, max(pilot.goal[2], 1.5)]), self.options["heading"]
        else:
            start, heading = pilot.goal, self.options["heading"]
        return np.array([*start[:2], max(start[2], LOWEST_HOVER)], float), heading

    def _usual_bounds(self) -> np.ndarray:
        """Those of the simulator."""
        if not (track := self.pilot.track):
            side, top = self.options["arena_half_width"], self.options["arena_height"]
            return np.array([(-side, -side, 0), (side, side, top)])
        marks = np.array([track.start, *(gate.position for gate in track.gates)])
        margin = self.options["bounds_margin"]
        return np.array(track.bounds or (marks.min(axis=0) - margin, marks.max(axis=0) + margin))


def _read_bounds(bounds: ArrayLike) -> np.ndarray:
    corners = doubles("bounds", bounds)
    if corners.size == 6 and np.isfinite(corners).all():
        corners = corners.reshape(2, 3)
        if (corners[0] < corners[1]).all():
            return corners
    raise ValueError(f"bounds are the least x, y and z and then the greatest, in m; got {bounds!r}")


def spell_point(point: ArrayLike) -> str:
    return "(" + ", ".join(f"{x:z.2f}" for x in np.asarray(point)) + ")"
