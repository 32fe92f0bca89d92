"""Whatever can be traced gives NumPy's values, and gradients that agree with differences."""

import numpy as np
import pytest
from numpy import zeros
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import flybots
from flybots import Task, VecSim
from support.flight import generic_state, random_actions, record
from support.gradients import cost_gradient_and_difference

TABLE = np.array([[1.0, 2, 3], [4, 5, 6], [7, 8, 10], [0, -1, 2]])


def assigned(p, v):
    out = zeros((len(p), 3))
    out[:, 1:] = v[:, :2]
    out[p[:, 0] > 0] += p[p[:, 0] > 0] ** 2
    out[p[:, 1] > 0, 2] = 5
    out[v < -1] *= 2
    return out


def guarded(p, v):
    out, is_high = np.ones_like(p), p[:, 2] > 0.5
    if is_high.any():
        rows = np.flatnonzero(is_high)
        out[rows] = np.tanh(v[rows])
    return out


def scattered(p, v):
    out = np.zeros((len(p), 3))
    out[np.arange(len(p)), p.argmax(axis=1)] = v[:, 0]
    view = out[:, 1]
    view += 1
    return out


EXPRESSIONS = {
    "arithmetic": lambda p, v: (2 * p - v / 3) ** 2 / (1 + abs(v)) ** 1.5 + 2**p - (-p) ** 3,
    "exponentials": lambda p, v: np.exp(-p) + np.log1p(v**2) + np.logaddexp(p, v) + np.log10(3 + p),
    "hyperbolic": lambda p, v: np.sinh(p) * np.cosh(p) + np.tanh(v) + np.expm1(p) + np.exp2(p),
    "angles": lambda p, v: np.arctan2(p, v) + np.arccos(p / 3) * np.arcsin(p / 4) + np.tan(p / 2),
    "degrees": lambda p, v: np.sin(np.radians(40 * p)) + np.degrees(np.arctan(v)) * np.cos(v) / 50,
    "rounding": lambda p, v: p * (np.floor(v) + np.ceil(v) + np.round(v, 1) + np.trunc(v) + v // 2),
    "wrapping": lambda p, v: (v + np.pi) % (2 * np.pi) + np.fmod(v, 1.5) + v.astype(int) % 3,
    "limits": lambda p, v: (
        np.clip(v, -1, p + 3) + v.clip(min=0) + np.maximum(p, v) + np.hypot(p, v)
    ),
    "signs": lambda p, v: np.sign(v) * p + np.copysign(p, v) + np.heaviside(v, 0.5),
    "logic": lambda p, v: p * ((p > 0) & ~(v <= 1) | (p < -1) ^ (v != 0)) + ((p > 0) + (v > 0)),
    "choices": lambda p, v: np.where(p > 0, v, 1) + np.select([v > 2, v > 0], [p, p * p], -1),
    "norms": lambda p, v: sum(np.linalg.norm(v, one, axis=1) for one in (None, 1, 3, np.inf)),
    "reductions": lambda p, v: p.prod(1) + v.mean(-1) + v.std(axis=1) + np.ptp(p, 1) + v.max(1),
    "counts": lambda p, v: p[:, 0] * ((v > 0).sum(1) + np.any(p > 1, axis=1) + (p < 1).all(1)),
    "lists": lambda p, v: np.max([p, v], axis=0) + np.minimum.reduce([p, v]) + np.array([*p.T]).T,
    "products": lambda p, v: np.cross(p, v) + p @ TABLE[:3] + np.einsum("ni,nj->nj", p, v),
    "batched": lambda p, v: (p[:, :, None] @ v[:, None]).trace(axis1=1, axis2=2) + p.dot(TABLE[0]),
    "joins": lambda p, v: np.c_[
        np.roll(p, 1, axis=1), np.diff(v), np.cumsum(v, axis=1), v[:, ::-1]
    ],
    "splits": lambda p, v: np.concatenate(np.split(np.tile(p, 2), 3, axis=1)[::-1], axis=1),
    "order": lambda p, v: np.sort(v, axis=1) + np.take_along_axis(p, v.argmin(1)[:, None], axis=1),
    "lookups": lambda p, v: (
        p * TABLE[(v[:, 0] > 0) * 2 - 1] + p[np.arange(len(p)), v.argmax(1), None]
    ),
    "tables": lambda p, v: np.interp(v, [-1, 0, 3], [2, 0, 1]) + np.searchsorted([-1, 1], p),
    "polynomial": lambda p, v: np.polyval([0.5, -1, 2], p),
    "assignment": assigned,
    "guard": guarded,
    "scatter": scattered,
    "scipy": lambda p, v: (
        (Rotation.from_euler("ZYX", p) * Rotation.from_rotvec(v / 2).inv()).apply(2 * v)
        + Rotation.from_euler("xyz", 20 * p, degrees=True).as_euler("ZYX")
        + Rotation.from_quat(np.c_[p, v[:, 0]]).magnitude()[:, None]
    ),
}


def task_of(expression):
    class Computed(Task):
        def spawn(self, random):
            return {"position": random.uniform(-2, 2, 3), "velocity": random.uniform(-5, 5, 3)}

        def observe(self, drones):
            return expression(drones.position, drones.velocity)

        def reward(self, drones):
            return np.cos(self.observe(drones)).reshape(len(drones), -1).sum(axis=1)

    return Computed


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_an_expression_has_numpys_values_and_their_gradient(expression):
    task = task_of(expression)
    for backend, error in (("reference", 1e-6), (None, 2e-5)):
        sim = VecSim(task, 37, backend=backend)
        assert sim.is_in_core, sim.engine.trace.why_not
        sim.set_state(**generic_state(37))
        state = sim.get_state()
        expected = expression(state["position"], state["velocity"]).reshape(37, -1)
        assert_allclose(sim.observe(), expected, rtol=error, atol=error)
    found, expected = cost_gradient_and_difference(task)
    assert found == pytest.approx(expected, rel=1e-4)


class Everything(Task):
    base = "waypoint"
    options = {"drones": 2, "observe_heading": True, "obs_noise": True, "max_episode_steps": 9}
    options |= {"action_delay_range": (0, 0.04), "history": 2, "action_mode": "rates"}
    options |= {"obstacles": [flybots.Obstacle("sphere", (3, 1, 3), radius=1)]}

    def spawn(self, random):
        return {
            "goal": random.shared(random.uniform(2, 4, 3)),
            "heading": random.normal(0, 5),
            "quaternion": random.normal([0, 0, 0, 3], 0.2),
            "position": np.outer(random.seat, [0, 2, 0]) + random.normal([0, 0, 3], 0.1),
            "mass_factor": random.uniform(0.8, 1.2),
            "rotor_thrust_factors": random.uniform(0.9, 1.1, 4),
            "wind": [2, 0, 1],
            "action_delay": random.uniform(0, 0.04),
            "steps_low": np.zeros(random.count, int),
            "was_fast": np.zeros(random.count, bool),
            "way": np.zeros((random.count, 3)),
        }

    def observe(self, drones):
        return drones.observation | {
            "rival": drones.to_body(drones.others(drones.position) - drones.position[:, None]),
            "own": np.c_[drones.steps_low, drones.was_fast, drones.way, drones.mass_factor],
            "facts": np.c_[drones.time, drones.seat, drones.goal, drones.heading, drones.flying],
            "actions": drones.action - drones.previous_action,
            "senses": np.c_[drones.imu["accelerometer"], drones.get_ranges(np.eye(3), 4)],
        }

    def force(self, drones):
        return -0.5 * drones.way - [0, 0, 1]

    def reward(self, drones):
        drones.steps_low += drones.velocity[:, 2] < 0
        drones.was_fast |= drones.velocity[:, 0] > 0.3
        drones.way = 0.9 * drones.way + drones.velocity
        terms = {name: 2 * term for name, term in drones.reward_terms.items() if name != "tilt"}
        return terms | {
            "way": -(drones.way**2).sum(1) * drones.info["distance"],
            "jerk": -np.abs(drones.action - drones.previous_action).sum(1),
            "clear": drones.clearance
            + drones.get_ranges([(1, 0.3, 0), (0, 0, -1)]).clip(0, 9).sum(1),
            "apart": np.linalg.norm(drones.others(drones.position)[:, 0] - drones.position, axis=1),
        }

    def ending(self, drones):
        return {"sank": drones.steps_low > 6, "spun": drones.body_rates[:, 2] > 0.5}

    def success(self, drones):
        return drones.was_fast


@pytest.mark.parametrize("autoreset", [True, "next_step"])
def test_a_task_flies_in_the_core_as_it_does_in_python(in_python, autoreset):
    settings = {"backend": "reference", "autoreset": autoreset}
    traced, plain = VecSim(Everything, 11, **settings), in_python(Everything, 11, **settings)
    assert traced.is_in_core, traced.engine.trace.why_not
    actions = random_actions(40, 22)
    expected = record(plain, actions)
    assert_allclose(record(traced, actions), expected, rtol=1e-5, atol=1e-5)
    assert traced.snapshot().keys() == plain.snapshot().keys()


def test_either_engine_goes_on_from_the_others_snapshot(in_python):
    sims = [
        make(Everything, 5, seed, backend="reference")
        for make, seed in ((VecSim, 1), (in_python, 2))
    ]
    actions = random_actions(12, 10, limit=0.3)
    for giver, taker in (sims, sims[::-1]):
        record(giver, actions[:4])
        taker.restore(giver.snapshot())
        assert_allclose(record(taker, actions), record(giver, actions), rtol=1e-5, atol=1e-5)


def test_a_drone_flies_the_same_in_any_batch():
    actions = random_actions(25, 600)
    many, few = VecSim(Everything, 300, threads=2), VecSim(Everything, 2, threads=1)
    np.testing.assert_array_equal(record(many, actions)[:, :4], record(few, actions[:, :4]))
