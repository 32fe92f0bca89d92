"""Bayesian linear regression on Fourier features, for flights that differ from one another.

In units of its amplitude, an output on flight f is features . (w + w_f) + noise. The weights w
are the same on every flight and w_f are the flight's own; their variances sum to 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Evidence(NamedTuple):
    cost: float
    """The negative log marginal likelihood, less a constant. Its gradients follow."""
    grad_features: np.ndarray
    grad_targets: np.ndarray
    grad_shared: float
    grad_noise: float
    mean: np.ndarray
    """With `covariance`, the posterior over w: features x outputs."""
    covariance: np.ndarray
    precision_shares: np.ndarray
    """With `information_shares`, what each flight adds to that posterior in its natural form."""
    information_shares: np.ndarray

    def means_without_each_flight(self) -> np.ndarray:
        precision = np.linalg.inv(self.covariance) - self.precision_shares
        information = self.information_shares.sum(axis=0) - self.information_shares
        return np.linalg.solve(precision, information)


def marginal_likelihood(
    features: np.ndarray,
    flights: Sequence[slice],
    grams: np.ndarray,
    targets: np.ndarray,
    shared: float,
    noise: float,
) -> Evidence:
    """Takes time linear in the samples and in the flights.

    Args:
        flights: Each flight's rows of `features` and `targets`.
        grams: Each flight's features.T @ features.
        shared, noise: The variances of w and of the noise.
    """
    (samples, size), outputs = features.shape, targets.shape[1]
    own = 1 - shared
    identity = np.eye(size)

    # Given w, a flight's weights w + w_f have covariance `spread` and mean `pull + follow @ w`.
    precision = grams / noise + identity / own
    spread = np.linalg.inv(precision)
    pull = spread @ np.stack([features[f].T @ targets[f] for f in flights]) / noise
    follow = spread / own
    precision_shares, information_shares = (identity - follow) / own, pull / own
    shared_precision = identity / shared + precision_shares.sum(axis=0)
    covariance = np.linalg.inv(shared_precision)
    mean = covariance @ information_shares.sum(axis=0)
    weights = pull + follow @ mean
    followed = follow @ covariance
    weight_covariance = spread + followed @ follow

    errors = targets - np.concatenate(
        [features[f] @ w for f, w in zip(flights, weights, strict=True)]
    )
    misfit, own_size, shared_size = (np.square(x).sum() for x in (errors, weights - mean, mean))
    log_volume = (
        samples * np.log(noise)
        + size * (len(flights) * np.log(own) + np.log(shared))
        + _log_determinant(precision)
        + _log_determinant(shared_precision)
    )
    cost = (misfit / noise + own_size / own + shared_size / shared + outputs * log_volume) / 2

    # By Fisher's identity, each derivative is the posterior's mean of that with known weights.
    def grad_variance(variance: float, count: int, squares: float, trace: float) -> float:
        return float(outputs * count - (squares + outputs * trace) / variance) / (2 * variance)

    shared_trace = np.trace(covariance)
    own_trace = np.einsum("fii", weight_covariance - 2 * followed + covariance).sum()
    grad_features = [
        outputs * features[f] @ weight_covariance[i] - errors[f] @ weights[i].T
        for i, f in enumerate(flights)
    ]
    return Evidence(
        cost,
        np.concatenate(grad_features) / noise,
        errors / noise,
        grad_variance(shared, size, shared_size, shared_trace)
        - grad_variance(own, size * len(flights), own_size, own_trace),
        grad_variance(noise, samples, misfit, (grams * weight_covariance).sum()),
        mean,
        covariance,
        precision_shares,
        information_shares,
    )


def _log_determinant(matrices: np.ndarray) -> float:
    return float(2 * np.log(np.linalg.cholesky(matrices).diagonal(0, -2, -1)).sum())
