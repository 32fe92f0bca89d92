import pytest

from flybots import VecSim
from flybots.sim.tracing import engine


@pytest.fixture
def in_python(monkeypatch):
    """Makes a simulator whose task NumPy itself runs."""

    def make(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(engine, "MOST_TRACES", 0)
            sim = VecSim(*arguments, **options)
        assert not sim.is_in_core
        return sim

    return make
