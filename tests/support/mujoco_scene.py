"""What one drone has around it, as MuJoCo's solids, and a pinhole camera in NumPy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.courses import as_drawn
from support.racing import gate_axes

mujoco = pytest.importorskip("mujoco")

NOTHING, GROUND, OBSTACLE, DRONE, NEXT_GATE, OTHER_GATE = range(6)
HALF_DEPTH = 0.04  # m, of a frame
RING_SIDES = 512  # which stray from a circle by 2e-5 of its radius


def camera_axes(camera, quaternion) -> np.ndarray:
    """Rows, in the world frame: right, down, and the optical axis."""
    tilted = Rotation.from_quat(quaternion) * Rotation.from_euler("y", -camera.tilt_deg, True)
    return tilted.apply([(0, -1, 0), (0, 0, -1), (1, 0, 0)])


def focal_length(camera) -> float:
    return camera.width / 2 / np.tan(np.radians(camera.fov_deg) / 2)


def rays_through(camera, quaternion, pixels) -> np.ndarray:
    """`pixels` are (right, down) from the image's corner. A ray is 1 long along the axis."""
    flat = (pixels - np.array([camera.width, camera.height]) / 2) / focal_length(camera)
    return np.column_stack([flat, np.ones(len(flat))]) @ camera_axes(camera, quaternion)


class Scene:
    def __init__(self, sim, drone: int) -> None:
        self._spec, self._labels = mujoco.MjSpec(), []
        state = sim.get_state()
        self.origin, self.quaternion = (
            state[key][drone].astype(float) for key in ("position", "quaternion")
        )
        self.next_body = -1
        if (ground := sim.get_scenery(drone).ground) is not None:
            plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": (0, 0, 1)}
            self._add(GROUND, (0, 0, ground)).add_geom(**plane)
        if "track" in sim.options:
            gates, obstacles = as_drawn(sim, drone)
            self._add_gates(gates, gates[sim.get_task_state()["next_gate"][drone]])
            for obstacle in obstacles:
                self._add_obstacle(obstacle)
        first = drone - drone % sim.drones
        for rival in set(range(first, first + sim.drones)) - {drone}:
            self._add(DRONE, state["position"][rival]).add_geom(size=(sim.vehicle.radius, 0, 0))
        self._model = self._spec.compile()
        self._data = mujoco.MjData(self._model)
        mujoco.mj_kinematics(self._model, self._data)

    def cast(self, rays: np.ndarray, skipped_body: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """For each ray, how many of its lengths it gets, and the label of what stops it."""
        reach, geoms = np.empty(len(rays)), np.empty((len(rays), 1), np.int32)
        lengths = np.linalg.norm(rays, axis=1)
        fixed = self._model, self._data, self.origin
        for i, ray in enumerate(rays / lengths[:, None]):
            reach[i] = mujoco.mj_ray(*fixed, ray, None, True, skipped_body, geoms[i])
        labels = np.array([*np.array([NOTHING, *self._labels])[self._model.geom_bodyid], NOTHING])
        return np.where(reach < 0, np.inf, reach / lengths), labels[geoms[:, 0]]

    def look(self, camera, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depth, labels = self.cast(rays_through(camera, self.quaternion, pixels))
        return np.minimum(depth, camera.far), np.where(depth < camera.far, labels, NOTHING)

    def _add(self, label: int, position, turn: Rotation | None = None):
        self._labels.append(label)
        quaternion = (turn or Rotation.identity()).as_quat(scalar_first=True)
        return self._spec.worldbody.add_body(pos=position, quat=quaternion)

    def _add_gates(self, gates, next_gate) -> None:
        frames = {tuple(np.round(gate.position, 4)): gate for gate in gates if not gate.radius}
        for place, gate in frames.items():
            is_next = place == tuple(np.round(next_gate.position, 4))
            turn = Rotation.from_matrix(gate_axes(gate).T)
            body = self._add(NEXT_GATE if is_next else OTHER_GATE, gate.position, turn)
            self.next_body = len(self._labels) if is_next else self.next_body
            bar = gate.frame_width or 0.1
            x, z = np.broadcast_to(gate.size or 1.2, 2) / 2
            if gate.shape == "circle":
                self._add_ring(body, x, x + bar)
                continue
            for side in (-1, 1):
                for middle, size in (
                    ((side * (x + bar / 2), 0, 0), (bar / 2, HALF_DEPTH, z + bar)),
                    ((0, 0, side * (z + bar / 2)), (x + bar, HALF_DEPTH, bar / 2)),
                ):
                    body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=middle, size=size)

    def _add_ring(self, body, inner: float, outer: float) -> None:
        section = [(inner, -1), (outer, -1), (outer, 1), (inner, 1)]
        radius, side = np.transpose(section)
        angle = np.linspace(0, 2 * np.pi, RING_SIDES, endpoint=False)[:, None]
        points = np.broadcast_arrays(
            radius * np.cos(angle), side * HALF_DEPTH, radius * np.sin(angle)
        )
        a = np.arange(4 * RING_SIDES).reshape(-1, 4)
        b, d = np.roll(a, -1, 1), np.roll(a, -1, 0)
        c = np.roll(b, -1, 0)
        name = f"ring{len(self._labels)}"
        faces = np.stack([a, b, c, a, c, d], axis=-1).ravel()
        self._spec.add_mesh(name=name, uservert=np.stack(points, axis=-1).ravel(), userface=faces)
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, contype=0, conaffinity=0)

    def _add_obstacle(self, obstacle) -> None:
        turn = Rotation.from_euler("z", obstacle.yaw_deg or 0, True)
        if obstacle.shape == "box":
            size = np.broadcast_to(obstacle.size, 3) / 2
        else:
            size = obstacle.radius, (obstacle.height or 0) / 2, 0
        kind = getattr(mujoco.mjtGeom, f"mjGEOM_{obstacle.shape.upper()}")
        self._add(OBSTACLE, obstacle.position, turn).add_geom(type=kind, size=size)
