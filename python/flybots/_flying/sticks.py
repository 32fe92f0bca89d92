"""Betaflight's stick and throttle curves, inverted."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

AXES = ("roll", "pitch", "yaw")
DEFAULTS: dict[str, Any] = {
    **{f"{axis}_rc_rate": 7 for axis in AXES},
    **{f"{axis}_srate": 67 for axis in AXES},
    **{f"{axis}_expo": 0 for axis in AXES},
    **{f"{axis}_rate_limit": 1998 for axis in AXES},
    "deadband": 0,
    "yaw_deadband": 0,
    "mid_rc": 1500,
    "min_check": 1050,
    "motor_idle": 550,
}
"""The settings that shape the curves, under their names in Betaflight's CLI."""


def rate_curve(settings: Mapping[str, Any], axis: str, stick: np.ndarray) -> np.ndarray:
    """The rate in deg/s that a deflection from 0 to 1 commands, with `rates_type = ACTUAL`."""
    centre, outer, expo = (float(settings[f"{axis}_{key}"]) for key in ("rc_rate", "srate", "expo"))
    expo /= 100
    bend = stick**2 * (1 - expo + expo * stick**4)
    rate = 10 * (centre * stick + max(outer - centre, 0) * bend)
    return np.asarray(np.minimum(rate, float(settings[f"{axis}_rate_limit"])))


class Sticks:
    """Turns a thrust and body rates into the pulse widths that command them.

    Args:
        settings: Any that differ from `DEFAULTS`. Others are ignored.
        max_thrust: Of all four rotors at full throttle, in N.
    """

    def __init__(self, settings: Mapping[str, Any], max_thrust: float) -> None:
        settings = DEFAULTS | dict(settings)
        self._max_thrust = max_thrust
        self._idle = float(settings["motor_idle"]) / 10_000
        self._lowest = float(settings["min_check"])
        self.centre = int(settings["mid_rc"])
        self._curves = []
        """For each axis, rates in rad/s and their pulses' distances from the centre in µs."""
        for axis in AXES:
            deadband = int(settings["yaw_deadband" if axis == "yaw" else "deadband"])
            offsets = np.arange(deadband, 501.0)
            stick = (offsets - deadband) / (500 - deadband)
            self._curves.append((np.radians(rate_curve(settings, axis, stick)), offsets))

    def pulses(self, thrust: float, body_rates: Any) -> tuple[int, int, int, int]:
        """Roll, pitch, throttle and yaw in µs, for a thrust in N and body rates in rad/s."""
        roll, pitch, yaw = (
            round(math.copysign(np.interp(abs(rate), *curve), rate))
            for rate, curve in zip(body_rates, self._curves, strict=True)
        )
        motor = math.sqrt(min(max(thrust / self._max_thrust, 0), 1))
        throttle = max(motor - self._idle, 0) / (1 - self._idle)
        pulse = round(self._lowest + (2000 - self._lowest) * throttle)
        return self.centre + roll, self.centre + pitch, pulse, self.centre - yaw
