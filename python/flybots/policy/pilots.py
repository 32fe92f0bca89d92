"""Turns anything that users give as a policy into something that flies."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from flybots.checks import unknown
from flybots.files import StrPath, shipped
from flybots.policy.mlp import MLPPolicy

Pilot = MLPPolicy | Literal["cascaded"] | Callable[[np.ndarray], np.ndarray]
PolicyLike = Pilot | StrPath


def pretrained(name: str) -> MLPPolicy:
    """A policy that comes with flybots. `flybots list` names them."""
    policies = shipped("policies")
    if name not in policies:
        raise unknown("shipped policy", name, policies)
    return MLPPolicy.load(policies[name])


def as_pilot(policy: Any) -> Pilot:
    if isinstance(policy, str | os.PathLike):
        if policy == "cascaded":
            return "cascaded"
        if policy in shipped("policies") and not Path(policy).is_file():
            return pretrained(str(policy))
        if not (Path(policy).suffix or Path(policy).exists()):
            raise unknown(
                "policy", str(policy), [*shipped("policies"), "cascaded", "a file's path"]
            )
        return MLPPolicy.load(policy)
    if hasattr(policy, "predict"):  # a model of stable-baselines3
        return lambda observation: policy.predict(observation, deterministic=True)[0]
    act: Pilot = policy if isinstance(policy, MLPPolicy) else getattr(policy, "act", policy)
    if not callable(act):
        raise ValueError(
            f"policy must be an MLPPolicy, a file, 'cascaded' or a function; got {policy!r}"
        )
    return act
