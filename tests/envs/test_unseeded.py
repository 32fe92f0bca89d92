"""Libraries such as SuperSuit make their vector envs from copies of one env."""

import copy

import gymnasium
import numpy as np
import pytest

import flybots

MAKERS = {
    "single": lambda seed: gymnasium.make("flybots/Hover-v0", seed=seed),
    "vector": lambda seed: gymnasium.make_vec("flybots/Hover-v0", 2, seed=seed),
    "pettingzoo": lambda seed: flybots.pettingzoo.parallel_env("hover", seed, drones=2),
    "simulator": lambda seed: flybots.VecSim("hover", seed=seed),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_copies_start_apart_unless_they_were_seeded_or_reset(make):
    def starts(env):
        with np.printoptions(floatmode="unique"):
            return len({repr(copy.deepcopy(env).reset()) for _ in range(4)})

    env = make(None)
    assert (starts(env), starts(copy.deepcopy(env)), starts(make(3))) == (4, 4, 1)
    env.reset()
    assert starts(env) == 1
