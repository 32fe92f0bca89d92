import os
import signal

import pytest

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Beside a compiler, the threads of torch and OpenBLAS would spin for longer than they work.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture
def few_held_out(monkeypatch):
    """A tiny run spends most of its time on being judged."""
    monkeypatch.setattr("flybots.learn.training.trainer.HELD_OUT_EPISODES", 8)
