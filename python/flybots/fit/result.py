"""A finished fit, and the files that it is saved as."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from flybots.files import StrPath, check_writable, move_aside, write_atomically
from flybots.fit.comparisons import Comparison, force_figures, observation_figures
from flybots.fit.report import markdown, printable
from flybots.residuals import Residuals
from flybots.vehicle import Vehicle

FILES = ("vehicle.toml", "residuals.json", "report.md", "report.png")

_UNITS = {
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
}


@dataclasses.dataclass(frozen=True, eq=False)
class FitResult:
    vehicle: Vehicle
    """With the fitted thrust coefficient and drag, if the logs had forces."""
    residuals: Residuals
    given_vehicle: Vehicle = dataclasses.field(repr=False)
    seconds: dict[str, float]
    """Each fitted log's time in the air."""
    comparisons: dict[str, list[Comparison]] = dataclasses.field(repr=False)
    """For "force" and "observation", if fitted: the flights left out, against the prediction."""
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """The report's figures, in types that JSON can hold."""
        summary: dict[str, Any] = {"seconds_in_the_air": self.seconds, "notes": self.notes}
        for key, vehicle in (("given_vehicle", self.given_vehicle), ("vehicle", self.vehicle)):
            summary[key] = {k: getattr(vehicle, k) for k in ("name", "thrust_coefficient", "drag")}
        for model, figures in (("force", force_figures), ("observation", observation_figures)):
            if comparisons := self.comparisons.get(model):
                left_out = {comparison.name: figures([comparison]) for comparison in comparisons}
                summary[model] = {"left_out": left_out, "pooled": figures(comparisons)}
        if process := self.residuals.observation:
            summary["observation"]["length_scales"] = process.length_scales
            summary["observation"]["amplitudes"] = [f.amplitudes for f in process.functions]
        return summary

    def save(self, folder: StrPath) -> dict[Path, Path]:
        """Writes `FILES`. Earlier ones are renamed, and it returns where each went."""
        from flybots.fit.plot import draw_comparisons  # matplotlib is slow to load

        paths = check_folder(folder)
        contents = (
            vehicle_toml(self.vehicle).encode(),
            self.residuals.to_bytes(),
            markdown(self.summary()).encode(),
            draw_comparisons(self.comparisons),
        )
        moved = {}
        for path, content in zip(paths, contents, strict=True):
            with write_atomically(path) as file:
                file.write(content)
                if aside := move_aside(path):
                    moved[path] = aside
        return moved


def check_folder(folder: StrPath) -> list[Path]:
    paths = [Path(folder, name) for name in FILES]
    for path in paths:
        check_writable(path)
    return paths


def vehicle_toml(vehicle: Vehicle) -> str:
    """JSON's numbers, lists and printable strings are TOML's too."""
    texts = {"name": printable(vehicle.name), "source": printable(vehicle.source)}
    lines = [f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in texts.items()]
    lines += [
        f"{key} = {json.dumps(getattr(vehicle, key))}  # {unit}" for key, unit in _UNITS.items()
    ]
    if vehicle.unusual:  # type: ignore[attr-defined]
        lines.append("unusual = true")
    return "\n".join(lines) + "\n"
