"""The steps that a gradient can go back through, each a node of torch's graph."""

from typing import Any

import numpy as np
import torch

from flybots import backends
from flybots.sim.state import STATE_WIDTHS
from flybots.sim.vecsim import VecSim

RESULTS = ("observation", "final_obs", "cost", "variables", "state")
"""Of a node. The last two are zeros that only carry a gradient: with respect to all that the core
differentiates, for the step before, and with respect to the columns of `get_state`."""
STATE_EDGES = np.cumsum(list(STATE_WIDTHS.values()))

_MARKER = torch.zeros(())
_DETACHED = (
    "this gradient reaches a step from before env.detach(), which has been forgotten. Call "
    "backward() before detach(), and go on from the observation that detach() returns"
)
_TWICE = (
    "this gradient reaches a step that an earlier backward() went through. End each window with "
    "`observation = env.detach()`, or keep the graph with retain_graph=True"
)
_NO_SECOND_DERIVATIVES = (
    "flybots.torch.Env has first derivatives only, and create_graph=True asks for second ones. "
    "Take finite differences of the gradient in float64, or use a Gauss-Newton product"
)
_ONLY_BACKWARD = (
    "flybots.torch.Env takes plain tensors and plain backward passes: no forward mode, torch.func "
    "or vectorize=True. Use backward() or torch.autograd.grad, or else flybots.torch.Dynamics"
)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """In doubles. It refuses a tensor whose tangent or batch would be lost."""
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
        raise RuntimeError(_ONLY_BACKWARD)
    try:
        return tensor.detach().to("cpu", torch.float64).numpy()
    except RuntimeError as error:
        raise RuntimeError(_ONLY_BACKWARD) from error


class Window:
    """It lasts as long as its environment or any of its nodes holds it.

    Args:
        spare: Records to write over. Fresh memory would cost more than the step.
    """

    def __init__(self, spare: list[Any]) -> None:
        self.records: list[Any] = []
        self.resets: dict[int, np.ndarray] = {}
        """For a step, the drones that were reset after it."""
        self._spare = spare

    def next_record(self, sim: VecSim, memory: int) -> Any:
        """For the core to fill. The records may take half of `memory`, as torch needs some too."""
        steps = len(self.records)
        if steps and (steps + 1) * self.records[0].nbytes > memory / 2:
            raise MemoryError(
                f"a window of over {steps} steps of {sim.num_envs} drones would take more than "
                f"half of this machine's {memory >> 20} MiB. Call env.detach() sooner, lower "
                "num_envs, or fly under torch.no_grad() if you need no gradient"
            )
        return self._spare.pop() if self._spare else backends.load(sim.backend).RecordedStep()

    def note_reset(self, mask: np.ndarray) -> None:
        last = len(self.records) - 1
        self.resets[last] = self.resets.get(last, False) | mask

    def close(self) -> list[Any]:
        """Returns the records, which its nodes can no longer read."""
        records, self.records = self.records, []
        return records


class StepNode(torch.autograd.Function):
    """Joins the results of a window's last step to its action, and to the step before."""

    apply: Any

    @staticmethod
    def forward(
        ctx: Any, window: Window, results: list[Any], action: torch.Tensor, _variables: Any
    ) -> tuple[torch.Tensor | None, ...]:
        ctx.window, ctx.index = window, len(window.records) - 1
        ctx.like = {"dtype": action.dtype, "device": action.device}
        ctx.save_for_backward(_MARKER)  # torch drops it once a backward pass has been here
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        window = ctx.window
        if not window.records:
            raise RuntimeError(_DETACHED)
        if torch.is_grad_enabled():
            raise RuntimeError(_NO_SECOND_DERIVATIVES)
        try:
            _ = ctx.saved_tensors
        except RuntimeError:
            raise RuntimeError(_TWICE) from None
        given = {k: as_array(v) for k, v in zip(RESULTS, gradients, strict=True) if v is not None}
        if "state" in given:
            given |= zip(
                STATE_WIDTHS, np.split(given.pop("state"), STATE_EDGES[:-1], 1), strict=True
            )
        action, variables = window.records[ctx.index].backward(given, window.resets.get(ctx.index))
        return (
            None,
            None,
            torch.from_numpy(action).to(**ctx.like) if ctx.needs_input_grad[2] else None,
            torch.from_numpy(variables) if ctx.needs_input_grad[3] else None,
        )
