"""What a Pilot is told of a simulated flight."""

from flybots import VecSim
from flybots.sim.options import resolve_options
from support.headers import random_policy

STATE = ("position", "velocity", "quaternion", "body_rates")
EXACT = {"obs_noise": False, "observation_residual": False, "dynamics_residual": False}


def state_of(sim):
    state = sim.get_state()
    return [state[part][0] for part in STATE]


def untrained(task, **options):
    options = resolve_options(task, options)
    size = VecSim(task, **options).observation_size
    return random_policy(size, task, options, hidden_sizes=(8,))


def known_course(sim):
    """The true place of what the drone has seen, and the track's for the rest. The scenery's last
    obstacles are the stands, which a Pilot places by itself."""
    seen, track, scenery = sim.snapshot(), sim.get_track(), sim.get_scenery()
    planned = {"gates": track.placed_gates(), "obstacles": track.placed_obstacles()}
    return {
        kind: [
            true if is_seen else nominal
            for true, nominal, is_seen in zip(
                getattr(scenery, kind), things, seen[f"{kind}_seen"].ravel(), strict=False
            )
        ]
        for kind, things in planned.items()
        if things
    }
