"""What a recipe is, and what the learners' recipes share. docs/training.md has what they reach."""

import collections
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

Values = Mapping[str, Any]

Resuming = Literal["same task", "other conditions", "other task"]
"""How a run differs from the one that it starts from. Options that go with a policy, such as the
track or the vehicle, make another task; the rest, such as residuals, make other conditions."""

DEFAULT = "default"
ALL_ROUNDER = "ppo"
"""The learner for a run that its task's own cannot serve."""
DEFAULT_LEARNERS = collections.defaultdict[str, tuple[str, ...]](
    tuple,
    hover=("ars",),
    waypoint=("ars",),
    landing=("ars",),
    race=("bptt", "dagger"),
    trajectory=("bptt",),
)
"""The first that can serve a run does."""


class Recipe(NamedTuple):
    """Tuned settings, over those that a learner has for any task. Steps are counted at the task's
    default control rate."""

    name: str
    task: str | None
    """The built-in task that it is for, with all tasks based on it. None is any."""
    settings: Values
    options: Values = {}
    """Task options that belong to it. Unlike shaping, they hold in evaluation too."""
    fine_tuning: Mapping[Resuming, Values] | None = None
    """Settings for a run that starts from a policy, in place of the usual `fine_tuning`."""
    fit: Callable[[Values], tuple[Values, Values]] | None = None
    """Gives further settings and options, which follow from the options in force."""
    deep: Values = {}
    """Settings for a network with hidden layers, where its own is linear."""

    def fitted(self, options: Values) -> tuple["Recipe", Values]:
        """Itself with those settings, and the options that it would add."""
        settings, needed = self.fit(options) if self.fit else ({}, {})
        return self._replace(settings={**self.settings, **settings}), needed


# A pull that reaches the starting height, and a margin on the touchdown.
LANDING = Recipe(
    DEFAULT,
    "landing",
    {"shaping": {"distance_scale": 5.0, "landing_speed": 0.7, "pad_radius": 0.4}},
)
# Harder starts than the task's, so that its rare hard ones are no surprise.
HOVER_SHAPING = {"spawn_distance": 1.5, "spawn_speed": 0.7, "spawn_tilt": 0.2}
# Nearness is flat both far from the path and on it. A cost on distance has a gradient everywhere.
TRAJECTORY_SHAPING = {
    "distance_weight": 1.0,
    "alive_bonus": 3.0,
    "speed_weight": 0.0,
    "tilt_weight": 0.0,
    "spawn_distance": 0.5,
    "max_episode_steps": 200,
}
RACE_SHAPING = {
    "gate_bonus": 5.0,  # without it, parking in front of a gate pays
    "crash_penalty": 2.0,
    "approach_weight": 1.0,
    "max_episode_steps": 250,  # for more starts, and more draws of the residuals
    "residual_scale": 1.4,  # most crashes come from their rare large draws
}

SEARCH_RECIPES = (LANDING, Recipe(DEFAULT, "trajectory", {"shaping": TRAJECTORY_SHAPING}))
# A linear policy leans in proportion to the distance. With the limit, a far goal is no further
# than one that it has trained on.
ARS_HOVER = Recipe(DEFAULT, "hover", {"input_limit": 2.0, "shaping": HOVER_SHAPING})
# Most crashes come just after the start, or from a rare large draw of the residuals.
_SHORT_HOVER = HOVER_SHAPING | {"max_episode_steps": 200, "residual_scale": 1.3}
PPO_HOVER = Recipe(DEFAULT, "hover", {"shaping": _SHORT_HOVER})

# By gradients, shaping tunes the cost. A lower tilt limit moves its barrier, and leaves a margin.
# Horizons of under a second do not see a slow swing grow.
_TO_A_POINT = {"hidden_sizes": (), "n_envs": 16, "n_steps": 80, "timesteps": 640_000, "lr": 0.05}
_DEEP = {"lr": 3e-3, "n_envs": 32, "timesteps": 1_280_000}
_PULL = {"distance_weight": 0.15, "speed_weight": 0.08, "max_episode_steps": 270}
_HOLD = _PULL | {
    "distance_weight": 0.5,
    "distance_scale": 1.4,
    "speed_weight": 0.1,
    "tilt_weight": 0.08,
    "spawn_distance": 2.1,
    "spawn_speed": 0.9,
    "spawn_tilt": 0.25,
    "max_tilt_deg": 62,
}
_REACH = _PULL | {"max_tilt_deg": 50}
_LAND = _PULL | {"max_tilt_deg": 55, "spawn_offset": 2.5}
_FOLLOW = {
    "hidden_sizes": (32, 32),
    "n_envs": 32,
    "n_steps": 72,
    "timesteps": 2_764_800,
    "lr": 0.01,
    "shaping": {
        "distance_weight": 1.0,
        "speed_weight": 0.0,
        "tilt_weight": 0.0,
        "yaw_rate_weight": 0.05,
        "path_variation": 0.5,
        "spawn_distance": 0.6,
        "max_tilt_deg": 65,
        "max_episode_steps": 300,
    },
}
BPTT_GOAL_RECIPES = (
    Recipe(
        DEFAULT,
        "hover",
        _TO_A_POINT | {"timesteps": 576_000, "lr": 0.1, "shaping": _HOLD},
        deep=_DEEP,
    ),
    Recipe(DEFAULT, "waypoint", _TO_A_POINT | {"shaping": _REACH}, deep=_DEEP),
    Recipe(DEFAULT, "landing", _TO_A_POINT | {"shaping": _LAND}, deep=_DEEP),
    Recipe(DEFAULT, "trajectory", _FOLLOW),
)


def own_task_recipe(base: str, control_rate: float) -> Recipe:
    """For `bptt` on a task in Python that is no race: 800 horizons of 4 s. Within a shorter one,
    setting off for a goal can cost more than it earns."""
    steps = max(round(4 * control_rate), 16)
    settings: Values = {
        "hidden_sizes": (32, 32),
        "n_steps": steps,
        "timesteps": 25_600 * steps,
        "lr": 0.012,
        # A pull to the goal stands in for the bonus there, which has no gradient.
        "shaping": {"distance_weight": 0.3} if base == "hover" else {},
    }
    return Recipe(DEFAULT, None, settings)


_LONG_RUN = {"n_envs": 1024, "lr": 2e-3, "ent_coef": 0.003}
PPO_RECIPES = (
    LANDING,
    Recipe(
        DEFAULT,
        "trajectory",
        {
            "hidden_sizes": (64, 64),
            "timesteps": 6_000_000,
            "n_envs": 256,
            "batch_size": 1024,
            "ent_coef": 0.002,
            "shaping": TRAJECTORY_SHAPING,
        },
    ),
    # A reimplementation of Swift's training, on the task's own reward. The paper ran 1e8 steps.
    Recipe(
        "swift",
        None,
        {
            "n_envs": 100,
            "n_steps": 1500,
            "batch_size": 256,
            "epochs": 10,
            "ent_coef": 0.01,
            "timesteps": 3_000_000,
            "seed": 42,
            "lr": 3e-4,
            "lr_decay": False,
            "log_std_init": 0.0,
            "soap": False,
        },
        fine_tuning={
            "same task": {"lr": 5e-5},
            "other conditions": {"lr": 1e-4},
            "other task": {"lr": 1e-4},
        },
    ),
    # For any track: speed pays only up to a point, and lining up with a gate pays too.
    Recipe(
        "generalist",
        "race",
        {
            **_LONG_RUN,
            "hidden_sizes": (128, 128, 128),
            "timesteps": 30_000_000,
            "batch_size": 4096,
            "gamma": 0.995,
            "shaping": {
                "gate_bonus": 3.0,
                "approach_weight": 3.0,
                "progress_limit": 4.0,
                "clearance_weight": 0.3,
                "perception_weight": 0.03,
                "perception_sharpness": 1.0,
                "rate_weight": 4e-4,
                "max_episode_steps": 400,
            },
        },
        options={
            "track": "random",
            "gates_ahead": 2,
            "relative_position": True,
            "relative_heading": True,
            "observe_obstacles": True,
        },
    ),
    # For the shortest lap: nothing counts but progress.
    Recipe(
        "time-optimal",
        "race",
        {
            **_LONG_RUN,
            "timesteps": 80_000_000,
            "n_steps": 64,
            "batch_size": 8192,
            "gamma": 0.993,
            "shaping": {
                "gate_bonus": 5.0,
                "crash_penalty": 2.0,
                "perception_weight": 0.0,
                "rate_weight": 0.0,
                "smoothness_weight": 0.0,
                "max_episode_steps": 700,
            },
        },
        options={"obs_noise": False, "action_smoothing": 1.0},
    ),
)
