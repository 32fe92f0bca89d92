"""A trace holds the values that its task had. A change to any of them must take effect at once."""

import pickle
import types

import numpy as np
import pytest

from flybots import Task, VecSim
from flybots.sim.tracing import engine

GLOBAL = 1.0
TABLE = {"weights": np.ones(2)}
settings = types.ModuleType("settings")
settings.scale = 1.0
STILL = np.zeros((2, 4))


def helper():
    return GLOBAL


class Config:
    def __init__(self):
        self.gain = 1.0


class Parent(Task):
    level = 1.0

    def reward(self, drones):
        return self.level * helper() * (1 + 0 * drones.time)


class Scaled(Parent):
    def __init__(self):
        self.own, self.config = 1.0, Config()

    def spawn(self, random):
        return {"count": np.zeros(random.count)}

    def reward(self, drones):
        drones.count += 1
        factor = self.own * self.config.gain * TABLE["weights"][1] * settings.scale
        return {"scaled": factor * super().reward(drones), "count": 1000 * drones.count}


@pytest.mark.parametrize(
    "change",
    [
        lambda task, patch: setattr(task, "own", 3.0),
        lambda task, patch: setattr(task, "level", 3.0),
        lambda task, patch: patch.setattr(Parent, "level", 3.0),
        lambda task, patch: setattr(task.config, "gain", 3.0),
        lambda task, patch: patch.setitem(globals(), "GLOBAL", 3.0),
        lambda task, patch: patch.setitem(globals(), "helper", lambda: 3.0),
        lambda task, patch: TABLE["weights"].fill(3.0),
        lambda task, patch: patch.setattr(settings, "scale", 3.0),
    ],
)
def test_a_change_holds_from_the_next_step_and_the_episodes_go_on(change, monkeypatch):
    monkeypatch.setitem(TABLE, "weights", np.ones(2))
    sim = VecSim(task := Scaled(), 2)
    assert sim.step(STILL)[1].tolist() == [1001, 1001]
    change(task, monkeypatch)
    assert sim.step(STILL)[1].tolist() == [2003, 2003]
    assert sim.is_in_core


def test_a_task_that_keeps_changing_goes_on_in_python(monkeypatch):
    monkeypatch.setattr(engine, "MOST_TRACES", 3)
    sim = VecSim(task := Scaled(), 2)
    for step in range(1, 7):
        task.own = float(step)
        assert sim.step(STILL)[1][0] == 1001 * step
    assert not sim.is_in_core


def test_tracing_leaves_the_users_objects_as_they_were():
    before = pickle.dumps((task := Scaled(), TABLE))
    VecSim(task)
    assert pickle.dumps((task, TABLE)) == before
    assert globals()["np"].__name__ == "numpy"


def test_a_task_that_prints_still_does(capsys):
    class Talking(Task):
        def reward(self, drones):
            print(drones.time[0])
            return drones.time

    sim = VecSim(Talking, 2)
    capsys.readouterr()
    sim.step(STILL)
    assert capsys.readouterr().out == "0.01\n"


@pytest.mark.parametrize("method", ["reward", "observe"])
def test_a_value_that_is_not_finite_is_an_error_in_the_core_too(method):
    late = type("Late", (Task,), {method: lambda self, drones: np.log(0.095 - drones.time)})
    sim = VecSim(late, 2)
    assert sim.is_in_core
    with pytest.raises(ValueError, match=f"Late.{method} returned a value that is not finite"):
        for _ in range(10):
            sim.step(STILL)
