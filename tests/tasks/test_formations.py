"""Tasks in Python with several drones in a world, and with the sensors."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import flybots
from flybots import Task, VecSim


class Flock(Task):
    options = {"drones": 3, "max_episode_steps": 12}

    def spawn(self, random):
        home = random.shared(random.uniform(-5, 5, 3))
        position = home + np.outer(random.seat, [2, 0, 0]) + random.normal(0, 0.1, 3)
        return {"position": position, "home": home}

    def observe(self, drones):
        return {
            "seat": drones.seat,
            "home": drones.home,
            "gaps": drones.to_body(drones.others(drones.position) - drones.position[:, None]),
            "flying": drones.others(drones.flying),
        }

    def reward(self, drones):
        return drones.others(drones.velocity).mean(axis=(1, 2))

    def ending(self, drones):
        return {"quit": (drones.seat == 1) & (drones.time > 0.025)}


def part(sim, name):
    return sim.observe()[:, sim.observation_slices[name]]


def test_each_drone_sees_the_rest_of_its_own_world():
    from scipy.spatial.transform import Rotation

    sim = VecSim(Flock, 3)
    for actions in np.random.default_rng(0).uniform(-1, 1, (5, 9, 4)):
        sim.step(actions)
    state, homes = sim.get_state(), part(sim, "home").reshape(3, 3, 3)
    assert (homes == homes[:, :1]).all()
    assert len(np.unique(homes[:, 0, 0])) == 3
    assert part(sim, "seat").ravel().tolist() == [0, 1, 2] * 3
    assert part(sim, "flying")[[3, 5]].tolist() == [[0, 1], [1, 0]]
    for row, others in [(0, [1, 2]), (5, [3, 4]), (6, [7, 8])]:
        gaps = state["position"][others] - state["position"][row]
        expected = Rotation.from_quat(state["quaternion"][row]).inv().apply(gaps)
        assert part(sim, "gaps")[row] == pytest.approx(expected.ravel(), abs=1e-5)


def test_a_world_flies_the_same_alone_in_a_batch_and_after_a_copy():
    batch, alone = VecSim(Flock, 11, seed=0), VecSim(Flock, 1, seed=9)
    reasons = set()
    for step, actions in enumerate(np.random.default_rng(0).uniform(-1, 1, (30, 33, 4))):
        *results, info = batch.step(actions)
        for whole, own in zip(results, alone.step(actions[27:30]), strict=False):
            assert_array_equal(whole[27:30], own)
        reasons |= {batch.reasons[code] for code in info["reason"]}
        if step == 7:  # while one waits
            alone = pickle.loads(pickle.dumps(alone))
            batch.set_options(gravity=9.81)
    assert reasons == {"flying", "quit", "time_limit"}


def test_a_reset_takes_whole_worlds_only():
    sim = VecSim(Flock, 2)
    sim.reset()
    before = sim.step(np.zeros((6, 4)))[0]
    after = sim.reset(mask=np.arange(6) > 0)
    assert (after == before).all(axis=1).tolist() == [True] * 3 + [False] * 3


def test_a_sum_over_all_worlds_is_still_refused():
    mixed = type("Mixed", (Flock,), {"reward": lambda _, d: d.position[:, 0] - d.home.mean()})
    with pytest.raises(ValueError, match="other worlds' drones"):
        VecSim(mixed)
    short = type("Short", (Flock,), {"reward": lambda _, d: d.others([1, 2, 3])})
    with pytest.raises(ValueError, match="others needs a row for each"):
        VecSim(short)


def test_a_task_with_a_base_races_as_the_base_does():
    class Same(Task):
        base = "race"

        def observe(self, drones):
            return drones.observation

        def reward(self, drones):
            return drones.reward_terms

    options = {"drones": 4, "downwash": True, "rivals_observed": 2, "rank_weight": 0.1}
    sims = [VecSim(task, 3, **options) for task in (Same, "race")]
    for actions in np.random.default_rng(0).uniform(-1, 1, (90, 12, 4)):
        (*ours, info), (*theirs, expected) = (sim.step(actions) for sim in sims)
        assert_array_equal(ours[1:], theirs[1:])
        flying = expected["reason"] == 0
        assert_array_equal(ours[0][flying], theirs[0][flying])
        assert_array_equal(info["rank"], expected["rank"])
    assert sims[0].snapshot()["episode"].max() > 0


def test_a_task_can_observe_the_imu_and_a_camera():
    camera = flybots.Camera(4, 3, tilt_deg=-30)

    class Sensing(Task):
        base = "hover"
        options = {"gyro_noise_density": 0.01}

        def observe(self, drones):
            return drones.imu | drones.get_images(camera, only=["depth"])

    sim = VecSim(Sensing, 5)
    for _ in range(3):
        seen = sim.step(np.full((5, 4), 0.1))[0]
    readings = [*sim.get_imu().values(), sim.get_images(camera)["depth"].reshape(5, 12)]
    assert_array_equal(seen, np.hstack(readings).astype(np.float32))


class Watching(flybots.Task):
    base = "race"
    options = {"drones": 3, "rivals_observed": 2, "history": 2}

    def observe(self, drones):
        return drones.observation | {"flying": drones.others(drones.flying)}


def test_a_restored_world_flies_on_the_same_at_every_step_of_a_drones_wait():
    sim, copy = (flybots.VecSim(Watching, threads=1) for _ in range(2))
    actions, waited = np.float32([[-1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]), 0
    while waited < 4:
        copy.restore(sim.snapshot())
        observation, _, ended, _, _ = sim.step(actions)
        assert_array_equal(copy.step(actions)[0], observation)
        waited += ended.tolist() == [True, False, False]
        assert ended.sum() <= 1
    assert_array_equal(sim.observe()[0], observation[0])
