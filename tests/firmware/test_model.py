"""The controller `betaflight` against the firmware itself."""

import dataclasses
import re

import numpy as np
import pytest

import flybots
from firmware import responses
from firmware.sitl import Firmware, needs_betaflight

pytestmark = needs_betaflight

FPV = flybots.Vehicle.load("fpv")
QUAD = dataclasses.replace(flybots.Vehicle.load("quad"), rotor_inertia=3e-5)
RETUNED = {
    **{"p_roll": 60, "i_roll": 50, "d_roll": 38, "d_max_roll": 55, "f_roll": 60},
    **{"p_pitch": 35, "i_pitch": 110, "d_pitch": 28, "d_max_pitch": 0, "f_pitch": 180},
    **{"p_yaw": 60, "i_yaw": 40, "f_yaw": 80, "yaw_lowpass_hz": 40},
    **{"roll_rc_rate": 20, "roll_srate": 90, "pitch_expo": 40, "yaw_srate": 80},
    **{"pidsum_limit": 350, "pidsum_limit_yaw": 250, "iterm_windup": 50, "motor_idle": 900},
    **{"tpa_rate": 40, "tpa_breakpoint": 1200, "anti_gravity_gain": 160, "throttle_boost": 15},
    **{"rc_smoothing_setpoint_cutoff": 35, "rc_smoothing_feedforward_cutoff": 22},
    **{"rc_smoothing_auto_factor_throttle": 10, "dterm_lpf2_static_hz": 100},
    **{"feedforward_boost": 30, "feedforward_smooth_factor": 50, "feedforward_jitter_factor": 12},
    **{"feedforward_yaw_hold_time": 50, "feedforward_max_rate_limit": 40},
}


@pytest.mark.parametrize(
    ("vehicle", "tune"),
    [(FPV, {}), (QUAD, {}), (FPV, RETUNED), (FPV, {"rc_smoothing": "OFF"})],
    ids=["fpv", "quad", "retuned", "unsmoothed"],
)
def test_steps_and_sweeps_agree(vehicle, tune):
    names, commands = zip(*responses.manoeuvres().items(), strict=True)
    ours = responses.under_model(vehicle, np.array(commands), tune)
    theirs = responses.under_firmware(vehicle, np.array(commands), tune)
    errors = dict(zip(names, responses.relative_error(ours, theirs), strict=True))
    assert max(errors.values()) < 0.05, errors


@pytest.mark.parametrize("fly", [responses.under_model, responses.under_firmware])
def test_yaw_is_unstable_without_rotor_inertia(fly):
    """A nudge of 0.3 rad/s grows until the motors saturate."""
    commands = np.tile([1.0, 0, 0, 0], (1, 4 * responses.LINK_RATE, 1))
    commands[0, :5, 3] = 0.3
    racer = dataclasses.replace(flybots.Vehicle.load("racer"), unusual=True)
    last_second = slice(-responses.LINK_RATE, None)
    assert np.abs(fly(racer, commands)[0, last_second, 2]).max() == pytest.approx(2.5, rel=0.05)
    assert np.abs(fly(FPV, commands)[0, last_second, 2]).max() < 0.002  # the gyro's step is 0.001


def test_the_default_tune_is_the_firmwares():
    tune = flybots.VecSim("free", vehicle="fpv").tune
    with Firmware() as firmware:
        dump = firmware.cli(["dump"]).replace("= ON", "= 1")
    theirs = {name: float(value) for name, value in re.findall(r"set (\w+) = (\d+)\s", dump)}
    assert tune == {name: theirs.get(name) for name in tune}
