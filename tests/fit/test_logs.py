"""Each ordinary form of a log reads the same, and a bad one gets its file and cause named."""

import re

import numpy as np
import pytest

from flybots import Vehicle
from flybots.fit import fit_logs, table
from flybots.fit.columns import parse_mapping
from flybots.fit.recording import read_recording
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
        return read_recording(path, RACER, parse_mapping(columns or {}), **limits)

    return read


def assert_same(flight, other):
    for name in ("time", "regime", "body_velocity", "rotor_speed", "force", "estimate_errors"):
        np.testing.assert_allclose(getattr(flight, name), getattr(other, name), atol=1e-6)


FORMS = {
    "byte order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "spaces": lambda text: text.replace(",", ", "),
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


FAULTS = {
    "missing column vy. Map one of another name": lambda log: as_text(without(log, "vy")),
    "missing column rotor3": lambda log: as_text(without(log, "rotor3")),
    "nothing to fit": lambda log: as_text(without(log, "rotor", "est")),
    "more than one column is named": lambda log: as_text(log | {"PX": log["py"]}),
    "line 52: time runs backwards": lambda log: changed(log, "t", 0.2, 50),
    "line 52: time stands still": lambda log: changed(log, "t", log["t"][49], 50),
    "line 52: a gap of 0.51 s": lambda log: changed(log, "t", log["t"][50:] + 0.5, slice(50, None)),
    "If time is in milliseconds": lambda log: changed(log, "t", log["t"] * 1000),
    "line 12: ax must be a finite number": lambda log: changed(log, "ax", np.nan, 10),
    "got '#N/A'": lambda log: changed(log, "t", np.nan, 10).replace("nan", "#N/A"),
    "got an empty cell": lambda log: changed(log, "ax", np.nan, 10).replace("nan", ""),
    "line 12: qx, qy, qz, qw must be a unit": lambda log: changed(log, "qw", 3, 10),
    "in the world frame and in metres": lambda log: changed(log, "px", log["px"] * 1000),
    "line 201: expected 31 values": lambda log: as_text(log)[:-100],
    "the drone never takes off": lambda log: as_text(grounded(log, 300)),
    "never takes off": lambda log: as_text(without(grounded(log, 300), "rotor", "a")),
    "only 0.5 s": lambda log: as_text({name: values[:50] for name, values in log.items()}),
    "az in m/s^2": lambda log: changed(log, "az", log["az"] / 9.81),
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
    monkeypatch.setattr(table, "MAX_LOG_BYTES", 1000)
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


def test_a_gap_can_be_allowed(log, read):
    text = changed(log, "t", log["t"][50:] + 0.5, slice(50, None))
    assert len(read(text, max_gap=1).time) == len(log["t"])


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
