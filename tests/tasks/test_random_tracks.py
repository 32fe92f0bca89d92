import numpy as np
import pytest

from flybots import Track, VecSim
from support.flight import reasons, worst
from support.racing import gate_axes, glide, race_sim


def wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180


@pytest.fixture(scope="module")
def tracks() -> list[Track]:
    """`Track` itself refuses overlapping gates, and gates or starts in the ground."""
    sim = VecSim("race", 300, track="random")
    return [sim.get_track(drone) for drone in range(300)]


def measures(track: Track) -> dict[str, np.ndarray]:
    centres = np.array([gate.position for gate in track.gates])
    legs = centres - np.roll(centres, 1, axis=0)
    headings = np.degrees(np.arctan2(legs[:, 1], legs[:, 0]))
    return {
        "gates": np.array([len(centres)]),
        "leg": np.linalg.norm(legs, axis=1),
        "height": centres[:, 2],
        "turn": wrapped(headings - np.roll(headings, 1)),
        "skew": wrapped(np.array([gate.yaw_deg + 90 for gate in track.gates]) - headings),
    }


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("gates", 4, 8), ("leg", 3.5, 12), ("height", 1, 4), ("turn", -170, 170), ("skew", -80, 80)],
)
def test_they_fill_their_ranges_and_no_more(tracks, name, low, high):
    values = np.concatenate([measures(track)[name] for track in tracks])
    slack = 0.02 * (high - low)
    assert low <= values.min() < low + slack
    assert high - slack < values.max() <= high
    assert np.histogram(values, 5, (low, high))[0].min() > 0.08 * len(values)


def test_each_drone_and_episode_has_its_own(tracks):
    assert len(set(tracks)) == len(tracks)
    sim = VecSim("race", 2, track="random")
    sim.reset()
    sim.reset(mask=np.array([True, False]))
    assert sim.get_track(0) not in tracks
    assert sim.get_track(1) == tracks[1]


@pytest.mark.parametrize("num_gates", [0, 3])
def test_the_reported_track_is_the_one_that_is_raced(num_gates):
    count = 19
    sim = race_sim(count, track="random", gate_offset=(1, 2, 0.5), num_gates=num_gates)
    own = [sim.get_track(drone) for drone in range(count)]
    assert worst(sim.get_state()["position"], [track.start for track in own]) <= 0.1
    for step in range(num_gates or 16):
        gates = [track.gates[step % len(track.gates)] for track in own]
        centres = np.array([gate.position for gate in gates])
        half = np.array([0.1 * gate_axes(gate)[1] for gate in gates])
        info = glide(sim, centres - half, centres + half)[4]
        assert (info["gates_passed"] == step + 1).all()
    assert reasons(sim, info) == ["finished" if num_gates else "flying"] * count
    assert info["laps"].tolist() == [0 if num_gates else 16 // len(track.gates) for track in own]
