"""Exported policies act as `policy.act` does, and what they state is what the simulator does."""

import ctypes
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy, VecSim, Vehicle
from flybots.cli.main import main
from flybots.export import export_policy
from flybots.export.description import describe
from support.headers import STRICT, Compiled, random_policy

NETWORKS = {
    "linear": {},
    "tanh": {"hidden_sizes": (33, 7, 12), "input_limit": 1.5},
    "relu": {"hidden_sizes": (64,), "activation": "relu"},
    "leaky": {"hidden_sizes": (128, 128), "activation": "leaky_relu", "output": "clip"},
    "elu": {"hidden_sizes": (40, 9), "activation": "elu", "elu_alpha": 1.5},
    "stretched": {"hidden_sizes": (8,), "output_low": [0, -2, -1, 0.5], "output_high": 1.5},
    "narrow": {"output": "clip", "output_low": [0, -0.2, -1, -3], "output_high": [1, 0.1, 0, 3]},
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def observations(count, size=18):
    return np.random.default_rng(1).normal(0, 2, (count, size)).astype(np.float32)


@pytest.mark.parametrize("network", NETWORKS)
def test_the_header_matches_act(network):
    policy, batch = random_policy(**NETWORKS[network]), observations(300)
    np.testing.assert_allclose(Compiled(policy)(batch), policy.act(batch), rtol=0, atol=1e-5)
    assert "#include" not in Path("pilot.h").read_text()


@pytest.mark.parametrize("network", NETWORKS)
def test_the_onnx_model_matches_act_at_any_batch_size(network):
    onnx, runtime = map(pytest.importorskip, ("onnx", "onnxruntime"))
    policy = random_policy(task="hover", **NETWORKS[network])
    export_policy(policy, "pilot.onnx")
    onnx.checker.check_model("pilot.onnx", full_check=True)
    session = runtime.InferenceSession("pilot.onnx")
    for batch in map(observations, (1, 7, 300)):
        (actions,) = session.run(["action"], {"observation": batch})
        np.testing.assert_allclose(actions, policy.act(batch), rtol=0, atol=1e-5)

    stated = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (stated["control_rate"], stated["action_smoothing"]) == (50, 1)
    assert [part["start"] for part in stated["observation"]] == [0, 3, 6, 15]
    assert [channel["unit"] for channel in stated["action"]] == ["N", "N m", "N m", "N m"]


def test_the_headers_tanh_is_accurate_and_bad_observations_are_refused():
    pilot = Compiled(MLPPolicy(1, 4, parameters=[1, 0, 0, 0, 0, 0, 0, 0]))
    inputs = np.r_[np.linspace(-12, 12, 2001), 1e-20, -1e20].astype(np.float32)
    np.testing.assert_allclose(pilot(inputs[:, None])[:, 0], np.tanh(inputs), rtol=0, atol=3e-7)
    for bad in (np.nan, np.inf):
        assert (pilot([[bad]]) == 7).all()
        assert pilot.status == -1


def test_the_compiled_header_flies_laps():
    """The simulator does no smoothing here: it is given the header's physical commands."""
    policy = flybots.pretrained("race")
    pilot = Compiled("race")
    sim = VecSim("race", action_smoothing=1, obs_noise=False, spawn_mid_course_prob=0)
    limits = np.array([channel[2:] for channel in pilot.interface.action])
    laps = []
    for seed in range(3):
        observation, action, ended = sim.reset(seed)[0], np.zeros(4), False
        pilot.library.reset()
        while not ended:
            observation[sim.observation_slices["previous_action"]] = action
            action = pilot.call("act", observation)
            np.testing.assert_allclose(action, policy.act(observation), rtol=0, atol=1e-5)
            command = pilot.call("command", action)
            applied = [np.interp(c, at, (-1, 0, 1)) for c, at in zip(command, limits, strict=True)]
            (observation,), _, terminated, truncated, info = sim.step([applied])
            ended = terminated[0] or truncated[0]
        laps.append(info["laps"][0])
    assert np.median(laps) >= 2


@pytest.mark.parametrize("mode", ["rates", "wrench", "rotors", "velocity"])
def test_the_commands_are_what_the_simulator_does(mode):
    vehicle = dataclasses.replace(Vehicle.load("racer"), motor_time_constant=0, drag=(0, 0, 0))
    options = {"vehicle": vehicle, "action_mode": mode, "action_smoothing": 0.4, "gravity": 8.0}
    pilot = Compiled(random_policy(task="free", options=options))
    sim = VecSim("free", **options)
    pilot.library.reset()
    action = np.array([0.3, -0.05, 0.04, 0.1])
    for _ in range(3 if mode in ("wrench", "rotors") else 600):  # until the loops have settled
        command = pilot.call("command", action)
        sim.step([action])
    state, conditions = sim.get_state(), sim.get_conditions()
    thrust, rates = conditions["force"][0, 2], state["body_rates"][0]
    flown = {
        "rates": [thrust, *rates],
        "wrench": [thrust, *conditions["torque"][0]],
        "rotors": state["rotor_speeds"][0],
        "velocity": [*state["velocity"][0], rates[2]],
    }
    np.testing.assert_allclose(command, flown[mode], rtol=0.02 if mode == "velocity" else 1e-3)


@pytest.mark.parametrize("task", ["free", "hover", "trajectory", "waypoint", "landing", "race"])
def test_every_part_of_every_observation_is_explained(task):
    options = (
        {
            "gates_ahead": 3,
            "relative_heading": True,
            "observe_obstacles": True,
            "observe_body_rates": True,
        }
        if task == "race"
        else {}
    )
    size = VecSim(task, **options).observation_size
    parts = export_policy(random_policy(size, task, options), "p.h").interface.observation
    assert sum(part.size for part in parts) == size
    assert not any("observe()" in part.meaning for part in parts)
    assert ("next gate's right" in parts[1].meaning) == (task == "race")


def test_names_stay_text_and_two_headers_can_be_included_together():
    name = '*/ #error "escaped" /* \\\n??/\né \udcff'
    vehicle = dataclasses.replace(Vehicle.load("quad"), name=name)
    policy = random_policy(task=name, options={"vehicle": vehicle})
    for file in ("2 fast.h", "é.h"):
        export_policy(policy, file)
    Path("both.c").write_text('#include "2 fast.h"\n#include "é.h"\n', encoding="utf-8")
    subprocess.run([*STRICT, "-c", "both.c"], check=True)
    assert "policy_2_fast_act" in Path("2 fast.h").read_text()


def test_the_command_keeps_an_earlier_file_and_says_what_it_does_not_know(capsys):
    random_policy().save("p.npz")
    assert main(["export", "p.npz", "p.h"]) == 0
    assert "--task" in capsys.readouterr().out
    earlier = Path("p.h").read_text()
    for _ in range(2):
        assert main(["export", "p.npz", "p.h", "--task", "hover", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["control_rate"] == 50
    assert Path("p.1.h").read_text() == earlier
    assert not Path("p.2.h").exists()


def test_a_policy_that_names_no_task_gets_only_the_vehicle_that_the_user_gives(capsys):
    random_policy().save("p.npz")

    def stated(flags):
        assert main(["export", "p.npz", "p.h", "--json", "--task", "hover", *flags.split()]) == 0
        return json.loads(capsys.readouterr().out)

    for too_few in ("", "--vehicle crazyflie"):
        facts = stated(too_few)
        assert (facts["vehicle"], facts["action_mode"], facts["action"]) == (None, None, [])
        assert "--action-mode" in Path("p.h").read_text()
        assert "p_command" not in Path("p.h").read_text()
    facts = stated("--vehicle crazyflie --action-mode rates --control-rate 100 --gravity 3")
    assert facts["action"][0]["at_zero"] == pytest.approx(3 * Vehicle.load("crazyflie").mass)
    assert (facts["control_rate"], facts["action"][1]["unit"]) == (100, "rad/s")
    assert "trained on the vehicle" not in Path("p.h").read_text()


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("hover", {}),
        ("hover", {"history": 4, "observe_heading": True, "action_mode": "rotors"}),
        ("race", {"history": 3, "observation_delay": 0.04, "observe_body_rates": True}),
        ("hover", {"history": 4, "history_span": 11, "rivals_observed": 2}),
        ("race", {"sensing": "detections", "history": 2, "history_span": 5, "pixel_noise": 1}),
    ],
)
def test_the_header_keeps_the_history_as_the_simulator_does(task, options):
    """It is shown the newest frame alone, and flies; `act` is shown the simulator's whole stack."""
    sim = VecSim(task, max_episode_steps=15, **options)
    policy = random_policy(sim.observation_size, task, options, output_low=-3, output_high=3)
    pilot = Compiled(policy)
    assert pilot.interface.frame_size == sim.frame_size
    observation, ended, episodes = sim.reset()[0], True, 0
    while episodes < 4:
        if ended:
            pilot.library.reset()
            episodes += 1
        pilot.call("step", np.full(sim.frame_size, np.nan))  # a bad reading is not remembered
        assert pilot.status == -1
        action = pilot.call("step", observation[: sim.frame_size])
        np.testing.assert_allclose(action, policy.act(observation), rtol=0, atol=2e-5)
        (observation,), _, terminated, truncated, _ = sim.step([action])
        ended = terminated[0] or truncated[0]
    text = " ".join(describe(pilot.interface))
    assert ("the history of" in text) == ("history" in options)
    assert ("0.04 s in sensing" in text) == ("observation_delay" in options)


OWN_TASK = """
import pathlib
import flybots

pathlib.Path("imported").touch()


class Lofty(flybots.Task):
    base = "race"
    options = {"track": "uzh", "history": 2, "gate_offset": (1, 0, 0.5)}

    def observe(self, drones):
        return drones.observation | {"height": drones.position[:, 2:]}
"""


def test_a_task_in_python_exports_alike_with_and_without_its_class(capsys):
    Path("lofty.py").write_text(OWN_TASK)
    flybots.train("lofty.py:Lofty", timesteps=64, n_envs=2, hidden_sizes=[4], save_path="p.npz")
    assert main(["export", "p.npz", "with.h", "--name", "p", "--task", "lofty.py:Lofty"]) == 0
    interface = export_policy("p.npz", "without.h", name="p").interface
    assert Path("with.h").read_text() == Path("without.h").read_text()
    assert "Lofty, which extends race" in capsys.readouterr().out
    assert [part[:3] for part in interface.frame[-2:]] == [
        ("previous_action", 27, 4),
        ("height", 31, 1),
    ]
    assert "last output" in interface.frame[-2].meaning

    Path("gates.c").write_text('#include "with.h"\nconst float *gates(void) { return **p_gates; }')
    subprocess.run([*STRICT, "-shared", "-fPIC", "gates.c", "-o", "gates.so"], check=True)
    read = ctypes.CDLL(str(Path("gates.so").resolve())).gates
    read.restype = ctypes.POINTER(ctypes.c_float)
    corners = [gate.corners for gate in flybots.Track.load("uzh").placed_gates()]
    expected = np.add(corners, (1, 0, 0.5))
    np.testing.assert_allclose(np.ctypeslib.as_array(read(), expected.shape), expected, atol=1e-5)

    Path("lofty.py").write_text(OWN_TASK.replace("height", "altitude"))
    with pytest.raises(ValueError, match=r"trained to observe .*height \(1\).*altitude \(1\)"):
        export_policy("p.npz", "changed.h", task="lofty.py:Lofty")


@pytest.mark.parametrize("part", ["corners", "gyro"])
def test_the_header_has_no_helper_for_corners_that_a_task_computes_itself(part):
    class Doubled(flybots.Task):
        base, options = "race", {"sensing": "detections"}

        def observe(self, drones):
            return drones.observation | {part: 2 * drones.observation[part]}

    policy = flybots.train(
        Doubled, optimizer="ars", iterations=1, directions=2, threads=1, max_episode_steps=2
    ).policy
    export_policy(policy, "p.h")
    assert ("p_see_corners" in Path("p.h").read_text()) == (part != "corners")


def test_an_export_has_the_gates_without_jitter_and_the_range_of_delays():
    options = {"gate_jitter": (0.3, 0.3, 0.3), "num_gates": 3, "action_delay_range": (0.02, 0.04)}
    policy = flybots.MLPPolicy(
        31, 4, task="race", options=flybots.VecSim("race", **options).options
    )
    corners = [gate.corners for gate in flybots.Track.load("train").placed_gates()[:3]]
    np.testing.assert_allclose(export_policy(policy, "p.h").interface.gates, corners, atol=1e-12)
    assert "0.02 to 0.04 s in commands" in Path("p.h").read_text()


def test_no_name_in_a_policy_file_causes_an_import():
    Path("lofty.py").write_text(OWN_TASK)
    policy = random_policy(task="lofty.py:Lofty")
    assert export_policy(policy, "p.h").interface.base == "free"
    policy.base = "lofty.py:Lofty"
    with pytest.raises(ValueError, match="unknown base"):
        export_policy(policy, "p.h")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("sensing", "applied"),
    [
        ("state", []),
        ("pixels", ["gyro_bias"]),
        ("detections", ["gyro_bias", "pixel_noise", "detection_dropout"]),
    ],
)
def test_an_export_states_only_the_noise_that_was_applied(sensing, applied):
    """An older policy file may hold options that had no effect."""
    noise = {"gyro_bias": 0.1, "pixel_noise": 2.0, "detection_dropout": 0.3}
    sim = VecSim("race", sensing=sensing)
    policy = random_policy(sim.observation_size, "race", sim.options | noise)
    policy.base = "race"  # as in every file that training wrote
    policy.save("p.npz")
    assert list(export_policy("p.npz", "p.h").interface.sensor_flaws) == applied
    assert [name for name in noise if name in Path("p.h").read_text()] == applied


def test_a_tracker_states_its_path_and_heading():
    Path("line.csv").write_text("t,x,y,z,yaw\n0,0,0,1,0\n2,1,0,1,0.5\n4,2,0,2,1\n")
    options = {"path": "line.csv", "observe_heading": True}
    policy = flybots.train("trajectory", timesteps=64, n_envs=2, hidden_sizes=[4], **options).policy
    text = " ".join(describe(export_policy(policy, "p.h").interface))
    assert "the path line" in text
    assert "heading_error: the wanted heading" in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("race p.tflite", "must end in .onnx or .h"),
        ("nowhere.npz p.h", "there is no policy file"),
        ("cascaded p.h", "only an MLPPolicy"),
        ("race p.h --task hover", "trained on race, not on hover"),
        ("p.npz p.h --task race", "maps 18 observations"),
        ("race p.h --name a;b", "name must be a letter"),
        ("race p.onnx", 'pip install ".[onnx]"'),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(words, cause, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    random_policy().save("p.npz")
    assert main(["export", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["p.npz"]


def test_an_export_names_the_controller_and_its_tune():
    tuned = flybots.Controller("crazyflie-pid", {"pid_rate.roll_kp": 180})
    vehicle = dataclasses.replace(flybots.Vehicle.load("crazyflie-brushless"), controller=tuned)
    exported = export_policy(random_policy(18, "hover", {"vehicle": vehicle}), "p.h")
    facts, text = exported.interface.to_dict(), exported.path.read_text()
    assert facts["controller"] == "crazyflie-pid"
    assert (facts["tune"]["pid_rate.roll_kp"], facts["tune"]["pid_rate.pitch_kp"]) == (180, 200)
    assert "crazyflie-pid" in text
    assert "pid_rate.roll_kp=180," in text
    assert export_policy("race", "p.h").interface.to_dict()["controller"] == "ideal"
