import dataclasses
import functools

import numpy as np
import pytest

import flybots
from flybots import backends
from flybots.episodes.experience import collect
from flybots.learn.algorithms.ppo import Samples, estimate_advantages, value_loss
from flybots.learn.training.plan import make_plan
from flybots.learn.training.trainer import Run
from flybots.policy.layers import layers_of
from support.echo import Echo


def learner_for(task, **keywords):
    return Run(make_plan(task, None, None, None, {"optimizer": "ppo"} | keywords)).learner


def test_advantages_are_discounted_sums_of_errors_within_an_episode():
    random = np.random.default_rng(0)
    rewards, values = random.normal(size=(12, 3)), random.normal(size=(13, 3))
    ended = random.random((12, 3)) < 0.2
    errors = rewards + 0.9 * values[1:] * ~ended - values[:-1]
    expected = np.zeros((12, 3))
    for start, drone in np.ndindex(12, 3):
        for step in range(start, 12):
            expected[start, drone] += (0.9 * 0.8) ** (step - start) * errors[step, drone]
            if ended[step, drone]:
                break
    np.testing.assert_allclose(
        estimate_advantages(rewards, values, ended, 0.9, 0.8), expected, atol=1e-6
    )


@pytest.mark.parametrize("backend", backends.available())
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.1)])
def test_losses_and_gradients_match_torchs(backend, bfloat16, tolerance):
    torch = pytest.importorskip("torch")
    ppo = learner_for("race", n_envs=4, ent_coef=0.01, bfloat16=bfloat16, backend=backend)
    random = np.random.default_rng(0)
    for parameters in (ppo.actor.parameters, ppo.critic.parameters):
        parameters += random.normal(0, 0.03, len(parameters))
    observations = random.normal(0, 2, (900, 31)).astype(np.float32)
    rows = random.permutation(900)[:701]

    def network(flat, sizes):
        x = torch.tensor((observations[rows] - ppo.template.input_centre) * ppo.template.input_gain)
        for layer, (weights, bias) in enumerate(layers_of(flat, sizes)):
            x = (torch.nn.functional.leaky_relu(x, 0.2) if layer else x) @ weights + bias
        return x

    actor, critic = (
        torch.tensor(p, requires_grad=True) for p in (ppo.actor.parameters, ppo.critic.parameters)
    )
    normal = torch.distributions.Normal(network(actor[:-4], ppo.template.sizes), actor[-4:].exp())
    noise, shift, advantages, targets = (
        torch.tensor(random.normal(size=shape), dtype=torch.float32)
        for shape in ((701, 4), 701, 701, 701)
    )
    actions = (normal.mean + normal.stddev * noise).detach()
    old = normal.log_prob(actions).sum(1).detach() + 0.2 * shift
    ratio = (normal.log_prob(actions).sum(1) - old).exp()
    assert 0.2 < ((ratio - 1).abs() > 0.2).float().mean() < 0.5
    gain = (advantages - advantages.mean()) / advantages.std()
    entropy = normal.entropy().sum(1).mean()
    actor_loss = -torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean() - 0.01 * entropy
    critic_loss = torch.nn.functional.mse_loss(network(critic, ppo.critic_sizes)[:, 0], targets) / 2
    (actor_loss + critic_loss).backward()

    constant = 2 * np.log(2 * np.pi)  # which ours leaves out of log-probabilities and the entropy
    place = np.zeros(900, int)
    place[rows] = range(701)
    *samples, targets = (
        x.numpy()[..., place] for x in (actions.T, old + constant, advantages, targets)
    )
    losses, gradients = zip(
        ppo.actor.gradient(
            observations, functools.partial(ppo.actor_loss, Samples(*samples)), rows
        ),
        ppo.critic.gradient(observations, functools.partial(value_loss, targets), rows),
        strict=True,
    )
    expected = actor_loss.item() + 0.01 * (constant + 2), critic_loss.item()
    assert losses == pytest.approx(expected, abs=tolerance / 10)
    for ours, theirs in zip(gradients, (actor.grad.numpy(), critic.grad.numpy()), strict=True):
        assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)


def test_the_cores_rollout_is_what_stepping_with_its_actions_gives():
    policy, deviation = flybots.pretrained("race"), np.array([0.3, 0.4, 0.5, 0.6], np.float32)
    inside, outside = (flybots.VecSim("race", 37, max_episode_steps=70) for _ in range(2))
    seen = collect(inside, policy, deviation, 150, np.random.default_rng(0))
    means = policy.forward(seen.observations[:-1], policy.parameters)
    np.testing.assert_allclose(seen.actions, means + deviation * seen.noise, atol=1e-4)
    assert (seen.noise.mean(), seen.noise.std()) == pytest.approx((0, 1), abs=0.03)
    for step, actions in enumerate(seen.actions):
        observation, reward, _, truncated, info = outside.step(actions)
        assert np.array_equal(observation, seen.observations[step + 1])
        assert np.array_equal(reward, seen.rewards[step])
        assert np.array_equal(info["reason"], seen.reasons[step])
        assert np.array_equal(
            info["final_obs"][truncated], seen.final_observations[step, truncated]
        )
    assert {0, 1, 3} <= set(seen.reasons.flat)
    assert seen.info_sums.sum() == pytest.approx(seen.rewards.sum(), rel=1e-4)


class MortalEcho(Echo):
    options = {}

    def ending(self, drones):
        return {"over": drones.time > 0}


@pytest.mark.parametrize(("task", "value"), [(Echo, 1 / (1 - 0.8)), (MortalEcho, 1)])
def test_it_learns_a_known_policy_and_bootstraps_only_at_time_limits(task, value):
    settings = {"n_envs": 256, "n_steps": 8, "batch_size": 512, "hidden_sizes": (32,), "lr": 0.01}
    ppo = learner_for(task, timesteps=250_000, gamma=0.8, **settings)
    while ppo.iteration < ppo.iterations:
        ppo.improve()
        ppo.iteration += 1
    policy = ppo.policy()
    wanted = np.random.default_rng(0).uniform(-0.5, 0.5, (100, 4))
    assert np.abs(policy.act(wanted) - wanted).mean() < 0.02
    critic = flybots.MLPPolicy(4, 1, (32,), activation="leaky_relu", output="clip")
    values = critic.forward(wanted, policy.training["critic"])
    assert values.mean() == pytest.approx(value, rel=0.05)


@pytest.mark.parametrize("task", ["hover", "waypoint", "landing", "trajectory", "race"])
def test_a_seed_decides_the_run_whatever_the_threads(task):
    def trained(**keywords):
        ppo = learner_for(task, optimizer="ppo", n_envs=150, n_steps=16, batch_size=700, **keywords)
        for ppo.iteration in range(3):
            ppo.improve()
        return ppo.policy().parameters

    assert np.array_equal(trained(threads=1), trained(threads=3))
    assert not np.array_equal(trained(), trained(seed=1))


def test_drones_that_start_together_are_spread_over_the_episode():
    ppo = learner_for(Echo, n_envs=40, n_steps=5, max_episode_steps=20, hidden_sizes=(8,))
    for ppo.iteration in range(6):
        ppo.improve()
    seen = collect(ppo.sim, ppo.policy(), np.zeros(4), 20, np.random.default_rng(0))
    assert (seen.reasons != 0).sum(axis=1).tolist() == [0, 0, 0, 0, 10] * 4


class PaidByMass(flybots.Task):
    """Its one step pays the acceleration at hover thrust, which follows from the unseen mass."""

    options = {"mass_range": (0.5, 1.5), "control_rate": 10}

    def spawn(self, random):
        return {"position": [0, 0, 5], "velocity": [0, 0, 0]}

    def observe(self, drones):
        return drones.time

    def reward(self, drones):
        return drones.velocity[:, 2]

    def ending(self, drones):
        return {"over": drones.time > 0}


def test_only_a_privileged_critic_can_predict_what_follows_from_hidden_conditions():
    def unexplained(**keywords):
        small = {"n_envs": 256, "n_steps": 4, "batch_size": 128, "hidden_sizes": (16,)}
        result = flybots.train(PaidByMass, timesteps=30_000, log_std_init=-5, **small, **keywords)
        assert result.policy.observation_size == 1
        return 2 * result.history[-1]["train/value_loss"]  # as a share of the returns' variance

    assert unexplained() > 0.8
    assert unexplained(privileged_critic=True) < 0.1


def test_a_critic_keeps_its_predictions_as_it_gains_its_privilege_and_hands_it_on():
    def learner_from(policy, **keywords):
        return Run(
            make_plan("race", None, None, policy, {"optimizer": "ppo", "n_envs": 8} | keywords)
        ).learner

    start = flybots.pretrained("race-split-s")  # one of PPO's, with a critic
    plain, privileged = learner_from(start), learner_from(start, privileged_critic=True)
    seen = collect(plain.sim, plain.policy(), np.zeros(4), 3, plain.random(), with_privileged=True)
    known = np.concatenate([seen.observations[3], seen.privileged[3]], axis=1)
    assert np.allclose(privileged._values(known), plain._values(seen.observations[3]), atol=1e-4)

    privileged.improve()
    trained = privileged.policy()
    trained.task = "race"
    assert trained.training["critic_privileged"].any()
    again = learner_from(trained, privileged_critic=True)
    assert np.allclose(again._values(known), privileged._values(known), rtol=0.02)
    assert set(learner_from(trained).policy().training) == {"critic", "log_std"}

    sagging = dataclasses.replace(plain.sim.vehicle, battery=flybots.Battery(6, 1.3))
    wider = learner_from(trained, privileged_critic=True, vehicle=sagging)
    unseen = np.ones(
        (len(known), len(wider.sim.privileged_centre) - len(plain.sim.privileged_centre))
    )
    assert unseen.size
    assert np.allclose(wider._values(np.hstack([known, unseen])), again._values(known), atol=1e-3)
