"""Each ordinary form of a log reads the same, and a bad one gets its file and cause named."""

import re

import numpy as np
import pytest

from flybots import Vehicle
from flybots.fit import fit_logs, log_reader
from flybots.fit.columns import parse_mapping
from flybots.fit.flight_log import read_log
from support.flight_logs import as_text, fly_logs, without

RACER = Vehicle.load("racer")


@pytest.fixture(scope="module")
def log():
    return fly_logs(1, 2, obs_noise=True)[0]


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None, **limits):
        path = tmp_path / "my log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(path, RACER, parse_mapping(columns or {}), **limits)

    return read


def assert_same(flight, other):
    for name in (
        "time",
        "regime",
        "body_velocity",
        "rotor_speeds",
        "specific_force",
        "estimate_errors",
    ):
        np.testing.assert_allclose(getattr(flight, name), getattr(other, name), atol=1e-6)


FORMS = {
    "byte order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "long minus signs": lambda text: text.replace("-", "\N{MINUS SIGN}"),
    "spaces": lambda text: text.replace(",", ", "),
    "spaces alone": lambda text: text.replace(",", "  "),
    "bars": lambda text: text.replace(",", "|").replace(".", ","),
    "comments": lambda text: text.replace("\n1.0000", "\n# a gust, from the left\n1.0000"),
    "a row of units": lambda text: text.replace("\n", "\ns" + ",SI" * 30 + "\n", 1),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "titles": lambda text: "Flight 7, windy\n\n" + text,
    "header as a comment": lambda text: "# " + text,
    "capitals": str.upper,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "a column of text": lambda text: text.replace("\n", ",mode\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_the_same(log, read, form):
    assert_same(read(FORMS[form](as_text(log))), read(as_text(log)))


def test_order_clock_and_quaternion_signs_do_not_matter(log, read):
    signs = np.resize([1, -1, -1], len(log["t"]))
    changed = log | {f"q{k}": signs * log[f"q{k}"] for k in "xyzw"} | {"t": log["t"] + 1.7e9}
    assert_same(read(as_text(dict(reversed(changed.items())))), read(as_text(log)))


def test_other_names_and_units_are_mapped(log, read):
    theirs = without(log, "t", "pz") | {"Time (us)": log["t"] * 1e6, "down": -log["pz"]}
    mapped = read(as_text(theirs), {"t": "Time (us)*1e-6", "pz": "down*-1"})
    assert_same(mapped, read(as_text(log)))


def changed(log, name, value, at=slice(None)):
    values = log[name].copy()
    values[at] = value
    return as_text(log | {name: values})


def grounded(log, count, at=0):
    """Rows at rest where the flight's row `at` is, with the rotors idling."""
    rows = {name: np.zeros(count) for name in log}
    for name in ("px", "py", "pz", "est_px", "est_py", "est_pz"):
        rows[name] += log[name][at]
    idle = {f"rotor{i}": 200 for i in range(1, 5)} | {"qw": 1, "est_qw": 1, "az": 9.81}
    return rows | {k: rows[k] + v for k, v in idle.items()} | {"t": np.arange(count) / 100}


FROM_10 = slice(10, None)
FAULTS = {
    "missing column vy. Map one of another name": lambda log: as_text(without(log, "vy")),
    "missing column rotor3": lambda log: as_text(without(log, "rotor3")),
    "nothing to fit": lambda log: as_text(without(log, "rotor", "est")),
    "more than one column is named": lambda log: as_text(log | {"PX": log["py"]}),
    "line 102: time runs backwards": lambda log: changed(log, "t", log["t"] % 1),
    "line 3: time stands still": lambda log: changed(log, "t", np.repeat(log["t"][::2], 2)),
    "If time is in milliseconds": lambda log: changed(log, "t", log["t"] * 1000),
    "line 12: ax must be a finite number": lambda log: changed(log, "ax", np.nan, FROM_10),
    "got '#N/A'": lambda log: changed(log, "t", np.nan, FROM_10).replace("nan", "#N/A"),
    "got an empty cell": lambda log: changed(log, "ax", np.nan, FROM_10).replace("nan", ""),
    "line 12: qx, qy, qz, qw must be a unit": lambda log: changed(log, "qw", 3, FROM_10),
    "px, py, pz are in mm": lambda log: as_text(
        log | {f"p{k}": log[f"p{k}"] * 1000 for k in "xyz"}
    ),
    "line 2: expected 32 values": lambda log: as_text(log).replace("t,", "row,t,", 1),
    "Too many rows are faulty to be dropped: 41 of": lambda log: changed(log, "vx", 1e9, slice(41)),
    "the drone never takes off": lambda log: as_text(grounded(log, 300)),
    "never takes off": lambda log: as_text(without(grounded(log, 300), "rotor", "a")),
    "only 0.5 s": lambda log: as_text({name: values[:50] for name, values in log.items()}),
    "ax, ay, az are in g": lambda log: as_text(log | {f"a{k}": log[f"a{k}"] / 9.81 for k in "xyz"}),
    "must be in rad/s": lambda log: changed(log, "rotor1", log["rotor1"] * 9.55),
    "no rows below the header": lambda log: ",".join(log),
    "the file is empty": lambda log: "",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_log_gets_its_file_and_cause_named(tmp_path, log, cause):
    path = tmp_path / "bad.csv"
    path.write_text(FAULTS[cause](log))
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: .*{re.escape(cause)}"):
        fit_logs(path, RACER)


def test_other_encodings_and_large_files_are_refused(log, read, monkeypatch):
    with pytest.raises(ValueError, match="not UTF-8"):
        read(as_text(log).encode("utf-16"))
    monkeypatch.setattr(log_reader, "MAX_LOG_BYTES", 1000)
    with pytest.raises(ValueError, match="at most"):
        read(as_text(log))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"rotor_1": "a"}, "Did you mean 'rotor1'"),
        ({"t": "t*fast"}, "COLUMN or COLUMN*FACTOR"),
        ({"t": "t*0"}, "COLUMN or COLUMN*FACTOR"),
        ({"est_px": "kalman_x"}, "missing column kalman_x"),
    ],
)
def test_a_bad_mapping_is_refused(log, read, columns, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read(as_text(log), columns)


BLEMISHES = {
    "line 52: rotor1 must be a finite number": ("rotor1", np.nan),
    "line 52: time stands still": ("t", 0.49),
    "line 52: time runs backwards": ("t", 0.2),
    "line 52: time leaps": ("t", 4e9),
    "line 52: qx, qy, qz, qw must be a unit": ("qw", 3),
    "line 52: px, py, pz must be in SI units": ("px", 1e20),
}


@pytest.mark.parametrize("cause", BLEMISHES)
def test_a_blemished_row_is_dropped_and_counted(log, read, cause):
    flight = read(changed(log, *BLEMISHES[cause], 50))
    assert_same(flight, read(as_text({k: np.delete(v, 50) for k, v in log.items()})))
    (note,) = flight.notes
    assert note.startswith(f"dropped 1 row of 200, beginning with {cause}")


def test_a_cut_last_line_is_dropped_and_the_fit_says_so(log, tmp_path):
    (tmp_path / "cut.csv").write_text(as_text(without(log, "est"))[:-100])
    notes = fit_logs(tmp_path / "cut.csv", RACER).notes
    assert "cut.csv: dropped 1 row of 200, beginning with line 201: expected 21 values" in notes[0]


def test_nothing_is_derived_across_a_gap(log, read):
    """The flight goes on somewhere else, as when two recordings are joined."""
    later = np.arange(200) >= 80
    joined = log | {"t": log["t"] + 0.5 * later} | {k: log[k] + 9 * later for k in ("px", "est_px")}
    whole, derived = read(as_text(joined)), read(as_text(without(joined, "v", "a")))
    assert whole.notes == ["split at 1 gap of over 0.1 s"]
    np.testing.assert_allclose(whole.time, joined["t"], atol=1e-8)
    kept = np.r_[4:76, 84:196]
    np.testing.assert_allclose(derived.time, whole.time[kept])
    np.testing.assert_allclose(derived.body_velocity, whole.body_velocity[kept], atol=0.02)
    assert read(as_text(joined), max_gap=1).notes == []


def test_jitter_at_10_hz_is_no_gap(read):
    (slow,) = fly_logs(1, 4, rate=10)
    slow["t"] += np.random.default_rng(0).uniform(0, 0.008, 40)
    flight = read(as_text(without(slow, "est")))
    assert (len(flight.time), flight.notes) == (40, [])


def test_a_pose_that_is_the_estimate_is_said_to_be(log, read):
    (note,) = read(as_text(log), {f"p{axis}": f"est_p{axis}" for axis in "xyz"}).notes
    assert "only the drone's own estimate" in note


def test_a_crash_ends_the_flight(log, read):
    flight = read(changed(log, "ax", -90, slice(150, 153)))
    assert flight.time[-1] == pytest.approx(1.29, abs=0.015)
    assert flight.notes == ["it hits something at 1.5 s, and that flight ends there"]


@pytest.mark.parametrize("floor", [0, 300])
def test_idling_is_told_from_flight_with_no_vehicle_and_a_drifting_pose(log, tmp_path, floor):
    before = grounded(log, 100)
    before["px"] += np.linspace(-0.05, 0, 100)
    whole = {name: np.r_[before[name], log[name]] for name in log}
    whole |= {"t": np.arange(300) / 100, "pz": whole["pz"] + floor}
    (tmp_path / "log.csv").write_text(as_text(whole))
    flight = read_log(tmp_path / "log.csv", None, {})
    assert 1 < flight.time[0] < 1.5 < flight.seconds


@pytest.mark.parametrize("lacking", [("est",), ("rotor", "a")])
@pytest.mark.parametrize("floor", [-20, 0, 300])
def test_time_on_the_ground_is_ignored(log, read, lacking, floor):
    before, after = grounded(log, 100), grounded(log, 100, at=-1)
    whole = {name: np.concatenate([before[name], log[name], after[name]]) for name in log}
    whole |= {"t": np.arange(400) / 100, "pz": whole["pz"] + floor}
    text = as_text(without(whole, *lacking))

    position = np.column_stack([log["px"], log["py"], log["pz"]])
    clear = np.linalg.norm(position[:, None] - position[[0, -1]], axis=2).min(axis=1) >= 0.2
    np.testing.assert_allclose(read(text).time, 1 + log["t"][clear])
    assert len(read(text, clearance=0).time) == 400
