"""The policy that every learner produces."""

import copy
import itertools
import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flybots import backends
from flybots._support.checks import every, number, unknown, whole_number
from flybots._support.files import StrPath
from flybots.policy import npz
from flybots.policy.layers import layers_of
from flybots.sim.codes import ACTION_SIZE
from flybots.sim.dict_observations import as_rows
from flybots.sim.vecsim import VecSim

Act = Callable[[Any], np.ndarray]
"""From observations to actions."""

ACTIVATIONS = ("tanh", "relu", "leaky_relu", "elu")
OUTPUTS = ("tanh", "clip")
MAX_WIDTH = 4096
MAX_INPUTS = 1 << 20
"""As many as a simulator's observation can have."""
MAX_HIDDEN_LAYERS = 8


def count_parameters(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))


def initial_parameters(sizes: Sequence[int], gain: float, seed: int) -> np.ndarray:
    """Orthogonal hidden layers and a zero output layer."""
    random = np.random.default_rng(seed)
    parameters = np.zeros(count_parameters(sizes), np.float32)
    for weights, _ in list(layers_of(parameters, sizes))[:-1]:
        basis = np.linalg.qr(random.normal(size=sorted(weights.shape, reverse=True)))[0]
        weights[:] = gain * (basis if basis.shape == weights.shape else basis.T)
    return parameters


class MLPPolicy:
    """A multilayer perceptron from observations to actions; with no hidden layer, a linear map.

    The output layer starts at zero, so an untrained policy commands exactly hover.

    Args:
        activation: Of the hidden layers: "tanh", "relu", "leaky_relu" with `negative_slope`, or
            "elu" with `elu_alpha`.
        output: What keeps actions between `output_low` and `output_high`: "clip", or "tanh",
            which is stretched to them.
        input_centre, input_gain, input_limit: The network sees (observation - centre) x gain,
            clipped to +-limit.
        seed: For the hidden layers' first weights.
        task, options: What it was trained on, if known.
        base, observation_parts: The built-in task beneath, and the name, size and meaning of each
            part of the observation, so that a task in Python can be described without its class.
        training: What its learner needs to train on from here, such as PPO's critic and noise.
    """

    def __init__(
        self,
        observation_size: int,
        action_size: int,
        hidden_sizes: Sequence[int] = (),
        *,
        activation: str = "tanh",
        negative_slope: float = 0.2,
        elu_alpha: float = 1.0,
        output: str = "tanh",
        output_low: ArrayLike = -1.0,
        output_high: ArrayLike = 1.0,
        input_centre: ArrayLike = 0.0,
        input_gain: ArrayLike = 1.0,
        input_limit: float | None = None,
        parameters: ArrayLike | None = None,
        seed: int = 0,
        task: str | None = None,
        options: Mapping[str, Any] | None = None,
        base: str | None = None,
        observation_parts: Sequence[Sequence[Any]] = (),
        training: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.observation_size = whole_number("observation_size", observation_size, 1, MAX_INPUTS)
        self.action_size = whole_number("action_size", action_size, 1, MAX_WIDTH)
        self.hidden_sizes = clean_hidden_sizes(hidden_sizes)
        if activation not in ACTIVATIONS:
            raise unknown("activation", activation, ACTIVATIONS)
        if output not in OUTPUTS:
            raise unknown("output", output, OUTPUTS)
        self.activation = activation
        self.negative_slope = number("negative_slope", negative_slope, 0, 1)
        self.elu_alpha = number("elu_alpha", elu_alpha, 0)
        self.output = output
        self.output_low = _one_or_each("output_low", output_low, self.action_size)
        self.output_high = _one_or_each("output_high", output_high, self.action_size)
        if (self.output_low > self.output_high).any():
            raise ValueError("output_low must not be above output_high")
        self.input_centre = _one_or_each("input_centre", input_centre, self.observation_size)
        self.input_gain = _one_or_each("input_gain", input_gain, self.observation_size)
        self.input_limit = None if input_limit is None else number("input_limit", input_limit, 0)
        if parameters is None:
            parameters = initial_parameters(self.sizes, self.hidden_gain, seed)
        self.parameters = parameters
        self.task = task
        self.options = dict(options or {})
        self.base = base
        self.observation_parts = [
            (str(name), whole_number("a part's size", size, 0, MAX_INPUTS), str(meaning))
            for name, size, meaning in observation_parts
        ]
        self.training = dict(training or {})

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.observation_size, *self.hidden_sizes, self.action_size)

    @property
    def hidden_gain(self) -> float:
        """The scale of first weights that keeps a signal's size through the activation."""
        return 1.0 if self.activation == "tanh" else math.sqrt(2)

    @property
    def activation_family(self) -> str:
        """`relu` and `leaky_relu` are one "rectifier", with its `leak`."""
        return self.activation if self.activation in ("tanh", "elu") else "rectifier"

    @property
    def leak(self) -> float:
        """The activation's derivative just below zero, but for tanh."""
        return {"leaky_relu": self.negative_slope, "elu": self.elu_alpha}.get(self.activation, 0.0)

    @property
    def has_own_bounds(self) -> bool:
        """Whether its actions have other bounds than the simulator's +-1."""
        return not (every(self.output_low == -1) and every(self.output_high == 1))

    @property
    def parameter_count(self) -> int:
        return count_parameters(self.sizes)

    @property
    def parameters(self) -> np.ndarray:
        """Flat float32: for each layer an inputs x outputs matrix, row-major, then the bias."""
        return self._parameters

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        self._parameters = finite_floats("parameters", values, self.parameter_count)

    def with_parameters(self, parameters: ArrayLike) -> Self:
        other = copy.copy(self)
        other.parameters = parameters
        return other

    def act(self, observation: ArrayLike | dict[str, Any]) -> np.ndarray:
        """The action for one observation, or for each row of many: the very bits of a flight
        inside the core. A policy that sees pixels also takes an env's dict."""
        if isinstance(observation, dict):
            observation = as_rows(observation, {k: size for k, size, _ in self.observation_parts})
        values = np.asarray(observation, np.float32)
        if values.shape[-1:] != (self.observation_size,):
            raise ValueError(
                f"the policy takes {self.observation_size} observations; got shape {values.shape}"
            )
        # The core's pilots have four outputs, and would turn NaN into a plausible action.
        if self.action_size != ACTION_SIZE or not values.size or not every(np.isfinite(values)):
            actions = self.forward(values, self.parameters)
            return np.asarray(actions.clip(self.output_low, self.output_high))
        rows = values.reshape(-1, self.observation_size)
        return self.in_core(len(rows))(rows).reshape(*values.shape[:-1], ACTION_SIZE)

    __call__ = act

    def predict(
        self,
        observation: ArrayLike | dict[str, Any],
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, None]:
        """`act`, as stable-baselines3's tools call it. It is always deterministic."""
        return self.act(observation), None

    def forward(self, observations: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Actions before clipping to +-1. Parameters (k, count) take observations (k, n, size)."""
        values = (observations - self.input_centre) * self.input_gain
        if self.input_limit is not None:
            values = np.clip(values, -self.input_limit, self.input_limit)
        for layer, (weights, bias) in enumerate(layers_of(parameters, self.sizes)):
            if layer > 0:
                values = self._activate(values)
            values = values @ weights + (bias if bias.ndim == 1 else bias[:, None])
        if self.output == "tanh":
            values = np.tanh(values)
        if not self.has_own_bounds:
            return np.asarray(values)
        low, high = self.output_low, self.output_high
        if self.output == "tanh":
            return np.asarray(low + 0.5 * (values + 1) * (high - low))
        return np.asarray(np.clip(values, low, high))

    def in_core(self, rows: int) -> Act:
        """`act` with no checks, for so many finite rows and for the policy as it is now."""
        arrays = self.input_centre, self.input_gain, self.output_low, self.output_high
        key = [rows, self.activation, self.negative_slope, self.elu_alpha, self.output]
        key += [self.input_limit, *[np.asarray(a).tobytes() for a in (self._parameters, *arrays)]]
        known = _IN_CORE.get(self)
        if known is None or known[0] != key:
            core, threads = backends.load(), backends.thread_count(None)
            act = core.Pilot(self.core_shape(core), self._parameters[None], rows, threads).act
            is_bounded = self.output == "tanh" or self.has_own_bounds
            known = _IN_CORE[self] = key, act if is_bounded else lambda x: act(x).clip(-1, 1)
        return known[1]

    def core_shape(self, core: Any, sizes: Sequence[int] | None = None) -> Any:
        """The network as a backend describes it, if need be with other layer sizes."""
        is_bounded = self.has_own_bounds and sizes is None
        return core.Mlp(
            sizes or self.sizes,
            self.activation_family,
            self.leak,
            self.output == "tanh",
            self.input_centre,
            self.input_gain,
            math.inf if self.input_limit is None else self.input_limit,
            self.output_low if is_bounded else [],
            self.output_high if is_bounded else [],
        )

    def save(self, path: StrPath, extra: Mapping[str, Any] | None = None) -> None:
        """Writes an `.npz` file, atomically and with no pickle.

        `extra` arrays ride along, unseen by `load`: a checkpoint is a policy file too.
        """
        npz.write_policy(vars(self) | {"parameters": self.parameters}, path, extra or {})

    @classmethod
    def load(cls, path: StrPath, vec_normalize: Any = None) -> Self:
        """Reads a policy or checkpoint of ours, an SB3 `.zip`, or a NumPy flybots policy.

        It never runs code from a file.

        Args:
            vec_normalize: For a zip trained under `VecNormalize`: that object, or the file that it
                saved. "none" says that the zip takes raw observations.
        """
        with npz.open_archive(path) as archive:
            return cls(**npz.read_policy(archive, vec_normalize))

    def __repr__(self) -> str:
        return f"MLPPolicy({self.observation_size}, {self.action_size}, {self.hidden_sizes})"

    def _activate(self, values: np.ndarray) -> np.ndarray:
        if self.activation == "tanh":
            return np.asarray(np.tanh(values))
        if self.activation == "elu":
            return np.where(values > 0, values, self.leak * np.expm1(np.minimum(values, 0)))
        return np.asarray(np.maximum(values, self.leak * values))


_IN_CORE: weakref.WeakKeyDictionary[MLPPolicy, tuple[list[Any], Act]] = weakref.WeakKeyDictionary()
"""Beside the policies and not in them, so that those can be copied and pickled."""


def _one_or_each(name: str, values: ArrayLike, count: int) -> np.ndarray:
    return finite_floats(name, np.full(count, values) if np.ndim(values) == 0 else values, count)


def observation_parts(sim: VecSim) -> list[tuple[str, int, str]]:
    return [
        (name, at.stop - at.start, sim.observation_meanings[name])
        for name, at in sim.observation_slices.items()
    ]


def clean_hidden_sizes(sizes: Any) -> tuple[int, ...]:
    if np.ndim(sizes) != 1 or len(sizes) > MAX_HIDDEN_LAYERS:
        raise ValueError(
            f"hidden_sizes must list at most {MAX_HIDDEN_LAYERS} widths, as in (64, 64); "
            f"got {sizes!r}"
        )
    return tuple(whole_number("each of hidden_sizes", size, 1, MAX_WIDTH) for size in sizes)


def finite_floats(name: str, values: ArrayLike, count: int) -> np.ndarray:
    """A float32 copy."""
    with np.errstate(over="ignore"):
        array = np.array(values, np.float32)
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},); got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array
