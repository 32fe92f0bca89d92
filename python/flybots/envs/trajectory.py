"""Where pickles of 0.1.0 look for their trajectories."""

from typing import Any

import numpy as np

from flybots import trajectory
from flybots.sim.descriptions import Scenery


class Trajectory:
    """Becomes a `flybots.Trajectory` as it is loaded."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        goal, track, info = fields.pop("goal"), fields["track"], fields["info"]
        task_state = {} if goal is None else {"goal": goal}
        for name in ("next_gate", "gates_passed", "laps") if track else ():
            task_state[name] = np.append(info[name][:1], info[name])  # the start was not kept
        upgraded = trajectory.Trajectory(**fields, scenery=Scenery.of(track), task_state=task_state)
        self.__dict__.update(vars(upgraded))
        self.__class__ = trajectory.Trajectory  # type: ignore[assignment]
