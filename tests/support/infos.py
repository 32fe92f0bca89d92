"""Compares what two vector envs return."""

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from flybots.envs.compatibility import ObjectArray


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return np.asarray(value) if isinstance(value, ObjectArray) else value


def assert_same(ours, theirs):
    assert data_equivalence(plain(ours), theirs, exact=True), f"{ours}\n!=\n{theirs}"
