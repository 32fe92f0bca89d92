"""What the residual models buy: racers trained with and without them, under each disturbance."""

import argparse
from typing import Any

import numpy as np

import flybots

CONDITIONS: dict[str, dict[str, Any]] = {
    "ideal": {"obs_noise": False},
    "residuals": {"obs_noise": True},
    "±10% randomised": {"obs_noise": False, "randomize": 0.1},
    "21 ms delay": {"obs_noise": False, "action_delay": 0.021},
    "all three": {"obs_noise": True, "randomize": 0.1, "action_delay": 0.021},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print(
        f"| trained | ideal lap | {' | '.join(CONDITIONS)} |\n|---|{'--:|' * (len(CONDITIONS) + 1)}"
    )
    for label, residuals in (("with residuals", True), ("without", False)):
        policies = [flybots.train("race", seed=seed, obs_noise=residuals).policy for seed in seeds]
        ideal = [flybots.evaluate("race", policy, obs_noise=False) for policy in policies]
        lap = np.mean([report["lap_time"] for report in ideal])
        cells = []
        for options in CONDITIONS.values():
            reports = [flybots.evaluate("race", policy, **options) for policy in policies]
            cells.append(f"{np.mean([report['pct_time_limit'] for report in reports]):.1f}%")
        print(f"| {label} | {lap:.2f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
