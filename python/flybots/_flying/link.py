"""What the flight loop needs from a flight controller."""

from typing import NamedTuple, Protocol

import numpy as np


class Telemetry(NamedTuple):
    """One report from the flight controller."""

    is_armed: bool
    has_control: bool
    """Whether the firmware obeys this link, and not the pilot's radio or its own failsafe."""
    gyro: np.ndarray
    """Body rates in rad/s, about forward, left and up."""
    motors: np.ndarray
    """The four motor commands, from 0 to 1."""
    rotor_speeds: np.ndarray | None = None
    """In rad/s, if the drone measures them."""
    round_trip: float = 0.0
    """The time in s from sending a command to reading a report that was made as it arrived."""
    blockers: str = ""
    """Why the firmware will not arm or obey, in its own words."""


class Link(Protocol):
    """No method waits. Each control step calls `receive`, and then `send` or `idle`."""

    def receive(self) -> Telemetry | None:
        """The newest report, if any has come since the last call."""

    def send(self, command: np.ndarray) -> None:
        """Flies a command, in the units of the simulator's action channels."""

    def idle(self, arm: bool) -> None:
        """Asks for no thrust, and to be armed or disarmed."""

    def close(self) -> None: ...


def refuse_settings(firmware: str, faults: list[str]) -> None:
    if faults:
        raise ValueError(f"{firmware} is not set up as the policy needs:\n  " + "\n  ".join(faults))
