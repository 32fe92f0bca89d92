"""Whether a policy is given the observation that it was trained on."""

from flybots.policy.mlp import MLPPolicy
from flybots.sim.codes import ACTION_SIZE
from flybots.sim.options import declared, task_name
from flybots.sim.vecsim import VecSim


def check_fit(sim: VecSim, policy: MLPPolicy) -> None:
    if (policy.observation_size, policy.action_size) != (sim.observation_size, ACTION_SIZE):
        origin = f", trained on {policy.task}," if policy.task else ""
        changed = [
            name
            for name, option in declared(sim.task).items()
            if policy.base == sim.base
            and (option.inherited or name == "camera")
            and policy.options.get(name, option.default) != sim.options[name]
        ]
        hint = f"; it was trained with another {', '.join(changed)}" if changed else ""
        raise ValueError(
            f"the policy{origin} maps {policy.observation_size} observations to "
            f"{policy.action_size} actions, but {task_name(sim.task)} with these options has "
            f"{sim.observation_size} and {ACTION_SIZE}{hint}"
        )
    then, now = [part[0] for part in policy.observation_parts], list(sim.observation_slices)
    if then != now and sorted(then) == sorted(now):
        raise ValueError(
            f"the policy was trained to observe {', '.join(then)}, but {task_name(sim.task)} gives "
            f"these in another order: {', '.join(now)}"
        )
