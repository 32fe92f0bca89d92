"""Recipes for a racer that flies by its camera and IMU. docs/sensors.md explains them."""

from flybots.learn.race_recipes import needed_options
from flybots.learn.recipes import DEFAULT, Recipe, Values
from flybots.learn.survey import Survey
from flybots.policy.mlp import MLPPolicy

TEACHER: Values = {
    "optimizer": "bptt",
    "hidden_sizes": (64, 64),
    "look_weight": 0.8,
    "style": "centred",
}
TEACHERS_VIEW: Values = {
    "sensing": "state",
    "history": 1,
    "history_span": 0,
    "observation_residual": False,
    "observation_delay": 0.0,
}
MASK_CELLS = 8
"""Across the shorter side of a pooled mask."""

_SENSORS = {
    "gyro_noise_density": 0.002,
    "accelerometer_noise_density": 0.02,
    "gyro_bias": 0.01,
    "accelerometer_bias": 0.05,
}
_DETECTIONS = {"sensing": "detections", "pixel_noise": 1.0, "detection_dropout": 0.1, **_SENSORS}
_PIXELS = {"sensing": "pixels", **_SENSORS}


def sensing_of(asked: Values, start: MLPPolicy | None) -> str:
    return str({"sensing": "state", **(start.options if start else {}), **asked}["sensing"])


def _fit(options: Values) -> tuple[Values, Values]:
    survey, camera = Survey.of(options), options["camera"]
    if options["sensing"] == "pixels":
        shrinkings = range(1, max(min(camera.width, camera.height) // MASK_CELLS, 1) + 1)
        pooling = max(n for n in shrinkings if camera.width % n == camera.height % n == 0)
        view = {"history": 6, "history_span": survey.steps(48), "mask_pooling": pooling}
    else:
        view = {"history": 8, "history_span": survey.steps(40), "fill_corners": True}
    settings = {
        "timesteps": round(400 * survey.difficulty) * 512 * 32,
        "overtime": 1,
        "shaping": {
            "residual_scale": 1.3,
            "spawn_mid_course_prob": 0.0,  # a history that begins there would be made up
            "spawn_jitter": 2.0,
            "max_episode_steps": survey.steps(500),
        },
    }
    for_the_teacher = {k: v for k, v in needed_options(survey).items() if k != "observe_traffic"}
    return settings, for_the_teacher | view


SIGHT_RECIPES = (
    Recipe(DEFAULT, "race", {}, fit=_fit),
    Recipe("detections", "race", {}, _DETECTIONS, fit=_fit),
    Recipe("pixels", "race", {}, _PIXELS, fit=_fit),
)
