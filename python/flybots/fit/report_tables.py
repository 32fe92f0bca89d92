"""Lays a fit's summary out as tables, for the terminal and for Markdown."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flybots.fit.airframe import FIELDS
from flybots.fit.observation import PARTS
from flybots.model.vehicle import OPTIONAL_UNITS

_FORCE_MODELS = ("given_vehicle", "fitted_vehicle", "with_residuals")
FITTED = (*FIELDS, "max_rotor_speed", "motor_time_constant")
UNITS = {
    "mass": "kg",
    "inertia": "kg m^2",
    "rotor_positions": "m: forward, left, up",
    "rotor_spins": "1 is counter-clockwise from above",
    "thrust_coefficient": "N / (rad/s)^2",
    "torque_per_thrust": "m",
    "max_rotor_speed": "rad/s",
    "motor_time_constant": "s",
    "drag": "N s/m",
    "radius": "m",
    "max_body_rates": "rad/s",
} | OPTIONAL_UNITS


class Section(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def sections(summary: Mapping[str, Any]) -> Iterator[Section]:
    if "force" in summary:
        yield _vehicle(summary["given_vehicle"], summary["vehicle"])
        if "motors" in summary:
            yield from _motors(summary["motors"])
        yield _force(summary["force"])
    if "observation" in summary:
        yield _estimates(summary["observation"])


def markdown(summary: Mapping[str, Any]) -> str:
    logs = [[name, f"{seconds:.1f}"] for name, seconds in summary["seconds_in_the_air"].items()]
    tables = [Section("Logs", ["", "seconds in the air"], logs), *sections(summary)]
    if "observation" in summary:
        tables.append(_observation_model(summary["observation"]))

    lines = [f"# Fit of {_escaped(summary['given_vehicle']['name'])}", ""]
    for note in summary["notes"]:
        lines += [_escaped(note), ""]
    for title, headers, rows in tables:
        rule = ["---", *["--:"] * (len(headers) - 1)]
        cells = [headers, rule, *([_escaped(cell) for cell in row] for row in rows)]
        lines += [f"## {title}", "", *(f"| {' | '.join(row)} |" for row in cells), ""]
    return "\n".join([*lines, "![The held-out flights, against the predictions](report.png)", ""])


def short_names(names: list[str]) -> list[str]:
    """Without their folders, unless these tell them apart."""
    short = [Path(name).name for name in names]
    return [printable(name) for name in (short if len(set(short)) == len(names) else names)]


def _rows(model: Mapping[str, Any]) -> list[tuple[str, Any]]:
    left_out = model["left_out"]
    rows = zip(short_names(list(left_out)), left_out.values(), strict=True)
    return [*rows, ("pooled", model["pooled"])]


def _vehicle(given: Mapping[str, Any], fitted: Mapping[str, Any]) -> Section:
    def text(value: Any) -> str:
        return ", ".join(f"{v:.3g}" for v in value) if isinstance(value, tuple) else f"{value:.4g}"

    labels = {name: f"{name}, {UNITS[name].partition(':')[0]}" for name in FITTED}
    labels["thrust_to_weight"] = "thrust over weight"
    rows = [[label, text(given[name]), text(fitted[name])] for name, label in labels.items()]
    return Section("Vehicle", ["", "given", "fitted"], rows)


def _motors(model: Mapping[str, Any]) -> Iterator[Section]:
    curve = "{:.3g} {:+.3g} u {:+.3g} u^2".format(*model["thrust_curve"])
    rows = [["a rotor's thrust at the command u, N", curve]]
    rows.append(["commands flown", "{:.2f} to {:.2f}".format(*model["commands_flown"])])
    for name in ("lag", "delay"):
        rows.append([f"{name}, s", "not identified" if model[name] is None else f"{model[name]:g}"])
    yield Section("Motors", ["", "fitted"], rows)
    if "pooled" in model:
        unit = model["pooled"]["unit"]
        what = "Force along z" if unit == "N" else "Rotor speeds"
        yield Section(
            f"{what} from the commands alone, on held-out flights: RMS error in {unit}",
            ["", "with no lag or delay", "fitted"],
            [[name, f"{row['no_lag']:.3g}", f"{row['fitted']:.3g}"] for name, row in _rows(model)],
        )


def _force(model: Mapping[str, Any]) -> Section:
    rows = []
    for name, row in _rows(model):
        errors = (f"{row[key]['xy']:.3f} / {row[key]['z']:.3f}" for key in _FORCE_MODELS)
        rows.append([name, *errors, f"{row['pct_in_band']:.1f}%"])
    title = "Force error on held-out flights: RMS in N, along x and y / along z"
    return Section(title, ["", *(key.replace("_", " ") for key in _FORCE_MODELS), "in band"], rows)


def _estimates(model: Mapping[str, Any]) -> Section:
    rows = []
    for name, row in _rows(model):
        errors = (f"{row[part]['rms']:.3f} {row[part]['pct_in_band']:3.0f}%" for part in PARTS)
        rows.append([name, *errors, f"{row['pct_in_band']:.1f}%"])
    title = "Estimates on held-out flights: RMS error, and the share in the 95% band"
    return Section(title, ["", *(f"{part}, {unit}" for part, unit in PARTS.items()), "all"], rows)


def _observation_model(model: Mapping[str, Any]) -> Section:
    rows = [["length scale", "", *(f"{scale:.3g}" for scale in model["length_scales"])]]
    for (part, unit), axes in zip(PARTS.items(), model["amplitudes"], strict=True):
        for axis, terms in zip("xyz", axes, strict=True):
            rows.append([f"amplitude of {part} {axis}, {unit}", *(f"{t:.3g}" for t in terms)])
    headers = ["", "at rest", "speed, m/s", "angular rate, rad/s", "tilt, rad"]
    return Section("Observation model", headers, rows)


def _escaped(text: str) -> str:
    """An underscore within a word is not markup, and is left to be read as it is."""
    return re.sub(r"[\\`*\[\]<>|#&~$]|\b_|_\b", r"\\\g<0>", printable(text))
