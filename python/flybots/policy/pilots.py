"""Turns anything that users give as a policy into something that flies."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from flybots._support.checks import unknown
from flybots._support.files import StrPath, shipped
from flybots.policy.mlp import MLPPolicy
from flybots.policy.sb3_model import ModelPilot
from flybots.policy.vec_normalize import refuse_statistics

AnyPilot = MLPPolicy | Literal["cascaded"] | Callable[[np.ndarray], np.ndarray]
PolicyLike = AnyPilot | StrPath
Trained = MLPPolicy | ModelPilot
"""The pilots that have a `task` and `options`."""


def pretrained(name: str) -> MLPPolicy:
    """A policy that comes with flybots. `flybots list` names them."""
    policies = shipped("policies")
    if name not in policies:
        raise unknown("shipped policy", name, policies)
    return MLPPolicy.load(policies[name])


def as_pilot(policy: Any, vec_normalize: Any = None) -> AnyPilot:
    """A recurrent model's pilot has a memory, so make a pilot for each flight.

    Args:
        vec_normalize: As `MLPPolicy.load` takes it. A live model's own is found without it.
    """
    is_name = isinstance(policy, str | os.PathLike)
    if is_name and policy != "cascaded":
        return MLPPolicy.load(_find_file(policy), vec_normalize)
    if hasattr(policy, "predict") and not isinstance(policy, MLPPolicy):
        return ModelPilot(policy, vec_normalize)
    refuse_statistics(vec_normalize)
    if is_name:
        return "cascaded"
    act: AnyPilot = policy if isinstance(policy, MLPPolicy) else getattr(policy, "act", policy)
    if not callable(act):
        raise ValueError(
            f"policy must be an MLPPolicy, a file, 'cascaded' or a function; got {policy!r}"
        )
    return act


def as_network(policy: Any, vec_normalize: Any = None) -> MLPPolicy:
    """For work that needs the weights, and not just the actions."""
    network = as_pilot(policy, vec_normalize)
    if isinstance(network, ModelPilot):
        network = network.network()
    if not isinstance(network, MLPPolicy):
        raise ValueError(
            f"only an MLPPolicy or an SB3 model can be exported or flown by a Pilot; got {policy!r}"
        )
    return network


def _find_file(name: StrPath) -> StrPath:
    policies = shipped("policies")
    if name in policies and not Path(name).is_file():
        return policies[str(name)]
    if not (Path(name).suffix or Path(name).exists()):
        raise unknown("policy", str(name), [*policies, "cascaded", "a file's path"])
    return name
