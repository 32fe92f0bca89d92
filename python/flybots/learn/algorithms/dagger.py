"""Teaches a racer to fly by its camera, as DAgger does (Ross et al., 2011).

The student flies, and learns what a teacher that knows the true state would have done there.
"""

import numpy as np

from flybots import backends
from flybots.episodes.experience import Experience, collect
from flybots.episodes.loop import fly
from flybots.episodes.summaries import summarise
from flybots.learn.algorithms.imitation import imitation_loss
from flybots.learn.algorithms.learner import GradientLearner
from flybots.learn.algorithms.minibatches import Network
from flybots.learn.algorithms.optimisers import Adam, Soap
from flybots.learn.algorithms.own_task import why_no_cost
from flybots.learn.recipes.presets import Values
from flybots.learn.recipes.vision import TEACHERS_NETWORKS, TEACHERS_VIEW, sensing_of, teacher_for
from flybots.learn.selection import HELD_OUT_EPISODES, is_solved
from flybots.learn.settings import TrainConfig
from flybots.policy.mlp import MLPPolicy
from flybots.sim.codes import ACTION_SIZE, FLYING
from flybots.sim.options import task_name
from flybots.sim.task import Task, overrides
from flybots.sim.vecsim import VecSim

NOISE = 0.02
"""On the actions that are flown."""
KNEE = 0.05
"""Of the loss, in units of action. It is low, since a blind start's labels cannot be learnt."""
LOST = 0.45
"""From this recent error on, a student has flown past its gate. The teacher would turn back for a
reason that no camera shows, and such labels would spoil the rest."""
SEARCH_TIME = 2.0
"""s from a start in which no student counts as lost. Past a gate it may start with the next one out
of view, and must learn to look for it."""
MOST_INPUTS_FOR_SOAP = 1500
"""Its axes cost the cube of that."""


class DAgger(GradientLearner):
    method = "Imitation of a racer that knows its state"
    pretraining_name = "teacher"
    pretraining_tries = 4  # most graze a frame from some start
    pretraining_criterion = "progress"  # its return counts keeping the gates in view
    pretrains_from_line = False  # a student copies its teacher's crashes, from any start
    evaluations = 4
    longest_gap = 1000

    @classmethod
    def unsupported(cls, task: str | Task, asked: Values, start: MLPPolicy | None) -> str:
        if sensing_of(asked, start) == "state":
            return (
                f"dagger teaches a racer to fly by its camera, and this run of {task_name(task)} "
                "senses its state; use the recipe detections or pixels, or another optimizer"
            )
        why = why_no_cost(task, {**asked, "sensing": "state"}, None)
        if isinstance(task, Task) and overrides(task, "observe"):
            why = f"cannot see the state through {task.name}.observe"
        if why:
            return (
                f"the teacher of dagger learns by bptt, which {why}; use the optimizer ppo, with "
                "the options sensing and history in place of a recipe"
            )
        return super().unsupported(task, asked, start)

    def __init__(
        self, sim: VecSim, config: TrainConfig, start: MLPPolicy | None, conditions: Values
    ) -> None:
        super().__init__(sim, config, start, conditions)
        self.current = self.first_policy(
            start, hidden_sizes=config.hidden_sizes, activation="leaky_relu", output="clip"
        )
        # What the teacher observes is the start of the privileged observation.
        self.teachers_options = {**conditions, **TEACHERS_VIEW}
        inputs = VecSim(sim.task, **self.teachers_options).observation_size
        scaling: Values = {
            "input_centre": sim.privileged_centre[:inputs],
            "input_gain": 1 / sim.privileged_spread[:inputs],
        }
        teachers = [MLPPolicy(inputs, ACTION_SIZE, **one, **scaling) for one in TEACHERS_NETWORKS]
        kept = start.training.get("teacher", ()) if start else ()
        fitting = [one for one in teachers if one.parameters.shape == np.shape(kept)]
        self.teacher, self.inherits_teacher = [*fitting, *teachers][0], bool(fitting)
        if self.inherits_teacher:
            self.teacher.parameters = np.asarray(kept)
        self.current.training = {"teacher": self.teacher.parameters}
        core, sizes = backends.load(self.sim.backend), self.current.sizes
        self.teachers_net = core.Network(self.teacher.core_shape(core), self.sim.threads, False)
        count = self.current.parameter_count
        optimiser = Adam(count)
        if sizes[0] <= MOST_INPUTS_FOR_SOAP:
            gap = max(60, sizes[0] // 4)
            optimiser = Soap(count, sizes, decay=0.98, measure_every=8, turn_every=gap)
        net = core.Network(self.current.core_shape(core), sim.threads, config.bfloat16)
        self.student = Network(
            net, self.current.parameters, optimiser, self.current.output == "tanh"
        )
        self.recent_errors = np.zeros(self.sim.num_envs, np.float32)
        self.ages = np.zeros(self.sim.num_envs, np.float32)
        """Of the episodes, s."""

    def pretraining(self) -> Values | None:
        if self.inherits_teacher and is_solved(self.evaluate_teacher()):
            return None
        network = {"hidden_sizes": self.teacher.hidden_sizes, "activation": self.teacher.activation}
        return {**teacher_for(self.conditions), **network}

    def evaluate_teacher(self) -> Values:
        sim = VecSim(self.sim.task, HELD_OUT_EPISODES, self.seeds.held_out, **self.teachers_options)
        return summarise(sim, fly(sim, self.teacher))

    def build_on(self, policy: MLPPolicy) -> None:
        self.teacher.parameters[:] = policy.parameters

    def improve(self) -> dict[str, float]:
        config, random, sim = self.config, self.random(), self.sim
        noise = np.full(sim.action_size, NOISE)
        experience = collect(sim, self.current, noise, config.n_steps, random, with_privileged=True)
        self.steps += self.rollout_size
        assert experience.privileged is not None
        truth = experience.privileged[:-1, :, : self.teacher.observation_size]
        truth = truth.reshape(self.rollout_size, -1)
        labels = np.tanh(self.teachers_net.forward(self.teacher.parameters, truth, None, False))
        is_lost = self._find_lost(experience, labels.reshape(experience.actions.shape))
        rows = np.flatnonzero(experience.flew & ~is_lost)
        if not len(rows):
            return {}
        observations = experience.observations.reshape(-1, sim.observation_size)
        batches, rate = self.batches(rows, random), self.learning_rate
        loss = self.student.fit(observations, imitation_loss(labels, KNEE), batches, rate)
        return {"imitation_loss": loss, "lost": float(is_lost.mean())}

    def _find_lost(self, experience: Experience, labels: np.ndarray) -> np.ndarray:
        """For each step and drone. Those that are lost at the end start again."""
        errors = np.abs(experience.actions.clip(-1, 1) - labels).mean(axis=2)
        recent, is_lost = self.recent_errors, np.empty(errors.shape, bool)
        for step, error in enumerate(errors):
            recent += 0.2 * (error - recent)
            self.ages += self.sim.dt
            recent[self.ages < SEARCH_TIME] = 0
            recent[recent > LOST] = 100  # it stays lost for a while
            is_lost[step] = recent > LOST
            self.ages[experience.reasons[step] != FLYING] = 0
        restarts = (recent > LOST).reshape(-1, self.sim.drones).any(axis=1).repeat(self.sim.drones)
        if restarts.any():
            self.sim.reset(mask=restarts)
            self.ages[restarts] = 0
        return is_lost

    def arrays(self) -> dict[str, np.ndarray]:
        return self.student.optimiser.arrays("descent") | {
            "recent_errors": self.recent_errors,
            "ages": self.ages,
        }
