"""Plots the lap time against the success rate, for racers trained to several `target_success`."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from recipes import as_range

import flybots

TARGETS = (90, 97, 99, 99.5)
EPISODES = 4000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path("target_success.png"))
    arguments = parser.parse_args()
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    print("| `target_success` | success, % | lap, s |\n|--:|--:|--:|")
    for target in TARGETS:
        reports = []
        for seed in range(arguments.seeds):
            policy = flybots.train("race", target_success=target, seed=seed).policy
            reports.append(flybots.evaluate("race", policy, EPISODES, seed + 100))
        success, laps = ([report[key] for report in reports] for key in ("pct_success", "lap_time"))
        print(f"| {target} | {as_range(success, '{:.1f}')} | {as_range(laps, '{:.2f}')} |")
        (dots,) = axes.plot(success, laps, "o", label=f"{target}%")
        axes.axvline(target, color=dots.get_color(), linestyle=":", linewidth=1)
    axes.set(xlabel="success on fresh episodes, %", ylabel="median flying lap, s")
    axes.legend(title="target (dotted)")
    figure.savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
