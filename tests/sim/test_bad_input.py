"""Bad input gets an error that names the cause, and leaves the simulator as it was."""

import numpy as np
import pytest

from flybots import VecSim
from support.flight import random_actions, record


def spoiled(value: float, width: int = 4) -> np.ndarray:
    array = np.ones((7, width))
    array[5, 2] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "hovre"}, "unknown task 'hovre'.*hover"),
        ({"task": None}, "unknown task"),
        ({"gravty": 1}, "unknown race option 'gravty'.*gravity"),
        ({"task": "hover", "track": "train"}, "unknown hover option 'track'"),
        *[({"num_envs": n}, "num_envs") for n in (0, -1, 2.5, "8", True, None, 10**8, 10**30)],
        *[({"threads": n}, "threads") for n in (0, 10**6, 1.5)],
        *[({"seed": seed}, "seed") for seed in (-1, 0.5, 2**64, "x", [1, 2])],
        ({"autoreset": "sometimes"}, "autoreset"),
        ({"backend": "cuda"}, "cuda.*baseline"),
        ({"action_mode": "thrust"}, "action_mode.*rates, wrench, rotors, velocity"),
        ({"vehicle": "raecr"}, "racer"),
        ({"vehicle": 3}, "vehicle"),
        ({"track": "trian"}, "train"),
        ({"gravity": np.nan}, "gravity"),
        ({"gravity": "9.81"}, "gravity"),
        ({"gravity": 10**400}, "gravity"),
        ({"gravity": 50}, "cannot hover"),
        ({"control_rate": 0}, "control_rate"),
        ({"physics_steps": 2.5}, "physics_steps"),
        ({"action_smoothing": 0}, "action_smoothing"),
        ({"action_delay": -0.1}, "action_delay"),
        ({"obs_noise": "no"}, "obs_noise"),
        ({"wind": (1, 2)}, "wind must be 3 numbers"),
        ({"wind": (1, 2, np.inf)}, "wind"),
        ({"wind": ("a", "b", "c")}, "wind"),
        ({"wind": {"x": 1}}, "wind"),
        ({"mass_range": (1.2, 0.8)}, "mass_range.*lower"),
        ({"mass_range": (-1, 1)}, "mass_range"),
        ({"num_gates": 6}, "num_gates must be at most 5"),
        ({"spawn_mid_course_prob": 1.1}, "spawn_mid_course_prob"),
        ({"gate_offset": (0, 0, -2)}, "gate_offset.*ground"),
        ({"gate_offset": (0, 0, -2), "track": "random"}, "gate_offset.*ground"),
        ({"num_envs": 10**7, "control_rate": 10_000, "action_delay": 0.5}, "lower num_envs"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        VecSim(**{"task": "race"} | arguments)


BAD_CALLS = {
    "too few drones": (lambda sim: sim.step(np.zeros((6, 4))), r"\(7, 4\).*\(6, 4\)"),
    "transposed": (lambda sim: sim.step(np.zeros((4, 7))), r"\(7, 4\)"),
    "flat": (lambda sim: sim.step(np.zeros(28)), r"\(7, 4\)"),
    "none": (lambda sim: sim.step(None), "actions"),
    "ragged": (lambda sim: sim.step([[0] * 4] * 6 + [[0]]), "shape"),
    "text": (lambda sim: sim.step([["up"] * 4] * 7), "up"),
    "nan": (lambda sim: sim.step(spoiled(np.nan)), "finite; drone 5 .* index 2"),
    "infinite": (lambda sim: sim.step(spoiled(-np.inf)), "finite; drone 5"),
    "short mask": (lambda sim: sim.reset(mask=[True]), "mask"),
    "indices as a mask": (lambda sim: sim.reset(seed=1, mask=np.arange(7)), "mask"),
    "negative seed": (lambda sim: sim.reset(seed=-1), "seed"),
    "unknown key": (lambda sim: sim.set_state(postion=(0, 0, 1)), "postion.*position"),
    "state's shape": (lambda sim: sim.set_state(velocity=np.zeros((7, 4))), "velocity"),
    "text as a state": (lambda sim: sim.set_state(velocity="fast"), "velocity"),
    "ragged state": (lambda sim: sim.set_state(velocity=[[1, 2, 3], [1]]), "velocity"),
    "second key": (
        lambda sim: sim.set_state(position=(1, 1, 1), velocity=spoiled(np.nan, 3)),
        "velocity must be finite",
    ),
    "zero quaternion": (lambda sim: sim.set_state(quaternion=(0, 0, 0, 0)), "quaternion"),
    "negative speed": (lambda sim: sim.set_state(rotor_speeds=spoiled(-1)), "rotor_speeds"),
}


@pytest.mark.parametrize(("call", "message"), BAD_CALLS.values(), ids=list(BAD_CALLS))
def test_a_bad_call_is_explained_and_changes_nothing(call, message):
    offended, untouched = VecSim("race", 7), VecSim("race", 7)
    actions = random_actions(3, 7)
    for _ in range(2):  # on a new simulator, then in flight
        with pytest.raises(ValueError, match=message):
            call(offended)
        np.testing.assert_array_equal(offended.observe(), untouched.observe())
        np.testing.assert_array_equal(offended.reset(), untouched.reset())
        np.testing.assert_array_equal(record(offended, actions), record(untouched, actions))
