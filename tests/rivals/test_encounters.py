"""What drones do to one another: collisions, downwash, and being observed."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from flybots import Camera, VecSim, backends
from support.flight import LOPSIDED, attitude, generic_state, reasons
from support.racing import GLIDER, glide

NO_RIVAL = [-20, 0, 0, 0, 0, 0]


def gliders(worlds, drones, **options):
    return VecSim("free", worlds, drones=drones, autoreset=False, **{"vehicle": GLIDER} | options)


def jet(vehicle, state, upper, lower):
    """The wind that one row makes at another."""
    motors = pdist(vehicle.rotor_positions)
    radius, length = vehicle.rotor_radius or 0.425 * motors.min(), motors.max()
    thrust = vehicle.thrust_coefficient * np.sum(state["rotor_speeds"][upper].astype(float) ** 2)
    down = attitude(state)[upper].apply((0, 0, -1))
    offset = state["position"][lower] - state["position"][upper]
    below = offset @ down
    off_axis = np.linalg.norm(offset - below * down)
    v = np.sqrt(thrust / (8 * 1.204 * np.pi * radius**2))
    x = below / length + 5.817
    half_width = 0.07668 * length * x
    speed = min(1.25 * v, v * (10.11 / x) / (1 + 0.414 * (off_axis / half_width) ** 2) ** 2)
    return speed * down * (below > 0)


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("speed", [25, 50])
def test_head_on_they_collide_at_any_phase_of_a_step_if_their_spheres_touch(speed, backend):
    """A step is up to seven diameters long here."""
    sim, random = gliders(61, 2, control_rate=48, backend=backend), np.random.default_rng(0)
    axes = Rotation.random(61, random).as_matrix()
    miss = np.resize([0, 0.98, 1.02], 61)[:, None] * 2 * GLIDER.radius
    half = axes[:, 0] * random.uniform(2, 4, (61, 1)) + axes[:, 1] * miss / 2
    sim.set_state(
        position=np.stack([half, -half], axis=1).reshape(-1, 3) + np.array([0, 0, 50]),
        velocity=np.stack([-axes[:, 0], axes[:, 0]], axis=1).reshape(-1, 3) * speed,
        quaternion=(0, 0, 0, 1),
        body_rates=(0, 0, 0),
    )
    for _ in range(12):
        _, _, terminated, _, info = sim.step(np.zeros((122, 4)))
    assert_array_equal(terminated, np.repeat(miss < 2 * GLIDER.radius, 2))
    assert set(reasons(sim, info)) == {"flying", "drone_collision"}


def test_any_pair_collides_as_its_closest_approach_says_and_no_one_else():
    sim, random = gliders(33, 8), np.random.default_rng(0)
    start = random.uniform(-0.7, 0.7, (33, 8, 3)) + np.array([0, 0, 10])
    end = start + random.normal(0, 0.3, start.shape)
    terminated = glide(sim, start.reshape(-1, 3), end.reshape(-1, 3))[2].reshape(33, 8)
    paths = np.linspace(start, end, 300)
    gaps = np.linalg.norm(paths[:, :, None] - paths[:, :, :, None], axis=-1).min(axis=0)
    nearest = (gaps + 9 * np.eye(8)).min(axis=-1) - 2 * GLIDER.radius
    assert 0.2 < terminated.mean() < 0.8
    assert_array_equal(terminated[abs(nearest) > 1e-3], nearest[abs(nearest) > 1e-3] < 0)


def test_paths_that_cross_at_different_moments_of_a_step_do_not_collide():
    start, end = [(-0.1, 0, 5), (0, -0.9, 5)], [(0.9, 0, 5), (0, 0.1, 5)]
    assert not glide(gliders(1, 2), start, end)[2].any()


def test_a_collision_costs_a_racer_what_any_crash_does():
    sim = VecSim("race", drones=2, autoreset=False, crash_penalty=7)
    _, _, terminated, _, info = glide(sim, [(0, 0, 2), (0.1, 0, 2)], [(0, 0, 2), (0.1, 0, 2)])
    assert terminated.all()
    assert not info["is_success"].any()
    assert info["reward_crash"].tolist() == [-7, -7]


def test_a_crashed_drone_is_not_hit_seen_or_felt():
    sim = gliders(1, 3, vehicle=replace(GLIDER, drag=(1e-9,) * 3), downwash=True, rivals_observed=2)
    places = [(0, 0, 5), (0.1, 0, 5), (-0.6, 0, 4)]
    assert (sim.get_images(Camera(fov_deg=170))["labels"] == 3).any()
    assert reasons(sim, glide(sim, places, places)[4]) == [*["drone_collision"] * 2, "flying"]
    assert not sim.get_images(Camera(fov_deg=170))["labels"][2].any()
    wrecks = sim.get_state()["position"][:2]
    observation, _, terminated, _, _ = glide(sim, [*wrecks, (0, 0, 5.4)], [*wrecks, (0, 0, 4.5)])
    assert not terminated[2]
    assert not sim.get_conditions()["wind"][2].any()
    assert observation[2, sim.observation_slices["rivals"]].tolist() == NO_RIVAL * 2


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize("radius", [None, 0.06])
def test_downwash_is_each_tilted_rivals_jet_added_to_the_wind(radius, backend):
    vehicle = replace(LOPSIDED, rotor_radius=radius) if radius else LOPSIDED
    options = {"vehicle": vehicle, "downwash": True, "wind": (1, -2, 0.5), "backend": backend}
    sim, random = VecSim("free", 21, drones=3, autoreset=False, **options), np.random.default_rng(1)
    state = generic_state(63)
    in_jet = np.column_stack([random.normal(0, 0.12, (21, 2)), -random.uniform(0.4, 3, 21)])
    state["position"][1::3] = state["position"][::3] + attitude(state)[::3].apply(in_jet)
    sim.set_state(**state | {"velocity": (0, 0, 0), "body_rates": (0, 0, 0)})
    flying = ~sim.step(np.zeros((63, 4)))[2]
    state, wind = sim.get_state(), sim.get_conditions()["wind"] - (1, -2, 0.5)
    for row in np.flatnonzero(flying):
        others = [r for r in range(row - row % 3, row - row % 3 + 3) if r != row and flying[r]]
        expected = sum((jet(vehicle, state, other, row) for other in others), np.zeros(3))
        assert_allclose(wind[row], expected, atol=2e-4, rtol=2e-4)
    assert np.median(np.linalg.norm(wind[1::3], axis=1)) > 2


def test_downwash_pushes_as_that_much_wind_does():
    def stack(**options):
        sim = VecSim("free", drones=2, vehicle="racer", **options)
        glide(sim, [(0, 0, 6), (0, 0, 5)], [(0, 0, 6), (0, 0, 5)])
        sim.set_state(velocity=(0, 0, 0))
        wind = sim.get_conditions()["wind"][1]
        sim.step(np.zeros((2, 4)))
        return wind, sim.get_state()["velocity"][:, 2]

    wind, (upper, lower) = stack(downwash=True)
    assert upper == pytest.approx(0, abs=1e-5)
    assert lower == pytest.approx(stack(wind=wind)[1][1], rel=1e-3)
    assert lower < -0.01


@pytest.mark.parametrize(("task", "drones"), [("race", 8), ("hover", 3), ("free", 2), ("race", 1)])
def test_rivals_are_observed_nearest_first_in_the_body_frame(task, drones):
    sim, plain = (VecSim(task, 11, drones=drones, rivals_observed=n) for n in (3, 0))
    state = generic_state(sim.num_envs)
    sim.set_state(**state), plain.set_state(**state)
    observation = sim.observe()
    assert_array_equal(observation[:, :-18], plain.observe())
    for row, seen in enumerate(observation[:, sim.observation_slices["rivals"]]):
        others = [r for r in range(sim.num_envs) if r // drones == row // drones and r != row]
        to_body = attitude(state)[row].inv()
        relative = [
            np.ravel([to_body.apply(state[k][r] - state[k][row]) for k in ("position", "velocity")])
            for r in others
        ]
        relative.sort(key=lambda numbers: np.linalg.norm(numbers[:3]))
        assert_allclose(seen, np.ravel([*relative, *[NO_RIVAL] * 3][:3]), atol=1e-5)
