"""Adds inputs for rivals to a policy, so that it can go on learning among them."""

import re

import numpy as np

from flybots.policy.layers import layers_of
from flybots.policy.mlp import MLPPolicy
from flybots.sim.vecsim import VecSim

RIVAL_VIEWS = ("observe_traffic", "rivals_observed")
"""The options that a resumed policy may gain."""
_RIVAL_SLICE = re.compile(r"(traffic|rivals)(_\d+)?")


def widened(policy: MLPPolicy, sim: VecSim) -> MLPPolicy:
    """It acts as before: the new inputs have no weight. If the simulator's observation differs in
    anything else, this is the policy as it was."""
    known = {name: size for name, size, _ in policy.observation_parts}
    is_old = np.ones(sim.observation_size, bool)
    for name, at in sim.observation_slices.items():
        if _RIVAL_SLICE.fullmatch(name):
            is_old[at][known.get(name, 0) :] = False
    others = [
        [name for name in names if not _RIVAL_SLICE.fullmatch(name)]
        for names in (known or sim.observation_slices, sim.observation_slices)
    ]
    if is_old.all() or others[0] != others[1] or is_old.sum() != policy.observation_size:
        return policy

    weights, _ = next(layers_of(policy.parameters, policy.sizes))
    wider = np.zeros((sim.observation_size, weights.shape[1]), np.float32)
    centre, gain = sim.observation_centre.copy(), 1 / sim.observation_spread
    wider[is_old], centre[is_old], gain[is_old] = weights, policy.input_centre, policy.input_gain
    result = policy.with_parameters(policy.parameters)
    result.observation_size, result.observation_parts = sim.observation_size, []
    result.input_centre, result.input_gain = centre.astype(np.float32), gain.astype(np.float32)
    result.parameters = np.concatenate([wider.ravel(), policy.parameters[weights.size :]])
    # A critic that knows no rivals would misjudge every return.
    result.training = {k: v for k, v in policy.training.items() if not k.startswith("critic")}
    return result
