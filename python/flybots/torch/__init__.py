"""The simulator under autograd. Importing this loads torch."""

# ruff: noqa: E402
from flybots._support.checks import import_extra

import_extra("torch", "torch", "flybots.torch")

from flybots.torch.env import Env
from flybots.torch.physics import Dynamics

__all__ = ["Dynamics", "Env"]
