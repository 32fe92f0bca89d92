"""Open loop against MuJoCo, which gets the same rotor forces and works out the rest itself."""

import contextlib

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import backends
from support.flight import (
    IDEAL,
    attitude,
    commanded_speeds,
    exact_sim,
    rotor_actions,
    worst,
)

mujoco = pytest.importorskip("mujoco")

HOLD_RATE = 20  # Hz at which the thrusts change
START = {
    "velocity": (2.0, -1.0, 3.0),
    "quaternion": Rotation.from_euler("xyz", (0.4, -0.7, 2.1)).as_quat(),
    "body_rates": (6.0, -11.0, 5.0),
}
HOVER_THRUSTS = np.array([2.17, 2.42, 2.25, 2.0])  # N
ACTIONS = rotor_actions(IDEAL, HOVER_THRUSTS + np.random.default_rng(6).uniform(-0.3, 0.3, (40, 4)))


def spelled(numbers) -> str:
    return " ".join(map(str, numbers))


@pytest.fixture(scope="module")
def in_scratch_folder(tmp_path_factory):
    """MuJoCo writes its warnings to a file in the working folder."""
    with contextlib.chdir(tmp_path_factory.mktemp("mujoco")):
        yield


@pytest.fixture(scope="module")
def tumble(in_scratch_folder) -> dict[str, np.ndarray]:
    """Two seconds by RK4 at 10 kHz."""
    sites = "".join(
        f'<site name="r{i}" pos="{spelled(at)}"/>' for i, at in enumerate(IDEAL.rotor_positions)
    )
    motors = "".join(
        f'<motor site="r{i}" gear="0 0 1 0 0 {-spin * IDEAL.torque_per_thrust}"/>'
        for i, spin in enumerate(IDEAL.rotor_spins)
    )
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <option timestep="0.0001" integrator="RK4" gravity="0 0 -9.81"/>
          <worldbody><body><freejoint/>{sites}
            <inertial pos="0 0 0" mass="{IDEAL.mass}" diaginertia="{spelled(IDEAL.inertia)}"/>
          </body></worldbody>
          <actuator>{motors}</actuator>
        </mujoco>""")
    data = mujoco.MjData(model)
    data.qpos[3:] = np.roll(START["quaternion"], 1)
    data.qvel[:] = START["velocity"] + START["body_rates"]
    rows = []
    for action in ACTIONS:
        data.ctrl[:] = IDEAL.thrust_coefficient * commanded_speeds(IDEAL, action) ** 2
        mujoco.mj_step(model, data, nstep=10_000 // HOLD_RATE)
        rows.append(np.concatenate([data.qpos, data.qvel]))
    position, quaternion, _, rates = np.split(np.array(rows), [3, 7, 10], axis=1)
    return {"position": position, "quaternion": np.roll(quaternion, -1, 1), "body_rates": rates}


def errors(tumble, rate: int, backend: str) -> tuple[float, float]:
    """The largest in position and in attitude, along the whole flight."""
    sim = exact_sim(
        vehicle=IDEAL, control_rate=HOLD_RATE, physics_steps=rate // HOLD_RATE, backend=backend
    )
    sim.set_state(**START)
    states = []
    for action in ACTIONS:
        sim.step(action[None])
        states.append(sim.get_state())
    ours = {key: np.concatenate([state[key] for state in states]) for key in tumble}
    return (
        worst(np.linalg.norm(ours["position"] - tumble["position"], axis=1)),
        worst((attitude(ours).inv() * attitude(tumble)).magnitude()),
    )


def test_the_flight_is_a_fast_tumble(tumble):
    assert 15 <= np.linalg.norm(tumble["body_rates"], axis=1).max() < 16
    assert attitude(tumble).apply([0, 0, 1])[:, 2].min() < -0.9


@pytest.mark.parametrize("backend", backends.available())
def test_position_agrees_to_a_centimetre_at_240_hz(tumble, backend):
    position, angle = errors(tumble, 240, backend)
    assert position < 0.01  # measured 4.3e-4
    assert angle < 0.01  # measured 6.2e-4


def test_the_error_falls_at_second_order(tumble):
    table = np.array([errors(tumble, rate, "reference") for rate in (120, 240, 480, 960)])
    assert worst(np.log2(table[:-1] / table[1:]), 2) < 0.15  # measured 0.093
