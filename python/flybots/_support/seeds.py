"""Unrelated seeds for each use. Neighbouring seeds of a simulator share drones, so a learner's
`seed` is never handed to one as it is."""

from typing import NamedTuple, Self

import numpy as np

from flybots._support.checks import whole_number

MAX_SEED = 2**64 - 1


class Seeds(NamedTuple):
    training: int
    held_out: int
    final: int
    learner: int

    @classmethod
    def derive(cls, seed: int) -> Self:
        children = np.random.SeedSequence(whole_number("seed", seed, 0, MAX_SEED)).spawn(4)
        return cls(*(int(child.generate_state(1, np.uint64)[0]) >> 1 for child in children))
