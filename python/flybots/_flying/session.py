"""`flybots.fly`: opens the link and the poses, and runs the loop round the state machine."""

import contextlib
import dataclasses
import gc
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flybots._flying import ground_check
from flybots._flying.betaflight import BetaflightLink
from flybots._flying.crazyflie import CONTROLLERS, CrazyflieLink
from flybots._flying.link import Link
from flybots._flying.logbook import Logbook
from flybots._flying.mission import Mission
from flybots._flying.pose_sources import Clock, Lockstep, Source, open_source
from flybots._flying.rehearsal import Carried, Rehearsal, standing_drone
from flybots._flying.supervisor import Phase, Supervisor
from flybots._flying.tracker import nominal_model
from flybots._support.checks import unknown
from flybots._support.files import StrPath, check_writable

LINKS = {"msp": ["betaflight"], "msp+tcp": ["betaflight"], "radio": list(CONTROLLERS)}
"""The controllers that each kind of link reaches."""
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


@dataclasses.dataclass
class FlightResult:
    outcome: str
    """`"landed"`, or the first cause of an abort. A check gives `"passed"` or `"failed"`."""
    details: list[str] = dataclasses.field(default_factory=list)
    """What went wrong, in order."""
    has_landed: bool = False
    """Whether it came down under control, as it can after an abort."""
    finish_time: float | None = None
    """From the policy's start to its finish, in s, if it finished."""
    gates_passed: int | None = None
    phases: dict[str, float] = dataclasses.field(default_factory=dict)
    """When each began, in s."""
    figures: dict[str, float] = dataclasses.field(default_factory=dict)
    """`longest_loop_time` in s, or what a check measured."""
    error: BaseException | None = None
    """The exception or Ctrl-C that ended it."""


class Status(NamedTuple):
    """Of one control step. Times are in s."""

    phase: str
    time: float
    position: np.ndarray
    gate: int | None
    pose_age: float
    loop_time: float
    note: str


def fly(
    policy: Any,
    link: str = "sim",
    pose: str | Source | None = None,
    **settings: Any,
) -> FlightResult:
    """Flies a policy from the floor and back to it. By default, it is a rehearsal in simulation.

    An exception or Ctrl-C in flight first lands the drone, and is then raised.

    Args:
        policy: As `Pilot` takes it.
        link: "sim", "msp://PORT", "msp+tcp://HOST:PORT" or a Crazyflie's "radio://...".
        pose: "udp://:PORT", "SYSTEM://HOST/BODY", or a function that returns at once with the
            newest `(t, x, y, z, qx, qy, qz, qw)`, or None.
        **settings: `arm=True` lets a real link spin the motors. `check=True` only checks the setup.
            `log` is a CSV file to write, `seconds` limits the policy's time, and `bounds` are the
            room's lowest and highest corner. `lockstep=True` keeps time by the poses' stamps, for
            a simulator. `seed` draws a rehearsal's drone. `watch` is called with each step's
            `Status`. Others are options of the task, such as `track`, `laps` and `goal`.
    """
    result = run_session(policy, link, pose, **settings)
    if result.error:
        raise result.error
    return result


def run_session(
    policy: Any,
    link: str = "sim",
    pose: str | Source | None = None,
    *,
    arm: bool = False,
    check: bool = False,
    log: StrPath | None = None,
    seconds: float | None = None,
    bounds: ArrayLike | None = None,
    lockstep: bool = False,
    seed: int = 0,
    watch: Callable[[Status], object] | None = None,
    **options: Any,
) -> FlightResult:
    """`fly`, which returns an error in flight and does not raise it."""
    if not isinstance(arm, bool):
        raise ValueError(f"arm must be True or False; got {arm!r}")
    if check and (arm or log):
        raise ValueError("a check spins no motor and writes no log: leave out --arm and --log")
    mission = Mission(policy, options, seconds, bounds)
    if log:
        check_writable(log)
    with contextlib.ExitStack() as stack:
        drone: Link
        if link == "sim":
            if pose is not None:
                raise ValueError("a rehearsal makes its own poses: --pose needs a real --link")
            drone = (Carried if check else Rehearsal)(standing_drone(mission, seed), seed)
            clock: Clock = Lockstep(drone.sample, mission.pilot.dt)
        else:
            _check_real(mission, link, pose, lockstep, flies=not check)
            assert pose
            source = pose if callable(pose) else open_source(pose, stack, waits=lockstep)
            clock = (Lockstep if lockstep else Clock)(source, mission.pilot.dt)
            drone = stack.enter_context(contextlib.closing(open_link(link, mission)))
        if check:
            return run_check(mission, drone, clock, seconds or ground_check.SECONDS, watch)
        return run_flight(mission, drone, clock, arm or link == "sim", log, watch)


def _check_real(mission: Mission, link: str, pose: Any, lockstep: bool, flies: bool) -> None:
    kind, controller = str(link).partition("://")[0], mission.options["controller"]
    if kind not in LINKS or "://" not in link:
        raise unknown("link", link, ["sim", "msp://PORT", "msp+tcp://HOST:PORT", "radio://..."])
    if controller not in LINKS[kind]:
        raise ValueError(
            f"the policy was trained for the controller {controller}, and {kind}:// reaches "
            f"{' or '.join(LINKS[kind])}. Train it with that --controller, and --recipe hardware"
        )
    if not (callable(pose) or isinstance(pose, str)) or not pose:
        raise ValueError("a real link needs the drone's pose: give --pose, such as udp://:5005")
    if lockstep and not (kind == "msp+tcp" or callable(pose)):
        raise ValueError("--lockstep is for a simulator: a real drone does not wait for a command")
    if mission.conditions:
        raise ValueError(f"only a rehearsal takes {', '.join(mission.conditions)}")
    if flies and mission.corridor and mission.corridor.crash_share > 0.5:
        raise ValueError(
            f"the policy crashes in {mission.corridor.crash_share:.0%} of its simulated flights on "
            "this track, so it is not flown on a real drone: train it there"
        )
    if flies and not mission.has_own_bounds:
        raise ValueError(
            "a real flight needs the bounds of its space: give --bounds X Y Z X Y Z, the lowest "
            "corner and the highest, or put `bounds` in the track's file"
        )


def open_link(url: str, mission: Mission) -> Link:
    options, tune = mission.options, nominal_model(mission.options).tune
    if url.startswith("radio:"):
        return CrazyflieLink(url, options, tune)
    return BetaflightLink(url, tune, options["control_rate"], options["vehicle"])


def run_flight(
    mission: Mission,
    link: Link,
    clock: Clock,
    may_arm: bool,
    log: StrPath | None = None,
    watch: Callable[[Status], object] | None = None,
) -> FlightResult:
    flight, errors, longest = Supervisor(mission, link, may_arm), list[BaseException](), 0.0
    with contextlib.ExitStack() as stack:
        observers: list[Callable[[], object]] = []
        if log:
            logbook = Logbook(log, mission.pilot.dt)
            stack.callback(_quietly, logbook.close, errors)
            observers.append(lambda: logbook.add(flight))
        if watch:
            observers.append(lambda: watch(_status(flight, mission, loop_time)))
        signals = stack.enter_context(_caught_signals())
        gc.freeze()  # a full collection could take several control steps
        stack.callback(gc.unfreeze)
        stack.callback(_leave_disarmed, flight, link)

        failures = 0
        while flight.phase != Phase.DONE and failures < 2:
            react = flight.stop  # the policy is not to blame for the pose source
            try:
                now, pose = clock.wait()
                react = flight.brake
                began = time.perf_counter()
                if signals:
                    flight.stop("interrupted", f"{signals[0].name} came")
                if signals.count(signal.SIGINT) > 1:
                    flight.disarm("interrupted_again", "Ctrl-C came a second time")
                flight.step(now, pose)
                longest = max(longest, loop_time := time.perf_counter() - began)
            except Exception as error:
                errors.append(error)
                failures += 1
                react = react if failures == 1 else flight.disarm
                react("exception" + "_again" * (failures > 1), f"{type(error).__name__}: {error}")
                continue
            for observer in observers.copy():  # one that fails is dropped: control is not at stake
                if not _quietly(observer, errors):
                    observers.remove(observer)
                    flight.stop("exception", f"{type(errors[-1]).__name__}: {errors[-1]}")

    faults, start = dict(flight.faults), min(flight.phases.values(), default=0)
    if "stale_pose" in faults and clock.complaint:
        faults["stale_pose"] += f": {clock.complaint}"
    if crash := isinstance(link, Rehearsal) and link.fall():
        faults.pop("disarmed", None)
        faults["crashed"] = f"the simulated drone crashed: {crash}"
    if signals:
        errors.append(
            KeyboardInterrupt() if signal.SIGINT in signals else SystemExit(128 + signals[0])
        )
    return FlightResult(
        outcome=next(iter(faults), "landed"),
        details=list(faults.values()),
        has_landed=flight.has_landed and not crash,
        finish_time=flight.finish_time,
        gates_passed=flight.gates_passed,
        phases={str(phase): time - start for phase, time in flight.phases.items()},
        figures={"longest_loop_time": longest},
        error=next(iter(errors), None),
    )


def run_check(
    mission: Mission,
    link: Link,
    clock: Clock,
    seconds: float,
    watch: Callable[[Status], object] | None = None,
) -> FlightResult:
    recording, dt = ground_check.Recording(), mission.pilot.dt
    seen, position = -math.inf, np.zeros(3)
    for step in range(math.ceil(seconds / dt)):
        now, pose = clock.wait()
        began, report = time.perf_counter(), link.receive()
        recording.add(now, pose, report)
        link.idle(False, pose if pose and pose.is_valid else None)
        if report and report.is_armed and step * dt > 0.5:
            return FlightResult("failed", ["the drone is armed: disarm it before you touch it"])
        if watch:
            seen, position = pose[:2] if pose else (seen, position)
            note = f"move and turn the drone every way, for {seconds - step * dt:.0f} s more"
            loop_time = time.perf_counter() - began
            watch(Status("check", step * dt, position, None, now - seen, loop_time, note))
    figures, faults = ground_check.judge(recording, mission.options)
    if len(recording.poses) < recording.steps / 10 and clock.complaint:
        faults.append(clock.complaint)
    return FlightResult("failed" if faults else "passed", faults, figures=figures)


def _status(flight: Supervisor, mission: Mission, loop_time: float) -> Status:
    is_waiting = flight.phase <= Phase.ARM
    return Status(
        phase=str(flight.phase),
        time=flight.now - flight.phases[Phase.CHECK],
        position=flight.tracker.position,
        gate=mission.pilot.next_gate + 1 if mission.pilot.track else None,
        pose_age=flight.now - flight.tracker.seen,
        loop_time=loop_time,
        note=flight.report.blockers if flight.report and is_waiting else ", ".join(flight.faults),
    )


def _quietly(action: Callable[[], object], errors: list[BaseException]) -> bool:
    try:
        action()
    except Exception as error:
        errors.append(error)
        return False
    return True


def _leave_disarmed(flight: Supervisor, link: Link) -> None:
    """For a loop that ended early. Betaflight disarms only after several frames that say so."""
    for _ in range(0 if flight.phase == Phase.DONE else 15):
        with contextlib.suppress(Exception):
            link.idle(False, None)
        time.sleep(0.01)


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[signal.Signals]]:
    """Lists them, so that none stops the process in flight. Repeats within 0.2 s count as one."""
    caught: list[signal.Signals] = []
    last = -math.inf

    def catch(number: int, _: object) -> None:
        nonlocal last
        if time.monotonic() > last + 0.2:
            last = time.monotonic()
            caught.append(signal.Signals(number))

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, catch))
        yield caught
