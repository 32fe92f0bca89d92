"""Flight logs from our own simulator, and residual models made up at random."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flybots import Residuals, VecSim, Vehicle
from flybots.model.residuals import ForceModel, Posterior, Process
from support.recordings import DATA

Log = dict[str, np.ndarray]
_COMMANDED = (
    "t px py pz qx qy qz qw vx vy vz wx wy wz rotor1 rotor2 rotor3 rotor4 ax ay az "
    "command1 command2 command3 command4"
)


def real_logs(folder: str) -> list[Path]:
    paths = sorted((DATA / folder).glob("*.csv"))
    if not paths:
        pytest.skip(f"needs {DATA / folder}, which is not distributed with flybots")
    return paths


def fly_logs(count: int, seconds: float, rate: float = 100, seed: int = 0, **options) -> list[Log]:
    """Drones that follow random, weaving velocities; with every column that `fit` knows."""
    options = {"action_mode": "velocity", "max_speed": 6} | options
    sim = VecSim("free", count, seed, threads=1, **options)
    random = np.random.default_rng(seed)
    pace, phase = random.uniform(0.5, 3, (2, count, 4))
    rows = []
    for step in range(round(seconds / sim.dt)):
        if step % round(1 / (rate * sim.dt)) == 0:
            truth, estimate = sim.get_state(), sim.get_state(estimated=True)
            rows.append(
                np.column_stack(
                    [
                        np.full(count, step * sim.dt),
                        *(truth[k] for k in ("position", "quaternion", "velocity", "body_rates")),
                        sim.get_conditions()["force"] / sim.vehicle.mass,
                        truth["rotor_speeds"],
                        *(estimate[k] for k in ("position", "velocity", "quaternion")),
                    ]
                )
            )
        sim.step(np.sin(pace * step * sim.dt + 2 * phase) * (1, 1, 0.5, 0.5))
    names = (
        "t px py pz qx qy qz qw vx vy vz wx wy wz ax ay az rotor1 rotor2 rotor3 rotor4 "
        "est_px est_py est_pz est_vx est_vy est_vz est_qx est_qy est_qz est_qw"
    )
    return [dict(zip(names.split(), table, strict=True)) for table in np.transpose(rows, (1, 2, 0))]


def fly_by_commands(seconds: float, vehicle: Vehicle, delay: float, rate: float = 100) -> Log:
    """A climb on restless motor commands, whose square is the share of the top thrust."""
    options = {"action_mode": "rotors", "action_delay": delay, "control_rate": rate}
    sim = VecSim("free", 1, threads=1, vehicle=vehicle, **options)
    hover = vehicle.thrust_to_weight**-0.5
    random, rows = np.random.default_rng(0), []
    for step in range(round(seconds / sim.dt)):
        now, truth = step * sim.dt, sim.get_state()
        commands = hover * (1 + 0.2 * np.sin([2.3 * now, 9 * now, 23 * now]) @ [1, 0.6, 0.4])
        commands = np.minimum(commands, 0.98) + 0.004 * random.normal(size=4)
        rows.append(_row(now, sim, truth, commands))
        sim.step(2 * commands[None] - 1)
    return dict(zip(_COMMANDED.split(), np.transpose(rows), strict=True))


def fly_x500(seconds: float, dead_from: float = np.inf, mass: float = 2.0) -> Log:
    """Gentle weaving at 50 Hz under the cascaded controller. The first motor may stop."""
    options = {"threads": 1, "action_mode": "rotors", "control_rate": 50}
    options["vehicle"] = dataclasses.replace(Vehicle.load("x500"), mass=mass)
    pilot, sim, rows = VecSim("hover", 1, **options), VecSim("free", 1, **options), []
    sim.set_state(position=(0, 1, 3))
    for now in np.arange(0, seconds, sim.dt):
        pilot.set_goal((np.sin(now), np.cos(0.7 * now), 3 + np.sin(2 * now)))
        pilot.set_state(**(truth := sim.get_state()))
        sent = pilot.cascaded_actions()
        rows.append(_row(now, sim, truth, (sent[0] + 1) / 2))
        sim.step(np.where([now >= dead_from, False, False, False], -1, sent))
    return dict(zip(_COMMANDED.split(), np.transpose(rows), strict=True))


def _row(now: float, sim: VecSim, truth: Log, commands: np.ndarray) -> np.ndarray:
    keys = ("position", "quaternion", "velocity", "body_rates", "rotor_speeds")
    force = sim.get_conditions()["force"][0] / sim.vehicle.mass
    return np.hstack([now, *(truth[key][0] for key in keys), force, commands])


def vectors(log: Log, prefix: str, axes: str = "xyz") -> np.ndarray:
    return np.column_stack([log[prefix + axis] for axis in axes])


def named(prefix: str, rows: np.ndarray, axes: str = "xyz") -> Log:
    return {prefix + axis: values for axis, values in zip(axes, rows.T, strict=True)}


def attitude(log: Log) -> Rotation:
    return Rotation.from_quat(vectors(log, "q", "xyzw"))


def north_east_down(log: Log) -> Log:
    """By matrices, where the product uses quaternions."""
    world, body = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.diag([1, -1, -1])
    turned = dict(log)
    for prefix, axes in (("p", world), ("v", world), ("w", body), ("a", body)):
        turned |= named(prefix, vectors(log, prefix) @ axes)
    quaternions = Rotation.from_matrix(world @ attitude(log).as_matrix() @ body).as_quat()
    return turned | named("q", quaternions, "xyzw")


def with_angles(log: Log) -> Log:
    x, y, z, w = vectors(log, "q", "xyzw").T
    return without(log, "q") | {
        "roll": np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        "pitch": np.arcsin(np.clip(2 * (w * y - z * x), -1, 1)),
        "yaw": np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    }


def without(log: Log, *prefixes: str) -> Log:
    return {name: values for name, values in log.items() if not name.startswith(prefixes)}


def as_text(log: Log) -> str:
    rows = np.column_stack(list(log.values())).tolist()
    return "\n".join([",".join(log), *(",".join(f"{v:.9f}" for v in row) for row in rows)]) + "\n"


def write_logs(folder: Path, logs: list[Log]) -> list[Path]:
    paths = [folder / f"flight{index}.csv" for index in range(len(logs))]
    for path, log in zip(paths, logs, strict=True):
        path.write_text(as_text(log))
    return paths


def made_up_residuals(vehicle: str = "racer") -> Residuals:
    """Every number differs from every other, and the weights are strongly correlated."""
    random = np.random.default_rng(0)

    def posterior(size: float) -> Posterior:
        mixing = random.normal(size=(64, 4))
        covariance = mixing @ mixing.T + 0.1 * np.eye(64)
        factor = np.linalg.cholesky(covariance / covariance.diagonal().max())
        amplitudes = size * random.uniform(0.1, 1, (3, 4)) * (1, 0.2, 0.2, 0.2)
        return Posterior(amplitudes, random.normal(size=(3, 64)), factor[np.tril_indices(64)])

    def process(low, high, sizes) -> Process:
        scales = np.subtract(high, low) * random.uniform(0.2, 0.6, len(low))
        return Process(low, high, scales, random.normal(size=(32, len(low))), map(posterior, sizes))

    base = Vehicle.load(vehicle)
    terms = random.normal(size=(3, 7)) * (0.02, 2e-5, 2e-3, 2e-3, 1e-8, 2e-3, 2e-5)
    forces = process((-5, -4, -3, 500), (6, 5, 4, 1800), [0.1])
    return Residuals(
        process((0, 0, 0), (8, 6, 1.5), [0.02, 0.05, 0.01]),
        ForceModel(base.mass, 1.05 * base.thrust_coefficient, (0.2, 0.3, 0.5), 8, terms, forces),
    )
