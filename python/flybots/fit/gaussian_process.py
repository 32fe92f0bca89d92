"""Fits Gaussian processes to flights, and predicts what the core will draw from them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from flybots import backends
from flybots.fit.evidence import Evidence, marginal_likelihood
from flybots.model.residuals import FEATURE_COUNT, FREQUENCY_COUNT, Posterior, Process

SAMPLE_SPACING = 0.15
"""Seconds. Closer samples mostly repeat each other's errors, and would count as new evidence."""

_LEAST_AMPLITUDE = 1e-6  # a simulated log may have no error at all
_DITHER = 0.003
"""Simulated logs have next to no noise, which makes the likelihood ill-conditioned. So
every target gets noise of this share of its size."""
_LEAST_NOISE = 1e-7
_SEARCH = {"maxcor": 50, "ftol": 1e-7, "maxiter": 300}


class Samples(NamedTuple):
    """One flight's, with a row for each."""

    inputs: np.ndarray
    regime: np.ndarray
    """Speed, angular rate and tilt, which the amplitudes grow with."""
    targets: np.ndarray
    """n x functions x 3."""
    step: float


class Prediction(NamedTuple):
    """Over episodes, each n x functions x 3."""

    mean: np.ndarray
    std: np.ndarray


def frequencies(inputs: int) -> np.ndarray:
    """The prior's, and for a fourth input a column that is uncorrelated with them."""
    table: np.ndarray = np.round(backends.load().FREQUENCIES, 3)
    if inputs == 3:
        return table
    column = np.roll(table[:, 0], 7)
    column -= table @ np.linalg.lstsq(table, column)[0]
    return np.column_stack([table, np.round(column / np.sqrt(np.mean(column**2)), 3)])


def prior_std(part: str, regime: np.ndarray) -> np.ndarray:
    """Of one of the core's residuals, at each speed, angular rate and tilt."""
    return np.asarray(_with_ones(regime) @ backends.load().RESIDUAL_PRIORS[part])


def fourier_features(scaled_inputs: np.ndarray, table: np.ndarray) -> np.ndarray:
    phases = scaled_inputs @ table.T
    return np.asarray(np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(FREQUENCY_COUNT))


def fit_process(
    flights: Sequence[Samples], least_widths: Sequence[float], least_scale: float = 0.0
) -> Process:
    """Chooses length scales, amplitudes and variances by the marginal likelihood.

    Args:
        least_widths: An input that varies by less counts as varying this much.
        least_scale: The shortest length scale, as a share of how much its input varies.
    """
    from scipy.optimize import minimize

    low = np.min([flight.inputs.min(axis=0) for flight in flights], axis=0)
    high = np.max([flight.inputs.max(axis=0) for flight in flights], axis=0)
    padding = np.maximum(least_widths - (high - low), 0) / 2
    low, high = low - padding, high + padding

    model = Likelihood(flights, high - low, least_scale)
    # The matrices are small, and threads that wait for a busy core make it many times slower.
    with threadpool_limits(1):
        found = minimize(model.objective, model.start, jac=True, method="L-BFGS-B", options=_SEARCH)
        best = model.cross_validate_sharing(found.x)
    length_scales, amplitudes, shared, noise = model.unpack(best)
    functions = map(_posterior, model.evidence(best)[1], amplitudes, shared, noise)
    box = _rounded(low), _rounded(high)
    return Process(*box, _rounded(length_scales), _rounded(model.table), tuple(functions))


def predict(
    process: Process, inputs: np.ndarray, regime: np.ndarray, prior: np.ndarray
) -> Prediction:
    """`prior` is the prior's standard deviation at each sample. It holds outside the data."""
    low, high = np.array(process.low), np.array(process.high)
    outside = np.maximum(np.maximum(low - inputs, inputs - high), 0) / ((high - low) / 2)
    trust = 1 - np.minimum(np.square(outside).sum(axis=1), 1)[:, None, None]
    features = fourier_features(inputs / process.length_scales, np.array(process.frequencies))
    means, stds = [], []
    for function in process.functions:
        amplitude = _with_ones(regime) @ np.transpose(function.amplitudes)
        means.append(amplitude * (features @ np.transpose(function.mean)))
        stds.append(amplitude * np.linalg.norm(features @ function.cholesky(), axis=1)[:, None])
    variance = np.square(trust * np.stack(stds, axis=1)) + (1 - trust**2) * prior**2
    return Prediction(trust * np.stack(means, axis=1), np.sqrt(variance))


class Likelihood:
    """The cost of the parameters: the logs of the length scales and of the amplitudes'
    coefficients, then each function's logit of the shared variance and log of the noise's."""

    def __init__(self, flights: Sequence[Samples], widths: np.ndarray, least_scale: float) -> None:
        rows = [slice(None, None, max(1, round(SAMPLE_SPACING / f.step))) for f in flights]
        inputs, regime, targets = (
            [getattr(flight, name)[kept] for flight, kept in zip(flights, rows, strict=True)]
            for name in ("inputs", "regime", "targets")
        )
        edges = itertools.accumulate(map(len, inputs), initial=0)
        self.flights = list(itertools.starmap(slice, itertools.pairwise(edges)))
        self.inputs, self.targets = np.concatenate(inputs), np.concatenate(targets)
        self.targets *= np.random.default_rng(0).normal(1, _DITHER, self.targets.shape)
        self.regime = _with_ones(np.concatenate(regime))
        self.table = frequencies(len(widths))
        self._shortest = least_scale * widths

        # The start is also the centre of a weak prior, which decides what the data does not.
        sizes = np.sqrt(np.mean(self.targets**2, axis=0)) + _LEAST_AMPLITUDE
        amplitudes = sizes[..., None] / (4 * np.maximum(self.regime.mean(axis=0), 0.1))
        self.functions = self.targets.shape[1]
        variances = np.zeros(2 * self.functions)
        self.start = np.concatenate([np.log(widths / 3), np.log(amplitudes).ravel(), variances])
        self._prior_std = np.repeat([1.0, 2.0, 2.0], [len(widths), amplitudes.size, len(variances)])

    def unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, ...]:
        """Length scales, amplitudes, and each function's shared and noise variance."""
        ends = np.cumsum([self.inputs.shape[1], 12 * self.functions, self.functions])
        length_scales, amplitudes, odds, noise = np.split(np.exp(parameters), ends)
        amplitudes = amplitudes.reshape(-1, 3, 4) + np.array([_LEAST_AMPLITUDE, 0, 0, 0])
        return length_scales + self._shortest, amplitudes, odds / (1 + odds), noise + _LEAST_NOISE

    def evidence(self, parameters: np.ndarray) -> tuple[np.ndarray, list[Evidence]]:
        """The features, and what each function's targets say."""
        length_scales, amplitudes, shared, noise = self.unpack(parameters)
        features = fourier_features(self.inputs / length_scales, self.table)
        grams = np.stack([features[rows].T @ features[rows] for rows in self.flights])
        units = self.targets / np.einsum("nr,for->nfo", self.regime, amplitudes)
        return features, [
            marginal_likelihood(features, self.flights, grams, units[:, i], shared[i], noise[i])
            for i in range(self.functions)
        ]

    def objective(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        length_scales, amplitudes, shared, noise = self.unpack(parameters)
        features, found = self.evidence(parameters)
        sizes = np.einsum("nr,for->nfo", self.regime, amplitudes)

        cosines, sines = np.hsplit(features, 2)
        grad_cosines, grad_sines = np.hsplit(np.sum([e.grad_features for e in found], axis=0), 2)
        grad_inputs = (grad_sines * cosines - grad_cosines * sines) @ self.table
        grad_units = np.stack([e.grad_targets for e in found], axis=1)
        grad_sizes = (1 - grad_units * self.targets / sizes) / sizes
        free_amplitudes = amplitudes - np.array([_LEAST_AMPLITUDE, 0, 0, 0])
        gradient = [
            -(grad_inputs * self.inputs).sum(axis=0)
            * (length_scales - self._shortest)
            / length_scales**2,
            (np.einsum("nfo,nr->for", grad_sizes, self.regime) * free_amplitudes).ravel(),
            np.array([e.grad_shared for e in found]) * shared * (1 - shared),
            np.array([e.grad_noise for e in found]) * (noise - _LEAST_NOISE),
        ]
        z_scores = (parameters - self.start) / self._prior_std
        cost = sum(e.cost for e in found) + np.log(sizes).sum() + z_scores @ z_scores / 2
        return float(cost), np.concatenate(gradient) + z_scores / self._prior_std

    def cross_validate_sharing(self, parameters: np.ndarray) -> np.ndarray:
        """Lowers each shared variance to where the flights best predict one another.

        The likelihood takes a pattern that one flight repeats on every lap for a law.
        """
        sizes = np.einsum("nr,for->nfo", self.regime, self.unpack(parameters)[1])
        odds = slice(-2 * self.functions, -self.functions)
        cuts = np.arange(0.0, 11.0)  # in the log of the odds
        errors = np.zeros((len(cuts), self.functions))
        for cut, error in zip(cuts, errors, strict=True):
            trial = parameters.copy()
            trial[odds] -= cut
            features, found = self.evidence(trial)
            means = np.stack([e.means_without_each_flight() for e in found], axis=2)
            for rows, mean in zip(self.flights, means, strict=True):
                predicted = sizes[rows] * np.tensordot(features[rows], mean, 1)
                error += np.square(self.targets[rows] - predicted).sum(axis=(0, 2))
        chosen = parameters.copy()
        chosen[odds] -= cuts[errors.argmin(axis=0)]
        return chosen


def _posterior(found: Evidence, amplitudes: np.ndarray, shared: float, noise: float) -> Posterior:
    """That of a new flight's weights. The core's models have no noise term, so the noise joins
    the flight's own variance: an episode then errs by as much as a real flight does."""
    total = 1 + noise
    covariance = (found.covariance + (1 - shared + noise) * np.eye(FEATURE_COUNT)) / total
    factor = np.linalg.cholesky(covariance)[np.tril_indices(FEATURE_COUNT)]
    mean = found.mean.T / np.sqrt(total)
    return Posterior(*map(_rounded, (amplitudes * np.sqrt(total), mean, factor.round(5))))


def _with_ones(regime: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(regime)), regime])


def _rounded(values: np.ndarray) -> Any:
    """To the seven digits that the core computes with, which halves the size of the file."""
    return np.reshape([float(f"{value:.7g}") for value in values.flat], values.shape)
