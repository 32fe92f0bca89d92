"""`--check` passes a right setup, and fails each wrong frame or unit with its reason."""

import collections
import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots._flying.pose_sources import Lockstep
from flybots._flying.rehearsal import Carried, standing_drone
from flybots._flying.session import run_check
from flybots.cli.main import main

FLIPS = {
    f"{axis} flipped": np.diag(1 - 2 * row) for axis, row in zip("xyz", np.eye(3), strict=True)
}
SWAPS = {"x and y": [1, 0, 2], "x and z": [2, 1, 0], "y and z": [0, 2, 1]}
MIRRORS = FLIPS | {f"{name} swapped": np.eye(3)[order] for name, order in SWAPS.items()}


def check(mission, change=lambda p, q: (p, q), lag=0, drone=None):
    drone, late = drone or Carried(standing_drone(mission, 0), 0), collections.deque(maxlen=1 + lag)

    def sample():
        time, *numbers = drone.sample()
        late.append(change(np.array(numbers[:3]), np.array(numbers[3:])))
        return [time, *late[0][0], *late[0][1]]

    return run_check(mission, drone, Lockstep(sample, mission.pilot.dt), 6)


def test_a_right_setup_passes_and_its_delay_is_measured(race):
    for lag in (0, 2):
        result = check(race, lag=lag)
        assert result.outcome == "passed"
        assert result.figures["delay"] == pytest.approx(lag * race.pilot.dt, abs=0.003)


def test_more_delay_than_in_training_fails(race):
    assert "--action-delay-range" in check(race, lag=4).details[0]


@pytest.mark.parametrize("name", MIRRORS)
@pytest.mark.parametrize("part", ["position", "quaternion", "both", "both, as a mirror image"])
def test_each_flipped_or_swapped_axis_fails(race, name, part):
    mirror = MIRRORS[name]

    def change(p, q):
        turned = np.r_[mirror @ q[:3] * (-1 if "image" in part else 1), q[3]]
        return p if part == "quaternion" else mirror @ p, q if part == "position" else turned

    assert check(race, change).outcome == "failed"


def turns():
    """The 23 ways to relabel three axes that keep them right-handed."""
    for order, signs in itertools.product(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
    ):
        matrix = np.eye(3)[list(order)] * signs
        if np.linalg.det(matrix) > 0 and matrix.trace() < 3:
            yield Rotation.from_matrix(matrix)


def test_each_relabelling_of_the_body_fails_and_so_does_each_that_tips_the_world(race):
    for turn in turns():
        body = check(race, lambda p, q, turn=turn: (p, (Rotation(q) * turn).as_quat()))
        assert "body rate about" in body.details[0]
        if turn.apply([0, 0, 1])[2] < 0.5:
            world = check(race, lambda p, q, t=turn: (t.apply(p), (t * Rotation(q)).as_quat()))
            assert "must be along z" in world.details[0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda p, q: (1000 * p, q), "positions must be in metres"),
        (lambda p, q: (100 * p, q), "positions must be in metres"),
        (lambda p, q: (p * (1, -1, 1), q), "acceleration along world y is the IMU's -"),
        (lambda p, q: (p, np.roll(q, 1)), "body rate about"),
        (lambda p, q: (p, q * (1, 1, 1, -1)), "body rate about"),
        (lambda p, q: (p, 0 * q), "0% of the control steps had a valid pose"),
    ],
    ids=["mm", "cm", "y", "w first", "inverse", "zero"],
)
def test_a_failure_names_its_reason(race, change, reason):
    assert reason in check(race, change).details[0]


def test_a_drone_that_hardly_moves_proves_nothing(race):
    class Level(Carried):
        TWIST = Carried.TWIST * (0, 1, 1)

    result = check(race, drone=Level(standing_drone(race, 0), 0))
    assert "too little body rate about x" in result.details[0]


def test_the_command_rehearses_a_check(capsys):
    assert main(["fly", "race", "--check", "--seconds", "5"]) == 0
    assert "Outcome: passed" in capsys.readouterr().out
    assert main(["fly", "race", "--check", "--seconds", "0.5"]) == 1
