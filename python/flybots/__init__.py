"""Teach a quadrotor to hover, follow a path and race through gates, in seconds on a CPU."""

import importlib
import os
import sys
from typing import TYPE_CHECKING

# NumPy's OpenBLAS reads this as it loads: an idle thread sleeps after 2^20 cycles. By default each
# core spins for a tenth of a second, at the start and after every product.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

from flybots import backends
from flybots.envs.registration import make, register, register_built_in_tasks
from flybots.episodes import seats
from flybots.episodes.evaluation import evaluate
from flybots.episodes.recorder import record
from flybots.episodes.rollout import rollout
from flybots.episodes.trajectory import Trajectory
from flybots.learn.settings import TrainConfig
from flybots.learn.training.trainer import TrainResult, train
from flybots.model import camera as camera  # for `flybots.camera.LABELS`
from flybots.model.camera import Camera
from flybots.model.controller import Controller
from flybots.model.path import FlightPath
from flybots.model.residuals import Residuals
from flybots.model.vehicle import Battery, Vehicle
from flybots.planning.time_optimal import NotConvergedError, Optimum, optimum
from flybots.policy.closed_loop import Command, Pilot
from flybots.policy.deployment import race_observation
from flybots.policy.mlp import MLPPolicy
from flybots.policy.pilots import pretrained
from flybots.sim.task import Draws, Drones, Task
from flybots.sim.vecsim import VecSim
from flybots.track import Gate, Obstacle, Track

if TYPE_CHECKING:
    from flybots._flying.session import FlightResult, fly

__version__ = "0.2.0"
__all__ = [
    "Battery",
    "Camera",
    "Command",
    "Controller",
    "Draws",
    "Drones",
    "FlightPath",
    "FlightResult",
    "Gate",
    "MLPPolicy",
    "NotConvergedError",
    "Obstacle",
    "Optimum",
    "Pilot",
    "Residuals",
    "Task",
    "Track",
    "TrainConfig",
    "TrainResult",
    "Trajectory",
    "VecSim",
    "Vehicle",
    "backends",
    "evaluate",
    "fly",
    "make",
    "optimum",
    "pretrained",
    "race_observation",
    "record",
    "register",
    "rollout",
    "train",
]

register_built_in_tasks()

sys.modules["flybots.seats"] = seats  # the manual's path
for _pickled_as in ("flybots.trajectory", "flybots.envs.trajectory"):  # in earlier releases
    sys.modules[_pickled_as] = sys.modules[Trajectory.__module__]


def __getattr__(name: str) -> object:
    """These are slow to load, so each waits until it is asked for."""
    if name in ("FlightResult", "fly"):
        return getattr(importlib.import_module("flybots._flying.session"), name)
    if name in ("export", "fit", "pettingzoo", "render", "sb3", "torch", "viewer"):
        return importlib.import_module(f"flybots.{name}")
    raise AttributeError(f"module 'flybots' has no attribute {name!r}")
