"""Measures flybots beside its peers in one run, and prints one table.

Each peer gets its own environment under build/peers, the first time; l2f compiles for minutes.
"""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

import learners
from peers import python_for, run_job

import flybots

PEERS = ("crazyflow", "l2f", "pyflyt")


@dataclasses.dataclass
class Entry:
    label: str
    includes: str
    simulator: str
    batches: list[int]
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    cores: int = 1
    speed: float = 0
    batch: int = 0


def entries(peers: list[str]) -> list[Entry]:
    def ours(label: str, includes: str, cores: int = 1, **options: Any) -> Entry:
        return Entry(f"flybots {label}", includes, "flybots", [256, 1024, 4096], options, cores)

    race: dict[str, Any] = {"task": "race", "obs_noise": False}
    listed = [
        ours("hover", "2 midpoint steps, mixer", task="hover"),
        ours("race", "5 midpoint steps, rate loop, mixer, swept gates", **race),
        ours("race, residuals", "the same, and both residual models", task="race"),
        ours("race, 2 threads", "as race", 2, **race),
        ours("race, residuals, 2 threads", "as race, residuals", 2, task="race"),
    ]
    mellinger = {"task": "race", "obs_noise": False, "vehicle": "crazyflie-lsy", "control_rate": 50}
    listed.append(
        ours("race, Mellinger", "10 midpoint steps, Mellinger, rotor inertia", **mellinger)
    )
    if "avx2" in flybots.backends.available()[1:]:
        listed += [
            ours("hover, AVX2", "as hover", task="hover", backend="avx2"),
            ours("race, AVX2", "as race", backend="avx2", **race),
            ours("race, residuals, AVX2", "as race, residuals", task="race", backend="avx2"),
        ]
    listed += [
        ours("task in NumPy", "examples/own_task.py: 4 midpoint steps, rate loop", task="Orbit"),
        Entry("l2f", "1 RK4 step, no controller", "l2f", [256, 1024, 4096]),
        Entry("crazyflow", "10 Euler steps, attitude model", "crazyflow", [1024, 4096, 16384]),
        Entry(
            "crazyflow, Mellinger",
            "10 Euler steps, Mellinger, rotor inertia",
            "crazyflow",
            [1024, 4096, 16384],
            {"dynamics": "first_principles"},
        ),
        Entry("PyFlyt", "PyBullet, PID controller", "pyflyt", [1]),
    ]
    return [entry for entry in listed if entry.simulator in ("flybots", *peers)]


def measure(entry: Entry, python: str) -> None:
    print(f"measuring {entry.label}", file=sys.stderr)
    job = {name: getattr(entry, name) for name in ("simulator", "cores", "batches", "options")}
    result = run_job(python, "contenders.py", job)
    entry.speed, entry.batch = result["speed"], result["batch"]


def print_table(measured: list[Entry]) -> None:
    yardsticks = [entry for entry in measured if entry.label in ("l2f", "crazyflow")]
    ratios = "".join(f" x {entry.label} |" for entry in yardsticks)
    print(f"| simulator | a step, beside observation, reward and reset | batch | steps/s |{ratios}")
    print("|---|---|--:|--:|" + "--:|" * len(yardsticks))
    for entry in measured:
        ratios = "".join(f" {entry.speed / other.speed:.3g} |" for other in yardsticks)
        speed = float(f"{entry.speed:.3g}")
        print(f"| {entry.label} | {entry.includes} | {entry.batch:,} | {speed:,.0f} |{ratios}")


def draw_chart(measured: list[Entry], path: Path) -> None:
    from matplotlib.figure import Figure

    shown = [entry for entry in measured if entry.cores == 1 and "backend" not in entry.options]
    shown.sort(key=lambda entry: entry.speed)
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [entry.label for entry in shown],
        [entry.speed / 1e6 for entry in shown],
        color=["#1f6fb2" if entry.simulator == "flybots" else "#9aa3ab" for entry in shown],
    )
    axes.bar_label(bars, fmt="%.3g", padding=3)
    axes.set_xlabel("million steps per second, from Python, on one core")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.08)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=[*PEERS, "sb3"], default=[*PEERS, "sb3"])
    parser.add_argument("--chart", type=Path, metavar="FILE.png")
    arguments = parser.parse_args()

    measured = entries(arguments.peers)
    pythons = {name: python_for(name) for name in {entry.simulator for entry in measured}}
    for entry in measured:
        measure(entry, pythons[entry.simulator])
    print_table(measured)
    if arguments.chart:
        draw_chart(measured, arguments.chart)
    if "sb3" in arguments.peers:
        print()
        learners.print_throughput()


if __name__ == "__main__":
    main()
