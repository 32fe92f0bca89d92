"""A finished fit, and the files that it is saved as."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from flybots._support.files import StrPath, check_writable, write_bytes
from flybots.fit.motors import Motors
from flybots.fit.report_tables import FITTED, UNITS, markdown, printable
from flybots.fit.validation import (
    Comparison,
    force_figures,
    motor_figures,
    observation_figures,
    pooled,
)
from flybots.model.residuals import Residuals
from flybots.model.vehicle import Vehicle

FILES = ("vehicle.toml", "residuals.json", "report.md", "report.png")

_FIGURES = {"motors": motor_figures, "force": force_figures, "observation": observation_figures}


@dataclasses.dataclass(frozen=True, eq=False)
class FitResult:
    vehicle: Vehicle
    """With the fitted thrust, drag and motors, as far as the logs show them."""
    residuals: Residuals
    given_vehicle: Vehicle = dataclasses.field(repr=False)
    seconds: dict[str, float]
    """Each fitted log's time in the air."""
    comparisons: dict[str, list[Comparison]] = dataclasses.field(repr=False)
    """For "motors", "force" and "observation", if fitted: the errors on held-out flights."""
    notes: list[str]
    motors: Motors | None = dataclasses.field(default=None, repr=False)

    @property
    def thrust_curve(self) -> list[float] | None:
        """One rotor's thrust in N, as coefficients on 1, the command and its square."""
        if not self.motors:
            return None
        return list(map(float, (self.vehicle.thrust_coefficient * self.motors.curve).round(4)))

    @property
    def delay(self) -> float | None:
        """From a command to the motor's first response, in s, if the logs show one."""
        return round(self.motors.delay, 4) if self.motors and self.motors.shows_delay else None

    def summary(self) -> dict[str, Any]:
        """The report's figures, in types that JSON can hold."""
        summary: dict[str, Any] = {"seconds_in_the_air": self.seconds, "notes": self.notes}
        for key, vehicle in (("given_vehicle", self.given_vehicle), ("vehicle", self.vehicle)):
            summary[key] = {k: getattr(vehicle, k) for k in ("name", *FITTED, "thrust_to_weight")}
        for model, figures in _FIGURES.items():
            if comparisons := self.comparisons.get(model):
                left_out = {comparison.name: figures(comparison) for comparison in comparisons}
                summary[model] = {"left_out": left_out, "pooled": figures(pooled(comparisons))}
        if self.motors:
            lag = self.vehicle.motor_time_constant if self.motors.shows_lag else None
            curve = {"thrust_curve": self.thrust_curve, "commands_flown": self.motors.flown}
            summary["motors"] = (
                curve | {"lag": lag, "delay": self.delay} | summary.get("motors", {})
            )
        if process := self.residuals.observation:
            summary["observation"]["length_scales"] = process.length_scales
            summary["observation"]["amplitudes"] = [f.amplitudes for f in process.functions]
        return summary

    def save(self, folder: StrPath) -> dict[Path, Path]:
        """Writes `FILES`. Earlier ones are renamed, and it returns where each went."""
        from flybots.fit.report_plot import draw_comparisons  # matplotlib is slow to load

        paths, summary = check_folder(folder), self.summary()
        contents = (
            vehicle_toml(self.vehicle).encode(),
            self.residuals.to_bytes(),
            markdown(summary).encode(),
            draw_comparisons(self.comparisons, summary.get("motors")),
        )
        pairs = zip(paths, contents, strict=True)
        earlier = {path: write_bytes(path, content, keep_earlier=True) for path, content in pairs}
        return {path: aside for path, aside in earlier.items() if aside}


def check_folder(folder: StrPath) -> list[Path]:
    paths = [Path(folder, name) for name in FILES]
    for path in paths:
        check_writable(path)
    return paths


def vehicle_toml(vehicle: Vehicle) -> str:
    """JSON's numbers, lists and printable strings are TOML's too."""
    texts = {"name": printable(vehicle.name), "source": printable(vehicle.source)}
    lines = [f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in texts.items()]
    values = vehicle.to_dict()
    lines += [f"{key} = {_toml(values[key])}  # {UNITS[key]}" for key in UNITS if key in values]
    if vehicle.unusual:  # type: ignore[attr-defined]
        lines.append("unusual = true")
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(item)}' for key, item in value.items())} }}"
    return json.dumps(value)
