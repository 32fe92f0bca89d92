"""95% confidence intervals, over the episodes of one policy and over training seeds."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

SUFFIX = "_interval"
_QUANTILE = 0.975
_Z = statistics.NormalDist().inv_cdf(_QUANTILE)


def is_share(key: str) -> bool:
    """Whether this metric is a percentage of episodes. The gate is in view in some of the steps."""
    return key.startswith("pct_") and not key.endswith(SUFFIX) and key != "pct_gate_in_view"


def wilson(percent: float, samples: int) -> list[float]:
    """Wilson's score interval, in percent."""
    share, weight = percent / 100, _Z**2 / samples
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    low = 0.0 if share == 0 else 100 * (centre - half)  # the ends are exact despite rounding
    high = 100.0 if share == 1 else 100 * (centre + half)
    return [low, high]


def student(mean: float, std: float, samples: int) -> list[float]:
    """Student's interval for a mean. `std` is the sample standard deviation."""
    from scipy.special import stdtrit  # slow to load

    half = float(stdtrit(samples - 1, _QUANTILE)) * std / math.sqrt(samples)
    return [mean - half, mean + half]


def return_interval(report: Mapping[str, Any]) -> list[float] | None:
    """Of `mean_return`. One episode has none."""
    if (count := report["episodes"]) < 2:
        return None
    std = report["std_return"] * math.sqrt(count / (count - 1))
    return student(report["mean_return"], std, count)


def with_intervals(report: Mapping[str, Any]) -> dict[str, Any]:
    """The report, with each share followed by its interval.

    `episodes` counts worlds. The drones of a world may fail together, and a world's share varies
    most when they always do. So one sample for each world is safe for any correlation.
    """
    result = {}
    for key, value in report.items():
        result[key] = value
        if is_share(key):
            result[key + SUFFIX] = wilson(value, report["episodes"])
    return result


def over_seeds(key: str, values: Sequence[float], episodes: int) -> list[float] | None:
    """Student's interval for the mean of a metric, with one value from each training seed.

    Seeds that all score 100% have no spread, which would claim certainty. So a share's interval
    also covers Wilson's for all the episodes together.
    """
    if (count := len(values)) < 2:
        return None
    mean = statistics.fmean(values)
    ends = student(mean, statistics.stdev(values), count)
    if not is_share(key):
        return ends
    ends += wilson(mean, count * episodes)
    return [max(min(ends), 0.0), min(max(ends), 100.0)]
