"""The header's pilot against `flybots.Pilot`, which is the core's own code."""

import ctypes
import math

import numpy as np
import pytest

import flybots
from flybots import FlightPath, Gate, Obstacle, Pilot, Track, VecSim
from flybots.export import export_policy
from flybots.policy.mlp import observation_parts
from support.headers import Compiled
from support.pilots import EXACT, known_course, state_of, untrained

CALLS = """
static pilot_pilot p;
void start(void) { pilot_start(&p); }
int fly(const pilot_pose *pose, float *command) { return pilot_fly(&p, pose, command); }
int finished(void) { return p.finished; }
const float *seen(void) { return p.state.observation; }
"""
RACE = """
int count(int which) { return which == 0 ? p.next_gate : which == 1 ? p.gates_passed : p.laps; }
int gate(const float *x, int i) { return pilot_place_gate(&p, i, x, x[3], x[4], x[5]); }
#ifdef PILOT_OBSTACLE_COUNT
int obstacle(const float *x, int i) { return pilot_place_obstacle(&p, i, x, x[3]); }
#endif
"""
GOAL = (
    "int goal(const float *x, int unused) { (void)unused; return pilot_set_goal(&p, x, x[3]); }\n"
)
RIVAL = """
int rival(const float *x, int i) { pilot_copy(x, 6, p.rivals[i]); p.rival_count = i + 1; return 0; }
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Twins:
    """A pilot in Python and its export, given the same measurements."""

    def __init__(self, policy, calls="", **options):
        self.pilot = Pilot(policy, **options)
        calls = CALLS + calls + RACE * bool(self.pilot.track)
        # Single precision alone costs the generalist's three hidden layers 1.8e-4, and the smaller
        # racers 5e-5: a network's own rounding comes back to it as its previous action.
        self.tolerance = 4e-4 if len(policy.hidden_sizes) > 2 else 1e-4
        self.compiled = Compiled(policy, calls, **options)
        self.c = self.compiled.library
        self.c.seen.restype = np.ctypeslib.ndpointer("f4", shape=self.pilot.policy.observation_size)
        self.c.start()

    def tell(self, function, numbers, index=0):
        return getattr(self.c, function)(np.array(numbers, np.float32).ctypes, ctypes.c_int(index))

    def step(self, state, **found):
        state = [np.float32(part) for part in state]
        for i, gate in enumerate(found.get("gates", ())[: len(self.compiled.interface.gates)]):
            assert not self.tell("gate", [*gate.position, gate.yaw, gate.pitch, gate.roll], i)
        for i, obstacle in enumerate(found.get("obstacles", ())):
            assert not self.tell("obstacle", [*obstacle.position, obstacle.yaw], i)
        for i, rival in enumerate(found.get("rivals", ())):
            self.tell("rival", rival, i)
        wanted, command = (
            self.pilot.step(*state, **found),
            self.compiled.call("fly", np.hstack(state)),
        )
        assert self.compiled.status == 0
        np.testing.assert_allclose(self.c.seen(), self.pilot.observation, rtol=0, atol=3e-5)
        np.testing.assert_allclose(command, wanted.values, rtol=0, atol=self.tolerance)
        assert self.c.finished() == self.pilot.finished
        if self.pilot.track:
            counts = self.pilot.next_gate, self.pilot.gates_passed, self.pilot.laps
            assert tuple(map(self.c.count, range(3))) == counts
        return wanted

    def fly(self, sim, steps, found=lambda sim: {}):
        for _ in range(steps):
            action = self.step(state_of(sim), **found(sim)).action
            if self.pilot.finished:
                return
            sim.step(action[None])


def anywhere(random, centre=(0, 0, 2)):
    position = random.normal(centre, 1)
    return position, random.normal(0, 2, 3), random.normal(size=4), random.normal(0, 2, 3)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("race", {"laps": 3}),
        ("race-split-s", {"laps": 1}),
        ("race-generalist", {"track": "eval", "num_gates": 3}),
        ("landing", {}),
    ],
)
def test_it_gives_pythons_commands_over_a_whole_flight(name, given):
    twins = Twins(flybots.pretrained(name), **given)
    start = {"spawn_mid_course_prob": 0} if twins.pilot.track else {}
    sim = VecSim(twins.pilot.task, autoreset=False, **twins.pilot.options | EXACT | start)
    for _ in range(2):
        sim.reset(0)
        twins.fly(sim, 1000)
        assert twins.pilot.finished
        twins.pilot.reset()
        twins.c.start()


def test_it_takes_gates_and_obstacles_as_they_are_found():
    twins = Twins(flybots.pretrained("race-generalist"), track="uzh", laps=1)
    jitter = {"gate_jitter": (0.2, 0.2, 0.1), "gate_yaw_jitter_deg": 8, "sensor_range": 4}
    options = twins.pilot.options | EXACT | jitter | {"spawn_mid_course_prob": 0}
    twins.fly(VecSim("race", autoreset=False, **options), 1000, known_course)
    assert twins.pilot.finished


ODD_TRACK = Track(
    (0, -3, 2),
    [
        Gate((0, 0, 2), yaw_deg=20, pitch_deg=25, roll_deg=15, size=(2.5, 1.5), stand=0.3),
        Gate((0.5, 0.6, 2), radius=0.7),
        Gate((-1, 1, 3), yaw_deg=100, roll_deg=-70, size=3, shape="circle", stand=True),
        Gate((1, -1, 2), yaw_deg=-150, size=2.5),
        Gate((1, -1, 2), yaw_deg=30, size=2.5),
    ],
    obstacles=[
        Obstacle("box", (1, 1, 1), size=(1, 0.5, 2), yaw_deg=30),
        Obstacle("cylinder", (-1, -1, 1), radius=0.4, height=2),
        Obstacle("sphere", (0, 1, 4), radius=0.6),
    ],
    unusual=True,
)


@pytest.mark.parametrize(
    "options",
    [
        {"relative_position": True, "history": 3, "history_span": 7, "laps": 2},
        {"relative_heading": True, "rivals_observed": 2, "observe_traffic": True, "num_gates": 4},
    ],
)
def test_it_sees_and_counts_every_kind_of_gate_and_obstacle(options):
    seeing = {"gates_ahead": 3, "observe_obstacles": True, "observe_body_rates": True}
    options = (
        options
        | seeing
        | {"obstacle_scale": 0.7, "frame_width": 0.2, "gate_offset": (0.1, -0.2, 0.3)}
    )
    has_rivals = "observe_traffic" in options
    twins = Twins(untrained("race", track=ODD_TRACK, **options), RIVAL * has_rivals)
    random = np.random.default_rng(0)
    moved = [
        one._replace(position=np.add(one.position, 0.3), yaw=1.0)
        for one in ODD_TRACK.placed_obstacles()
    ]
    turned = [one._replace(yaw=one.yaw + 0.2, roll=0.3) for one in ODD_TRACK.placed_gates()]
    for step in range(300):
        rivals = [np.hstack(anywhere(random)[:2]) for _ in range(step // 80 * has_rivals)]
        found = {"gates": turned, "obstacles": moved} if step == 150 else {}
        twins.step(anywhere(random), **found, **{"rivals": rivals} if rivals else {})
    assert twins.pilot.finished


@pytest.mark.parametrize("path", ["curve", "open", "closed"])
def test_it_follows_a_moving_goal(path):
    angles = np.linspace(0, math.tau * (1 if path == "closed" else 0.7), 20)
    rows = np.c_[angles / 4, np.cos(angles), np.sin(angles), 2 + 0 * angles, angles]
    options = {"path": FlightPath.from_rows(rows)} if path != "curve" else {"path_variation": 0.9}
    twins = Twins(untrained("trajectory", observe_heading=True, heading=1, history=2, **options))
    random = np.random.default_rng(0)
    for _ in range(200):
        twins.step(anywhere(random))
    assert twins.pilot.finished == (path == "open")


def test_a_waypoint_needs_its_goal_and_is_finished_after_resting_there():
    twins = Twins(flybots.pretrained("waypoint"), GOAL)
    sim = VecSim("waypoint", autoreset=False, **twins.pilot.options)
    twins.compiled.call("fly", np.hstack(state_of(sim)))
    assert twins.compiled.status == -1
    goal = sim.get_task_state()["goal"][0]
    twins.pilot.set_goal(goal)
    assert twins.tell("goal", [*goal, 0]) == 0
    assert twins.tell("goal", [0, math.nan, 0, 0]) == -1
    twins.fly(sim, 1000)
    assert twins.pilot.finished


@pytest.mark.parametrize(("task", "options"), [("hover", {"goal": (1, 2, 2)}), ("free", {})])
def test_it_flies_the_other_tasks(task, options):
    twins = Twins(untrained(task, action_mode="attitude", action_smoothing=0.5, **options))
    random = np.random.default_rng(0)
    for _ in range(5):
        twins.step(anywhere(random))


def test_a_refused_pose_or_gate_changes_nothing():
    twins = Twins(untrained("race", history=2))
    random = np.random.default_rng(0)
    for at in range(13):
        twins.step(anywhere(random))
        for bad in (math.nan, math.inf, -1e9):
            pose = np.hstack(anywhere(random))
            pose[at] = bad
            assert (twins.compiled.call("fly", pose) == 7).all()
            assert twins.compiled.status == -1
            assert twins.tell("gate", np.where(np.arange(6) == at % 6, 10 * bad, 1)) == -1
    twins.compiled.call("fly", np.zeros(13))
    assert twins.compiled.status == -1
    assert twins.tell("gate", np.ones(6), 5) == -1
    twins.step(anywhere(random))


@pytest.mark.parametrize("first", [("*/ #error", 3, "m"), ("rotation", 3, "m")])
def test_there_is_no_pilot_for_a_file_that_lists_parts_of_its_own(first):
    policy = flybots.pretrained("hover")
    parts = observation_parts(VecSim("hover"))
    policy.task, policy.base, policy.observation_parts = "Mine", "hover", parts
    assert "int p_fly(" in export_policy(policy, "p.h").path.read_text()
    policy.observation_parts = [first, *parts[1:]]
    assert "int p_fly(" not in export_policy(policy, "p.h").path.read_text()


@pytest.mark.parametrize("name", ["race-generalist", "race-detections"])
def test_there_is_no_pilot_without_a_course_or_for_a_camera(name):
    text = export_policy(name, "p.h").path.read_text()
    assert "int p_fly(" not in text
    assert ("--track" in text) == (name == "race-generalist")
