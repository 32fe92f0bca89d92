"""The pose sources, and the clock that paces a real flight. That clock is played by hand here."""

import contextlib
import select
import socket
import time

import numpy as np
import pytest

from fly.faults import Model
from flybots._flying import pose_sources
from flybots._flying.pose_sources import Clock, open_source
from flybots._flying.session import run_flight

LEVEL = (1, 2, 3, 0, 0, 0, 1)


class Time:
    now = 500.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def wall(monkeypatch):
    monkeypatch.setattr(pose_sources, "time", wall := Time())
    return wall


def test_udp_listens_on_loopback_and_gives_the_newest_line(monkeypatch):
    sockets, make = [], socket.socket
    with make(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        address = free.getsockname()
    monkeypatch.setattr(socket, "socket", lambda **k: sockets.append(make(**k)) or sockets[0])
    with contextlib.ExitStack() as stack, make(type=socket.SOCK_DGRAM) as sender:
        source = open_source(f"udp://:{address[1]}", stack, waits=False)
        assert sockets[0].getsockname() == address
        assert source() is None
        for line in (b"1 0 0 0 0 0 0 1", b"2, 1, 2, 3, 0, 0, 0, 1\n", b"\xff words", b"3"):
            sender.sendto(line, address)
        select.select(sockets, [], [], 60)
        assert source() == [2, *LEVEL]


def test_motion_capture_follows_the_named_body():
    url = "mock://localhost/drone?frequency=200&rigid_bodies=drone(1,2,3,0.5,0.5,-0.5,0.5)"
    with contextlib.ExitStack() as stack:
        source = open_source(url, stack, waits=False)
        for _ in range(6000):
            if source():
                break
            time.sleep(0.01)
        assert source()[1:] == (1, 2, 3, 0.5, -0.5, 0.5, 0.5)  # the library has w first


def test_the_clock_keeps_its_rate_and_dates_each_pose(wall):
    """The poses come at 120 Hz, by a clock with another origin."""
    clock = Clock(lambda: (np.floor(120 * wall.now) / 120 - 77, *LEVEL), 0.02)
    steps = []
    for _ in range(100):
        steps.append(clock.wait())
        wall.sleep(0.007)  # the step's own work
    assert np.diff([now for now, _ in steps]) == pytest.approx(0.02)
    for now, pose in steps[10:]:
        assert pose.time == pytest.approx(np.floor(120 * now) / 120, abs=0.002)


@pytest.mark.parametrize(
    ("stamp", "complaint"),
    [
        (lambda now: (1000 * now, *LEVEL), "not in seconds"),
        (lambda now: (7, *LEVEL), "do not advance"),
        (lambda now: (now, *LEVEL[:3]), "eight numbers"),
        (lambda now: None, "no pose has come"),
    ],
)
def test_without_good_poses_nothing_is_armed(race, wall, stamp, complaint):
    drone = Model(race, 0)
    clock = Clock(lambda: drone.sample() and stamp(wall.now), race.pilot.dt)
    result = run_flight(race, drone, clock, True)
    assert result.outcome == "stale_pose" and complaint in result.details[0]
    assert "arm" not in result.phases


@pytest.mark.parametrize(("hitch", "outcome"), [(0, "landed"), (5, "missed_deadline")])
def test_a_race_by_the_computers_clock(race, wall, hitch, outcome):
    """Each step wakes up to 3 ms late, and one of them `hitch` steps later still."""
    drone, random, dt = Model(race, 0), np.random.default_rng(0), race.pilot.dt
    start, sleep, newest = wall.now - dt, wall.sleep, [None]
    wall.sleep = lambda s: sleep(
        s + random.uniform(0, 0.003) + hitch * dt * (2.4 < drone.time < 2.4 + dt)
    )

    def source():
        while drone.time + dt < wall.now - start + 1e-6:
            newest[0] = drone.sample()
        return newest[0]

    result = run_flight(race, drone, Clock(source, dt), True)
    assert (result.outcome, result.has_landed, drone.crash) == (outcome, True, "")
