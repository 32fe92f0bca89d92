"""The recipe `lsy`: level 2 of lsy_drone_racing, as that competition's simulator has it."""

from flybots.learn.recipes.course_statistics import CourseStatistics
from flybots.learn.recipes.presets import Recipe, Values
from flybots.learn.recipes.race import needed_options

LEVEL_2 = {
    "track": "lsy-4",
    "vehicle": "crazyflie-lsy",
    "laps": 1,
    "floor": True,
    "spawn_mid_course_prob": 0.0,
    "control_rate": 50,
    "action_smoothing": 1.0,
    "max_tilt_deg": 89,
    "frame_depth": 0.02,
    "gate_jitter": (0.15, 0.15, 0.1),
    "gate_yaw_jitter_deg": 11.46,
    "gate_tilt_jitter_deg": 5.73,
    "obstacle_jitter": (0.15, 0.15, 0.05),
    "sensor_range": 0.7,
    "horizontal_sensor_range": True,
    "mass_range": (0.885, 1.115),
    "inertia_range": (0.96, 1.04),
    # As much drag as its force of up to 0.1 N, which is drawn anew in each physics step.
    "gust_speed": 0.85,
    "gust_time": 0.001,
    "obs_noise": False,
}
_SETTINGS = {
    "timesteps": 7500 * 32 * 48,
    "guided": 1125,
    "n_envs": 32,
    "n_steps": 48,
    "lr": 6.5e-3,
    "turn_every": 15,
    "overtime": 1,
    "shaping": {"max_episode_steps": 500},
}


def _fit(options: Values) -> tuple[Values, Values]:
    return {}, needed_options(CourseStatistics.of(options)) | {"relative_position": True}


LSY_RECIPE = Recipe("lsy", "race", _SETTINGS, LEVEL_2, fit=_fit)
