"""From one drone to a million: the cost of a call, time per drone, and memory. Linux only."""

import concurrent.futures
import multiprocessing
import resource
from pathlib import Path

import gymnasium
import numpy as np
from contenders import flybots_step
from timing import ROUND, calls_per_second, use_cores

import flybots

MILLION = 1_000_000


def single_env_speed(env_id: str) -> float:
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(ROUND)]

    def step(index: int) -> None:
        _, _, terminated, truncated, _ = env.step(actions[index % ROUND])
        if terminated or truncated:
            env.reset()

    return calls_per_second(step)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def memory_per_drone(residuals: bool) -> tuple[float, float]:
    """The peak, with two steps' results alive at once, and the growth from step 10 to step 110."""
    actions = np.random.default_rng(0).random((MILLION, 4), np.float32) * 2 - 1
    before = resident_bytes()
    sim = flybots.VecSim("race", MILLION, obs_noise=residuals)
    sizes = []
    for _ in range(110):
        result = sim.step(actions)
        sizes.append(resident_bytes())
    del result
    return (max(sizes) - before) / MILLION, (sizes[-1] - sizes[9]) / MILLION


def growth_over_a_long_run(steps: int = 300_000) -> int:
    step = flybots_step(256, "race")
    for index in range(steps):
        step(index)
        if index == 1000:
            settled = resident_bytes()
    return resident_bytes() - settled


def main() -> None:
    use_cores(1)
    cartpole = single_env_speed("CartPole-v1")
    print("| one env by gymnasium.make | steps/s | x CartPole |\n|---|--:|--:|")
    print(f"| CartPole-v1 | {round(cartpole, -3):,.0f} | 1 |")
    for env_id in ("flybots/Hover-v0", "flybots/Race-v0"):
        speed = single_env_speed(env_id)
        print(f"| {env_id} | {round(speed, -3):,.0f} | {speed / cartpole:.2f} |")

    print("\n| race | ns per drone at 4,096 | at 40,960 | ratio | bytes each in a million |")
    print("|---|--:|--:|--:|--:|")
    for residuals in (False, True):
        small, large = (
            1e9 / count / calls_per_second(flybots_step(count, "race", obs_noise=residuals))
            for count in (4096, 40_960)
        )
        spawn = multiprocessing.get_context("spawn")  # a fresh heap
        with concurrent.futures.ProcessPoolExecutor(1, spawn) as pool:
            size, growth = pool.submit(memory_per_drone, residuals).result()
        print(
            f"| residuals {'on' if residuals else 'off'} | {small:.0f} | {large:.0f} "
            f"| {large / small:.2f} | {size:,.0f}, growing by {growth:.0f} |"
        )
    print(f"\nMemory grew by {growth_over_a_long_run():,} bytes over 300,000 steps of 256 drones.")


if __name__ == "__main__":
    main()
