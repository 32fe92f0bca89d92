"""The built-in PPO beside stable-baselines3's: samples per second, and time to a reliable lap."""

import argparse
import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from timing import use_cores

import flybots
from flybots.learn.plan import make_plan
from flybots.learn.run import Run

EQUAL_SETTINGS = {"n_envs": 512, "n_steps": 64, "batch_size": 2048, "epochs": 3}
RELIABLE = 95
"""The percentage of held-out episodes, with residuals on, that must fly a full lap."""


def samples_per_second(seconds: float = 4, **settings: Any) -> float:
    learner = Run(make_plan("race", None, None, None, EQUAL_SETTINGS | settings)).learner
    learner.improve()
    first, start = learner.steps, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        learner.improve()
        learner.iteration += 1
    return (learner.steps - first) / elapsed


@contextlib.contextmanager
def rival() -> Iterator[None]:
    """Another process that wants a whole core."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def print_throughput() -> None:
    use_cores(2)
    contenders: dict[str, dict[str, Any]] = {
        "stable-baselines3": {"optimizer": "sb3-ppo", "device": "cpu"},
        "built-in, float32": {"bfloat16": False},
        "built-in, as by default": {},
    }
    print("| PPO on race, two cores | samples/s | x SB3 | one thread | beside a busy process |")
    print("|---|--:|--:|--:|--:|")
    speeds = []
    for label, settings in contenders.items():
        speeds.append(samples_per_second(**settings))
        alone = samples_per_second(threads=1, **settings)
        with rival():
            crowded = samples_per_second(**settings)
        print(
            f"| {label} | {round(speeds[-1], -3):,.0f} | {speeds[-1] / speeds[0]:.1f} "
            f"| {alone / speeds[-1]:.0%} | {crowded / speeds[-1]:.0%} |"
        )


class _Reached(Exception):
    pass


def print_first_lap(timesteps: int) -> None:
    def stop_when_reliable(run: Run) -> None:
        if run.history[-1]["pct_lap"] >= RELIABLE:
            raise _Reached(run.history[-1])

    use_cores(1)
    swift = {"recipe": "swift", "timesteps": timesteps}
    contenders: dict[str, dict[str, Any]] = {
        "default": {},
        "--recipe swift": swift,
        "--optimizer sb3-ppo --recipe swift": swift | {"optimizer": "sb3-ppo"},
    }
    print(f"| flybots train race | steps until {RELIABLE}% fly a lap | CPU seconds, on one core |")
    print("|---|--:|--:|")
    for label, settings in contenders.items():
        start = time.process_time()
        try:
            steps = (
                f"over {flybots.train('race', on_progress=stop_when_reliable, **settings).steps:,}"
            )
        except _Reached as reached:
            steps = f"{reached.args[0]['steps']:,}"
        print(f"| {label} | {steps} | {time.process_time() - start:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-lap", action="store_true", help="takes many minutes")
    parser.add_argument("--timesteps", type=int, default=9_000_000, help="the most for swift")
    arguments = parser.parse_args()
    if arguments.first_lap:
        print_first_lap(arguments.timesteps)
    else:
        print_throughput()
