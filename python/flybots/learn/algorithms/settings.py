"""How a learner declares its settings: once, for Python, the command line and sweep files."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from flybots.checks import number, unknown, whole_number
from flybots.policy.mlp import clean_hidden_sizes
from flybots.seeds import MAX_SEED


def setting(default: Any, text: str, allowed: Any = None) -> Any:
    """`allowed` is the choices of a string, or the least and greatest of a number.

    A stored run that lacks the setting gets `default`, so a new one is off by default, and recipes
    turn it on.
    """
    metadata = {"help": text, "allowed": allowed}
    return dataclasses.field(default=default, kw_only=True, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Those of every learner. Learners share further ones by sharing a subclass."""

    optimizer: str = "ars"
    seed: int = setting(0, "random seed; it determines the whole run", (0, MAX_SEED))
    hidden_sizes: tuple[int, ...] = setting((), "widths of the hidden layers")
    keep: str = setting("best", "save the best policy, or the last", ("best", "last"))
    shaping: Mapping[str, Any] = dataclasses.field(default_factory=dict, kw_only=True)
    """Task options that hold while training, and not in evaluation."""

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.metadata:
                object.__setattr__(self, field.name, _clean(field, getattr(self, field.name)))
        if not isinstance(self.shaping, Mapping):
            raise ValueError(f"shaping must be a table of task options; got {self.shaping!r}")
        object.__setattr__(self, "shaping", dict(self.shaping))


def _clean(field: dataclasses.Field[Any], value: Any) -> Any:
    allowed = field.metadata["allowed"]
    if field.type is int:
        return whole_number(field.name, value, *allowed)
    if field.type is float:
        return number(field.name, value, *allowed)
    if field.type is str:
        if value not in allowed:
            raise unknown(field.name, value, allowed)
        return value
    if field.type is bool:
        if value not in (True, False):
            raise ValueError(f"{field.name} must be true or false; got {value!r}")
        return bool(value)
    return clean_hidden_sizes(value)
