"""What `bptt` charges a racer, as its training goes on. docs/gradients.md has the terms."""

import math

from flybots.learn.recipes.course_statistics import CourseStatistics

FIRST_LOOK_WEIGHT = 0.08
"""Any racer begins by looking at its gates. One that first learns to fly sideways or backwards
settles on a slower line."""
LOOK_CONE = math.acos(0.85) / (math.pi / 4)
"""The share of the camera's half view within which a gate costs nothing."""

_STEADY = {
    "miss": 200.0,
    "free_share": 0.55,
    "centring": 1.0,
    "bar": 53.0,
    "frame_margin": 0.2,
    "ground": 2.0,
    "safe_height": 0.5,
    "rates": 2e-3,
    "change": 5e-3,
}
_WARY = _STEADY | {"bar": 100.0, "frame_margin": 0.35, "ground": 6.0}
STYLES = {
    "steady": _STEADY,
    "wary": _WARY,
    "centred": _WARY | {"miss": 300.0, "free_share": 0.11, "change": 2e-2},
    "daring": _STEADY
    | {"miss": 330.0, "free_share": 0.92, "centring": 0.0, "ground": 40.0, "safe_height": 0.17}
    | {"rates": 1e-4, "change": 5e-4},
}


def rival_costs(radius: float) -> dict[str, float]:
    """The charge for nearing a rival, and the gap from which it begins, m."""
    return {"rivals": 10.0, "rival_margin": radius / 0.3}


def race_costs(
    course: CourseStatistics,
    style: str,
    look_weight: float,
    top_speed: float,
    caution: float,
    freedom: float,
) -> dict[str, float]:
    """The core's `RaceLesson`.

    Args:
        caution: From 0 to 1. At full strength from the start, the charges at gates and obstacles
            would keep a drone from ever trying one.
        freedom: From 0, where the drone is to follow the planned line, to 1, where it races.
    """
    full, roominess = STYLES[style], course.roominess
    if style == "centred":  # any sooner, and some seeds would settle on a long way round
        share = max(2 * caution - 1, 0)
        full = {name: usual + share * (full[name] - usual) for name, usual in _STEADY.items()}
    round_a_turn = math.sqrt(0.5 * course.acceleration)  # of 0.5 m
    barrier = full["bar"] * caution**3
    centring = 1 - (1 - full["centring"]) * min(max(1.5 * caution - 0.5, 0), 1)
    path_acceleration = 0.25 * course.acceleration * math.sqrt(roominess)
    return {
        "length": course.length,
        "progress": freedom,
        "corner": freedom * centring,
        "crawl": 0.5 * freedom,
        "reference_path": 2 * (1 - freedom) / course.control_rate,
        "path_acceleration": path_acceleration if freedom < 1 else 0,
        "miss": full["miss"] * 0.045 ** (1 - caution),
        "free_share": full["free_share"] * (1 if style == "daring" else roominess**0.35),
        "drift": 4 * (1 - roominess) if course.estimate_drifts else 0,
        "frames": barrier,
        "obstacles": barrier,
        "walls": barrier,
        "frame_margin": full["frame_margin"],
        "obstacle_margin": 0.25 * math.sqrt(roominess),
        "ground": full["ground"],
        "safe_height": full["safe_height"],
        "rates": full["rates"],
        "action_change": full["change"],
        "least_speed": min(round_a_turn, 0.38 * top_speed),
        "top_speed": top_speed,
        "look_cone": math.cos(LOOK_CONE * course.half_view),
        "look": max(look_weight, FIRST_LOOK_WEIGHT * (1 - caution / 0.7)),
    }
