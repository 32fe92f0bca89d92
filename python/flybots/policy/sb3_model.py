"""Flies a live model of stable-baselines3, of any architecture."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.policy import sb3_zip
from flybots.policy.mlp import MLPPolicy, observation_parts
from flybots.policy.vec_normalize import NO_STATISTICS, input_scaling
from flybots.sim.dict_observations import as_dict, dict_shapes
from flybots.sim.options import task_name
from flybots.sim.vecsim import VecSim


class ModelPilot:
    """Anything with SB3's `predict`, for one flight of a batch.

    `task`, `base`, `options` and `observation_parts` are as in `MLPPolicy`. They come from the
    model's flybots env, or from our zip that it was loaded from.
    """

    def __init__(self, model: Any, vec_normalize: Any = None) -> None:
        self.model = model
        self._memory: Any = None
        self._statistics = vec_normalize
        self._scaling: dict[str, Any] | None = None
        self._source: VecSim | None = None
        known: dict[str, Any] = {}
        if hasattr(model, "get_vec_normalize_env"):  # a bare `model.policy` has no env
            if vec_normalize is None:
                self._statistics = model.get_vec_normalize_env()
            known = _claims_of_env(model) or sb3_zip.claims(vars(model))
        self.task: str | None = known.get("task")
        self.base: str | None = known.get("base")
        self.options: dict[str, Any] = known.get("options", {})
        self.observation_parts: list[tuple[str, int, str]] = known.get("observation_parts", [])

    def fly_in(self, sim: VecSim) -> None:
        """Says whose rows it will be given. A model that takes images gets them cut from those."""
        if not _takes_dict(self.model):
            return
        if not _fits(self.model, sim):
            shapes = {name: part.shape for name, part in self.model.observation_space.items()}
            raise ValueError(
                f"the model observes {shapes}, which {task_name(sim.task)} does not give with "
                "these options. Name the sensing, camera, mask_pooling and history of its training"
            )
        self._source = sim

    def __call__(self, observation: Any) -> np.ndarray:
        if self._source is not None:
            observation = as_dict(self._source, observation)
        scale = self._scaled_dict if isinstance(observation, dict) else self._scaled
        memory = {} if self._memory is None else {"state": self._memory}
        action, self._memory = self.model.predict(scale(observation), deterministic=True, **memory)
        return np.asarray(action)

    def _scaled(self, observation: np.ndarray) -> np.ndarray:
        if self._scaling is None:
            attributes = getattr(self.model, "__dict__", {})
            self._scaling = input_scaling(self._statistics, observation.shape[-1], attributes)
        if not self._scaling:
            return observation
        centre, gain, limit = self._scaling.values()
        limit = np.inf if limit is None else limit
        return np.asarray(np.clip((observation - centre) * gain, -limit, limit), np.float32)

    def _scaled_dict(self, observation: dict[str, np.ndarray]) -> Any:
        if hasattr(self._statistics, "normalize_obs"):
            return self._statistics.normalize_obs(observation)
        raw, seen = (getattr(self.model, k, None) for k in ("_last_original_obs", "_last_obs"))
        was_raw = not (raw and seen) or all(np.array_equal(raw[k], seen[k]) for k in raw)
        if self._statistics == NO_STATISTICS or (self._statistics is None and was_raw):
            return observation
        raise ValueError(
            "a model that was trained on dicts under VecNormalize needs that very object, or "
            "what VecNormalize.load returns, as vec_normalize="
        )

    def network(self) -> MLPPolicy:
        """The model as its zip would load, with what only the live one knows."""
        if not hasattr(self.model, "get_vec_normalize_env"):
            raise ValueError(f"give the whole SB3 model, not its {type(self.model).__name__}")
        saved = io.BytesIO()
        self.model.save(saved)
        with zipfile.ZipFile(saved) as archive:
            policy = MLPPolicy(**sb3_zip.read_zip(archive, self._statistics))
        policy.task, policy.options = self.task, self.options
        policy.base, policy.observation_parts = self.base, self.observation_parts
        return policy


def _claims_of_env(model: Any) -> dict[str, Any]:
    """What its env simulates, unless a wrapper has changed the actions or the observation."""
    env = model.get_env()
    if env is None or getattr(env.unwrapped, "closed", False) or not env.has_attr("sim"):
        return {}
    (sim,) = env.get_attr("sim", 0)
    if not isinstance(sim, VecSim) or not _fits(model, sim):
        return {}
    bounds: Any = [getattr(model.action_space, side, None) for side in ("low", "high")]
    if not np.array_equal(bounds, np.outer([-1, 1], np.ones(sim.action_size))):
        return {}
    # With no time limit in the simulator, a wrapper keeps the time.
    options = {k: v for k, v in sim.options.items() if v or k != "max_episode_steps"}
    task = {"task": task_name(sim.task), "base": sim.base}
    return task | {"options": options, "observation_parts": observation_parts(sim)}


def _takes_dict(model: Any) -> bool:
    return isinstance(getattr(model, "observation_space", None), Mapping)


def _fits(model: Any, sim: VecSim) -> bool:
    space = model.observation_space
    if _takes_dict(model):
        return {name: part.shape for name, part in space.items()} == dict_shapes(sim)
    return bool(space.shape == (sim.observation_size,))
