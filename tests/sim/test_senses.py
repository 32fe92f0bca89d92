"""History and observation delay, against a queue of a plain simulator's observations."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from flybots import Task, VecSim, backends
from support.flight import TASKS, random_actions


class Seeing(Task):
    def spawn(self, random):
        return {"position": random.normal(size=3)}

    def observe(self, drones):
        return {"place": drones.position, "time": drones.time}


def stacked(frames, actions, history, delay, fresh):
    """`frames` and `actions` are one episode's, oldest first. `fresh` marks what is not delayed."""

    def frame(age):
        return frames[max(len(frames) - 1 - age, 0)]

    parts = []
    for age in range(history):
        if age:
            parts.append(actions[-age] if age <= len(actions) else np.zeros(4))
        parts.append(np.where(fresh, frame(age), frame(age + delay)))
    return np.concatenate(parts)


@pytest.mark.parametrize("autoreset", [True, "next_step", False])
@pytest.mark.parametrize(("history", "delay"), [(3, 0), (1, 2), (4, 3)])
@pytest.mark.parametrize("task", [*TASKS, Seeing])
def test_the_observation_is_a_queue_of_the_episodes_frames(task, history, delay, autoreset):
    options = {"max_episode_steps": 9, "obs_noise": True, "autoreset": autoreset}
    plain = VecSim(task, 11, **options)
    sim = VecSim(task, 11, history=history, observation_delay=delay * plain.dt, **options)
    fresh = np.zeros(sim.frame_size, bool)
    fresh[plain.observation_slices.get("previous_action", slice(0))] = True
    episodes = [([frame], []) for frame in plain.reset()]
    sim.reset()
    ended = np.zeros(11, bool)
    for step, actions in enumerate(random_actions(25, 11, limit=1.3)):
        frames, reward, *_, plain_info = plain.step(actions)
        observation, same, terminated, truncated, info = sim.step(actions)
        assert_equal(reward, same)
        for drone, (seen, done) in enumerate(episodes):
            if not ended[drone]:
                seen.append(plain_info["final_obs"][drone])
                done.append(actions[drone].clip(-1, 1))
                assert_equal(info["final_obs"][drone], stacked(seen, done, history, delay, fresh))
        was_over, ended = ended, terminated | truncated
        restarted = {True: ended, "next_step": was_over, False: np.zeros(11, bool)}[autoreset]
        if step == 4:
            restarted = restarted | (np.arange(11) % 3 == 0)
            frames, observation = (one.reset(mask=np.arange(11) % 3 == 0) for one in (plain, sim))
        ended = ended & ~restarted
        episodes = [([frames[i]], []) if restarted[i] else one for i, one in enumerate(episodes)]
        assert_equal(observation, [stacked(*one, history, delay, fresh) for one in episodes])


def test_older_parts_are_named_by_their_age():
    sim = VecSim(Seeing, history=3)
    names = "place time action_1 place_1 time_1 action_2 place_2 time_2"
    assert list(sim.observation_slices) == list(sim.observation_meanings) == names.split()
    assert (sim.frame_size, sim.observation_size, len(sim.observation_spread)) == (4, 20, 20)


def test_a_state_set_before_the_first_step_has_always_held():
    sim = VecSim("free", history=2, observation_delay=0.03)
    sim.set_state(position=(1, 2, 3))
    for name in ("position", "position_1"):
        assert_equal(sim.observe()[0, sim.observation_slices[name]], (1, 2, 3))


def test_a_delay_that_would_round_to_none_is_refused():
    with pytest.raises(ValueError, match=r"half a step, 0.01 s.*action_delay"):
        VecSim("hover", observation_delay=0.005)


def test_race_can_observe_its_body_rates():
    plain, sim = VecSim("race", 7), VecSim("race", 7, observe_body_rates=True)
    for actions in random_actions(5, 7):
        expected = np.hstack([plain.step(actions)[0], plain.get_state()["body_rates"]])
        assert_equal(sim.step(actions)[0], expected)
    assert sim.observation_slices["body_rates"] == slice(31, 34)


@pytest.mark.parametrize("backend", backends.available())
def test_the_longest_observation_is_whole(backend):
    options = {"gates_ahead": 8, "observe_obstacles": True, "observe_body_rates": True}
    plain, sim = (VecSim("race", 19, backend=backend, history=n, **options) for n in (1, 30))
    first = plain.observe()
    frame, observation = (one.step(np.zeros((19, 4)))[0] for one in (plain, sim))
    assert first.shape == (19, 131)
    assert_equal(observation, np.hstack([frame, *[np.zeros((19, 4)), first] * 29]))


def test_a_task_can_have_thousands_of_numbers_and_hundreds_of_terms():
    class Wide(Task):
        def observe(self, drones):
            return drones.time[:, None] + np.arange(4000)

        def reward(self, drones):
            return {f"term{i}": drones.time * i for i in range(300)}

    observation, reward, *_, info = VecSim(Wide, 19, control_rate=4).step(np.zeros((19, 4)))
    assert_equal(observation[18], 0.25 + np.arange(4000))
    assert (reward[18], info["reward_term299"][18]) == (sum(range(300)) / 4, 299 / 4)
