"""What the flight loop needs from a flight controller."""

from typing import NamedTuple, Protocol

import numpy as np

from flybots._flying.pose_sources import Pose


class Telemetry(NamedTuple):
    """One report from the flight controller. Vectors are along forward, left and up."""

    is_armed: bool
    has_control: bool
    """Whether the firmware obeys this link, and not the pilot's radio or its own failsafe."""
    gyro: np.ndarray
    """In rad/s."""
    accelerometer: np.ndarray
    """Specific force, in a unit of the firmware's own."""
    motors: np.ndarray
    """The four motor commands, from 0 to 1."""
    rotor_speeds: np.ndarray | None = None
    """In rad/s, if the drone measures them."""
    round_trip: float = 0.0
    """The time in s from sending a command to reading a report that was made as it arrived."""
    blockers: str = ""
    """Why the firmware will not arm or obey, in its own words."""


class Link(Protocol):
    """No method waits. Each control step calls `receive`, and then `send` or `idle`.

    `pose` is that step's measurement, if it has a good one, for the firmware's own estimator.
    """

    def receive(self) -> Telemetry | None:
        """The newest report, if any has come since the last call."""

    def send(self, command: np.ndarray, pose: Pose | None) -> None:
        """Flies a command, in the units of the simulator's action channels."""

    def idle(self, arm: bool, pose: Pose | None) -> None:
        """Asks for no thrust, and to be armed or disarmed."""

    def close(self) -> None: ...


def refuse_settings(firmware: str, faults: list[str]) -> None:
    if faults:
        raise ValueError(f"{firmware} is not set up as the policy needs:\n  " + "\n  ".join(faults))
