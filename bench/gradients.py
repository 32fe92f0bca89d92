"""Times a flight with its gradient on one core, beside crazyflow's `jax.grad`, and shows how our
memory grows with the steps.

Both differentiate the summed squared distance from a point in every action, for 256 drones and 32
steps of 5 physics steps, with the rate loop, mixer and motor lag. crazyflow is compiled first, and
gets the environment that compare.py makes for it.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from peers import python_for
from timing import use_cores

DRONES, STEPS, PHYSICS_STEPS, CONTROL_RATE = 256, 32, 5, 50
POINT = np.array([1.0, 1.0, 2.0], np.float32)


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


def crazyflow_gradient(steps: int) -> Callable[[], np.ndarray]:
    from crazyflow.sim import Sim, functional  # isort: skip - it must come before JAX
    import jax

    rate = CONTROL_RATE * PHYSICS_STEPS
    rates = {f"{loop}_freq": rate for loop in ("attitude", "body_rate", "force_torque")}
    sim = Sim(DRONES, dynamics="first_principles", control="body_rate", freq=rate, **rates)
    step, states = sim.build_step_fn(), sim.data.states
    start = sim.data.replace(states=states.replace(pos=states.pos + POINT * [0, 0, 1]))
    hover = np.array([0, 0, 0, 0.425])  # its commands are rad/s and N
    commands = jax.device_put((hover + random_actions(steps) * [5, 5, 2, 0.4])[:, :, None])

    def advance(data, command):
        data = step(functional.body_rate_control(data, command), PHYSICS_STEPS)
        return data, ((data.states.pos - POINT) ** 2).sum()

    gradient = jax.jit(jax.grad(lambda all_of, data: jax.lax.scan(advance, data, all_of)[1].sum()))
    return lambda: np.asarray(gradient(commands, start))


GRADIENTS = {"flybots": flybots_gradient, "crazyflow": crazyflow_gradient}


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

    times = {name: measured(python_for(name), name, steps)[0] for name in GRADIENTS}
    print("| simulator | ms a gradient | ns a drone and step | x crazyflow |\n|---|--:|--:|--:|")
    for name, seconds in times.items():
        each, ratio = seconds / (DRONES * steps) * 1e9, times["crazyflow"] / seconds
        print(f"| {name} | {seconds * 1e3:.3g} | {each:,.0f} | {ratio:.3g} |")
    print("\n| steps | MiB at the peak | bytes a drone and step |\n|--:|--:|--:|")
    for length in (500, 2000, 8000):
        memory = measured(sys.executable, "flybots", length)[1]
        print(f"| {length:,} | {memory:,.0f} | {memory * 2**20 / (DRONES * length):.0f} |")


if __name__ == "__main__":
    main()
