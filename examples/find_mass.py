"""Finds a drone's mass from noisy positions, by gradients through the physics."""

import numpy as np
from scipy.optimize import minimize

import flybots

racer = flybots.Vehicle.load("racer")
random = np.random.default_rng(0)
actions = random.uniform(-0.2, 0.2, (100, 1, 4))


def fly(mass_factor):
    """From a hover. The controllers go on taking the drone for the nominal one."""
    sim = flybots.VecSim("free", vehicle=racer, mass_range=(mass_factor, mass_factor))
    sim.set_state(rotor_speeds=[1100] * 4)  # or they would follow the mass too
    return sim.unroll(actions)


def misfit(factors):
    flight = fly(factors[0])
    error = flight.position - measured
    return np.square(error).sum(), flight.backward(position=2 * error)["mass_factor"]


TRUE_MASS = 0.9  # kg, with a payload
measured = fly(TRUE_MASS / racer.mass).position + random.normal(0, 0.02, (100, 1, 3))
found = minimize(misfit, [1.0], jac=True, bounds=[(0.5, 2)])
print(f"found {found.x[0] * racer.mass:.4f} kg in {found.nfev} flights; it is {TRUE_MASS} kg")
