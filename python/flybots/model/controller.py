"""A vehicle's flight controller, and the user's tune of it."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Self

from flybots._core_baseline import CONTROLLERS, read_tune
from flybots._support.checks import SWITCHES, check_keys, number, unknown


@dataclasses.dataclass(frozen=True)
class Controller:
    """A controller's name, and the settings that differ from its firmware's defaults."""

    name: str
    tune: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)
    """Under the firmware's own names, such as `p_roll` or `pid_rate.roll_kp`."""

    def __post_init__(self) -> None:
        if self.name not in CONTROLLERS:
            raise unknown("controller", self.name, CONTROLLERS)
        tune = {key: _setting(key, value) for key, value in _flattened(self.tune)}
        # One firmware has both of the Crazyflie's controllers, and so both of their keys.
        family = [name for name in CONTROLLERS if name.startswith(self.name.split("-")[0])]
        known = [key for name in family for key in read_tune(name, tune)]
        if tune and not known:
            raise ValueError(f"the controller {self.name} has no settings; got {', '.join(tune)}")
        check_keys(f"{self.name} setting", tune, dict.fromkeys(known))
        vars(self).update(tune=tune)

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        """A `[controller]` table: `name`, and beside it the settings."""
        if "name" not in table:
            raise ValueError(f"[controller] needs a name. Choose from: {', '.join(CONTROLLERS)}")
        return cls(table["name"], {key: value for key, value in table.items() if key != "name"})

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **self.tune}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads `pid_rate.roll_kp` as a table within the table."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _setting(key: str, value: object) -> float:
    word = str(value).lower()
    return float(SWITCHES[word]) if word in SWITCHES else number(key, value)
