"""Times a flight with its gradient on one core, beside crazyflow's `jax.grad`, and shows how our
memory grows with the steps.

Both differentiate the summed squared distance from a point in every action, for 256 drones and 32
steps of 5 physics steps, with the rate loop, mixer and motor lag. crazyflow is compiled first, and
gets the environment that compare.py makes for it.

Then a GRU of 64 units closes the loop, and the gradient is in its parameters: in torch through
`flybots.torch.Env`, in torch with no simulator, and in JAX through crazyflow.
"""

import argparse
import functools
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from peers import python_for
from timing import use_cores

DRONES, STEPS, PHYSICS_STEPS, CONTROL_RATE = 256, 32, 5, 50
POINT = np.array([1.0, 1.0, 2.0], np.float32)
UNITS = 64
EFFECTS = {"action_delay": 0.04, "gust_speed": 1.0, "randomize": 0.1}


def random_actions(steps: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.2, 0.2, (steps, DRONES, 4))


def flybots_gradient(steps: int) -> Callable[[], np.ndarray]:
    import flybots

    sim = flybots.VecSim("free", DRONES, control_rate=CONTROL_RATE, physics_steps=PHYSICS_STEPS)
    actions = random_actions(steps)

    def gradient() -> np.ndarray:
        flight = sim.unroll(actions)
        return flight.backward(position=2 * (flight.position - POINT))["actions"]

    return gradient


def crazyflow_flight() -> tuple[Any, Callable[[Any, Any], Any]]:
    """Its first state, and a step that takes actions in our range and returns the cost too."""
    from crazyflow.sim import Sim, functional

    rate = CONTROL_RATE * PHYSICS_STEPS
    rates = {f"{loop}_freq": rate for loop in ("attitude", "body_rate", "force_torque")}
    sim = Sim(DRONES, dynamics="first_principles", control="body_rate", freq=rate, **rates)
    step, states = sim.build_step_fn(), sim.data.states
    hover, scale = np.array([[0, 0, 0, 0.425], [5, 5, 2, 0.4]], np.float32)  # rad/s and N

    def advance(data, actions):
        command = (hover + actions * scale)[:, None]
        data = step(functional.body_rate_control(data, command), PHYSICS_STEPS)
        return data, ((data.states.pos - POINT) ** 2).sum()

    return sim.data.replace(states=states.replace(pos=states.pos + POINT * [0, 0, 1])), advance


def crazyflow_gradient(steps: int) -> Callable[[], np.ndarray]:
    start, advance = crazyflow_flight()  # crazyflow must be imported before JAX
    import jax

    actions = jax.device_put(random_actions(steps))
    gradient = jax.jit(jax.grad(lambda all_of, data: jax.lax.scan(advance, data, all_of)[1].sum()))
    return lambda: np.asarray(gradient(actions, start))


def crazyflow_gru(steps: int) -> Callable[[], np.ndarray]:
    start, advance = crazyflow_flight()
    import jax
    import jax.numpy as jnp

    random = np.random.default_rng(0)
    shapes = [(13, 3 * UNITS), (UNITS, 3 * UNITS), (3 * UNITS,), (3 * UNITS,), (UNITS, 4)]
    parameters = [jnp.array(random.uniform(-0.1, 0.1, shape)) for shape in shapes]

    def loss(parameters, data):
        inputs, recurrent, input_bias, recurrent_bias, head = parameters

        def act(carried, _):
            data, memory = carried
            state = data.states
            seen = jnp.concatenate([state.pos, state.vel, state.quat, state.ang_vel], -1)[:, 0]
            new = jnp.split(seen @ inputs + input_bias, 3, -1)
            old = jnp.split(memory @ recurrent + recurrent_bias, 3, -1)
            reset, keep = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
            memory = keep * memory + (1 - keep) * jnp.tanh(new[2] + reset * old[2])
            data, cost = advance(data, jnp.tanh(memory @ head))
            return (data, memory), cost

        return jax.lax.scan(act, (data, jnp.zeros((DRONES, UNITS))), length=steps)[1].sum()

    gradient = jax.jit(jax.grad(loss))
    return lambda: np.asarray(gradient(parameters, start)[0])


def torch_gru(task: str, is_flown: bool, steps: int) -> Callable[[], np.ndarray]:
    """Unless it `is_flown`, the network reads one observation again and again."""
    import torch

    import flybots

    timing = {"control_rate": CONTROL_RATE, "physics_steps": PHYSICS_STEPS}
    env = flybots.torch.Env(task, DRONES, action_mode="rates", **timing, **EFFECTS)
    gru, head = torch.nn.GRUCell(env.observation_size, UNITS), torch.nn.Linear(UNITS, 4)

    def gradient() -> np.ndarray:
        observation, memory = env.detach().requires_grad_(), torch.zeros(DRONES, UNITS)
        costs = []
        for _ in range(steps):
            memory = gru(observation, memory)
            action = head(memory).tanh()
            if is_flown:
                observation, *_, info = env.step(action)
            costs.append(info["cost"] if is_flown else action)
        torch.stack(costs).sum().backward()
        return gru.weight_ih.grad.numpy()

    return gradient


OPEN_LOOPS = {"flybots": flybots_gradient, "crazyflow": crazyflow_gradient}
CLOSED_LOOPS = {
    "trajectory-torch-alone": functools.partial(torch_gru, "trajectory", False),
    "trajectory": functools.partial(torch_gru, "trajectory", True),
    "race-torch-alone": functools.partial(torch_gru, "race", False),
    "race": functools.partial(torch_gru, "race", True),
    "crazyflow-gru": crazyflow_gru,
}
GRADIENTS = OPEN_LOOPS | CLOSED_LOOPS


def measure(simulator: str, steps: int) -> None:
    """Prints the best seconds for a call, and the MiB that the first call added at its peak."""
    use_cores(1)
    gradient = GRADIENTS[simulator](steps)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    slopes = gradient()
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    if not (np.isfinite(slopes).all() and slopes.any()):
        raise SystemExit(f"{simulator} gave no usable gradient")
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1.5:
        start = time.process_time()
        gradient()
        times.append(time.process_time() - start)
    print(f"\n{min(times)} {memory}")


def measured(python: str, simulator: str, steps: int) -> tuple[float, float]:
    command = [python, Path(__file__).absolute(), "--measure", simulator, "--steps", str(steps)]
    with tempfile.TemporaryDirectory() as folder:  # MuJoCo writes a log wherever it runs
        seconds, memory = subprocess.check_output(command, cwd=folder, text=True).split()[-2:]
    return float(seconds), float(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", choices=GRADIENTS, help="only this one, in this process")
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    steps = arguments.steps
    if arguments.measure:
        measure(arguments.measure, steps)
        return

    times = {name: measured(python_for(name), name, steps)[0] for name in OPEN_LOOPS}
    print("| simulator | ms a gradient | ns a drone and step | x crazyflow |\n|---|--:|--:|--:|")
    for name, seconds in times.items():
        each, ratio = seconds / (DRONES * steps) * 1e9, times["crazyflow"] / seconds
        print(f"| {name} | {seconds * 1e3:.3g} | {each:,.0f} | {ratio:.3g} |")
    print("\n| steps | MiB at the peak | bytes a drone and step |\n|--:|--:|--:|")
    for length in (500, 2000, 8000):
        memory = measured(sys.executable, "flybots", length)[1]
        print(f"| {length:,} | {memory:,.0f} | {memory * 2**20 / (DRONES * length):.0f} |")

    print("\n| with a GRU | ms a gradient |\n|---|--:|")
    for name in CLOSED_LOOPS:
        python = python_for("crazyflow") if "crazyflow" in name else sys.executable
        print(f"| {name} | {measured(python, name, steps)[0] * 1e3:.3g} |")


if __name__ == "__main__":
    main()
