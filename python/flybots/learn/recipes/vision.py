"""Recipes for a racer that flies by its camera and IMU. docs/sensors.md explains them."""

from flybots.learn.recipes.course_statistics import CourseStatistics
from flybots.learn.recipes.presets import DEFAULT, Recipe, Values
from flybots.learn.recipes.race import FROM_THE_GATE, STARTS, needed_options
from flybots.model.camera import Camera
from flybots.policy.mlp import MLPPolicy

TEACHERS_NETWORKS: tuple[Values, ...] = (
    {"hidden_sizes": (32, 32), "activation": "elu"},
    {"hidden_sizes": (64, 64), "activation": "leaky_relu"},
)
"""A new teacher has the first. A policy's file holds only its teacher's parameters."""
TEACHERS_VIEW: Values = {
    "sensing": "state",
    "history": 1,
    "history_span": 0,
    "observation_residual": False,
    "observation_delay": 0.0,
}
MASK_CELLS = 8
"""Across the shorter side of a pooled mask."""
MOST_CELLS = 1024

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


def teacher_for(options: Values) -> Values:
    """The keywords of its run. A student strays, and from a blind start may turn the wrong way.
    So its teacher trains in gusts and from wild starts, to know the way back from anywhere."""
    course = CourseStatistics.of(options)
    size = course.roominess * course.length
    shaping = {
        **STARTS,
        "spawn_mid_course_prob": 0.7,
        "spawn_jitter": round(2 + 9 * size, 1),
        "gust_speed": round(4 * size, 1),
        "residual_scale": 2.0,
        "max_episode_steps": course.steps(300),
    }
    return {
        "optimizer": "bptt",
        "timesteps": course.steps(round(3e6 * course.difficulty)),
        "lr": 0.012,
        "look_weight": 0.5,
        "min_multiplier": 20.0,  # the margin for a student's errors, which no probe would show
        "target_success": 50.0,  # so the multiplier stays there
        "shaping": shaping,
        **TEACHERS_VIEW,
    }


def _pooling_for(camera: Camera) -> int:
    width, height = camera.width, camera.height
    shrinkings = range(1, max(min(width, height) // MASK_CELLS, 1) + 1)
    pooling = max(n for n in shrinkings if width % n == height % n == 0)
    if width * height > MOST_CELLS * pooling**2:
        raise ValueError(
            f"a mask of {width}x{height} cannot be pooled to {MOST_CELLS:,} cells or fewer, and "
            "would take hours to learn from; choose sides with a common divisor, as in 64x48"
        )
    return pooling


def _fit(options: Values) -> tuple[Values, Values]:
    course = CourseStatistics.of(options)
    if not course.has_frames:
        raise ValueError(
            "this track has only waypoints, which no camera sees; give it gates with frames, or "
            "race with the sensing state"
        )
    if options["sensing"] == "pixels":
        pooling = options["mask_pooling"]
        pooling = pooling if pooling > 1 else _pooling_for(options["camera"])
        view = {"history": 6, "history_span": course.steps(32), "mask_pooling": pooling}
    else:
        view = {"history": 8, "history_span": course.steps(40), "fill_corners": True}
    settings = {
        "timesteps": round(244 * course.difficulty) * 2048 * 8,
        "overtime": 1,
        "shaping": {
            "residual_scale": 1.3,
            "spawn_mid_course_prob": 0.4,  # the first second, with no history, is the hardest
            "spawn_replay_prob": 0.6,
            "spawn_jitter": 1.5,
            "max_episode_steps": 400,
        },
    }
    return settings, needed_options(course) | FROM_THE_GATE | view


VISION_RECIPES = (
    Recipe(DEFAULT, "race", {}, fit=_fit),
    Recipe("detections", "race", {}, _DETECTIONS, fit=_fit),
    Recipe("pixels", "race", {}, _PIXELS, fit=_fit),
)
