"""The figure of an episode."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from flybots._support.files import StrPath
from flybots.episodes.trajectory import Trajectory
from flybots.render import style
from flybots.render.arguments import check_output
from flybots.render.camera_placement import DEFAULT_ANGLE
from flybots.render.figures import figure_file, legend_above
from flybots.render.playlist import EnvOrSim, make_playlist, sim_of
from flybots.render.poses import Playback
from flybots.render.scene import Scene
from flybots.render.standings import drone_name, standings
from flybots.render.top_view import draw_top_view
from flybots.sim.descriptions import Channel


def plot_episode(
    env: EnvOrSim,
    trajectory: Trajectory,
    path: StrPath,
    title: str | None = None,
    *,
    pilots: Sequence[str] = (),
) -> Path:
    """Four panels, to a `.png`, `.pdf` or `.svg`: the path from above; height and speed; the
    actions; and the reward terms, each summed so far.

    With several drones the map has them all, over the standings, and the rest is of the first.
    `pilots` has a name for each seat.
    """
    target = check_output(path)
    # A map needs no search for the clearest angle.
    heading, (scene,) = make_playlist(env, [trajectory], title, DEFAULT_ANGLE, pilots)
    sim, flight = sim_of(env), scene.flights[0]
    outcome = f"{trajectory.reason.replace('_', ' ')} after {flight.duration:.1f} s"
    if scene.has_rivals:
        outcome = f"{drone_name(0)}, {outcome}"
    if scene.gates:
        outcome += f", gates passed {trajectory.info['gates_passed'][-1]}"
    outcome += f", return {trajectory.total_reward:.1f}"

    with figure_file(target, f"{heading}: {outcome}" if heading else None, (12, 7.2)) as figure:
        panels = figure.subplot_mosaic(
            [["above", "motion"], ["above", "actions"], ["above", "rewards"]],
            width_ratios=(1, 1.1),
            height_ratios=(1, 1.3, 1),
        )
        draw_top_view(panels["above"], scene)
        if scene.has_rivals:
            _list_standings(panels["above"], scene)
        _draw_motion(panels["motion"], flight, trajectory)
        _draw_actions(panels["actions"], trajectory, sim.action_channels)
        _draw_rewards(panels["rewards"], trajectory, sim.reward_terms)
        for name in ("motion", "actions", "rewards"):
            panels[name].set_xlim(0, trajectory.time[-1])
    return target


def _list_standings(axes: Axes, scene: Scene) -> None:
    """As they were at the end, in a second legend."""
    rows = standings(scene, scene.moment(scene.poses.duration))
    lines = [Line2D([], [], color=row.colour, lw=4) for row in rows]
    names = (f"{row.name} ({row.pilot[:40]})" if row.pilot else row.name for row in rows)
    labels = [f"{r.place} {name}: {r.status}".strip() for r, name in zip(rows, names, strict=True)]
    axes.add_artist(
        Legend(axes, lines, labels, loc="upper left", bbox_to_anchor=(0, -0.08))
    ).set_clip_on(False)


def _draw_motion(axes: Axes, flight: Playback, trajectory: Trajectory) -> None:
    axes.set_title("Height and speed")
    axes.plot(flight.time, flight.position[:, 2], label="height (m)")
    axes.plot(flight.time, flight.speed, label="speed (m/s)")
    if flight.goal is not None:
        axes.plot(flight.time, flight.goal[:, 2], "--", color=style.GOAL, lw=1, label="goal height")
    if flight.next_gate is not None:
        passed = np.diff(trajectory.task_state["gates_passed"][: len(flight.time)]) > 0
        when, height = flight.time[1:][passed], flight.position[1:, 2][passed]
        axes.plot(when, height, "s", color=style.INK, ms=3, label="gate passed")
    legend_above(axes)


def _draw_actions(axes: Axes, trajectory: Trajectory, channels: list[Channel]) -> None:
    """Each in a band of its own: on one scale, a racer's four actions are a tangle."""
    middles = -2.5 * np.arange(len(channels))
    for middle, values in zip(middles, trajectory.actions.T, strict=True):
        axes.axhspan(middle - 1, middle + 1, color=style.FLOOR, zorder=0)
        held = np.append(values, values[-1])
        axes.plot(trajectory.time, middle + held, lw=0.9, drawstyle="steps-post")
    clauses = [channel.name.split(", ") for channel in channels]
    names = [",\n".join(textwrap.fill(clause, 22) for clause in name) for name in clauses]
    axes.set_yticks(middles, names, size=8)
    axes.set(title="Actions, each from -1 to 1", ylim=(middles[-1] - 1.25, 1.25))


def _draw_rewards(axes: Axes, trajectory: Trajectory, terms: Sequence[str]) -> None:
    axes.set(title="Reward terms, summed so far", xlabel="time (s)")
    lines, labels = [], []
    for name in terms:
        if (values := trajectory.info[name]).any():
            lines += axes.plot(trajectory.time, np.append(0, values.cumsum()))
            labels.append(f"{style.one_line(name.removeprefix('reward_'))} {values.sum():+.1f}")
    if lines:
        axes.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.24), ncols=4)
