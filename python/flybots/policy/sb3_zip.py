"""Moves networks between `MLPPolicy` and stable-baselines3, and reads its `.zip` files.

`PPO.load` unpickles, and so runs whatever a file holds. This reads tensors and plain data only.
"""

import base64
import functools
import io
import json
import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flybots._support.checks import import_extra
from flybots.policy.layers import absorb_scaling, layers_of
from flybots.policy.pickles import floats, read_pickle
from flybots.policy.upgrades import from_version_1, stored_options
from flybots.policy.vec_normalize import input_scaling
from flybots.sim import options

ACTOR = ("mlp_extractor.policy_net", "action_net")
CRITIC = ("mlp_extractor.value_net", "value_net")
_OFF_POLICY_ACTOR = ("actor.latent_pi", "actor.mu")

_ACTORS = {
    "stable_baselines3.common.policies": ACTOR,
    "stable_baselines3.sac.policies": _OFF_POLICY_ACTOR,
    "stable_baselines3.td3.policies": _OFF_POLICY_ACTOR,
    "sb3_contrib.tqc.policies": _OFF_POLICY_ACTOR,
}
"""By the module of the policy's class."""
_ACTIVATION = re.compile(
    r"(?:functools\.partial\()?<class 'torch\.nn\.modules\.activation\.(\w+)'>"
    r"(?:, inplace=\w+)?(?:, (?:negative_slope=|alpha=)?([-+.\de]+|True|False))?"
    r"(?:, (?:inplace=)?(?:True|False))?\)?"
)
"""A class as SB3 prints it, bare or in a partial with its one number."""
_TASK = ("task", "base", "observation_parts")
_SAFE_TORCH = "2.10"


def flatten(state: Mapping[str, Any], network: tuple[str, str]) -> tuple[list[int], np.ndarray]:
    """The layer sizes and flat parameters of the actor or critic in a state dict."""
    sizes: list[int] = []
    parts = []
    for key in state:
        if key.startswith(network) and key.endswith(".weight"):
            weights = state[key].cpu().numpy().T
            sizes[-1:] = weights.shape
            parts += [weights.ravel(), state[key.replace(".weight", ".bias")].cpu().numpy()]
    return sizes, np.concatenate(parts)


def unflatten(
    parameters: np.ndarray, sizes: Sequence[int], network: tuple[str, str]
) -> dict[str, np.ndarray]:
    state: dict[str, np.ndarray] = {}
    names = [f"{network[0]}.{2 * layer}" for layer in range(len(sizes) - 2)] + [network[1]]
    for name, (weights, bias) in zip(names, layers_of(parameters, sizes), strict=True):
        state |= {f"{name}.weight": weights.T.copy(), f"{name}.bias": bias.copy()}
    return state


def torch_activation(policy: Any) -> Any:
    """An `MLPPolicy`'s, as SB3's `activation_fn`."""
    from torch import nn

    if policy.activation == "tanh":
        return nn.Tanh
    return functools.partial(nn.ELU if policy.activation == "elu" else nn.LeakyReLU, policy.leak)


def describe(policy: Any) -> dict[str, Any]:
    """What our zips carry as plain JSON. Their weights have the scaling absorbed, so that SB3
    can fly them on raw observations."""
    return {
        "version": 2,
        "input_centre": policy.input_centre.tolist(),
        "input_gain": policy.input_gain.tolist(),
        **{name: getattr(policy, name) for name in _TASK},
        "options": options.to_json(policy.options),
    }


def read_zip(archive: zipfile.ZipFile, vec_normalize: Any) -> dict[str, Any]:
    """The arguments of the `MLPPolicy` that acts as the model's deterministic `predict`."""
    state = _read_tensors(archive.read("policy.pth"))
    data = json.loads(archive.read("data"))
    settings = data.get("policy_kwargs", {})
    actor = _find_actor(data, settings)
    is_off_policy = actor == _OFF_POLICY_ACTOR
    network = _read_activation(settings.get("activation_fn"), "relu" if is_off_policy else "tanh")
    network["output"] = "tanh" if is_off_policy or settings.get("squash_output") else "clip"
    network |= _read_bounds(_unpickled(data["action_space"]))
    if is_off_policy and data.get("use_sde") and settings.get("clip_mean", 2) > 0:
        state = _with_clipped_mean(state, settings.get("clip_mean", 2), network["activation"])

    sizes, parameters = flatten(state, actor)
    last = {name: _unpickled(data.get(name)) for name in ("_last_obs", "_last_original_obs")}
    scaling = input_scaling(vec_normalize, sizes[0], data | last)
    training = {} if is_off_policy else _read_training(state, sizes)
    ours = data.get("flybots")
    if ours and not scaling:
        centre, gain = np.array(ours["input_centre"]), np.array(ours["input_gain"])
        scaling = {"input_centre": centre, "input_gain": gain}
        restore = functools.partial(absorb_scaling, centre=-centre * gain, gain=1 / gain)
        parameters = restore(parameters, sizes)
        training["critic"] = restore(training["critic"], [*sizes[:-1], 1])
    shape = {"observation_size": sizes[0], "action_size": sizes[-1], "hidden_sizes": sizes[1:-1]}
    arrays = {"parameters": parameters, "training": training}
    return shape | network | scaling | arrays | claims(data)


def claims(model: Mapping[str, Any]) -> dict[str, Any]:
    """What one of our zips says it was trained on, from a model's attributes.

    We write it with no updates counted, and SB3 carries our words along through any further
    training, on whatever vehicle.
    """
    ours = model.get("flybots")
    if not ours or model["_n_updates"]:
        return {}
    if ours["version"] == 1:
        ours = from_version_1(ours)
    task = {name: ours[name] for name in _TASK}
    return task | {"options": stored_options(ours)}


def _read_tensors(content: bytes) -> dict[str, Any]:
    torch = import_extra("torch", "sb3", "reading a stable-baselines3 zip")
    if torch.__version__ < _SAFE_TORCH:  # torch compares it as a version
        raise ImportError(
            f"reading a zip needs torch {_SAFE_TORCH} or newer; in {torch.__version__} a file can "
            'run code. In your clone of flybots, run: pip install ".[sb3]"'
        )
    try:
        return dict(torch.load(io.BytesIO(content), "cpu", weights_only=True))
    except pickle.UnpicklingError as error:
        raise ValueError("its weights hold more than tensors, which is not safe to load") from error


def _unpickled(entry: Mapping[str, Any] | None) -> Any:
    return entry and read_pickle(base64.b64decode(entry[":serialized:"]))


def _find_actor(data: Mapping[str, Any], settings: Mapping[str, Any]) -> tuple[str, str]:
    module = data["policy_class"].get("__module__")
    space = _unpickled(data["observation_space"])
    extractor = settings.get("features_extractor_class", "FlattenExtractor")
    if module not in _ACTORS or space.name != "Box" or "FlattenExtractor" not in extractor:
        raise ValueError(
            f"its policy is from {module}, and only the MlpPolicy of PPO, A2C, TRPO, SAC, TQC, TD3 "
            "or DDPG can be read, with flat observations and no feature extractor. Any model "
            "that you load yourself flies in flybots.evaluate and flybots.rollout"
        )
    return _ACTORS[module]


def _read_activation(printed: str | None, default: str) -> dict[str, Any]:
    if printed is None:
        return {"activation": default}
    match = _ACTIVATION.fullmatch(printed)
    name, number = match.groups() if match else (None, None)
    if name in ("Tanh", "ReLU"):
        return {"activation": name.lower()}
    if name == "LeakyReLU":
        return {"activation": "leaky_relu", "negative_slope": float(number or 0.01)}
    if name == "ELU":
        return {"activation": "elu", "elu_alpha": float(number or 1)}
    raise ValueError(
        f"its activation, {printed}, is not one that flybots has: torch.nn.Tanh, ReLU, LeakyReLU "
        "or ELU, bare or in a functools.partial"
    )


def _read_bounds(space: Any) -> dict[str, np.ndarray]:
    if space.name != "Box":
        raise ValueError(f"its actions are {space.name}, and a drone's are continuous")
    return {f"output_{side}": floats(space.state[side]) for side in ("low", "high")}


def _read_training(state: Mapping[str, Any], sizes: Sequence[int]) -> dict[str, np.ndarray]:
    """What our PPO can train on with: a critic shaped like the actor, and noise without gSDE."""
    training = {"log_std": state["log_std"].numpy()} if state["log_std"].ndim == 1 else {}
    critic_sizes, critic = flatten(state, CRITIC)
    return training | ({"critic": critic} if critic_sizes[:-1] == sizes[:-1] else {})


def _with_clipped_mean(state: Mapping[str, Any], limit: float, activation: str) -> dict[str, Any]:
    """Under gSDE, SAC clips its mean. That is one more layer: relu(x + l) - relu(x - l) - l."""
    import torch

    if activation != "relu":
        raise ValueError("SAC with gSDE can be read only with ReLU, or with clip_mean=0")
    weights, bias = state["actor.mu.0.weight"], state["actor.mu.0.bias"]
    identity = torch.eye(len(bias))
    return {
        **state,
        "actor.mu.0.weight": torch.cat([weights, weights]),
        "actor.mu.0.bias": torch.cat([bias + limit, bias - limit]),
        "actor.mu.2.weight": torch.cat([identity, -identity], dim=1),
        "actor.mu.2.bias": torch.full_like(bias, -limit),
    }
