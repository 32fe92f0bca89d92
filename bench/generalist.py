"""A generalist's lap over that of a racer trained for the one track, on random and shipped ones."""

import argparse
import statistics

import flybots

EPISODES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="race-generalist")
    parser.add_argument("--tracks", type=int, default=10, help="random ones [10]")
    arguments = parser.parse_args()
    drawn = flybots.VecSim("race", arguments.tracks, seed=1, track="random")
    tracks = {f"random {n}": drawn.get_track(n) for n in range(arguments.tracks)}
    print("| track | specialist's lap, s | generalist's lap, s | ratio | its success, % |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for name, track in (tracks | {name: name for name in ("train", "eval", "uzh")}).items():
        specialist = flybots.train("race", track=track).policy
        own = flybots.evaluate("race", specialist, EPISODES)["lap_time"]
        report = flybots.evaluate("race", arguments.policy, EPISODES, track=track)
        lap, success = report["lap_time"], report["pct_success"]
        ratios.append(lap / own)
        print(f"| {name} | {own:.2f} | {lap:.2f} | {lap / own:.2f} | {success:.1f} |", flush=True)
    print(f"\nMedian ratio on random tracks: {statistics.median(ratios[: arguments.tracks]):.3f}")


if __name__ == "__main__":
    main()
