"""Where poses come from, and the clocks that pace the flight loop."""

import contextlib
import math
import select
import socket
import threading
import time
import urllib.parse
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from flybots._support.checks import import_extra, unknown

LINE = "t x y z qx qy qz qw"
SYSTEMS = ("vicon", "optitrack", "qualisys", "vrpn", "mock")
Sample = Sequence[float]
"""The numbers of `LINE`, or the time alone while the drone is not seen."""
Source = Callable[[], Sample | None]
"""Gives the newest sample at once, or None."""


class Pose(NamedTuple):
    time: float
    """On the loop's clock, s."""
    position: np.ndarray
    quaternion: np.ndarray

    @property
    def is_valid(self) -> bool:
        return math.isfinite(self.position.sum()) and abs(math.hypot(*self.quaternion) - 1) < 0.01


def open_source(url: str, stack: contextlib.ExitStack, waits: bool) -> Source:
    """`udp://HOST:PORT` or `SYSTEM://HOST/BODY`. The stack closes it.

    Args:
        waits: Whether to give every sample in turn and wait for the next, as lockstep needs.
    """
    parts = urllib.parse.urlsplit(url)
    if parts.scheme == "udp":
        if not parts.port:
            raise ValueError(f"{url} has no port; write it as udp://:5005")
        listener = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        try:
            listener.bind((parts.hostname or "127.0.0.1", parts.port))
        except OSError as error:
            raise OSError(f"cannot listen on {url}: {error.strerror}") from error
        return (lambda: _next_datagram(listener, 30.0)) if waits else lambda: _newest(listener)
    if parts.scheme not in SYSTEMS:
        choices = ["udp://:PORT", *(f"{system}://HOST/BODY" for system in SYSTEMS)]
        raise unknown("pose source", url, choices)
    body = urllib.parse.unquote(parts.path[1:])
    if not (parts.netloc and body):
        raise ValueError(f"write {url} as {parts.scheme}://HOST/BODY, with the rigid body's name")
    library = import_extra("motioncapture", "fly", "a motion-capture system")
    try:
        settings = {"hostname": parts.netloc, **dict(urllib.parse.parse_qsl(parts.query))}
        system = library.connect(parts.scheme, settings)
    except RuntimeError as error:
        raise ConnectionError(f"cannot connect to {url}: {error}") from error
    return stack.enter_context(contextlib.closing(MotionCapture(system, body)))


def _next_datagram(listener: socket.socket, timeout: float) -> Sample | None:
    """A datagram that is not numbers gives no numbers."""
    if not select.select([listener], [], [], timeout)[0]:
        if timeout:
            raise TimeoutError(f"the simulator has sent no pose for {timeout:g} s")
        return None
    try:
        return [float(word) for word in listener.recv(1024).replace(b",", b" ").split()]
    except ValueError:
        return []


def _newest(listener: socket.socket) -> Sample | None:
    newest = None
    for _ in range(1000):  # a flood must not hold up the loop
        if (sample := _next_datagram(listener, 0)) is None:
            break
        newest = sample if len(sample) == 8 or not newest else newest
    return newest


class MotionCapture:
    """Follows one rigid body. The library waits for each frame, so it gets a thread."""

    def __init__(self, system: Any, body: str) -> None:
        self._newest: Sample | None = None
        self._is_open = True
        threading.Thread(target=self._follow, args=(system, body), daemon=True).start()

    def __call__(self) -> Sample | None:
        return self._newest

    def close(self) -> None:
        self._is_open = False

    def _follow(self, system: Any, name: str) -> None:
        while self._is_open:
            system.waitForNextFrame()
            now = time.monotonic()
            if body := system.rigidBodies.get(name):
                turn = body.rotation
                self._newest = now, *body.position, turn.x, turn.y, turn.z, turn.w


class Clock:
    """Paces the loop by the computer's clock, and puts the poses' stamps on that clock."""

    SLIP = 0.1  # s, by which a pose may be early or late against the quickest so far
    DRIFT = 1e-3  # the most by which two clocks' rates differ

    def __init__(self, source: Source, dt: float) -> None:
        self._source, self._dt = source, dt
        self._due = self._stamp = self._agreed = -math.inf
        self._offset = 0.0
        self.complaint = "no pose has come"
        """Why the last sample was no pose, for the user."""

    def wait(self) -> tuple[float, Pose | None]:
        """Returns at the next control step, with the time and any new pose."""
        time.sleep(max(self._due - time.monotonic(), 0))
        now = time.monotonic()
        self._due = (self._due if now < self._due + self._dt / 2 else now) + self._dt
        sample = self._read()
        if sample is None or len(sample) == 1:
            return now, None
        offset = now - sample[0]
        # After a whole second without poses no drone is flying, so the clocks may be set anew.
        if now > self._agreed + 1:
            self._offset = offset
        elif abs(offset - self._offset) > self.SLIP:
            self.complaint = "the poses come late, or their time stamps are not in seconds"
            return now, None
        self._offset, self._agreed = min(self._offset + self.DRIFT * self._dt, offset), now
        return now, Pose(sample[0] + self._offset, sample[1:4], sample[4:])

    def _read(self) -> np.ndarray | None:
        if (given := self._source()) is None:
            return None
        sample = np.array(given, float)
        if sample.shape not in [(1,), (8,)] or not math.isfinite(sample[0]):
            self.complaint = f"a pose must be the eight numbers `{LINE}`"
        elif sample[0] != self._stamp:
            self._stamp, self.complaint = sample[0], ""
            return sample
        else:
            self.complaint = "the poses have stopped, or their time stamps do not advance"
        return None


class Lockstep(Clock):
    """Keeps time by the stamps alone, for a simulator that waits for each command."""

    def wait(self) -> tuple[float, Pose | None]:
        pose = None
        for _ in range(100_000):
            if (sample := self._read()) is None:
                continue
            now = float(sample[0])
            pose = Pose(now, sample[1:4], sample[4:]) if len(sample) == 8 else pose
            if now > self._due - self._dt / 10:
                self._due = (self._due if now < self._due + self._dt / 2 else now) + self._dt
                return now, pose
        raise TimeoutError("the poses' time stamps do not advance")
