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
from flybots.learn.algorithms.registry import LEARNERS
from flybots.learn.training.trainer import Run

EQUAL_SETTINGS: dict[str, Any] = {
    "optimizer": "ppo",
    "n_envs": 512,
    "n_steps": 64,
    "batch_size": 2048,
    "epochs": 3,
}
RELIABLE = 95
"""The percentage of held-out episodes, with residuals on, that must fly a full lap."""


class _Reached(Exception):
    pass


def samples_per_second(seconds: float = 4, **settings: Any) -> float:
    """Of a real run, from the end of its first rollout."""
    marks: list[tuple[float, int]] = []

    def stop_in_time(run: Run) -> None:
        marks.append((time.perf_counter(), run.learner.steps))
        if marks[-1][0] - marks[0][0] > seconds:
            raise _Reached

    with contextlib.suppress(_Reached):
        flybots.train("race", on_progress=stop_in_time, **EQUAL_SETTINGS | settings)
    (start, first), (end, last) = marks[0], marks[-1]
    return (last - first) / (end - start)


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
        "built-in, Adam, float32": {"bfloat16": False, "soap": False},
        "built-in, Adam, bfloat16": {"soap": False},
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


def print_first_lap(timesteps: int) -> None:
    def stop_when_reliable(run: Run) -> None:
        if run.history[-1]["pct_lap"] >= RELIABLE:
            raise _Reached(run.history[-1])

    use_cores(1)
    for learner in LEARNERS.values():  # all are looked at as often
        learner.evaluations = 20
    swift = {"recipe": "swift", "timesteps": timesteps}
    contenders: dict[str, dict[str, Any]] = {
        "default": {},
        "--recipe fast": {"recipe": "fast"},
        "--optimizer ppo": {"optimizer": "ppo"},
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
