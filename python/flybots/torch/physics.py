"""The physics as a function of tensors, under autograd."""

import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from flybots._support.checks import check_keys
from flybots.sim.codes import ACTION_SIZE
from flybots.sim.flight import Flight
from flybots.sim.options import declared
from flybots.sim.state import STATE_WIDTHS
from flybots.sim.vecsim import VecSim

State = dict[str, torch.Tensor]
Tensors = tuple[torch.Tensor | None, ...]

_INPUTS = ("actions", *STATE_WIDTHS)
_NOT_DYNAMICS = re.compile("drones|downwash|grid_|max_episode|history|gyro|accelerometer|.*observ")
_NO_SECOND_DERIVATIVES = (
    "flybots.torch.Dynamics has first derivatives only, and a Hessian or a gradient penalty needs "
    "second ones. Take finite differences of the gradient in float64, or use a Gauss-Newton product"
)


class Dynamics:
    """`state = step(state, action)`, where a state has the keys of `VecSim.get_state`.

    The last axis of each tensor holds one drone's numbers, and the axes before it broadcast to a
    batch of any shape. Its drone i has the randomised factors of drone i of a `VecSim`.

    Args:
        backend: By default "reference" for float64 tensors, and the fastest for all others.
        **options: Any options of the task `free` that act on one drone's motion.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        threads: int | None = None,
        backend: str | None = None,
        **options: Any,
    ) -> None:
        for name, option in declared("free").items():
            if _NOT_DYNAMICS.match(name) and options.get(name) not in (None, option.default):
                raise ValueError(
                    f"{name} has no effect on Dynamics, which has no sensors or time limit and "
                    "flies each drone by itself. For several drones, give the tensors a batch axis"
                )
        self._sim = VecSim("free", 1, seed, threads, backend=backend, **options)
        self._seed, self._episode, self._threads, self._backend = seed, 0, threads, backend
        self._usual_backend = self._sim.backend
        self._started = self._sim, seed, 0
        self.options = dict(self._sim.options)
        """Every option in force."""
        self.dt = self._sim.dt
        """Seconds in one step."""
        self.hover_action = self._sim.hover_action
        self._memories = _memories_of(self._sim)

    def reset(self, seed: int | None = None) -> None:
        """Draws the next episode's factors and gusts or, with a seed, that seed's first."""
        if seed is None:
            self._episode += 1
        else:
            self._sim.reset(seed)
            self._seed, self._episode = seed, 0

    def first_state(self, drones: int = 1, dtype: torch.dtype | None = None) -> State:
        """At rest at the origin, with the rotors holding the weight."""
        dtype = dtype or torch.get_default_dtype()
        sim = self._simulator(drones, dtype)
        with sim.engine:
            self._restart(sim)
            return {name: torch.tensor(rows, dtype=dtype) for name, rows in sim.get_state().items()}

    def __call__(self, state: Mapping[str, Any], action: Any) -> State:
        flight = self.unroll(state, _as_tensor(action)[None])
        return {name: steps.squeeze(0) for name, steps in flight.items()}

    def unroll(self, state: Mapping[str, Any], actions: Any, afresh: bool = False) -> State:
        """The state after each of `actions`, which like the results have the step first.

        With `afresh` the flight is a whole episode: what a state does not hold, such as a delayed
        action, is as at a start, and `reset()` follows. Without, such options are refused.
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

        rows = {k: _flatten(v.to(dtype), batch) for k, v in parts.items()}
        rows["quaternion"] = torch.nn.functional.normalize(rows["quaternion"])
        actions = actions.to(dtype)
        if actions.shape[1:-1] != (drones,):
            actions = actions.movedim(0, -2).expand(*batch, -1, -1)
            actions = actions.reshape(drones, steps, ACTION_SIZE).movedim(1, 0)
        with sim.engine:
            if afresh or self._started != (sim, self._seed, self._episode):
                self._restart(sim)
            _, *flown = _Unroll.apply(_Flights(sim, actions), actions, *rows.values())
            self._episode += bool(afresh)
        flown = flown if len(batch) == 1 else [v.reshape(steps, *batch, -1) for v in flown]
        return dict(zip(rows, flown, strict=True))

    def _simulator(self, drones: int, dtype: torch.dtype) -> VecSim:
        backend = self._backend or ("reference" if dtype == torch.float64 else self._usual_backend)
        sim = self._sim
        if (sim.num_envs, sim.backend) != (drones, backend):
            sim = VecSim("free", drones, self._seed, self._threads, backend=backend, **sim.options)
            self._sim = sim
        return sim

    def _restart(self, sim: VecSim) -> None:
        key = sim.engine.snapshot(["seed", "episode"])
        key["episode"][:] = self._episode
        sim.restore(key)
        self._started = sim, self._seed, self._episode


class _Flights:
    """Those of one `unroll`, which has several under `vmap`. A tensor holds the index of each."""

    def __init__(self, sim: VecSim, like: torch.Tensor) -> None:
        self.sim = sim
        self.flown: list[Flight] = []
        self.tensor = functools.partial(torch.as_tensor, dtype=like.dtype, device=like.device)


class _Function(torch.autograd.Function):
    apply: Any

    @classmethod
    def vmap(cls, info: Any, axes: Any, *arguments: Any) -> Any:
        """A loop, so that each element has the draws that it would have alone."""
        columns = [
            [argument] * info.batch_size if axis is None else argument.unbind(axis)
            for argument, axis in zip(arguments, axes, strict=True)
        ]
        return tuple(map(torch.stack, zip(*map(cls.apply, *columns), strict=True))), 0


class _Unroll(_Function):
    """Its first result is the flight's index, which stands for the Jacobian in the graph. So a
    derivative that reaches the index is a second derivative."""

    @staticmethod
    def forward(flights: _Flights, actions: torch.Tensor, *state: torch.Tensor) -> Tensors:
        flights.sim.set_state(None, **_as_arrays(STATE_WIDTHS, state))
        flights.flown.append(flights.sim.unroll(actions.numpy(force=True)))
        states = (flights.tensor(getattr(flights.flown[-1], name)) for name in STATE_WIDTHS)
        return torch.tensor(len(flights.flown) - 1, dtype=torch.float64), *states

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        _remember(ctx, inputs[0], outputs[0], transposed=False)

    @staticmethod
    def backward(ctx: Any, of_index: Any, *gradients: torch.Tensor) -> Tensors:
        if of_index is not None:
            raise RuntimeError(_NO_SECOND_DERIVATIVES)
        return None, *_JacobianProduct.apply(ctx.flights, True, *ctx.saved_tensors, *gradients)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor) -> Tensors:
        (index,) = ctx.saved_tensors
        return torch.ones_like(index), *_JacobianProduct.apply(ctx.flights, False, index, *tangents)


class _JacobianProduct(_Function):
    """J v, or with `transposed` the gradient J^T v. Each is the other's derivative in v."""

    @staticmethod
    def forward(flights: _Flights, transposed: bool, index: Any, *vector: torch.Tensor) -> Tensors:
        flight = flights.flown[int(index)]
        if transposed:
            given = _as_arrays(STATE_WIDTHS, vector) or {"position": np.zeros_like(flight.position)}
            product = flight.backward(**given)
            return tuple(flights.tensor(product[name]) for name in _INPUTS)
        return tuple(map(flights.tensor, _jvp(flight, _as_arrays(_INPUTS, vector))))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        _remember(ctx, inputs[0], inputs[2], transposed=inputs[1])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Tensors:
        (index,) = ctx.saved_tensors
        product = _JacobianProduct.apply(ctx.flights, not ctx.transposed, index, *gradients)
        needed = zip(product, ctx.needs_input_grad[3:], strict=True)
        return None, None, torch.ones_like(index), *(x if wanted else None for x, wanted in needed)

    @staticmethod
    def jvp(ctx: Any, _flights: None, _transposed: None, of_index: Any, *tangents: Any) -> Any:
        if of_index is not None:
            raise RuntimeError(_NO_SECOND_DERIVATIVES)
        return _JacobianProduct.apply(ctx.flights, ctx.transposed, *ctx.saved_tensors, *tangents)


def _remember(ctx: Any, flights: _Flights, index: torch.Tensor, transposed: bool) -> None:
    ctx.flights, ctx.transposed = flights, transposed
    ctx.save_for_backward(index)
    ctx.save_for_forward(index)
    ctx.set_materialize_grads(False)


def _jvp(flight: Flight, tangents: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """By one backward pass for each step and state component, which serves all drones."""
    for name, width in STATE_WIDTHS.items():
        result = np.zeros(getattr(flight, name).shape)
        for step, column in np.ndindex(len(result), width):
            unit = np.zeros_like(result)
            unit[step, :, column] = 1
            row = flight.backward(**{name: unit})
            for key, tangent in tangents.items():
                result[step, :, column] += np.sum(
                    row[key] * tangent, (0, 2) if key == "actions" else 1
                )
        yield result


def _as_arrays(names: Iterable[str], tensors: Tensors) -> dict[str, Any]:
    try:
        return {
            k: v.numpy(force=True) for k, v in zip(names, tensors, strict=True) if v is not None
        }
    except RuntimeError as error:
        raise RuntimeError(
            "flybots.torch.Dynamics cannot read batched tensors of vectorize=True or "
            "is_grads_batched=True. Leave that out, or use torch.func.jacrev or torch.func.vmap"
        ) from error


def _flatten(part: torch.Tensor, batch: tuple[int, ...]) -> torch.Tensor:
    if part.shape[:-1] == batch and len(batch) == 1:  # each needless view slows a step
        return part
    return part.expand(*batch, -1).reshape(math.prod(batch), -1)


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
