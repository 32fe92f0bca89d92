"""A quadrotor's physical description."""

import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from flybots._support.checks import (
    check_fields,
    check_keys,
    even_if_unusual,
    items,
    number,
    refuse_doubts,
    triple,
    whole_number,
)
from flybots._support.files import StrPath, load_toml, shipped
from flybots.model.controller import Controller
from flybots.model.typical import GRAVITY as GRAVITY
from flybots.model.typical import completed

Triple = tuple[float, float, float]

OPTIONAL_UNITS = {
    "rotor_drag": "N / (rad/s) / (m/s): in the rotor's plane, and along its axis",
    "translational_lift": "N / (m/s)^2",
    "quadratic_drag": "N / (m/s)^2",
    "rotor_inertia": "kg m^2",
    "motor_time_constant_down": "s",
    "rotor_radius": "m",
    "battery": "capacity in Ah",
    "body": "m: length, width, height",
    "controller": "in the firmware's own units",
}
"""The fields that are off unless they are given."""

_THREE_NUMBERS = ("mass", "diagonal", "thrust_to_weight")
_CELL_VOLTS = 3.7  # of a lithium-polymer cell, over a whole discharge
_TINY = 1e-12  # float32 must be able to hold a parameter, its inverse and their products
_HUGE = 1e6
_FROM_URDF = (
    "a vehicle is a TOML file, not a robot description. From the <inertial> of its body, write "
    "mass = ... and inertia = [ixx, iyy, izz]; from the rotors' joints, rotor_positions. The "
    "other keys are in {example}, which you can copy"
)


@dataclasses.dataclass(frozen=True)
class Battery:
    """A lithium-polymer pack, whose voltage sets the top rotor speed."""

    cells: int
    """In series: 4 for a 4S pack."""
    capacity_ah: float
    efficiency: float = 0.75
    """The rotors' shaft power over the power drawn."""

    def __post_init__(self) -> None:
        vars(self).update(
            cells=whole_number("battery.cells", self.cells, 1, 100),
            capacity_ah=number("battery.capacity_ah", self.capacity_ah, 1e-6, _HUGE),
            efficiency=number("battery.efficiency", self.efficiency, 0.01, 1),
        )


def _check_table(table: str, value: object, own: str = "") -> None:
    keys = {*Vehicle.__dataclass_fields__, *_THREE_NUMBERS} - {own}
    if isinstance(value, Mapping) and (astray := value.keys() & keys):
        raise ValueError(
            f"[{table}] holds {', '.join(sorted(astray))}: every key below that line is the "
            f"{table}'s, so move [{table}] and its keys to the end of the file"
        )


def _as_controller(value: object) -> Controller | None:
    if isinstance(value, str):
        return Controller(value)
    if isinstance(value, Mapping):
        return Controller.from_dict(value)
    if not isinstance(value, Controller | None):
        raise ValueError(f"controller must be a name, or a table with one; got {value!r}")
    return value


@functools.lru_cache(maxsize=1)  # a command loads its vehicle many times
def _report(message: str) -> None:
    logging.getLogger("flybots").warning(message)


def _as_battery(value: object) -> Battery | None:
    if isinstance(value, Mapping):
        check_fields("battery key", value, Battery)
        return Battery(**value)
    if not isinstance(value, Battery | None):
        raise ValueError(f"battery must be a table of cells and capacity_ah; got {value!r}")
    return value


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
    """Of the collision sphere. With a `body`, it serves planning and other drones."""
    max_body_rates: Triple = (12.0, 12.0, 4.0)
    """What an action of 1 commands."""
    name: str = dataclasses.field(default="custom", compare=False)
    source: str = dataclasses.field(default="", compare=False, repr=False)
    """Where the numbers come from."""
    unusual: dataclasses.InitVar[bool] = False
    """Accepts numbers that look like mistakes of unit. Kept, but not stored or compared."""
    _: dataclasses.KW_ONLY
    rotor_drag: tuple[float, float] = (0.0, 0.0)
    """Force at each hub over its rotor's speed and its airspeed: edgewise, and axial."""
    translational_lift: float = 0.0
    """Each rotor's added thrust over its edgewise airspeed squared, N / (m/s)^2."""
    quadratic_drag: Triple = (0.0, 0.0, 0.0)
    """Force over airspeed squared along each body axis, N / (m/s)^2."""
    rotor_inertia: float = 0.0
    """Of one propeller and its motor's bell, about their axis."""
    motor_time_constant_down: float | None = None
    """Of a rotor that is slowing. None is the same as `motor_time_constant`."""
    rotor_radius: float = 0.0
    """For the option `ground_effect`."""
    battery: Battery | None = None
    body: Triple | None = None
    """The sides of a box about the centre, which hits gates and obstacles in the sphere's place."""
    controller: Controller | None = None
    """The default of the option of that name, with its tune. A name or a table will do."""

    def __post_init__(self, unusual: bool) -> None:
        if np.size(np.array(self.inertia, dtype=object)) in (6, 9):
            raise ValueError(
                "inertia takes only the diagonal of the inertia matrix: write [ixx, iyy, izz], in "
                "kg m^2. The products of inertia are taken to be zero"
            )
        clean: dict[str, object] = {
            name: number(name, getattr(self, name), _TINY, _HUGE)
            for name in ("mass", "thrust_coefficient", "torque_per_thrust", "max_rotor_speed")
        }
        for name in ("motor_time_constant", "radius"):
            clean[name] = number(name, getattr(self, name), 0, _HUGE)
        clean |= self._clean_optional_fields()
        for name, least in (("inertia", _TINY), ("drag", 0), ("max_body_rates", _TINY)):
            clean[name] = triple(name, getattr(self, name), least, _HUGE)
        clean["rotor_positions"] = tuple(
            triple("each of rotor_positions", position, -_HUGE, _HUGE)
            for position in items("rotor_positions", self.rotor_positions, 4, "[x, y, z] points")
        )
        clean["rotor_spins"] = tuple(
            number("rotor_spins", spin) for spin in items("rotor_spins", self.rotor_spins, 4)
        )
        vars(self).update(clean, name=str(self.name), source=str(self.source), unusual=unusual)
        self._check_inertia()
        self._check_rotors()
        refuse_doubts("vehicle", self._doubts(), unusual)

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """Reads a preset by its name, or a TOML file whose keys are the fields."""
        if Path(source).suffix.lower() in (".urdf", ".xacro", ".sdf", ".xml"):
            raise ValueError(f"{source}: {_FROM_URDF.format(example=shipped('vehicles')['racer'])}")
        return load_toml("vehicle", source, cls._from_keys)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """A vehicle as a policy or checkpoint stores it."""
        return even_if_unusual(cls._from_keys, values)

    @classmethod
    def _from_keys(cls, values: Mapping[str, Any]) -> Self:
        _check_table("battery", values.get("battery"))  # first, as it may hold the missing keys
        _check_table("controller", values.get("controller"), own="name")
        keys = dict(values)
        if keys.get("body") is not None:
            keys.setdefault("radius", max(triple("body", keys["body"], 0.001, _HUGE)[:2]) / 2)
        if not keys.keys() & _THREE_NUMBERS[1:]:
            check_fields("vehicle key", keys, cls, also=["unusual", *_THREE_NUMBERS[1:]])
            return cls(**keys)
        check_keys(
            "vehicle key", keys, [*cls.__dataclass_fields__, *_THREE_NUMBERS], _THREE_NUMBERS
        )
        estimates = completed(keys)
        vehicle = cls(**estimates)
        lines = [f"  {k} = {np.array(v).tolist()}" for k, v in estimates.items() if k not in keys]
        _report("\n".join([f"Estimated for the vehicle {vehicle.name}:", *lines]))
        return vehicle

    def to_dict(self) -> dict[str, Any]:
        """Without the optional fields that are off, which thus change no stored run's identity."""
        values = {name: value for name, value in dataclasses.asdict(self).items() if self.has(name)}
        return values | {"controller": self.controller.to_dict()} if self.controller else values

    def has(self, field: str) -> bool:
        """False for an optional field that is off."""
        return field not in OPTIONAL_UNITS or getattr(self, field) != getattr(Vehicle, field)

    @property
    def max_thrust(self) -> float:
        """The most collective thrust that comes with no torque, N."""
        shares = np.linalg.inv(self._allocation())[:, 0]
        return float(self.thrust_coefficient * self.max_rotor_speed**2 / shares.max())

    @property
    def thrust_to_weight(self) -> float:
        return self.max_thrust / (self.mass * GRAVITY)

    @property
    def _arm(self) -> float:
        return max(math.hypot(x, y) for x, y, _ in self.rotor_positions)

    def _allocation(self) -> np.ndarray:
        """Rotor thrusts to collective thrust and torques, each row scaled to about 1."""
        x, y, _ = np.array(self.rotor_positions).T
        arm = self._arm or 1.0
        return np.array([np.ones(4), y / arm, -x / arm, -np.array(self.rotor_spins)])

    def _clean_optional_fields(self) -> dict[str, object]:
        amounts = ["translational_lift", "rotor_inertia", "rotor_radius"]
        if self.motor_time_constant_down is not None:
            amounts.append("motor_time_constant_down")
        pair = items("rotor_drag", self.rotor_drag, 2, "numbers, [edgewise, axial]")
        return {
            **{name: number(name, getattr(self, name), 0, _HUGE) for name in amounts},
            "rotor_drag": tuple(number("rotor_drag", item, 0, _HUGE) for item in pair),
            "quadratic_drag": triple("quadratic_drag", self.quadratic_drag, 0, _HUGE),
            "battery": _as_battery(self.battery),
            "body": None if self.body is None else triple("body", self.body, 0.001, _HUGE),
            "controller": _as_controller(self.controller),
        }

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
        if abs(sum(self.rotor_spins)) == 4 or np.linalg.cond(allocation) > 1e3:
            if np.linalg.cond(allocation[:3]) > 1e3:
                raise ValueError(
                    "rotor_positions are degenerate: rotors in one line cannot both roll and pitch"
                )
            raise ValueError(
                "rotor_spins give no control of yaw with these rotor_positions: "
                "neighbouring rotors must spin in opposite directions"
            )
        if np.linalg.inv(allocation)[:, 0].min() < 1e-3:
            raise ValueError(
                "rotor_positions and rotor_spins cannot hold the vehicle level with all four "
                "rotors pushing: positions are measured from the centre of mass, between the rotors"
            )

    def _doubts(self) -> Iterator[str]:
        """Each limit lies well beyond real drones, and well short of the mistake that it names."""
        arm, torque = self._arm, self.torque_per_thrust
        if arm > 3:
            yield f"rotor_positions give arms of {arm:.3g} m: they are in metres, not mm or cm"
            return  # the rest is judged by the arm
        if (lift := self.thrust_to_weight) < 0.15:  # too little even for the Moon
            yield (
                f"it cannot hover: thrust_coefficient and max_rotor_speed (in rad/s) lift "
                f"{self.max_thrust:.3g} N, and a mass of {self.mass:g} kg weighs "
                f"{self.mass * GRAVITY:.3g} N. The mass is in kg, not grams, and the coefficient "
                "in N / (rad/s)^2: multiply one per rpm^2 by 91.19"
            )
        if lift > 30:
            top = self.max_rotor_speed
            yield (
                f"it lifts {lift:,.0f} times its weight: max_rotor_speed is in "
                f"rad/s ({top:g} rpm are {top * math.tau / 60:.0f} rad/s), and "
                "thrust_coefficient in N / (rad/s)^2"
            )
        if torque < 0.002 * arm:
            yield (
                f"torque_per_thrust is {torque:g} m, which gives next to no control of yaw: it is "
                "the torque coefficient divided by the thrust coefficient, in the same units, and "
                f"near {arm / 8:.1g} m for a drone of this size"
            )
        if torque > 3 * arm:
            yield f"torque_per_thrust is {torque:g} m on arms of {arm:.3g} m: it is in m, not mm"
        usual = self.mass * arm**2 / 4
        if min(self.inertia) < usual / 100 or max(self.inertia) > usual * 40:
            yield (
                f"inertia is {list(self.inertia)}, where this mass and these arms give about "
                f"{usual:.1g}: it is in kg m^2 (1 g cm^2 is 1e-7, and 1 kg mm^2 is 1e-6)"
            )
        for name in ("motor_time_constant", "motor_time_constant_down"):
            if (lag := getattr(self, name) or 0) >= 1:
                yield f"{name} is {lag:g} s: it is in seconds, not ms"
        if self.radius > 30 * arm:
            yield f"radius is {self.radius:g} m on arms of {arm:.3g} m: it is in m, not mm or cm"
        if self.body and max(self.body) > 30 * arm:
            yield f"body is {list(self.body)} on arms of {arm:.3g} m: it is in m, not mm or cm"
        if (rate := max(self.max_body_rates)) > 40:
            yield (
                f"max_body_rates reach {rate:g}: they are in rad/s "
                f"({rate:g} degrees a second are {math.radians(rate):.3g})"
            )
        yield from self._optional_doubts()

    def _optional_doubts(self) -> Iterator[str]:
        weight = self.mass * GRAVITY
        hover_speed = math.sqrt(weight / (4 * self.thrust_coefficient))
        if (damping := 4 * hover_speed * max(self.rotor_drag)) > 10 * self.mass:
            yield (
                f"rotor_drag would brake a hovering drone in {self.mass / damping:.2g} s: it is "
                "per rotor and per rad/s of its speed, so divide a drag in N s/m by "
                f"{4 * hover_speed:.0f}"
            )
        for name, total in (
            ("translational_lift", 4 * self.translational_lift),
            ("quadratic_drag", max(self.quadratic_drag)),
        ):
            if total * 3**2 > weight:
                yield (
                    f"{name} equals the weight at only {math.sqrt(weight / total):.2g} m/s: it is "
                    "in N / (m/s)^2, so multiply a plain coefficient by 0.6 times its area in m^2"
                )
        if self.rotor_inertia > self.inertia[2] / 20:
            yield (
                f"rotor_inertia is {self.rotor_inertia:g}, and the whole drone's only "
                f"{self.inertia[2]:g}: it is one rotor's, in kg m^2 (1 g cm^2 is 1e-7)"
            )
        gap = min(itertools.starmap(math.dist, itertools.combinations(self.rotor_positions, 2)))
        if self.rotor_radius > 0.65 * gap:
            yield (
                f"rotor_radius is {self.rotor_radius:g} m, with hubs {gap:.3g} m apart: it is half "
                "the diameter, in m (0.0635 for a 5-inch propeller)"
            )
        if battery := self.battery:
            watt_hours = battery.cells * battery.capacity_ah * _CELL_VOLTS
            watts = weight * self.torque_per_thrust * hover_speed / battery.efficiency
            if watt_hours > 500 * self.mass:
                yield (
                    f"the battery holds {watt_hours:,.0f} Wh in a drone of {self.mass:g} kg: "
                    "capacity_ah is in Ah, not mAh"
                )
            if watt_hours < watts / 60:
                yield (
                    f"the battery holds {watt_hours:.2g} Wh, and hovering draws {watts:.3g} W, so "
                    "it lasts under a minute: see to cells, capacity_ah and torque_per_thrust"
                )
