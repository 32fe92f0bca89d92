"""How long a 10 s flight takes to become a GIF. Run: python bench/gif_speed.py"""

import tempfile
import time
from pathlib import Path

import flybots

FLIGHT_SECONDS = 10
CASES = [("race", 1), ("race", 5), ("hover", 1), ("hover", 5)]


def measure(task: str, episodes: int, path: Path) -> str:
    options = {"spawn_mid_course_prob": 0, "obs_noise": False} if task == "race" else {}
    env = flybots.make(task, **options)
    flights = [flybots.rollout(env, task, seed) for seed in range(episodes)]
    flown = min(max(flight.time[-1] for flight in flights), FLIGHT_SECONDS)
    wall, cpu = time.perf_counter(), time.process_time()
    flybots.render.render_episode(env, flights, path, seconds=FLIGHT_SECONDS)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    size = path.stat().st_size / 1e6
    return f"{task:6}{episodes:9}{flown:9.1f}{wall:8.1f}{cpu:7.1f}{size:6.1f}"


if __name__ == "__main__":
    print("task   episodes flight s  wall s  CPU s    MB")  # the first row includes the imports
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            print(measure(*case, Path(folder, "flight.gif")))
