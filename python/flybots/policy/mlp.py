"""The policy that every learner produces."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flybots.checks import number, unknown, whole_number
from flybots.files import StrPath
from flybots.policy import npz
from flybots.policy.layers import layers_of

ACTIVATIONS = ("tanh", "relu", "leaky_relu")
OUTPUTS = ("tanh", "clip")
MAX_WIDTH = 4096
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
        activation: Of the hidden layers: "tanh", "relu" or "leaky_relu" with `negative_slope`.
        output: What keeps actions within +-1: "tanh" or "clip".
        input_centre, input_gain, input_limit: The network sees (observation - centre) x gain,
            clipped to +-limit.
        seed: For the hidden layers' first weights.
        task, options: What it was trained on, if known.
        training: What PPO needs to train on from here: the critic and the exploration noise.
    """

    def __init__(
        self,
        observation_size: int,
        action_size: int,
        hidden_sizes: Sequence[int] = (),
        *,
        activation: str = "tanh",
        negative_slope: float = 0.2,
        output: str = "tanh",
        input_centre: ArrayLike = 0.0,
        input_gain: ArrayLike = 1.0,
        input_limit: float | None = None,
        parameters: ArrayLike | None = None,
        seed: int = 0,
        task: str | None = None,
        options: Mapping[str, Any] | None = None,
        training: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.observation_size = whole_number("observation_size", observation_size, 1, MAX_WIDTH)
        self.action_size = whole_number("action_size", action_size, 1, MAX_WIDTH)
        self.hidden_sizes = clean_hidden_sizes(hidden_sizes)
        if activation not in ACTIVATIONS:
            raise unknown("activation", activation, ACTIVATIONS)
        if output not in OUTPUTS:
            raise unknown("output", output, OUTPUTS)
        self.activation = activation
        self.negative_slope = number("negative_slope", negative_slope, 0, 1)
        self.output = output
        self.input_centre = self._per_input("input_centre", input_centre)
        self.input_gain = self._per_input("input_gain", input_gain)
        self.input_limit = None if input_limit is None else number("input_limit", input_limit, 0)
        if parameters is None:
            parameters = initial_parameters(self.sizes, self.hidden_gain, seed)
        self.parameters = parameters
        self.task = task
        self.options = dict(options or {})
        self.training = dict(training or {})

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.observation_size, *self.hidden_sizes, self.action_size)

    @property
    def hidden_gain(self) -> float:
        """The scale of first weights that keeps a signal's size through the activation."""
        return 1.0 if self.activation == "tanh" else math.sqrt(2)

    @property
    def leak(self) -> float:
        return self.negative_slope if self.activation == "leaky_relu" else 0.0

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

    def act(self, observation: ArrayLike) -> np.ndarray:
        """The action for one observation, or for each row of many."""
        values = np.asarray(observation, np.float32)
        if values.shape[-1:] != (self.observation_size,):
            raise ValueError(
                f"the policy takes {self.observation_size} observations; got shape {values.shape}"
            )
        return np.asarray(np.clip(self.forward(values, self.parameters), -1, 1))

    __call__ = act

    def forward(self, observations: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Actions before clipping. Parameters (k, count) take observations (k, n, size)."""
        values = (observations - self.input_centre) * self.input_gain
        if self.input_limit is not None:
            values = np.clip(values, -self.input_limit, self.input_limit)
        for layer, (weights, bias) in enumerate(layers_of(parameters, self.sizes)):
            if layer > 0:
                is_tanh = self.activation == "tanh"
                values = np.tanh(values) if is_tanh else np.maximum(values, self.leak * values)
            values = values @ weights + (bias if bias.ndim == 1 else bias[:, None])
        return np.asarray(np.tanh(values) if self.output == "tanh" else values)

    def core_shape(self, core: Any, sizes: Sequence[int] | None = None) -> Any:
        """The network as a backend describes it, if need be with other layer sizes."""
        return core.Mlp(
            sizes or self.sizes,
            "tanh" if self.activation == "tanh" else "rectifier",
            self.leak,
            self.output == "tanh",
            self.input_centre,
            self.input_gain,
            math.inf if self.input_limit is None else self.input_limit,
            [],
            [],
        )

    def save(self, path: StrPath, extra: Mapping[str, Any] | None = None) -> None:
        """Writes an `.npz` file, atomically and with no pickle.

        `extra` arrays ride along, unseen by `load`: a checkpoint is a policy file too.
        """
        npz.write_policy(vars(self) | {"parameters": self.parameters}, path, extra or {})

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Reads a policy or checkpoint of ours, an SB3 `.zip`, or a NumPy flybots policy.

        It never runs code from the file.
        """
        with npz.open_archive(path) as archive:
            return cls(**npz.read_policy(archive))

    def __repr__(self) -> str:
        return f"MLPPolicy({self.observation_size}, {self.action_size}, {self.hidden_sizes})"

    def _per_input(self, name: str, values: ArrayLike) -> np.ndarray:
        full = np.full(self.observation_size, values) if np.ndim(values) == 0 else values
        return finite_floats(name, full, self.observation_size)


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
