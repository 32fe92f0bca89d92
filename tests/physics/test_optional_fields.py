"""A vehicle's optional fields against their equations, closed forms and conservation laws."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from flybots import Battery, VecSim, Vehicle, backends
from support.flight import (
    AIR,
    FULL,
    GRAVITY,
    IDEAL,
    LOPSIDED,
    MODES,
    OPTIONAL,
    attitude,
    commanded_speeds,
    exact_sim,
    generic_state,
    random_actions,
    rotor_wrench,
    state_after,
    worst,
)
from support.flight_logs import made_up_residuals
from support.open_loop import HOLD, START, WIND, miss, open_loop

Z = np.array([0.0, 0.0, 1.0])


def wrench(vehicle, height, matrix, airspeed, rates, speeds):
    """Hub by hub, as the manual has it."""
    force, torque = rotor_wrench(vehicle, speeds)
    force -= (vehicle.drag + np.linalg.norm(airspeed) * np.array(vehicle.quadratic_drag)) * airspeed
    hubs = np.array(vehicle.rotor_positions)
    local = airspeed + np.cross(rates, hubs)
    more = vehicle.translational_lift * (local[:, :2] ** 2).sum(1)
    if radius := vehicle.rotor_radius:
        heights = np.maximum(height + hubs @ matrix[2], radius / 2)
        more += vehicle.thrust_coefficient * speeds**2 * (1 / (1 - (radius / 4 / heights) ** 2) - 1)
    pushes = np.outer(more, Z) - np.outer(speeds, np.take(vehicle.rotor_drag, [0, 0, 1])) * local
    return force + pushes.sum(0), torque + np.cross(hubs, pushes).sum(0)


def cell_power(vehicle, speeds):
    shaft = vehicle.torque_per_thrust * vehicle.thrust_coefficient * np.sum(speeds**3, axis=-1)
    battery = vehicle.battery
    return shaft / (battery.efficiency * battery.cells * battery.capacity_ah)


def cell_voltage(spent, polarisation, power):
    unloaded = np.polyval([-4.37776e-4, 0.0103368, -0.110218, 4.12], spent) - polarisation
    return (unloaded + np.sqrt(max(unloaded**2 - 0.044 * power, 0))) / 2


@functools.cache
def flown_by_scipy(vehicle):
    inertia = np.array(vehicle.inertia)
    spins = vehicle.rotor_inertia * np.array(vehicle.rotor_spins)
    up = vehicle.motor_time_constant

    def slope(_, y, command):
        position, velocity, matrix, rates, speeds, cell = np.split(y, [3, 6, 15, 18, 22])
        matrix, power = matrix.reshape(3, 3), cell_power(vehicle, speeds) if vehicle.battery else 0
        command = np.minimum(command, vehicle.max_rotor_speed * cell_voltage(*cell, power) / 4.12)
        lags = np.where(command < speeds, vehicle.motor_time_constant_down or up, up)
        speeding = (command - speeds) / lags
        airspeed = matrix.T @ (velocity - WIND)
        force, torque = wrench(vehicle, position[2], matrix, airspeed, rates, speeds)
        torque -= np.cross(rates, inertia * rates + spins @ speeds * Z) + spins @ speeding * Z
        return np.r_[
            velocity,
            matrix @ force / vehicle.mass - GRAVITY * Z,
            np.cross(matrix, rates).ravel(),
            torque / inertia,
            speeding,
            power / 1000,
            (0.00104846 * power - cell[1]) / 3.3,
        ]

    parts = START | {"quaternion": Rotation.from_quat(START["quaternion"]).as_matrix().ravel()}
    states = [np.r_[(*parts.values(), 0, 0)]]
    for command in open_loop(vehicle)[1]:
        span = (0, HOLD * 0.01)
        states.append(
            solve_ivp(slope, span, states[-1], "LSODA", args=[command], rtol=1e-7, atol=1e-7).y[
                :, -1
            ]
        )
    return np.array(states)[1:, :3]


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize(
    "names", [*zip(name for name in OPTIONAL if name not in AIR), tuple(OPTIONAL)], ids="+".join
)
def test_two_seconds_agree_with_scipy_within_a_centimetre(names, backend):
    vehicle = replace(LOPSIDED, **{name: OPTIONAL[name] for name in names})
    expected = flown_by_scipy(vehicle)
    plain = (
        replace(LOPSIDED, battery=Battery(100, 1e4), unusual=True) if vehicle.battery else LOPSIDED
    )
    assert miss(vehicle, expected, backend=backend) < 0.01  # measured 0.0033
    assert miss(plain, expected) > 0.05  # measured 0.072 to 10.6


@pytest.mark.parametrize(("task", "ground"), [("free", 0), ("race", 0), ("hover", 0.05)])
def test_reported_force_and_torque_are_those_of_the_equations(task, ground):
    options = {"ground_effect": True, "obs_noise": False, "wind": WIND, "backend": "reference"}
    sim, state = VecSim(task, 9, vehicle=FULL, **options), generic_state(9)
    state["position"][:, 2] = np.linspace(0, 0.3, 9)
    sim.set_state(**state)
    matrices, conditions = attitude(state).as_matrix(), sim.get_conditions()
    airspeeds = attitude(state).inv().apply(state["velocity"] - WIND)
    parts = matrices, airspeeds, state["body_rates"], state["rotor_speeds"]
    for drone, one in enumerate(zip(state["position"][:, 2] - ground, *parts, strict=True)):
        force, torque = wrench(FULL, *one)
        assert worst(conditions["force"][drone], force) < 1e-12
        assert worst(conditions["torque"][drone], torque) < 1e-12


def test_ground_effect_needs_its_option_and_a_radius():
    vehicle = replace(Vehicle.load("racer"), rotor_radius=0.06)
    for height, is_on, gain in [(0.06, True, 16 / 15), (0.01, True, 4 / 3), (0.06, False, 1)]:
        sim = exact_sim(vehicle=vehicle, ground_effect=is_on)
        sim.set_state(position=(0, 0, height))
        assert sim.get_conditions()["force"][0, 2] == pytest.approx(gain * 0.752 * GRAVITY)
    with pytest.raises(ValueError, match=r"ground_effect .* needs a vehicle with a rotor_radius"):
        exact_sim(ground_effect=True)


def test_rotor_drag_damps_a_spin_at_the_rate_of_the_closed_form():
    racer = replace(Vehicle.load("racer"), rotor_drag=(5e-5, 8e-5))
    sim = exact_sim(vehicle=racer)
    sim.set_state(body_rates=(0, 0, 5))
    rate = 4 * sim.get_state()["rotor_speeds"][0, 0] * 5e-5 * 0.125**2 / racer.inertia[2]
    end = state_after(sim, np.tile(sim.hover_action, (200, 1, 1)))
    assert end["body_rates"][0, 2] == pytest.approx(5 * np.exp(-2 * rate), rel=1e-5)


@pytest.mark.parametrize("scale", [1, 30, 1e5])
@pytest.mark.parametrize(
    "fields",
    [
        {"rotor_drag": (5e-5, 8e-5)},
        {"rotor_drag": (5e-5, 0)},
        {"quadratic_drag": (0.01, 0, 0.02)},
        {"rotor_drag": (5e-5, 8e-5), "quadratic_drag": (0.01, 0.02, 0.03), "drag": (0.2, 0, 0.4)},
    ],
    ids="+".join,
)
def test_drag_never_adds_energy(fields, scale):
    """The energy of motion, less the work of gravity and of the rotors' thrust and torque."""
    strong = {name: np.multiply(value, scale) for name, value in fields.items()}
    vehicle = replace(IDEAL, unusual=True, **strong)
    sim = exact_sim(33, vehicle=vehicle, physics_steps=1, thrust_range=(0.01, 0.01))
    sim.set_state(**generic_state(33))
    force, torque = (0.01 * part for part in rotor_wrench(vehicle, np.full(4, 1100.0)))
    before, gains = sim.get_state(), []
    for _ in range(100):
        after = state_after(sim, np.zeros((1, 33, 4)))
        velocity, rates = ((after[k] + before[k]) / 2 for k in ("velocity", "body_rates"))
        halfway = attitude(before) * Rotation.from_rotvec(rates * sim.dt / 2)
        push = (halfway.apply(force) - vehicle.mass * GRAVITY * Z) * sim.dt
        linear = vehicle.mass * (after["velocity"] - before["velocity"]) - push
        angular = vehicle.inertia * (after["body_rates"] - before["body_rates"]) - torque * sim.dt
        gains.append((linear * velocity + angular * rates).sum(1))
        before = after
    assert np.max(gains) < 0  # measured -5e-6 J
    assert np.sum(gains, axis=0).max() < -0.05


def test_body_and_rotors_together_keep_their_angular_momentum():
    """With rotors next to the centre and next to no drag on their blades, nothing else turns it."""
    hubs = np.multiply(LOPSIDED.rotor_positions, 1e-9)
    fields = {"rotor_positions": hubs, "torque_per_thrust": 1e-11, "rotor_inertia": 3e-5}
    vehicle = replace(LOPSIDED, **fields, motor_time_constant_down=0.05, unusual=True)

    def momentum(state, rotor_inertia=3e-5):
        own = rotor_inertia * state["rotor_speeds"] @ vehicle.rotor_spins
        return attitude(state).apply(state["body_rates"] * vehicle.inertia + np.outer(own, Z))

    sim = exact_sim(7, vehicle=vehicle)
    sim.set_state(**generic_state(7))
    start, end = sim.get_state(), state_after(sim, np.repeat(random_actions(20, 7), 10, axis=0))
    size = worst(momentum(start))
    assert worst(momentum(end), momentum(start)) < 2e-3 * size  # measured 5.2e-4
    assert worst(momentum(end, 0), momentum(start, 0)) > 0.5 * size


def test_a_rotor_slows_by_its_own_lag():
    sim = exact_sim(vehicle=replace(LOPSIDED, motor_time_constant_down=0.08))
    start, action = sim.get_state()["rotor_speeds"], np.array([[-1, -0.25, 0.5, 1]])
    target = commanded_speeds(LOPSIDED, action)
    expected = target + (start - target) * np.exp(-0.05 / np.array([0.08, 0.08, 0.03, 0.03]))
    assert worst(state_after(sim, [action] * 5)["rotor_speeds"], expected) < 1e-9


@pytest.mark.parametrize(("spent", "power", "volts"), [(0, 30, 4.01), (6, 150, 3.04)])
def test_a_settled_cell_has_the_published_voltage(spent, power, volts):
    vehicle = replace(LOPSIDED, battery=Battery(4, 1.5))
    sim = exact_sim(vehicle=vehicle)
    sim.set_state(rotor_speeds=np.full(4, (power / cell_power(vehicle, np.ones(4))) ** (1 / 3)))
    sim.restore(sim.snapshot() | {"battery_state": np.array([[[spent, 0.00104846 * power, 4]]])})
    assert sim.get_conditions()["voltage"][0] / 4 == pytest.approx(volts, abs=0.005)


@pytest.mark.parametrize("backend", backends.available())
def test_the_voltage_of_a_long_hover_follows_the_closed_form(backend):
    vehicle = replace(LOPSIDED, battery=Battery(4, 1.5))
    sim = exact_sim(vehicle=vehicle, action_mode="rates", charge_range=(0.7, 0.7), backend=backend)
    power = cell_power(vehicle, sim.get_state()["rotor_speeds"][0])
    # Nothing holds it sideways, where a torque's last bit is worth a centimetre in this time.
    x, y, height = state_after(sim, np.zeros((3000, 1, 4)))["position"][0]
    assert abs(height) < 0.005
    assert np.hypot(x, y) < 0.2
    expected = cell_voltage(0.3 * 13.32 + 30 * power / 1000, 0.00104846 * power, power)
    assert sim.get_conditions()["voltage"][0] == pytest.approx(4 * expected, abs=1e-3)
    sim.reset()
    fresh = cell_voltage(0.3 * 13.32, 0, power)
    assert sim.get_conditions()["voltage"][0] == pytest.approx(4 * fresh, abs=1e-4)


@pytest.mark.parametrize("lag", [0.03, 0])
def test_full_throttle_is_what_the_voltage_allows_until_the_battery_is_flat(lag):
    vehicle = replace(LOPSIDED, motor_time_constant=lag, battery=Battery(4, 1.3))
    sim = exact_sim(vehicle=vehicle, control_rate=10, physics_steps=40, capacity_range=(0.8, 0.8))
    speeds = []
    for _ in range(3):
        speeds.append(state_after(sim, np.ones((20, 1, 4)))["rotor_speeds"][0, 0])
        volts = sim.get_conditions()["voltage"][0] / 4
        assert speeds[-1] == pytest.approx(2200 * volts / 4.12, rel=2e-3)
    assert 0.8 * 2200 > speeds[0] > speeds[1] > speeds[2]
    sim.restore(sim.snapshot() | {"battery_state": np.array([[[40.0, 0, 3]]])})
    assert 0 < state_after(sim, np.ones((9, 1, 4)))["rotor_speeds"].max() < 1


def test_a_sagging_battery_leaves_the_rate_loop_its_torque_at_full_throttle():
    sim = exact_sim(vehicle=replace(LOPSIDED, battery=Battery(4, 1.3)), action_mode="rates")
    end = state_after(sim, np.tile((1, 0.1, -0.1, 0), (60, 1, 1)))
    assert worst(end["body_rates"], (1.2, -1, 0)) < 0.05


def test_a_battery_stands_still_once_its_episode_has_ended():
    sim = VecSim("hover", 3, vehicle=FULL, autoreset=False, max_episode_steps=5)
    voltages = [(sim.step(np.zeros((3, 4))), sim.get_conditions()["voltage"])[1] for _ in range(8)]
    assert (voltages[3] > voltages[4]).all()
    np.testing.assert_equal(voltages[4], voltages[7])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("lags", [(0.03, 0.05), (0.02, 0.1), (0, 0)])
def test_the_cascade_settles_a_vehicle_with_every_field(mode, lags):
    vehicle = replace(FULL, motor_time_constant=lags[0], motor_time_constant_down=lags[1])
    options = {"action_mode": mode, "ground_effect": True, "randomize": 0.1}
    sim = VecSim("hover", 32, autoreset=False, vehicle=vehicle, **options)
    end = state_after(sim, (sim.cascaded_actions() for _ in range(500)))
    assert worst(end["position"], sim.get_task_state()["goal"]) < 0.03
    assert worst(end["body_rates"]) < 0.02


def test_fitted_residuals_give_the_same_force_whatever_fields_the_vehicle_has():
    racer, state = Vehicle.load("racer"), generic_state(9)

    def force(vehicle, speed_up=1):
        sim = exact_sim(9, vehicle=vehicle, residuals=made_up_residuals(), wind=(1, 2, 0))
        sim.set_state(**state | {"velocity": speed_up * state["velocity"]})
        return sim.get_conditions()["force"]

    assert worst(force(replace(racer, **AIR)), force(racer)) < 1e-12
    # Far beyond the flights' speeds, the vehicle's own fields are all that is left.
    assert np.abs(force(replace(racer, **AIR), 30) - force(racer, 30)).max(1).min() > 10


@pytest.mark.parametrize(
    ("option", "field"),
    [
        *((f"{name}_range", name) for name in (*AIR, "rotor_inertia", "rotor_radius")),
        ("motor_lag_down_range", "motor_time_constant_down"),
        ("capacity_range", "battery"),
    ],
)
def test_a_drawn_factor_flies_as_the_vehicle_with_that_field_scaled(option, field):
    drawn = exact_sim(5, vehicle=FULL, ground_effect=True, **{option: (0.8, 1.1)})
    factors = drawn.get_conditions()[option.replace("range", "factor")]
    assert len(set(factors)) == 5
    assert worst(factors, 0.95) <= 0.15
    if field == "battery":
        scaled = replace(FULL.battery, capacity_ah=FULL.battery.capacity_ah * factors[3])
    else:
        scaled = np.multiply(OPTIONAL[field], factors[3])
    built = exact_sim(5, vehicle=replace(FULL, **{field: scaled}), ground_effect=True)
    ends = [state_after(sim, 0.5 + random_actions(30, 5)) for sim in (drawn, built)]
    errors = np.abs(ends[0]["velocity"] - ends[1]["velocity"]).max(1)
    assert errors[3] < 1e-10 < np.delete(errors, 3).min()


def test_a_vehicle_reports_and_stores_only_what_it_has():
    plain, full = exact_sim(), exact_sim(vehicle=FULL)
    assert len(plain.get_conditions()) == 8
    assert len(full.get_conditions()) == 8 + 8 + 1
    assert full.snapshot().keys() - plain.snapshot().keys() == {"battery_state"}


@pytest.mark.parametrize("backend", backends.available())
def test_a_snapshot_carries_on_bit_for_bit_and_in_any_batch(backend):
    options = {"vehicle": FULL, "ground_effect": True, "randomize": 0.1, "max_episode_steps": 25}
    actions = 0.5 + random_actions(40, 11)
    whole, copy, few = (VecSim("race", n, backend=backend, **options) for n in (11, 11, 3))
    state_after(whole, actions[:15])
    copy.restore(whole.snapshot())
    end = state_after(whole, actions[15:])
    np.testing.assert_equal(state_after(copy, actions[15:]), end)
    np.testing.assert_equal(state_after(few, actions[:, :3]), {k: v[:3] for k, v in end.items()})
    np.testing.assert_equal(copy.get_conditions(), whole.get_conditions())
