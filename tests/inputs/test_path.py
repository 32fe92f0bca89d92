"""A user's path: how it is read, whether it repeats, and the spline through it."""

import dataclasses
import json
import math
import pickle
import re

import numpy as np
import pytest

from flybots import FlightPath, path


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


FAULTS = {
    "line 4: time runs backwards, from 1.5 to 1.0 s": TEXT.replace("\n3,", "\n1,"),
    "line 4: time stands still": TEXT.replace("\n3,", "\n1.5,"),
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
        (circle(np.arange(path.MAX_SAMPLES + 1.0)), "got 100,001"),
    ],
)
def test_a_bad_array_gets_its_row_and_cause(rows, cause):
    with pytest.raises(ValueError, match=cause):
        FlightPath.from_rows(rows)


def test_missing_and_large_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="no path file"):
        FlightPath.load(tmp_path / "mine.csv")
    (tmp_path / "mine.csv").write_text(TEXT)
    monkeypatch.setattr(path, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="at most"):
        FlightPath.load(tmp_path / "mine.csv")
