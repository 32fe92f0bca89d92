"""The statistics of stable-baselines3's `VecNormalize`, as a policy's input scaling."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flybots.policy.pickles import Record, floats, read_pickle

NO_STATISTICS = "none"
"""Says that a model takes raw observations, whatever it looks like."""


def input_scaling(statistics: Any, size: int, model: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments of `MLPPolicy`; none for a model that takes raw observations.

    Args:
        statistics: A `VecNormalize`, the file that it saved, "none", or None if not given.
        model: The model's attributes.
    """
    if statistics is None:
        if not _takes_raw_observations(model):
            raise ValueError(
                "the model seems to have been trained under VecNormalize, whose statistics it does "
                "not hold. Name the file that VecNormalize.save wrote with --vec-normalize FILE "
                f"(vec_normalize= in Python), or give {NO_STATISTICS!r} if it took raw observations"
            )
        return {}
    if statistics == NO_STATISTICS:
        return {}
    is_file = isinstance(statistics, str | os.PathLike)
    try:
        return _scaling(read_pickle(Path(statistics).read_bytes()) if is_file else statistics, size)
    except OSError as error:
        raise ValueError(f"cannot read the statistics {statistics}: {error.strerror}") from error
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{statistics} is not a VecNormalize of flat observations") from error
    except ValueError as error:
        raise ValueError(f"cannot use the statistics {statistics}: {error}") from error


def refuse_statistics(statistics: Any) -> None:
    if statistics not in (None, NO_STATISTICS):
        raise ValueError("vec_normalize is only for a stable-baselines3 model or its zip")


def _scaling(normalizer: Any, size: int) -> dict[str, Any]:
    settings = _attributes(normalizer)
    if not settings["norm_obs"]:
        return {}
    moments = _attributes(settings["obs_rms"])
    mean, variance = floats(moments["mean"]), floats(moments["var"])
    if mean.shape != (size,):
        raise ValueError(f"they are of {mean.size} observations, and the model takes {size}")
    limit = float(floats(settings["clip_obs"]))
    return {
        "input_centre": mean,
        "input_gain": 1 / np.sqrt(variance + floats(settings["epsilon"])),
        "input_limit": None if limit == np.inf else limit,
    }


def _attributes(thing: Any) -> Any:
    return thing.state if isinstance(thing, Record) else vars(thing)


def _takes_raw_observations(model: Mapping[str, Any]) -> bool:
    """Under VecNormalize a model keeps a raw observation beside the last that it saw.

    So do SAC and TD3 without it, and so does a model whose rewards alone were normalised. But no
    rotation matrix is still one after normalising.
    """
    if model.get("_last_original_obs") is None:
        return True
    if model["_last_obs"] is None:  # forgotten on being given an env
        return "buffer_size" in model
    seen, raw = floats(model["_last_obs"]), floats(model["_last_original_obs"])
    if np.array_equal(seen, raw):
        return True
    for start in range(seen.shape[-1] - 8):
        matrices = seen[..., start : start + 9].reshape(-1, 3, 3)
        if np.allclose(matrices @ matrices.mT, np.eye(3), atol=1e-4):
            return True
    return False
