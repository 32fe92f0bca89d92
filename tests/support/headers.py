"""Compiles an exported policy, and calls it."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np

from flybots import MLPPolicy
from flybots.export import export_policy

STRICT = ["cc", "-std=c99", "-Wall", "-Werror", "-Wextra", "-pedantic", "-Wdouble-promotion"]
ACT = """
#include "pilot.h"
int act(const float *observation, float *action) { return pilot_act(observation, action); }
"""
CONTROL = """
static pilot_state state;
void reset(void) { pilot_reset(&state); }
int step(const float *frame, float *action) { return pilot_step(&state, frame, action); }
"""
COMMAND = """
void command(const float *action, float *out) { pilot_command(&state, action, out); }
"""


class Compiled:
    """A header, compiled and linked against nothing."""

    def __init__(self, policy, calls="", **arguments):
        self.interface = export_policy(policy, "pilot.h", **arguments).interface
        source = (ACT + CONTROL if self.interface else ACT) + calls
        Path("pilot.c").write_text(
            source + COMMAND if self.interface and self.interface.action else source
        )
        link = ["-nostdlib", "-Wl,--no-undefined", "-fno-stack-protector"] * (
            sys.platform == "linux"
        )
        subprocess.run(
            [*STRICT, *link, "-shared", "-fPIC", "pilot.c", "-o", "pilot.so"], check=True
        )
        self.library = ctypes.CDLL(str(Path("pilot.so").resolve()))

    def call(self, name, values):
        given, result = np.ascontiguousarray(values, np.float32), np.full(4, 7, np.float32)
        self.status = getattr(self.library, name)(given.ctypes, result.ctypes)
        return result

    def __call__(self, observations):
        return np.array([self.call("act", row) for row in observations])


def random_policy(size=18, task=None, options=None, **arguments):
    random = np.random.default_rng(0)
    scaling = {"input_centre": random.normal(size=size), "input_gain": random.uniform(0.2, 2, size)}
    policy = MLPPolicy(size, 4, **scaling, **arguments)
    policy.parameters = random.normal(0, 0.08, policy.parameter_count)
    policy.task, policy.options = task, options or {}
    return policy
