"""Whether a real controller's tune can fly a vehicle at all."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots import backends
from flybots._support.checks import refuse_doubts
from flybots.model.vehicle import Vehicle

_NUDGE = 0.02  # rad/s, which saturates nothing
_SECONDS = 3
_SETTINGS = ("vehicle", "controller", "action_mode", "control_rate", "physics_steps", "gravity")


def check_stability(options: Mapping[str, Any]) -> None:
    if options["controller"] != "ideal" and not options["vehicle"].unusual:
        refuse_doubts("vehicle", _instabilities(*(options[name] for name in _SETTINGS)), False)


@functools.lru_cache(maxsize=16)  # a run resolves its options many times
def _instabilities(vehicle: Vehicle, *settings: Any) -> tuple[str, ...]:
    """Nudges a hovering drone about each axis, and sees whether that dies away."""
    options = dict(zip(_SETTINGS[1:], settings, strict=True))
    options["vehicle"] = dataclasses.replace(vehicle, battery=None)  # its sag is no instability
    engine = backends.load().Simulator("free", options, 3, 1, backends.usable_memory(), None)
    engine.reset(np.zeros(3, np.uint64), None)
    engine.set_state({"body_rates": _NUDGE * np.eye(3)}, None)
    steps = max(round(_SECONDS * options["control_rate"]), 2)
    rates = engine.unroll(np.zeros((steps, 3, 4))).states["body_rates"]
    late = np.abs(rates[steps // 2 :]).max(axis=0).diagonal()
    axes = [name for i, name in enumerate(("roll", "pitch", "yaw")) if not late[i] < _NUDGE]
    if not axes:
        return ()
    rate = options["control_rate"] * options["physics_steps"]
    if rate < 400:
        cure = f"The physics runs at only {rate:g} Hz: raise physics_steps"
    elif axes == ["yaw"] and not vehicle.rotor_inertia:
        cure = (
            "The vehicle has no rotor_inertia, whose torque steadies a real drone's yaw: give it "
            "one (about 6e-6 kg m^2 for a 5-inch propeller), or take the preset fpv"
        )
    else:
        cure = "Change the gains in the vehicle's [controller], or check its inertia and motor lag"
    return (
        f"the tune of {options['controller']} is unstable in {' and '.join(axes)} on the vehicle "
        f"{vehicle.name}: a nudge in hover grows. {cure}",
    )
