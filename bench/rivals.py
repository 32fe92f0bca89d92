"""The cost of a drone's step in races of several, on one core, beside crazyflow.

The shipped racer flies every seat, and the timed runs repeat its actions. It knows nothing of
rivals, so the drones leave the grid one by one. Only the steps of drones that fly count, though
those that wait take their lanes. Every pair is tested in every step, however far apart.
"""

import argparse
import time
from typing import Any

import numpy as np
from peers import python_for, run_job
from timing import use_cores

import flybots

ROWS, STEPS, RUNS = 1024, 240, 9
STEPS_APART = 15
AT_THE_LINE = {"obs_noise": False, "spawn_mid_course_prob": 0}
CASES = {
    "collisions and ranks": {"downwash": False, "rivals_observed": 0},
    "with downwash": {"downwash": True, "rivals_observed": 0},
    "with 3 rivals observed": {"downwash": False, "rivals_observed": 3},
    "with both": {"downwash": True, "rivals_observed": 3},
}


class Replay:
    def __init__(self, policy: flybots.MLPPolicy, drones: int, case: dict[str, Any]) -> None:
        options = {"drones": drones, "autoreset": False, **AT_THE_LINE}
        sim = flybots.VecSim("race", ROWS // drones, downwash=case["downwash"], **options)
        place = np.sum(np.divmod(np.arange(ROWS), drones), axis=0) % drones
        observation, self.actions, self.flown, flying = sim.reset(0), [], 0, ROWS
        for step in range(STEPS):
            self.actions.append(policy.act(observation) * (step >= place * STEPS_APART)[:, None])
            observation, _, _, _, info = sim.step(self.actions[-1])
            self.flown, flying = self.flown + flying, int((info["reason"] == 0).sum())
        self.sim = flybots.VecSim("race", ROWS // drones, **options | case)
        self.nanoseconds = np.inf

    def run(self) -> None:
        self.sim.reset(0)
        start = time.process_time()
        for actions in self.actions:
            self.sim.step(actions)
        self.nanoseconds = min(self.nanoseconds, 1e9 * (time.process_time() - start) / self.flown)


def crazyflow_nanoseconds(python: str, drones: int, contacts: bool) -> float:
    options = {"drones": drones, "contacts": contacts}
    job = {"simulator": "crazyflow-world", "cores": 1, "batches": [4096], "options": options}
    return 1e9 / run_job(python, "contenders.py", job | {"warm_up": 3})["speed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave crazyflow out")
    arguments = parser.parse_args()
    python = None if arguments.no_peer else python_for("crazyflow")
    use_cores(1)
    policy = flybots.pretrained("race")
    replays = {(1, "alone"): Replay(policy, 1, CASES["collisions and ranks"])}
    replays |= {(k, name): Replay(policy, k, case) for k in (4, 8) for name, case in CASES.items()}
    for _ in range(RUNS):  # in turn, so that a busy moment falls on all alike
        for replay in replays.values():
            replay.run()

    solo = replays[1, "alone"].nanoseconds
    print("| drones | step | rows that fly | ns | x solo |\n|--:|---|--:|--:|--:|")
    for (drones, name), replay in replays.items():
        cost, share = replay.nanoseconds, replay.flown / (ROWS * STEPS)
        print(f"| {drones} | {name} | {share:.0%} | {cost:,.1f} | {cost / solo:.2f} |")
    for drones in (1, 4, 8) if python else ():
        for contacts, name in ((False, "crazyflow, dynamics alone"), (True, "and contacts")):
            cost = crazyflow_nanoseconds(python, drones, contacts)
            print(f"| {drones} | {name} | 100% | {cost:,.0f} | {cost / solo:.1f} |")


if __name__ == "__main__":
    main()
