import pytest

from flybots._flying.mission import Mission


@pytest.fixture(scope="session")
def shared_race():
    return Mission("race-fpv", {})


@pytest.fixture
def race(shared_race):
    """The shipped racer for Betaflight, ready to fly one lap."""
    shared_race.pilot.reset()
    return shared_race
