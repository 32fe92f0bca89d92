"""Moves networks between `MLPPolicy` and stable-baselines3, and reads its `.zip` files.

`PPO.load` unpickles, and so runs whatever a file holds. This reads tensors and plain JSON only.
"""

import io
import json
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flybots.checks import import_extra
from flybots.policy.layers import absorb_scaling, layers_of
from flybots.sim import options

ACTOR = ("mlp_extractor.policy_net", "action_net")
CRITIC = ("mlp_extractor.value_net", "value_net")

_TORCH_ACTIVATIONS: dict[str, dict[str, Any]] = {
    "<class 'torch.nn.modules.activation.Tanh'>": {"activation": "tanh"},
    "<class 'torch.nn.modules.activation.ReLU'>": {"activation": "relu"},
    "<class 'torch.nn.modules.activation.LeakyReLU'>": {
        "activation": "leaky_relu",
        "negative_slope": 0.01,
    },
}


def _layer_names(network: tuple[str, str], hidden_layers: int) -> list[str]:
    return [f"{network[0]}.{2 * layer}" for layer in range(hidden_layers)] + [network[1]]


def flatten(state: Mapping[str, Any], network: tuple[str, str]) -> tuple[list[int], np.ndarray]:
    """The layer sizes and flat parameters of the actor or critic in a state dict."""
    hidden_layers = sum(key.startswith(network[0]) for key in state) // 2
    sizes: list[int] = []
    parts = []
    for name in _layer_names(network, hidden_layers):
        weights = state[f"{name}.weight"].cpu().numpy().T
        sizes[-1:] = weights.shape
        parts += [weights.ravel(), state[f"{name}.bias"].cpu().numpy()]
    return sizes, np.concatenate(parts)


def unflatten(
    parameters: np.ndarray, sizes: Sequence[int], network: tuple[str, str]
) -> dict[str, np.ndarray]:
    state: dict[str, np.ndarray] = {}
    names = _layer_names(network, len(sizes) - 2)
    for name, (weights, bias) in zip(names, layers_of(parameters, sizes), strict=True):
        state |= {f"{name}.weight": weights.T.copy(), f"{name}.bias": bias.copy()}
    return state


def describe(policy: Any) -> dict[str, Any]:
    """What our zips carry as plain JSON. Their weights have the scaling absorbed, so that SB3
    can fly them on raw observations."""
    return {
        "version": 1,
        "network": {"activation": policy.activation, "negative_slope": policy.negative_slope},
        "input_centre": policy.input_centre.tolist(),
        "input_gain": policy.input_gain.tolist(),
        "task": policy.task,
        "options": options.to_json(policy.options),
    }


def read_zip(archive: zipfile.ZipFile) -> dict[str, Any]:
    torch = import_extra("torch", "sb3", "reading a stable-baselines3 zip")
    data = json.loads(archive.read("data"))
    try:
        state = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError("its weights hold more than tensors, which is not safe to load") from error
    settings = data.get("policy_kwargs", {})
    _check_plain_actor_critic(data, settings, state)

    ours = data.get("flybots")
    sizes, actor = flatten(state, ACTOR)
    critic_sizes, critic = flatten(state, CRITIC)
    network = ours["network"] if ours else _read_activation(settings)
    if ours:
        centre, gain = np.array(ours["input_centre"]), np.array(ours["input_gain"])
        network |= {"input_centre": centre, "input_gain": gain}
        actor = absorb_scaling(actor, sizes, -centre * gain, 1 / gain)
        critic = absorb_scaling(critic, critic_sizes, -centre * gain, 1 / gain)
    training = {"log_std": state["log_std"].numpy()}
    if critic_sizes[:-1] == sizes[:-1]:
        training["critic"] = critic
    if ours:
        network |= {"task": ours["task"], "options": options.from_json(ours["options"])}
    shape = {"observation_size": sizes[0], "action_size": sizes[-1], "hidden_sizes": sizes[1:-1]}
    return {**shape, **network, "output": "clip", "parameters": actor, "training": training}


def _check_plain_actor_critic(
    data: Mapping[str, Any], settings: Mapping[str, Any], state: Mapping[str, Any]
) -> None:
    known = ("log_std", *ACTOR, *CRITIC)
    plain = (
        "log_std" in state
        and all(key.startswith(known) for key in state)
        and data["policy_class"].get("__module__") == "stable_baselines3.common.policies"
        and "FlattenExtractor" in settings.get("features_extractor_class", "FlattenExtractor")
        and not data.get("use_sde")
    )
    if not plain:
        raise ValueError(
            "only the MlpPolicy of PPO or A2C can be read, with continuous actions, "
            "no feature extractor and no gSDE"
        )


def _read_activation(settings: Mapping[str, Any]) -> dict[str, Any]:
    name = settings.get("activation_fn", next(iter(_TORCH_ACTIVATIONS)))
    if name not in _TORCH_ACTIVATIONS:
        raise ValueError(
            f"its activation, {name}, cannot be read without running code from the file; "
            "torch.nn.Tanh, ReLU and LeakyReLU can"
        )
    return dict(_TORCH_ACTIVATIONS[name])
