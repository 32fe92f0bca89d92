"""A user's path: how it is read, whether it repeats, and the spline through it."""

import dataclasses
import json
import math
import pickle
import re

import numpy as np
import pytest

from flybots import FlightPath
from flybots.model.path import formats, samples


def circle(time):
    return np.column_stack([time, 2 * np.cos(time), 2 * np.sin(time), 1.5 + 0 * time])


def eight(time):
    return np.column_stack([time, 2 * np.sin(time + 0.4), np.sin(2 * time + 0.8), 2 + 0 * time])


def swing(time):
    """It begins at rest, so its last sample is near its first whether or not one is missing."""
    return np.column_stack([time, np.cos(time), 0 * time, 1 + 0 * time])


def at(flight_path, time, derivative=0):
    """x, y, z and yaw, worked out from `pieces` as the simulator does."""
    knots, coefficients = flight_path.pieces()
    piece = np.minimum(np.searchsorted(knots, time, "right"), len(knots) - 1) - 1
    terms = np.polynomial.polynomial.polyder(coefficients[piece], derivative, axis=2)
    powers = (time - knots[piece])[:, None] ** np.arange(4 - derivative)
    return np.einsum("ncp,np->nc", terms, powers)


@pytest.mark.parametrize("shape", [circle, eight, swing])
@pytest.mark.parametrize(
    "time",
    [
        np.linspace(0, math.tau, 41),
        np.linspace(0, math.tau, 40, endpoint=False),
        np.linspace(0, math.tau, 600, endpoint=False),
    ],
)
def test_a_loop_repeats_smoothly_with_its_true_period(shape, time):
    loop = FlightPath.from_rows(shape(time))
    assert loop.is_closed
    assert loop.duration == pytest.approx(math.tau)
    between = np.linspace(0, math.tau, 997)
    np.testing.assert_allclose(at(loop, between)[:, :3], shape(between)[:, 1:], atol=1e-4)
    for derivative in range(3):
        start, end = at(loop, np.array([0, loop.duration]), derivative)
        np.testing.assert_allclose(start, end, atol=1e-8)


@pytest.mark.parametrize("step", [0.01, 0.02, 0.05, 0.1, math.tau / 8])
def test_a_period_need_not_be_a_whole_number_of_steps(step):
    loop = FlightPath.from_rows(circle(np.arange(0, math.tau - 1e-9, step)))
    assert loop.duration == pytest.approx(math.tau, abs=1e-3)


@pytest.mark.parametrize(
    "rows",
    [
        circle(np.linspace(0, math.tau, 40, endpoint=False)[:-1]),
        circle(np.linspace(0, 5, 50)),
        [[0, 0, 0, 1], [2, 1, 0, 1]],
        [[0, 0, 0, 1], [1, 1, 0, 1], [2, 1, 1, 1], [3, 0, 1, 1]],
        [[0, 0, 0, 1, 0], [2, 0, 0, 1, 1.5]],  # it turns on the spot
    ],
)
def test_an_open_path_ends_at_its_last_sample(rows):
    rows = np.array(rows, float)
    opened = FlightPath.from_rows(rows)
    assert not opened.is_closed
    assert opened.duration == rows[-1, 0]
    np.testing.assert_allclose(
        at(opened, rows[:, 0])[:, : rows.shape[1] - 1], rows[:, 1:], atol=1e-9
    )


@pytest.mark.parametrize("endpoint", [True, False])
def test_a_wrapped_yaw_turns_on_through_the_seam(endpoint):
    time = np.linspace(0, math.tau, 30, endpoint=endpoint)
    loop = FlightPath.from_rows(np.column_stack([circle(time), np.angle(np.exp(1j * (time + 2)))]))
    between = np.linspace(0, math.tau, 200)
    np.testing.assert_allclose(at(loop, between)[:, 3], between + 2, atol=1e-9)
    assert not FlightPath.from_rows(circle(time)).pieces()[1][:, 3].any()


def test_it_is_a_value():
    rows = circle(np.linspace(100, 103, 7))
    first = FlightPath.from_rows(rows, "arc")
    assert first.time[0] == 0
    stored = FlightPath.from_dict(json.loads(json.dumps(first.to_dict())))
    for same in (stored, pickle.loads(pickle.dumps(first))):
        assert (same, hash(same), same.name) == (first, hash(first), "arc")
        assert not same.position.flags.writeable
    assert first == dataclasses.replace(first, name="other")
    assert first != dataclasses.replace(first, yaw=np.zeros(7))
    rows[0, 1] = 9
    assert first == stored


TEXT = "t,x,y,z,yaw\n0,0,0,1,0\n1.5,1,0.5,1,0.5\n3,2,-1,1.25,1\n"
FORMS = {
    "plain": TEXT,
    "no header": TEXT.partition("\n")[2],
    "spreadsheet": "\ufeffMy path\r\n\r\n" + TEXT.replace(",", ";").replace(".", ","),
    "NumPy": "# " + TEXT.replace(",", " "),
    "other names, in another order": (
        "Yaw (°),note,pos_z,p_y,x [mm],Time (ms)\n0,a,1,0,0,0\n"
        f"{math.degrees(0.5)},b,1,0.5,1000,1500\n{math.degrees(1)},c,1.25,-1,2000,3000"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_files_read_the_same(tmp_path, form):
    (tmp_path / "mine.csv").write_text(FORMS[form], encoding="utf-8")
    read = FlightPath.load(tmp_path / "mine.csv")
    assert read.name == "mine"
    np.testing.assert_allclose(read.time, [0, 1.5, 3])
    np.testing.assert_allclose(read.position, [[0, 0, 1], [1, 0.5, 1], [2, -1, 1.25]])
    np.testing.assert_allclose(read.yaw, [0, 0.5, 1])


SAMPLES = [(0, 0, 0, 1), (1.5, 1, 0.5, 1), (3, 2, -1, 1.25)]
UNIX = 1_403_636_579


def table(header, per_second=1, start=0, rest="", delimiter=","):
    rows = [(int((start + t) * 2) * per_second / 2, *xyz) for t, *xyz in SAMPLES]
    lines = [f"{t:.1f},{x},{y},{z}{rest}".replace(",", delimiter) for t, x, y, z in rows]
    return "\n".join([header, *lines])


POSE = ",0.5,-0.5,0.5,0.5"
EUROC = "p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"
RECORDINGS = {
    "TUM": table("# ground truth\n# timestamp tx ty tz qx qy qz qw", 1, UNIX, POSE, " "),
    "TUM with no header": table("", 1, UNIX, POSE, " "),
    "TUM with only a title": table("# the third flight", 1, 0, POSE, " "),
    "EuRoC": table(f"#timestamp [ns], {EUROC}", 10**9, UNIX, POSE),
    "EuRoC with no unit": table(f"#timestamp, {EUROC}", 10**9, UNIX, POSE),
    "rostopic": table("%time," + ",".join(f"field.pose.position.{a}" for a in "xyz"), 10**9, UNIX),
    "units and spaces": table("# t [ms] x (m) y (m) z (m)", 1000, delimiter=" "),
    "timestamp": table("timestamp,x,y,z"),
    "time_ns": table("time_ns,x,y,z", 10**9),
    "micro sign": table("t (\N{MICRO SIGN}s),x,y,z", 10**6),
    "Unix milliseconds": table("timestamp,x,y,z", 1000, UNIX),
    "two clocks, and a target": table("t,x,y,z,timestamp,tx", rest=",7,7"),
    "a title and no header": table("My path"),
    "repeated rows": "\n".join(sorted(table("").split() * 2)),
}


@pytest.mark.parametrize("form", RECORDINGS)
def test_the_formats_of_recordings_read_the_same(tmp_path, form):
    (tmp_path / "mine.txt").write_text(RECORDINGS[form], encoding="utf-8")
    read = FlightPath.load(tmp_path / "mine.txt")
    np.testing.assert_allclose(np.column_stack([read.time, read.position]), SAMPLES, atol=1e-6)
    assert read.yaw is None


def test_an_array_may_have_unix_nanoseconds_but_no_others():
    rows = np.array([(i * 10**8, 0.1 * i, 0, 2) for i in range(21)])
    assert FlightPath.from_rows(rows + np.array([UNIX * 1e9, 0, 0, 0])).duration == pytest.approx(2)
    with pytest.raises(ValueError, match="nanoseconds"):
        FlightPath.from_rows(rows)


def test_three_decimals_are_not_taken_for_thousands(tmp_path):
    (tmp_path / "mine.csv").write_text("t,x,y,z\n0,0,0,1\n100,1.125,0,1")
    assert FlightPath.load(tmp_path / "mine.csv").position[-1, 0] == 1.125


def test_a_path_may_be_slow_if_it_names_its_unit_or_stands_still(tmp_path):
    (tmp_path / "slow.csv").write_text("time_s,x,y,z\n0,0,0,1\n3000,1,0,1")
    assert FlightPath.load(tmp_path / "slow.csv").duration == 3000
    assert FlightPath.from_rows([(0, 0, 0, 1), (3000, 0, 0, 1)]).duration == 3000


@pytest.mark.parametrize("named", [True, False])
def test_polynomial_pieces_give_their_curve(tmp_path, named):
    """Each piece is the Taylor series of a helix, saved as Crazyswarm saves it."""
    durations, powers = np.array([0.5, 0.73, 0.6, 0.41]), np.arange(8)
    factorials = np.array([math.factorial(n) for n in powers])
    lines = ["Duration," + "".join(f"{a}^{n}," for a in ("x", "y", "z", "yaw") for n in powers)]
    for start, duration in zip(durations.cumsum() - durations, durations, strict=True):
        turn = np.exp(1j * start) * 1j**powers / factorials
        z, yaw = [1 + 0.2 * start, 0.2, *[0] * 6], [5 * start, 5, *[0] * 6]
        lines.append("".join(f"{v:.6f}," for v in [duration, *turn.real, *turn.imag, *z, *yaw]))
    (tmp_path / "helix.csv").write_text("\n".join(lines if named else lines[1:]))
    helix, t = FlightPath.load(tmp_path / "helix.csv"), np.linspace(0, 2.24, 300)
    assert helix.duration == pytest.approx(2.24)
    expected = np.column_stack([np.cos(t), np.sin(t), 1 + 0.2 * t, 5 * t])
    np.testing.assert_allclose(at(helix, t), expected, atol=3e-5)  # measured 2e-5, at the ends


PIECES = "duration,x^0,x^1,y^0,y^1,z^0,z^1\n1,0,1,0,0,1,0\n2,1,1,0,0,1,0\n"
FAULTS = {
    "line 4: time runs backwards, from 1.5 to 1.0": TEXT.replace("\n3,", "\n1,"),
    "line 4: time stands still at 1.5, with other values": TEXT.replace("\n3,", "\n1.5,"),
    "line 4: y must be a finite number, such as -1234.5; got 'nan'": TEXT.replace("-1", "nan"),
    "line 4: expected 5 values": TEXT[:-8],
    "from 2 to 100,000 rows; got 1": "t,x,y,z\n0,0,0,1",
    "no rows below the header": "t,x,y,z",
    "the file is empty": "\n",
    "no column is named t. A path has": TEXT.replace("t,", "step,"),
    "both 'x' and 'px' give x": TEXT.replace("yaw", "px"),
    "line 4: the path moves at 1,333 m/s": TEXT.replace("3,2,", "3,2001,"),
    "line 2: x must be in metres": TEXT.replace("\n0,0", "\n0,5e5"),
    "line 4: a yaw of 90 looks like degrees": TEXT.replace("1.25,1", "1.25,90"),
    "times run from 0 to 3000 for 2.94 m of path, so they look like milliseconds": (
        TEXT.replace("\n1.5,", "\n1500,").replace("\n3,", "\n3000,")
    ),
    "may last one day": "time_s,x,y,z\n0,0,0,1\n2000000000,1,0,1",
    "KITTI pose file": "1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 1 0 1 0 0 0 0 1 0",
    "line 1 has 8 numbers, and no header": "0 0 0 1 2 0 0 0\n1 2 0 1 2 0 0 0",
    "no column is named t or x or y or z": "east,north,up,clock\n0,0,1,0\n1,0,1,1",
    "line 3: a piece's duration must be positive": PIECES.replace("\n2,", "\n0,"),
    "line 3: this piece starts 0.5 m from the end": PIECES.replace("\n2,1,", "\n2,1.5,"),
    "need one column named duration; got 0": PIECES.replace("duration", "span"),
    "need one column named z^1; got 0": PIECES.replace("z^1", "w"),
    "polynomials may last 2,000 s": PIECES.replace("\n2,", "\n2e9,"),
    "line 1: t must be a finite number": "nan,0,0,1\n1,1,0,1",
    "line 3: '1,500' may have a decimal mark or": 'time_ms,x,y,z\n0,0,0,1\n"1,500",0,0,1',
    "line 3: '1.250' may have a decimal mark or": "t;x_mm;y;z\n0;750;0;1\n1;1.250;0;1",
    "one decimal mark": TEXT.replace(",", "\t").replace("\n3", "\n3,000"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_gets_its_name_line_and_cause(tmp_path, cause):
    file = tmp_path / "bad.csv"
    file.write_text(FAULTS[cause])
    with pytest.raises(ValueError, match=f"^{re.escape(str(file))}: .*{re.escape(cause)}"):
        FlightPath.load(file)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[0, 0, 0, 1], [1, 0, math.nan, 1]], "row 2: y must be a finite number"),
        ([[1, 0, 0, 1], [0, 0, 0, 1]], "row 2: time runs backwards"),
        (np.zeros((10, 3)), "rows are t, x, y, z and optionally yaw"),
        ([[0, 0, 0, 1], [1, 0]], "an array of numbers"),
        (circle(np.arange(samples.MAX_SAMPLES + 1.0)), "got 100,001"),
    ],
)
def test_a_bad_array_gets_its_row_and_cause(rows, cause):
    with pytest.raises(ValueError, match=cause):
        FlightPath.from_rows(rows)


def test_missing_and_large_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="no path file"):
        FlightPath.load(tmp_path / "mine.csv")
    (tmp_path / "mine.csv").write_text(TEXT)
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="at most"):
        FlightPath.load(tmp_path / "mine.csv")
