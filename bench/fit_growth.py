"""Time and memory of a fit, as its logs grow tenfold; and the speed of a race with it.

With no arguments it flies its own logs. Given logs and a vehicle, it repeats each log's rows:

    python bench/fit_growth.py logs/*.csv --vehicle racer
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from timing import ROUND, calls_per_second

import flybots
from flybots.fit import fit_logs
from flybots.fit.columns import NAMES, QUANTITIES


def fly_logs(folder: Path, vehicle: str, count: int = 4, seconds: int = 30) -> list[Path]:
    sim = flybots.VecSim("free", count, vehicle=vehicle, action_mode="velocity", obs_noise=True)
    pace = np.random.default_rng(0).uniform(0.5, 3, (count, 4))
    rows = []
    for now in np.arange(0, seconds, sim.dt):
        truth, estimate = sim.get_state(), sim.get_state(estimated=True)
        parts = [truth[key] for key in ("position", "quaternion", "velocity", "body_rates")]
        parts += [sim.get_conditions()["force"] / sim.vehicle.mass, truth["rotor_speeds"]]
        parts += [estimate[key] for key in ("position", "velocity", "quaternion")]
        rows.append(np.column_stack([np.full(count, now), *parts]))
        sim.step(np.sin(pace * now))
    paths = [folder / f"flight{index}.csv" for index in range(count)]
    header = ",".join(
        name for name in NAMES if name not in QUANTITIES["angles"] + QUANTITIES["commands"]
    )
    for path, table in zip(paths, np.swapaxes(rows, 0, 1), strict=True):
        np.savetxt(path, table, "%.6f", ",", header=header)
    return paths


def repeat(log: Path, times: int, folder: Path) -> tuple[Path, int]:
    """The rows over and over, with the time, which must be the first column, running on."""
    header, *lines = log.read_text().splitlines()
    rows = [line.split(",", 1) for line in lines]
    period = (float(rows[-1][0]) - float(rows[0][0])) * (1 + 1 / len(rows))
    path = folder / f"{times}x-{log.name}"
    with path.open("w") as file:
        print(header, file=file)
        for lap in range(times):
            file.writelines(f"{float(now) + lap * period:.6f},{rest}\n" for now, rest in rows)
    return path, times * len(rows)


def race_speed(**options: object) -> float:
    """Steps per second on one core. Actions are random, so episodes are short."""
    sim = flybots.VecSim("race", 4096, threads=1, **options)
    actions = np.random.default_rng(0).uniform(-1, 1, (ROUND, sim.num_envs, 4)).astype(np.float32)
    return sim.num_envs * calls_per_second(lambda index: sim.step(actions[index % ROUND]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--vehicle", default="racer")
    parser.add_argument("--times", nargs="+", type=int, default=[1, 3, 10])
    arguments = parser.parse_args()

    print("| rows | CPU time, s | peak memory, MB |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        logs = arguments.logs or fly_logs(Path(folder), arguments.vehicle)
        for times in arguments.times:
            paths, rows = zip(*(repeat(log, times, Path(folder)) for log in logs), strict=True)
            start = time.process_time()
            result = fit_logs(paths, arguments.vehicle)
            seconds = time.process_time() - start
            tracemalloc.start()  # which slows it, so it is timed apart
            fit_logs(paths, arguments.vehicle)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"| {sum(rows):,} | {seconds:.1f} | {peak / 1e6:.0f} |", flush=True)

    print("\n| residual models | million steps/s |\n|---|--:|")
    for name, residuals in (("prior", None), ("fitted", result.residuals)):
        print(f"| {name} | {race_speed(vehicle=result.vehicle, residuals=residuals) / 1e6:.1f} |")


if __name__ == "__main__":
    main()
