"""`dagger`, which teaches a racer to fly by its camera."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flybots
from flybots import MLPPolicy, VecSim
from flybots.cli.main import main
from flybots.episodes.experience import collect
from flybots.learn.algorithms.imitation import imitation_loss
from flybots.learn.recipes.vision import TEACHERS_NETWORKS
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run

SMALL = {"n_envs": 16, "n_steps": 8, "batch_size": 64, "hidden_sizes": (8,), "timesteps": 1280}
SMALL |= {"max_episode_steps": 30, "history": 2}

pytestmark = pytest.mark.usefixtures("few_held_out")


def plan_for(recipe=None, resume=None, **keywords):
    return make_plan("race", None, recipe, resume, keywords)


@pytest.mark.parametrize(
    ("recipe", "keywords", "optimizer"),
    [
        ("detections", {}, "dagger"),
        ("pixels", {"track": "uzh", "drones": 2}, "dagger"),
        (None, {"sensing": "pixels"}, "dagger"),
        (None, {"sensing": "detections", "crash_penalty": 3}, "ppo"),
    ],
)
def test_a_sensing_chooses_its_learner(recipe, keywords, optimizer):
    assert plan_for(recipe, **keywords).config.optimizer == optimizer


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"optimizer": "dagger"}, "senses its state; use the recipe detections or pixels"),
        ({"optimizer": "bptt", "sensing": "pixels"}, "no gradient through a camera"),
        ({"recipe": "pixels", "resume": "race"}, "sensing state, and cannot learn to fly by pix"),
        ({"recipe": "detections", "track": "split-s"}, "only waypoints"),
        ({"recipe": "pixels", "camera": "67x53"}, "common divisor"),
        ({"resume": "race-pixels", "sensing": "state"}, "cannot learn to fly by state"),
    ],
)
def test_what_cannot_work_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        plan_for(**keywords)


@pytest.mark.parametrize(("camera", "cells"), [("64x64", 64), ("64x48", 192), ("7x5", 35)])
def test_the_mask_is_pooled_to_suit_the_camera(camera, cells):
    sim = VecSim("race", **plan_for("pixels", camera=camera).task_options)
    assert np.prod(sim.observation_shapes["mask"]) == cells


@pytest.mark.parametrize(
    "conditions",
    [
        {},
        {"gate_jitter": (0.3, 0.3, 0.3), "action_delay": 0.02},
        {"track": "lsy", "vehicle": "crazyflie-brushless"},
        {"drones": 3},
    ],
)
def test_the_teacher_is_shown_what_it_was_trained_to_observe(conditions):
    plan = plan_for("detections", **SMALL | conditions)
    run = Run(plan)
    student, first = run.learner, Run(run.pretraining[0])
    assert first.learner.current.sizes == student.teacher.sizes
    assert_allclose(first.learner.current.input_centre, student.teacher.input_centre)
    assert_allclose(first.learner.current.input_gain, student.teacher.input_gain)

    ideal = {"observation_residual": False}
    sims = [VecSim("race", 4, **p.task_options | ideal) for p in (plan, first.plan)]
    size = student.teacher.observation_size
    assert_array_equal(sims[0].engine.observe_privileged()[:, :size], sims[1].observe())


@pytest.mark.parametrize("output", ["clip", "tanh"])
def test_the_gradient_is_that_of_the_loss(output):
    learner, random = Run(plan_for("detections", **SMALL)).learner, np.random.default_rng(0)
    policy, rows = learner.current, np.arange(16)
    policy.output = output
    learner.student.is_squashed = output == "tanh"
    policy.parameters[:] = random.normal(0, 0.05, policy.parameter_count)
    observations = learner.sim.observe()
    wanted = random.uniform(-1, 1, (16, 4)).astype(np.float32)
    direction = learner.student.gradient(observations, imitation_loss(wanted, 0.3), rows)[1].copy()
    length = np.linalg.norm(direction)

    def loss(distance):
        actions = policy.forward(observations, policy.parameters + distance * direction / length)
        return np.sqrt(np.square(actions - wanted) + 0.3**2).mean()

    assert (loss(1e-3) - loss(-1e-3)) / 2e-3 == pytest.approx(length, rel=0.02)


def test_a_student_far_from_its_teacher_gives_no_lessons_and_starts_again():
    learner = Run(plan_for("detections", **SMALL)).learner
    experience = collect(learner.sim, learner.current, np.zeros(4), 8, np.random.default_rng(0))
    wanted = experience.actions.copy()
    wanted[:, 3] += 1.5
    before = learner.sim.snapshot()["episode"].ravel()
    assert not learner._find_lost(experience, wanted).any()  # it may still be searching
    learner.ages[:], learner.recent_errors[:] = 9, 0
    is_lost = learner._find_lost(experience, wanted)
    assert_array_equal(is_lost.sum(axis=0), 7 * (np.arange(16) == 3))
    assert_array_equal(learner.sim.snapshot()["episode"].ravel() - before, np.arange(16) == 3)


def test_an_interrupted_run_goes_on_bit_for_bit(tmp_path):
    def interrupt(run):
        if run.learner.iteration == 6:
            raise KeyboardInterrupt

    asked = SMALL | {"recipe": "pixels", "camera": "8x8"}
    whole = flybots.train("race", threads=1, **asked)
    with pytest.raises(KeyboardInterrupt):
        flybots.train("race", checkpoint_dir=tmp_path, on_progress=interrupt, **asked)
    resumed = flybots.train("race", resume=tmp_path)
    assert resumed.history[-1] | {"seconds": 0} == whole.history[-1] | {"seconds": 0}


def test_a_resumed_student_keeps_its_teacher_as_long_as_it_solves_the_task():
    same = Run(plan_for(resume="race-detections")).learner
    assert same.pretraining() is None
    kept = flybots.pretrained("race-detections").training["teacher"]
    assert_array_equal(same.teacher.parameters, kept)
    assert not Run(plan_for(resume="race-detections", wind=(0.5, 0, 0))).learner.pretraining()

    plan = plan_for(resume="race-detections", track="eval", timesteps=1000)
    anew = Run(plan).pretraining[0]
    assert anew.config.timesteps == 3_000_000


def test_a_failed_teacher_is_named_and_is_not_kept(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    line = "train race --recipe detections --timesteps 64 --n-envs 2 --eval-episodes 4 --drones 2"
    assert main(line.split()) == 0
    output = capsys.readouterr().out
    assert "and first 4 teachers" in output
    assert "Teacher 4 of 4: held-out" in output
    assert "A better teacher" in output
    assert caplog.text.count("builds on it") == 1
    assert Run(plan_for(resume="policies/race.npz")).learner.pretraining()


@pytest.mark.parametrize("optimizer", ["dagger", "ppo"])
def test_no_recipe_shows_a_camera_racer_the_truth_about_its_rivals(optimizer):
    options = plan_for(optimizer=optimizer, sensing="detections", drones=2).task_options
    assert not options["observe_traffic"]


def test_a_policy_that_does_not_fit_is_told_which_option_differs():
    with pytest.raises(ValueError, match=r"trained with another camera$"):
        flybots.evaluate("race", "race-pixels", 1, camera="32x32")


def test_a_fresh_student_learns_its_way_through_gates_from_a_given_teacher(monkeypatch):
    monkeypatch.setattr("flybots.learn.algorithms.dagger.TEACHERS_NETWORKS", TEACHERS_NETWORKS[1:])
    learner = Run(plan_for("detections", n_envs=128, timesteps=600_000, seed=1)).learner
    kept = flybots.pretrained("race-detections").training["teacher"]
    learner.build_on(MLPPolicy(43, 4, (64, 64), parameters=kept))
    while learner.iteration < learner.iterations:
        learner.improve()
        learner.iteration += 1
    options = learner.sim.options | {"max_episode_steps": 200}
    assert flybots.evaluate("race", learner.policy(), 64, **options)["mean_gates"] > 2


@pytest.mark.parametrize(
    ("name", "seen"), [("race-detections", "corners"), ("race-pixels", "mask")]
)
def test_the_shipped_racers_last_and_fail_with_a_blank_image(name, seen):
    policy = flybots.pretrained(name)
    report = flybots.evaluate("race", policy, 128, seed=1, obs_noise=True)
    assert report["pct_time_limit"] >= 96
    assert report["lap_time"] <= 4.4

    slices = VecSim("race", **policy.options).observation_slices
    senses = {part.rstrip("_0123456789").removesuffix("_seen") for part in slices}
    assert senses <= {seen, "gyro", "accelerometer", "previous_action", "action"}

    def blind(observations):
        observations = observations.copy()
        for part, at in slices.items():
            observations[:, at] *= not part.startswith(seen)
        return policy.act(observations)

    from_the_line = policy.options | {"spawn_mid_course_prob": 0}
    assert flybots.evaluate("race", blind, 32, **from_the_line)["pct_lap"] == 0
