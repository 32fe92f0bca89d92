"""No option is silently ignored. One with no case here is doubled, or raised from 0 to 1."""

import pickle

import numpy as np
import pytest

from flybots import Gate, Obstacle, Task, Track, VecSim
from flybots.sim.options import declared, resolve_options
from flybots.sim.state import EXTRA_FACTORS
from support.courses import MIXED
from support.flight import SAGGING, TASKS, random_actions, record
from support.flight_logs import made_up_residuals

DRONES = 24
BALLS = [Obstacle("sphere", place, radius=0.5) for place in ((3, 0, 3), (1, 4.5, 1.5))]
CHANGED = {
    "vehicle": "x500",
    "action_mode": "velocity",
    "action_smoothing": 0.5,
    "action_delay": 0.02,
    "action_delay_range": (0.01, 0.04),
    "max_episode_steps": 9,
    "gravity": 5,
    "residuals": made_up_residuals(),
    "randomize": 0.1,
    "charge_range": (0.5, 0.5),
    "wind": (1, 0, 0),
    "max_tilt_deg": 10,
    "attitude_tilt_deg": 10,
    "arena_half_width": 2.6,
    "arena_height": 6,
    "ground_height": 2.1,
    "deadline": 1,
    "track": "eval",
    "num_gates": 2,
    "gate_offset": (0, 0, 1),
    "gate_jitter": (0.1, 0, 0),
    "obstacles": BALLS,
    "obstacle_jitter": (0.1, 0, 0),
    "spawn_mid_course_prob": 0.3,
    "spawn_replay_prob": 0,
    "frame_width": 1,
    "frame_depth": 1,
    "bounds_margin": 0.1,
    "goal_radius": 0.01,
    "pad_radius": 0.01,
    "landing_speed": 0.01,
    "observation_delay": 0.04,
    "path": [(0, 0, 0, 3), (2, 1, 0, 3), (4, 1, 1, 4)],
    "success_radius": 0.01,
    "path_centre": (0, 1, 3),
    "path_amplitude": (1, 1, 1),
    "spawn_height": (2, 3),
    "sensing": "detections",
    "camera": "64x64,fov_deg=120",
    "detection_dropout": 0.5,
    "history_span": 5,
    "controller": "crazyflie-pid",
    "centre_of_mass_jitter": 0.01,
    "max_yaw_deg": 40,
}

# What has to be in force for the option to have a say.
EXTRA_RANGES = [factor.replace("factor", "range") for factor in EXTRA_FACTORS]
DETECTOR = ("camera", "pixel_noise", "detection_dropout", "fill_corners")
IMU = ("gyro_noise_density", "accelerometer_noise_density", "gyro_bias", "accelerometer_bias")
AMONG_RIVALS = ("grid_spacing", "rivals_observed", "observe_traffic", "rank_weight")
PRECONDITIONS = {
    **{name: {"vehicle": SAGGING, "ground_effect": True} for name in EXTRA_RANGES},
    "ground_effect": {"vehicle": SAGGING},
    "wrench_thrust": {"action_mode": "wrench"},
    "wrench_angular_acceleration": {"action_mode": "wrench"},
    "max_speed": {"action_mode": "velocity"},
    "max_tilt_deg": {"action_mode": "attitude"},
    "attitude_tilt_deg": {"action_mode": "attitude"},
    "laps": {"track": Track((0, 0, 0.5), [Gate((0, 4, 1.5), 0)])},
    "sensor_range": {"gate_jitter": (0.1, 0, 0)},
    "horizontal_sensor_range": {"gate_jitter": (0.1, 0, 0), "sensor_range": 1}
    | {"gate_offset": (0, 0, 2)},
    "pose_dropout_time": {"pose_dropout": 0.3},
    "max_yaw_deg": {"vehicle": "crazyflie-lsy"},
    "controller_gain_range": {"action_mode": "rates"},
    "obstacle_jitter": {"track": MIXED, "observe_obstacles": True},
    "obstacle_scale": {"observe_obstacles": True},
    "guide_acceleration": {"guide_weight": 1},
    "residual_scale": {"obs_noise": True},
    "residuals": {"vehicle": "racer", "obs_noise": True},
    "gust_time": {"gust_speed": 1},
    "heading": {"observe_heading": True},
    "heading_weight": {"observe_heading": True},
    "history_span": {"history": 2},
    "mask_pooling": {"sensing": "pixels", "camera": "8x8"},
    **{name: {"sensing": "detections"} for name in DETECTOR},
    **{name: {"sensing": "detections"} for name in IMU},
    **{name: {"drones": 2} for name in AMONG_RIVALS},
    "downwash": {"drones": 2, "vehicle": "racer"},
}
RESHAPING = {"history", "observe_heading", "gates_ahead", "observe_obstacles", "observe_body_rates"}
RESHAPING |= {"sensing", "mask_pooling", "history_span", "drones"}
RESHAPING |= {"rivals_observed", "observe_traffic"}


def batch(task: str, drones: int = 1, **options) -> VecSim:
    return VecSim(task, DRONES // drones, drones=drones, **options)


def other_value(option):
    if option.name in CHANGED:
        return CHANGED[option.name]
    if option.kind == "flag":
        return not option.default
    if option.default == 0:
        return 1
    return np.multiply(option.default, 1.25 if option.name.endswith("_range") else 2)


def flight(sim: VecSim) -> np.ndarray:
    if sim.drones > 1:  # the first two fly one above the other
        above = sim.get_state()["position"][0] + np.array([0, 0, 1])
        sim.set_state(mask=np.arange(DRONES) == 1, position=above)
        return record(sim, random_actions(20, DRONES, limit=0.05))
    if "track" in sim.options:
        spread = np.linspace((-1, 3.5, 1.5), (1, 3.5, 1.5), DRONES)
        sim.set_state(mask=np.arange(DRONES) % 2 == 0, position=spread, velocity=(0, 8, 0))
        first = record(sim, random_actions(60, DRONES))
        for _ in range(3):  # some of these starts are past the gate that was flown
            sim.reset()
            first = np.concatenate([first, record(sim, random_actions(1, DRONES))])
        return first
    sim.set_state(mask=np.arange(DRONES) == 0, position=(3, 0, 3))
    sim.set_state(mask=np.arange(DRONES) == 1, position=(0, 0, 7))
    sim.set_state(mask=np.arange(DRONES) == 2, position=(0, 0, 2))
    noise = random_actions(250, DRONES, limit=0.05)
    return record(sim, (sim.cascaded_actions() + one for one in noise))


SETTINGS = {
    **{task: (task, {}) for task in TASKS},
    "ideal-vehicle": ("free", {"vehicle": "cpc", "action_mode": "rotors"}),
    "pixels": ("race", {"sensing": "pixels", "camera": "8x8", "obs_noise": False}),
    "rivals": ("race", {"drones": 2}),
    "waypoints": ("race", {"track": "split-s", "vehicle": "cpc"}),
    "path": ("trajectory", {"path": CHANGED["path"]}),
}
ON_REQUEST = (*IMU, "camera", "guide_acceleration")
"""These act on what a caller may ask for in any setting: readings, images and `cascaded`."""


@pytest.mark.parametrize("setting", ["free", "hover", "race", "ideal-vehicle"])
def test_an_option_is_refused_exactly_where_it_changes_nothing(setting):
    task, base = SETTINGS[setting]
    usual, refused = flight(batch(task, **base)), set()
    for name, option in declared(task).items():
        if name in (*base, *ON_REQUEST, "residuals", "laps", "controller"):
            continue
        try:
            changed = flight(batch(task, **base, **{name: other_value(option)}))
        except ValueError as error:
            assert f"{name} would have no effect: it needs" in str(error)
            refused.add(name)
        else:
            assert not np.array_equal(changed, usual), name
    assert refused <= {*PRECONDITIONS, "motor_lag_range", "drag_range", "wind", "gust_speed"}


@pytest.mark.parametrize(
    ("setting", "option"),
    [
        ("hover", {"action_delay": 0.004}),
        ("hover", {"action_delay_range": (0, 0.004)}),
        ("hover", {"observation_delay": 0.009}),
        ("pixels", {"pixel_noise": 2}),
        ("pixels", {"pose_dropout": 0.1}),
        ("landing", {"floor": True}),
        ("pixels", {"residual_scale": 2}),
        ("rivals", {"spawn_mid_course_prob": 0.5}),
        ("waypoints", {"frame_width": 0.2}),
        ("path", {"path_amplitude": (1, 1, 1)}),
        ("race", {"history_span": 3, "history": 4}),
        ("race", {"laps": 2, "num_gates": 3}),
        ("race", {"bounds_margin": 1, "track": "lsy", "vehicle": "crazyflie"}),
    ],
)
def test_an_idle_option_is_refused_from_a_user_and_dropped_if_inherited(setting, option):
    task, base = SETTINGS[setting]
    name, *_ = option
    with pytest.raises(ValueError, match=f"{name} would have no effect"):
        VecSim(task, **base, **option)
    assert resolve_options(task, base, option)[name] == declared(task)[name].default


def test_a_class_answers_for_its_options_in_its_own_setting():
    class Gusty(Task):
        base = "hover"
        options = {"gust_speed": 1, "gust_time": 3}

    class Calm(Gusty):
        options = {"gust_time": 3}

    assert VecSim(Gusty).options["gust_time"] == 3
    assert VecSim(Gusty, gust_speed=0).options["gust_time"] == 1
    for given in ({}, {"gravity": 9}):
        with pytest.raises(ValueError, match="gust_time would have no effect"):
            VecSim(Calm, **given)


def test_set_options_keeps_what_was_set_by_name():
    sim = pickle.loads(pickle.dumps(VecSim("hover", mass_range=(1, 1), gust_speed=1, gust_time=3)))
    sim.set_options(randomize=0.3, gust_speed=None)
    assert sim.options == VecSim("hover", mass_range=(1, 1), randomize=0.3).options
    sim.set_options(mass_range=None)
    assert sim.options["mass_range"] == (0.7, 1.3)


@pytest.mark.parametrize("task", TASKS)
def test_every_option_changes_an_output_and_is_the_same_when_set_later(task):
    usual = flight(VecSim(task, DRONES))
    np.testing.assert_array_equal(flight(VecSim(task, DRONES)), usual)
    for name, option in declared(task).items():
        if name in (*EXTRA_RANGES, *IMU) and task != "race":  # they know nothing of the task
            continue
        if (name, task) == ("floor", "landing"):
            continue
        base, change = PRECONDITIONS.get(name, {}), {name: other_value(option)}
        if name == "obstacle_jitter" and task != "race":
            base, change = {"obstacles": BALLS}, {name: (2, 2, 2)}
        made = batch(task, **base | change)
        changed = flight(made)
        unchanged = flight(batch(task, **base)) if base else usual
        assert not np.array_equal(changed, unchanged), name

        sim = batch(task, **base)
        if name in RESHAPING:
            with pytest.raises(ValueError, match=f"{name} would change the (shape|number)"):
                sim.set_options(**change)
            assert np.array_equal(flight(sim), unchanged), name
            continue
        record(sim, random_actions(3, DRONES))
        sim.set_options(**change)
        assert sim.options == made.options, name
        record(sim, random_actions(3, DRONES))
        sim.reset(seed=0)
        assert np.array_equal(flight(sim), changed), name
