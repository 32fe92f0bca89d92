"""The layers in a flat array of parameters."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np


def layers_of(
    parameters: np.ndarray, sizes: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Views of each layer's inputs x outputs matrix and bias, along the last axis."""
    start = 0
    for inputs, outputs in itertools.pairwise(sizes):
        end = start + inputs * outputs
        weights = parameters[..., start:end].reshape(*parameters.shape[:-1], inputs, outputs)
        yield weights, parameters[..., end : end + outputs]
        start = end + outputs


def absorb_scaling(
    parameters: np.ndarray, sizes: Sequence[int], centre: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """Parameters that give on x what these give on (x - centre) x gain."""
    absorbed = parameters.astype(np.float64)
    weights, bias = next(layers_of(absorbed, sizes))
    weights *= gain[:, None]
    bias -= centre @ weights
    return absorbed.astype(np.float32)
