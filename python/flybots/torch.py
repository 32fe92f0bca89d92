"""The physics as a function of tensors, under autograd. Importing this loads torch."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flybots.checks import check_keys, import_extra

import_extra("torch", "torch", "flybots.torch")

import torch  # noqa: E402

from flybots.sim.codes import ACTION_SIZE  # noqa: E402
from flybots.sim.state import STATE_WIDTHS  # noqa: E402
from flybots.sim.vecsim import VecSim  # noqa: E402

State = dict[str, torch.Tensor]


class Dynamics:
    """`state = step(state, action)`, where a state has the keys of `VecSim.get_state`.

    The last axis of each tensor holds one drone's numbers, and the axes before it broadcast to a
    batch of any shape. Its drone i has the randomised factors of drone i of a `VecSim`.

    Args:
        backend: By default "reference" for float64 tensors, and the fastest for all others.
        **options: Any options of the task `free`.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        threads: int | None = None,
        backend: str | None = None,
        **options: Any,
    ) -> None:
        self._sim = VecSim("free", 1, seed, threads, backend=backend, **options)
        self._seed, self._threads, self._backend = seed, threads, backend
        self._usual_backend = self._sim.backend
        self.options = dict(self._sim.options)
        """Every option in force."""
        self.dt = self._sim.dt
        """Seconds in one step."""
        self.hover_action = self._sim.hover_action
        self._memories = _memories_of(self._sim)

    def first_state(self, drones: int = 1, dtype: torch.dtype | None = None) -> State:
        """At rest at the origin, with the rotors holding the weight."""
        dtype = dtype or torch.get_default_dtype()
        sim = self._simulator(drones, dtype)
        with sim.engine:
            sim.reset(self._seed)
            return {name: torch.tensor(rows, dtype=dtype) for name, rows in sim.get_state().items()}

    def __call__(self, state: Mapping[str, Any], action: Any) -> State:
        flight = self.unroll(state, _as_tensor(action)[None])
        return {name: steps[0] for name, steps in flight.items()}

    def unroll(self, state: Mapping[str, Any], actions: Any, afresh: bool = False) -> State:
        """The state after each of `actions`, which like the results have the step first.

        With `afresh`, what a state does not hold, such as a delayed action, is as at the start of
        an episode. Without, options that have such a memory are refused.
        """
        if self._memories and not afresh:
            raise ValueError(
                f"a state does not hold {' or '.join(self._memories)}, which would be lost between "
                "calls. Fly the whole flight in one: unroll(state, actions, afresh=True)"
            )
        check_keys("state key", state, STATE_WIDTHS, STATE_WIDTHS)
        actions, parts = _as_tensor(actions), {k: _as_tensor(state[k]) for k in STATE_WIDTHS}
        batch = _batch_of(actions, parts)
        steps, drones = len(actions), math.prod(batch)
        is_double = any(one.dtype == torch.float64 for one in (actions, *parts.values()))
        dtype = torch.float64 if is_double else torch.float32
        sim = self._simulator(drones, dtype)
        sim.engine.check_unroll(steps)

        rows = {k: v.to(dtype).expand(*batch, -1).reshape(drones, -1) for k, v in parts.items()}
        rows["quaternion"] = torch.nn.functional.normalize(rows["quaternion"])
        actions = actions.to(dtype).movedim(0, -2).expand(*batch, -1, -1)
        actions = actions.reshape(drones, steps, ACTION_SIZE).movedim(1, 0)
        with sim.engine:
            if self._memories:
                sim.reset(self._seed)
            flown = _Unroll.apply(sim, actions, *rows.values())  # type: ignore[no-untyped-call]
        return {k: v.reshape(steps, *batch, -1) for k, v in zip(rows, flown, strict=True)}

    def _simulator(self, drones: int, dtype: torch.dtype) -> VecSim:
        backend = self._backend or ("reference" if dtype == torch.float64 else self._usual_backend)
        sim = self._sim
        if (sim.num_envs, sim.backend) != (drones, backend):
            sim = VecSim("free", drones, self._seed, self._threads, backend=backend, **sim.options)
            self._sim = sim
        return sim


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sim: VecSim, actions: torch.Tensor, *parts: torch.Tensor) -> Any:
        sim.set_state(None, **_as_arrays(parts))
        ctx.flight = sim.unroll(actions.numpy(force=True))
        ctx.like = {"dtype": actions.dtype, "device": actions.device}
        return tuple(torch.tensor(getattr(ctx.flight, name), **ctx.like) for name in STATE_WIDTHS)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *given: torch.Tensor) -> Any:
        slopes = ctx.flight.backward(**_as_arrays(given))
        return None, *(torch.as_tensor(slopes[k], **ctx.like) for k in ("actions", *STATE_WIDTHS))


def _as_arrays(parts: tuple[torch.Tensor, ...]) -> dict[str, Any]:
    return {name: part.numpy(force=True) for name, part in zip(STATE_WIDTHS, parts, strict=True)}


def _as_tensor(value: Any) -> torch.Tensor:
    return value if isinstance(value, torch.Tensor) else torch.tensor(value)


def _batch_of(actions: torch.Tensor, parts: State) -> tuple[int, ...]:
    if actions.ndim < 2 or actions.shape[-1] != ACTION_SIZE:
        raise ValueError(
            f"each step's action must have shape (..., {ACTION_SIZE}); "
            f"got {tuple(actions.shape[1:])}"
        )
    for name, width in STATE_WIDTHS.items():
        if parts[name].shape[-1:] != (width,):
            raise ValueError(
                f"{name} must have shape (..., {width}); got {tuple(parts[name].shape)}"
            )
    batches = {"action": actions.shape[1:-1]} | {k: v.shape[:-1] for k, v in parts.items()}
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        sizes = ", ".join(f"{name} {tuple(batch)}" for name, batch in batches.items())
        raise ValueError(f"the batches do not match: {sizes}") from None


def _memories_of(sim: VecSim) -> list[str]:
    """An effect stores arrays only while it is on, so this also finds one that is added later."""
    plain = VecSim("free", backend=sim.backend).snapshot()
    stored = [f"the {name.replace('_', ' ')}" for name in sim.snapshot() if name not in plain]
    has_integrator = sim.options["action_mode"] == "velocity"
    return [*stored, "the velocity mode's integrator"] if has_integrator else stored
