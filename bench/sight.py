"""What racers reach by their camera and IMU alone, and what is left with a blank image.

Each is trained on one thread, and judged from the start line with residuals on.
"""

import argparse
import time
from typing import Any

import numpy as np
from recipes import as_range

import flybots

IMAGES = {"detections": "corners", "pixels": "mask"}
"""How the names of those slices begin."""
COURSES = {"fixed": {}, "moved by up to 0.3 m": {"gate_jitter": (0.3, 0.3, 0.3)}}
EPISODES = 2000


def blinded(policy: flybots.MLPPolicy, image: str) -> Any:
    kept = np.ones(policy.observation_size, np.float32)
    for name, at in flybots.VecSim("race", **policy.options).observation_slices.items():
        kept[at] = not name.startswith(image)
    return lambda observations: policy.act(observations * kept)


def measure(recipe: str, course: dict[str, Any], seed: int) -> tuple[float, ...]:
    start = time.process_time()
    policy = flybots.train("race", recipe=recipe, seed=seed, threads=1, **course).policy
    seconds = time.process_time() - start
    options = policy.options | {"spawn_mid_course_prob": 0, "threads": 1}
    seeing = flybots.evaluate("race", policy, EPISODES, seed, **options)
    figures = seeing["pct_time_limit"], seeing["lap_time"], seconds
    if recipe not in IMAGES:
        return figures
    blind = flybots.evaluate("race", blinded(policy, IMAGES[recipe]), EPISODES, seed, **options)
    return *figures, blind["pct_time_limit"], blind["mean_gates"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["default", *IMAGES])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("| recipe | gates | survival, % | lap, s | CPU, s | blind: survival, % | blind: gates |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for recipe in arguments.recipes:
        for label, course in COURSES.items():
            runs = [measure(recipe, course, seed) for seed in range(arguments.seeds)]
            forms = "{:.1f}", "{:.2f}", "{:.0f}", "{:.1f}", "{:.1f}"
            cells = map(as_range, zip(*runs, strict=True), forms)
            print(f"| `{recipe}` | {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
