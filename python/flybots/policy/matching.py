"""Compares a simulator with what a policy was trained on: the observation and the vehicle."""

import logging
import weakref

from flybots.model.vehicle import Vehicle
from flybots.policy.conditions import unmet_needs
from flybots.policy.mlp import MLPPolicy, observation_parts
from flybots.policy.pilots import AnyPilot, Trained
from flybots.sim.codes import ACTION_SIZE, COMPUTED_IN_PYTHON
from flybots.sim.options import built_in_tasks, task_name
from flybots.sim.vecsim import VecSim

_checked = weakref.WeakSet[Trained]()
_warned = weakref.WeakKeyDictionary[Trained, Vehicle]()


def check_fit(sim: VecSim, policy: Trained) -> None:
    """Refuses a policy that was trained on another observation than the simulator's."""
    if isinstance(policy, MLPPolicy):
        _check_sizes(sim, policy)
    if not policy.observation_parts:  # the file does not say
        return
    # The history repeats the newest frame's parts, so those decide.
    slices = sim.observation_slices
    frame = [part for part in observation_parts(sim) if slices[part[0]].start < sim.frame_size]
    trained = policy.observation_parts[: len(frame)]
    then, now = ([f"{name} ({size})" for name, size, _ in parts] for parts in (trained, frame))
    own_then, own_now = (
        [name for name, _, meaning in parts if meaning == COMPUTED_IN_PYTHON]
        for parts in (trained, frame)
    )
    task = task_name(sim.task)
    if then != now and sorted(then) == sorted(now):
        then, now = ([part[0] for part in parts] for parts in (trained, frame))
        cause = f"{task} gives these in another order: {', '.join(now)}"
    # Two bases name like parts differently, and a transfer between them is the caller's choice.
    elif then != now and (own_then or policy.base == sim.base):
        cause = f"{task} gives {', '.join(now)}"
    elif replaced := [name for name in own_then if name not in own_now]:
        cause = f"{policy.task}.observe computed {', '.join(replaced)}, and {task} gives the base's"
    else:
        return
    raise ValueError(
        f"the policy was trained to observe {', '.join(then)}, but {cause}. Fly it on "
        f"{policy.task}, or on a task whose observe() returns the same parts under the same names"
    )


def check_observes_base(policy: Trained) -> None:
    """Refuses a policy whose task in Python changed the observation of its base."""
    if policy.task not in built_in_tasks() and policy.base and policy not in _checked:
        check_fit(VecSim(policy.base, threads=1, **policy.options), policy)
        _checked.add(policy)  # a control loop asks in every step


def warn_of_other_vehicle(sim: VecSim, policy: AnyPilot) -> None:
    """Another vehicle looks like a test of robustness, and is none. Each policy warns once."""
    if not isinstance(policy, Trained):
        return
    own = policy.options.get("vehicle", sim.vehicle)
    if sim.vehicle in (own, _warned.get(policy)):
        return
    _warned[policy] = sim.vehicle
    logging.getLogger("flybots").warning(
        "The policy flies another vehicle than the %s that it was trained on. The simulator "
        "scales the actions to the new vehicle and tells the controller of it, so this does not "
        "test a mismatch. To test one, keep the vehicle and set mass_range, inertia_range, "
        "thrust_range, motor_lag_range or drag_range: mass_range=(1.3, 1.3), or --mass-range "
        "1.3 1.3, makes the drone 30%% heavier than the controller assumes.",
        getattr(own, "name", own),
    )


def _check_sizes(sim: VecSim, policy: MLPPolicy) -> None:
    if (policy.observation_size, policy.action_size) == (sim.observation_size, ACTION_SIZE):
        return
    origin = f", trained on {policy.task}," if policy.task else ""
    changed = unmet_needs(sim.task, policy, sim.options) if policy.base == sim.base else {}
    hint = f"; it was trained with another {', '.join(changed)}" if changed else ""
    raise ValueError(
        f"the policy{origin} maps {policy.observation_size} observations to "
        f"{policy.action_size} actions, but {task_name(sim.task)} with these options has "
        f"{sim.observation_size} and {ACTION_SIZE}{hint}"
    )
