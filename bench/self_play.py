"""Three-lap races on `uzh`, with downwash and residuals: racers trained alone and among rivals."""

import argparse
import time

from recipes import as_range

import flybots

RACES = 1000
FIGURES = {"pct_finished": "{:.1f}", "pct_drone_collision": "{:.1f}", "race_time": "{:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print("| trained with | training, s | races with | finish, % | collide, % | race time, s |")
    print("|---|--:|---|--:|--:|--:|")
    for trained, fields in ((1, (1, 4)), (4, (4,)), (8, (8,))):
        policies, seconds = [], []
        for seed in seeds:
            start = time.perf_counter()
            policies.append(flybots.train("race", track="uzh", drones=trained, seed=seed).policy)
            seconds.append(time.perf_counter() - start)
        for drones in fields:
            downwash = {"downwash": True} if drones > 1 else {}
            reports = [
                flybots.evaluate("race", policy, RACES, seed, drones=drones, laps=3, **downwash)
                for seed, policy in zip(seeds, policies, strict=True)
            ]
            cells = [as_range([r.get(key, 0) for r in reports], f) for key, f in FIGURES.items()]
            head = f"{trained} | {as_range(seconds, '{:.0f}')} | {drones}"
            print(f"| {head} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
