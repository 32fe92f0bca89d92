"""The gradient that `bptt` descends, and a central difference to hold it against."""

import numpy as np

from flybots import MLPPolicy, VecSim, backends


def cost_gradient_and_difference(task, steps=8, cost=None, **options):
    """Of a horizon's mean cost, along a random direction in a small policy's parameters."""
    sim = VecSim(task, 3, 7, threads=1, backend="reference", **options)
    policy = MLPPolicy(sim.observation_size, 4, (6,), activation="tanh")
    random, shape = np.random.default_rng(0), policy.core_shape(backends.load("reference"))
    # On this grid, float32 holds the changed parameters exactly.
    parameters = np.round(random.normal(0, 0.05, len(policy.parameters)) * 2**12) / 2**12
    change = random.integers(-4, 5, len(parameters)) / 2**22
    gradient = np.zeros(len(parameters), np.float32)

    def mean_cost(at):
        sim.reset(7)
        return sim.engine.policy_gradient(shape, at, gradient, steps, 1e9, True, cost or {}, at, 0)

    difference = (mean_cost(parameters + change) - mean_cost(parameters - change)) / 2
    mean_cost(parameters)
    return float(gradient @ change) * 2**22, difference * 2**22
