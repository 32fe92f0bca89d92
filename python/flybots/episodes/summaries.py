"""The figures of episodes that were flown."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from flybots.episodes.loop import Episodes
from flybots.sim.codes import FLYING
from flybots.sim.vecsim import VecSim
from flybots.track import Track

INFO_TYPES: dict[str, type] = {"count": int, "flag": bool}
"""By the kind of a key in `info`. Every other kind is a float."""


class Headline(NamedTuple):
    label: str
    decimals: int


HEADLINES = {
    "pct_wins": Headline("wins, %", 1),
    "pct_success": Headline("success, %", 1),
    "mean_return": Headline("return", 1),
    "lap_time": Headline("flying lap, s", 2),
    "race_time": Headline("race time, s", 2),
    "tracking_error": Headline("tracking error, m", 3),
    "final_distance": Headline("final distance, m", 3),
}
"""The metrics by which tables and figures compare evaluations, the most telling first."""


def headlines(reports: Sequence[Mapping[str, Any]]) -> list[str]:
    """Those that any of the reports has, with only the first of the task's own times and errors."""
    keys = [key for key in HEADLINES if any(one.get(key) is not None for one in reports)]
    return keys[: keys.index("mean_return") + 2]


def progress(report: Mapping[str, Any]) -> float:
    """How far through its task a policy gets: gates passed, or steps where lasting is the aim."""
    if "mean_gates" in report:
        return float(report["mean_gates"])
    has_goal = "final_distance" in report or "tracking_error" in report
    ends_at_goal = "pct_goal_reached" in report or "pct_landed" in report
    if has_goal and not ends_at_goal:
        return float(report["mean_length"])
    return 0.0


def summarise(sim: VecSim, flown: Episodes) -> dict[str, Any]:
    report: dict[str, Any] = {
        "episodes": sim.num_worlds,
        "mean_return": float(flown.returns.mean()),
        "std_return": float(flown.returns.std()),
        "mean_length": float(flown.lengths.mean()),
    }
    if "is_success" in flown.info:  # an ending may be called "success" too, and yields to this
        report["pct_success"] = _percent(flown.info["is_success"] != 0)
    for code, reason in enumerate(sim.reasons):
        if code != FLYING:
            report.setdefault(f"pct_{reason}", _percent(flown.reasons == code))
    if sim.has_gates:
        report |= _summarise_race(sim, flown)
    if "steps_in_view" in flown.info:
        report["pct_gate_in_view"] = float(
            100 * flown.info["steps_in_view"].sum() / flown.lengths.sum()
        )
    if "distance" in flown.info:
        report["final_distance"] = float(flown.info["distance"].mean())
    if "tracking_error" in flown.info:
        report["tracking_error"] = float(np.sqrt(np.mean(flown.info["tracking_error"] ** 2)))
    return report | {name: float(flown.info[name].mean()) for name in sim.reward_terms}


def summarise_seat(sim: VecSim, flown: Episodes, seat: int) -> dict[str, Any]:
    """A win is first place with no crash, so a race in which all crash has no winner."""
    own = flown.of_seat(seat, sim.drones)
    if "rank" not in own.info:
        return summarise(sim, own)
    rank = own.info["rank"]
    wins = _percent((rank == 0) & sim.reason_truncates[own.reasons])
    return {"pct_wins": wins, "mean_rank": float(rank.mean()), **summarise(sim, own)}


def _percent(flags: np.ndarray) -> float:
    return 100 * int(flags.sum()) / len(flags)


def _median(times: np.ndarray) -> float | None:
    """NumPy's would load all of `numpy.ma`."""
    return float(statistics.median(times.tolist())) if len(times) else None


def _summarise_race(sim: VecSim, flown: Episodes) -> dict[str, Any]:
    gates, laps = flown.info["gates_passed"], flown.info["laps"]
    lap_times = flown.events["lap_time"][:, 1]
    full_lap, finished = laps > 0, flown.reasons == sim.reasons.index("finished")
    if sim.options["spawn_mid_course_prob"] > 0 and sim.drones == 1:
        # The first lap counted may be a part of one.
        track, raced = sim.options["track"], sim.options["num_gates"] or None
        for drone in np.flatnonzero((laps == 1) | finished):
            own = track if isinstance(track, Track) else sim.get_track(int(drone))
            count = len(own.gates[:raced])
            full_lap[drone] &= gates[drone] >= count
            finished[drone] &= gates[drone] % count == 0
    crashed = ~sim.reason_truncates[flown.reasons]
    aimed_at, crashes = np.unique(flown.info["next_gate"][crashed], return_counts=True)
    race_times = flown.lengths[finished] / sim.options["control_rate"]
    return {
        "mean_gates": float(gates.mean()),
        "mean_laps": float(laps.mean()),
        "pct_lap": _percent(full_lap),
        "lap_time": _median(lap_times),
        "best_lap_time": float(lap_times.min()) if len(lap_times) else None,
        "race_time": _median(race_times),
        "crashes_by_gate": {int(g) + 1: int(n) for g, n in zip(aimed_at, crashes, strict=True)},
    }


def list_episodes(sim: VecSim, flown: Episodes) -> list[dict[str, Any]]:
    columns = {
        "return": flown.returns.tolist(),
        "length": flown.lengths.tolist(),
        "reason": [sim.reasons[code] for code in flown.reasons],
        "final_position": sim.get_state()["position"].tolist(),
    }
    if sim.drones > 1:
        world, seat = np.divmod(np.arange(sim.num_envs), sim.drones)
        columns = {"world": world.tolist(), "seat": seat.tolist(), **columns}
    for name, values in flown.info.items():
        columns[name] = values.astype(INFO_TYPES.get(sim.info_kinds[name], float)).tolist()
    for name, events in flown.events.items():
        starts = np.searchsorted(events[:, 0], np.arange(1, sim.num_envs))
        columns[f"{name}s"] = [part.tolist() for part in np.split(events[:, 1], starts)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
