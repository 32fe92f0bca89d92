"""An open-loop flight that can be differentiated."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots._support.checks import check_keys, doubles
from flybots.model.vehicle import Vehicle
from flybots.sim.codes import ACTION_SIZE
from flybots.sim.state import STATE_WIDTHS, finite_array, named_factors


class Flight:
    """What `VecSim.unroll` flew. Each array is step x drone first, and holds the state after
    that step."""

    position: np.ndarray
    velocity: np.ndarray
    quaternion: np.ndarray
    body_rates: np.ndarray
    rotor_speeds: np.ndarray

    def __init__(self, engine: Any, vehicle: Vehicle, drones: int, actions: ArrayLike) -> None:
        shape = np.shape(actions)
        if shape[1:] != (drones, ACTION_SIZE):
            raise ValueError(
                f"actions must have shape (steps, {drones}, {ACTION_SIZE}); got {shape}"
            )
        engine.check_unroll(shape[0])
        self._vehicle = vehicle
        self._size = shape[:2]
        self._unrolled = engine.unroll(doubles("actions", actions))
        vars(self).update(self._unrolled.states)

    def backward(self, **gradients: ArrayLike) -> dict[str, np.ndarray]:
        """From a loss's gradient in any of this flight's arrays, its gradient in `actions`, in each
        part of the first state, and in each factor that `get_conditions` gives.

        It may be called again, and after the simulator has moved on.
        """
        check_keys("part of the state", gradients, STATE_WIDTHS)
        if not gradients:
            raise ValueError(
                f"give the loss's gradient in one or more of {', '.join(STATE_WIDTHS)}"
            )
        for name, given in gradients.items():
            if np.shape(given) != (shape := (*self._size, STATE_WIDTHS[name])):
                raise ValueError(
                    f"the gradient in {name} must have shape {shape}; got {np.shape(given)}"
                )
        result = self._unrolled.backward({k: finite_array(k, v) for k, v in gradients.items()})
        factors = named_factors(result.pop("factors"), self._vehicle)
        return dict(result) | factors
