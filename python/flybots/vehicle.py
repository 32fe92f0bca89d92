"""A quadrotor's physical description."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from flybots.checks import check_keys, items, number, triple
from flybots.files import StrPath, load_toml

GRAVITY = 9.81
Triple = tuple[float, float, float]

_TINY = 1e-12  # float32 must be able to hold a parameter, its inverse and their products
_HUGE = 1e6


@dataclasses.dataclass(frozen=True)
class Vehicle:
    """A quadrotor, in SI units and body axes forward, left, up.

    The mixer and all controller gains are derived from these fields. `Vehicle.load("racer")`
    gives a preset, and `dataclasses.replace` a changed copy.
    """

    mass: float
    inertia: Triple
    """The principal moments, about the body axes."""
    rotor_positions: tuple[Triple, ...]
    """Four points, from the centre of mass."""
    rotor_spins: tuple[float, ...]
    """+1 is counter-clockwise from above, -1 clockwise."""
    thrust_coefficient: float
    """Thrust over rotor speed squared, N / (rad/s)^2."""
    torque_per_thrust: float
    max_rotor_speed: float
    motor_time_constant: float
    """Of the first-order lag in rotor speed; 0 is none."""
    drag: Triple
    """Force over airspeed along each body axis, N s/m."""
    radius: float
    """Of the collision sphere."""
    max_body_rates: Triple = (12.0, 12.0, 4.0)
    """What an action of 1 commands."""
    name: str = dataclasses.field(default="custom", compare=False)
    source: str = dataclasses.field(default="", compare=False, repr=False)
    """Where the numbers come from."""

    def __post_init__(self) -> None:
        clean: dict[str, object] = {
            name: number(name, getattr(self, name), _TINY, _HUGE)
            for name in ("mass", "thrust_coefficient", "torque_per_thrust", "max_rotor_speed")
        }
        for name in ("motor_time_constant", "radius"):
            clean[name] = number(name, getattr(self, name), 0, _HUGE)
        for name, least in (("inertia", _TINY), ("drag", 0), ("max_body_rates", _TINY)):
            clean[name] = triple(name, getattr(self, name), least, _HUGE)
        clean["rotor_positions"] = tuple(
            triple("each of rotor_positions", position, -_HUGE, _HUGE)
            for position in items("rotor_positions", self.rotor_positions, 4, "[x, y, z] points")
        )
        clean["rotor_spins"] = tuple(
            number("rotor_spins", spin) for spin in items("rotor_spins", self.rotor_spins, 4)
        )
        clean |= {"name": str(self.name), "source": str(self.source)}
        for name, value in clean.items():
            object.__setattr__(self, name, value)
        self._check_inertia()
        self._check_rotors()

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """Reads a preset by its name, or a TOML file whose keys are the fields."""
        return load_toml("vehicle", source, cls.from_dict)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        fields = dataclasses.fields(cls)
        required = [field.name for field in fields if field.default is dataclasses.MISSING]
        check_keys("vehicle key", values, [field.name for field in fields], required)
        return cls(**values)

    @property
    def max_thrust(self) -> float:
        """The most collective thrust that comes with no torque, N."""
        shares = np.linalg.inv(self._allocation())[:, 0]
        return float(self.thrust_coefficient * self.max_rotor_speed**2 / shares.max())

    @property
    def thrust_to_weight(self) -> float:
        return self.max_thrust / (self.mass * GRAVITY)

    def _allocation(self) -> np.ndarray:
        """Rotor thrusts to collective thrust and torques, each row scaled to about 1."""
        x, y, _ = np.array(self.rotor_positions).T
        arm = np.hypot(x, y).max() or 1.0
        return np.array([np.ones(4), y / arm, -x / arm, -np.array(self.rotor_spins)])

    def _check_inertia(self) -> None:
        if 2 * max(self.inertia) > sum(self.inertia) * (1 + 1e-9):
            raise ValueError(
                f"inertia {list(self.inertia)} is impossible: "
                "no moment of a rigid body exceeds the sum of the other two"
            )

    def _check_rotors(self) -> None:
        if any(abs(spin) != 1 for spin in self.rotor_spins):
            raise ValueError(f"rotor_spins must each be 1 or -1; got {list(self.rotor_spins)}")
        allocation = self._allocation()
        if np.linalg.cond(allocation[:3]) > 1e3:
            raise ValueError(
                "rotor_positions are degenerate: rotors in one line cannot both roll and pitch"
            )
        if abs(sum(self.rotor_spins)) == 4 or np.linalg.cond(allocation) > 1e3:
            raise ValueError(
                "rotor_spins give no control of yaw with these rotor_positions: "
                "neighbouring rotors must spin in opposite directions"
            )
        if np.linalg.inv(allocation)[:, 0].min() < 1e-3:
            raise ValueError(
                "rotor_positions and rotor_spins cannot hold the vehicle level with all four "
                "rotors pushing: positions are measured from the centre of mass, between the rotors"
            )
        if self.thrust_to_weight <= 1:
            raise ValueError(
                f"the vehicle cannot hover: thrust_coefficient and max_rotor_speed (in rad/s) lift "
                f"{self.max_thrust:.3g} N, and a mass of {self.mass:g} kg weighs "
                f"{self.mass * GRAVITY:.3g} N"
            )
