"""The real controllers as parts of the simulator. Other files hold them against their firmware."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flybots
from flybots import Controller, VecSim, Vehicle
from flybots.policy.conditions import flying_options
from support.flight import REAL, generic_state, random_actions, record, worst

FPV = Vehicle.load("fpv")
each_controller = pytest.mark.parametrize("options", REAL.values(), ids=REAL)


def tuned(vehicle=FPV, name="betaflight", **tune):
    return replace(vehicle, controller=Controller(name, tune))


def step_response(axis=0, size=0.1, steps=30, **options):
    sim = VecSim("free", backend="reference", **options)
    actions = np.zeros((steps, 1, 4))
    actions[:, 0, axis + 1] = size
    return sim.unroll(actions).body_rates[:, 0, axis]


@each_controller
def test_the_zero_action_hovers(options):
    flight = VecSim("free", backend="reference", **options).unroll(np.zeros((100, 1, 4)))
    assert worst(flight.position) < 1e-6


@each_controller
@pytest.mark.parametrize("level", [-1, 1])
def test_the_thrust_is_what_the_channel_says(options, level):
    sim = VecSim("free", backend="reference", **options)
    speeds = sim.unroll(np.tile([level, 0, 0, 0], (150, 1, 1))).rotor_speeds[-1]
    channel = sim.action_channels[0]
    wanted = channel.at_one if level > 0 else channel.at_minus_one
    assert sim.vehicle.thrust_coefficient * (speeds**2).sum() == pytest.approx(wanted, rel=1e-4)


@each_controller
def test_a_drone_flies_the_same_in_any_batch_and_from_a_snapshot(options):
    options = options | {"action_delay_range": (0, 0.03), "controller_gain_range": (0.8, 1.2)}
    options |= {"max_episode_steps": 11, "floor": True, "pose_dropout": 0.2}
    actions = random_actions(30, 21)
    many, few = VecSim("hover", 21, **options), VecSim("hover", 3, **options)
    assert_array_equal(record(many, actions[:15])[:, :3], record(few, actions[:15, :3]))
    copy = pickle.loads(pickle.dumps(many))
    assert_array_equal(record(copy, actions[15:]), record(many, actions[15:]))


@each_controller
def test_each_drones_own_delay_acts_as_that_delay_would_for_all(options):
    actions = random_actions(12, 6, limit=0.3)
    sim = VecSim("free", 6, backend="reference", action_delay_range=(0.002, 0.03), **options)
    flown, delays = sim.unroll(actions).body_rates, sim.get_conditions()["action_delay"]
    assert len(set(delays)) > 3
    for drone, delay in enumerate(delays):
        alone = VecSim("free", backend="reference", action_delay=delay, **options)
        assert_allclose(alone.unroll(actions[:, [drone]]).body_rates[:, 0], flown[:, drone])


@each_controller
def test_a_delay_shifts_the_response_by_just_that_time(options):
    fine = options | {"control_rate": 500, "physics_steps": 1}
    prompt = step_response(steps=60, **options)
    late = step_response(steps=60, action_delay=0.02, **options)
    assert_allclose(late[2:], prompt[:-2], atol=1e-9)
    if options["controller"] != "betaflight":  # whose smoothing follows the link's rate
        late = step_response(steps=12, action_delay=0.004, **options)
        assert_allclose(late, step_response(steps=60, **fine)[2::5], atol=1e-9)


@each_controller
def test_the_state_can_be_set_with_no_jolt(options):
    """A jump in the rates would reach the motors through the derivative term."""
    sim = VecSim("free", backend="reference", **options, control_rate=500)
    sim.set_state(body_rates=(1e-3, 0, 0))
    sim.step(np.zeros((1, 4)))
    first = np.ptp(sim.snapshot()["rotor_commands"])
    sim.step(np.zeros((1, 4)))
    assert first == pytest.approx(np.ptp(sim.snapshot()["rotor_commands"]), rel=0.15)


@each_controller
@pytest.mark.parametrize("floor", [False, True])
def test_the_cascaded_controller_hovers_through_it(options, floor):
    assert flybots.evaluate("hover", "cascaded", 32, floor=floor, **options)["pct_success"] == 100


@pytest.mark.parametrize("axis", range(3))
def test_the_physics_step_hardly_changes_betaflight(axis):
    coarse, fine = (step_response(axis, vehicle=FPV, physics_steps=n) for n in (5, 40))
    assert worst(coarse, fine) < 0.05 * worst(fine)


def test_the_gain_factor_scales_the_tune():
    gains = {"p_roll": 45, "i_roll": 80, "d_roll": 30, "d_max_roll": 40, "f_roll": 120}
    softer = tuned(**{key: 0.7 * value for key, value in gains.items()})
    drawn = step_response(vehicle=FPV, controller_gain_range=(0.7, 0.7))
    assert_allclose(drawn, step_response(vehicle=softer), atol=1e-9)
    assert worst(drawn, step_response(vehicle=FPV)) > 0.05


def test_the_gain_factor_scales_the_ideal_loop_too():
    first = [step_response(physics_steps=1, controller_gain_range=(g, g))[0] for g in (0.5, 1)]
    assert first[0] / first[1] == pytest.approx(0.5, rel=0.01)


def test_the_vehicle_names_the_controller_and_the_option_overrules_it():
    vehicle = tuned(p_roll=50, rc_smoothing="OFF")
    sim = VecSim("race", vehicle=vehicle)
    assert (sim.options["controller"], sim.options["physics_steps"]) == ("betaflight", 11)
    assert [sim.tune[key] for key in ("p_roll", "p_pitch", "rc_smoothing")] == [50, 47, 0]
    assert VecSim("race", vehicle=vehicle, controller="ideal").tune == {}
    assert VecSim("hover", **REAL["mellinger"]).action_channels[3].name.startswith("yaw angle")


@pytest.mark.parametrize(("vehicle", "gain"), [("crazyflie", 250), ("crazyflie-brushless", 200)])
def test_each_crazyflie_has_its_own_builds_gains(vehicle, gain):
    sim = VecSim("free", vehicle=vehicle, controller="crazyflie-pid")
    assert sim.tune["pid_rate.roll_kp"] == gain


@pytest.mark.parametrize("given", [{"vehicle": "fpv"}, {"controller": "crazyflie-pid"}])
def test_a_policy_of_the_ideal_controller_can_be_tried_under_a_real_one(given):
    options = flying_options("race", flybots.pretrained("race"), given)
    assert options["controller"] != "ideal"
    assert options["physics_steps"] == 11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vehicle": FPV, "action_mode": "attitude"}, "no action_mode attitude; choose from rates"),
        (REAL["mellinger"] | {"action_mode": "rates"}, "no action_mode rates; choose from att"),
        (REAL["pid-rates"] | {"action_mode": "rotors"}, "choose from rates, attitude"),
        ({"controller": "px4"}, "controller must be one of ideal, betaflight"),
        ({"controller": "betaflight"}, "unstable in yaw on the vehicle racer.*no rotor_inertia"),
        ({"vehicle": tuned(i_pitch=250, p_pitch=5, d_pitch=0)}, "unstable in pitch.*the gains"),
        ({"vehicle": FPV, "control_rate": 25, "physics_steps": 1}, "only 25 Hz: raise physics_st"),
        ({"vehicle": replace(tuned(motor_idle=2000), mass=0.13)}, "cannot come down"),
    ],
)
def test_what_cannot_fly_is_refused_with_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        VecSim("free", **options)


def test_an_unstable_tune_flies_if_it_is_meant_and_its_policy_opens_again(tmp_path):
    vehicle = replace(FPV, rotor_inertia=0, unusual=True)
    yaw = step_response(2, 0.01, 400, vehicle=vehicle)
    assert np.ptp(yaw[-100:]) > 2 * np.ptp(yaw[:100])
    result = flybots.train("hover", vehicle=vehicle, timesteps=2000, threads=1, optimizer="bptt")
    result.policy.save(tmp_path / "policy.npz")
    options = flybots.MLPPolicy.load(tmp_path / "policy.npz").options
    assert VecSim("hover", **options).vehicle == vehicle


def test_mellinger_starts_at_a_heading_that_it_can_command():
    sim = VecSim("hover", 200, **REAL["mellinger"], max_yaw_deg=60)
    x, y, z, w = sim.get_state()["quaternion"].T
    headings = np.degrees(np.arctan2(2 * (x * y + z * w), 1 - 2 * (y * y + z * z)))
    assert 55 < worst(headings) <= 60.001


@each_controller
def test_a_diverged_drone_restarts_clean(options):
    sim = VecSim("hover", 2, **options)
    sim.set_state(**generic_state(2) | {"body_rates": [(1e30, 1e30, 0), (0, 0, 0)]})
    assert np.isfinite(record(sim, random_actions(5, 2))).all()
    assert all(np.isfinite(array).all() for array in sim.snapshot().values())
