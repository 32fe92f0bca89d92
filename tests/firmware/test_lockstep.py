"""The harness itself: where the firmware listens, its clock and its wiring."""

import dataclasses
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import flybots
from firmware.sitl import BARE_ROTORS, Firmware, Rig, needs_betaflight, stick_frame

pytestmark = needs_betaflight

FPV = flybots.Vehicle.load("fpv")


def free_flight(vehicle, drones=1):
    options = BARE_ROTORS | {"control_rate": 1000}
    return flybots.VecSim("free", drones, vehicle=vehicle, max_episode_steps=10_000, **options)


def test_the_firmware_has_a_network_of_its_own():
    with Firmware() as firmware:
        process = Path(f"/proc/{firmware.pid}")
        assert (process / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        assert any(f":{5761:04X} " in table.read_text() for table in process.glob("net/tcp*"))
        assert len((process / "net/route").read_text().splitlines()) <= 1  # at most its header


def test_a_flight_repeats_bit_for_bit_however_the_process_is_held_up():
    rng = np.random.default_rng(0)
    with Rig(free_flight(FPV, 2)) as rig:
        rig.arm(50)
        for frame in range(50):
            channels = [*rng.integers(1300, 1700, 4), 2000]
            for firmware in rig.firmwares:
                firmware.write(stick_frame(channels))
            if frame % 20 == 0:
                os.kill(rig.firmwares[1].pid, signal.SIGSTOP)
                time.sleep(0.1)
                os.kill(rig.firmwares[1].pid, signal.SIGCONT)
            rig.advance(0.02)
            np.testing.assert_array_equal(rig.motors[0], rig.motors[1])
            assert rig.firmwares[0].read() == rig.firmwares[1].read()
        assert np.ptp(rig.motors[0]) > 0.05


@pytest.mark.parametrize("spin", [1, -1])
def test_each_stick_turns_the_drone_at_its_rate(spin):
    vehicle = dataclasses.replace(FPV, rotor_spins=spin * np.array(FPV.rotor_spins))
    with Rig(free_flight(vehicle)) as rig:
        rig.arm(50)
        for _ in range(40):
            rig.firmwares[0].write(stick_frame([1700, 1600, 1470, 1650, 2000]))
            rig.advance(0.02)
    sticks = np.array([0.4, 0.2, -0.3])
    expected = 70 * sticks + 600 * sticks * abs(sticks)  # deg/s, by the default rates
    assert np.degrees(rig.sim.get_state()["body_rates"][0]) == pytest.approx(expected, abs=1)


def test_an_unknown_setting_is_refused():
    with pytest.raises(ValueError, match="INVALID NAME"):
        Firmware({"p_rol": 45})
