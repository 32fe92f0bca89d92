"""MSP's frames, and Betaflight's stick curves. tests/firmware tries both on the firmware itself."""

import math

import pytest

from flybots._flying import msp
from flybots._flying.sticks import Sticks


def test_a_frame_has_the_protocols_bytes():
    assert msp.encode(msp.STATUS) == b"$M<\x00\x65\x65"
    assert msp.encode(200, b"\xdc\x05") == b"$M<\x02\xc8\xdc\x05\x13"


@pytest.mark.parametrize("chunk", [1, 2, 7, 1000])
def test_frames_are_found_among_noise_and_damage(chunk):
    good = msp.encode(104, b"$M>\x01\x02", msp.REPLY)
    damaged = good[:6] + b"?" + good[7:]
    stream = b"$$M" + good + damaged + b"noise" + good[:4] + good + good
    decoder = msp.Decoder()
    found = [f for i in range(0, len(stream), chunk) for f in decoder.feed(stream[i : i + chunk])]
    assert found == [(104, b"$M>\x01\x02")] * 3


def test_the_default_curves():
    """Half stick is 70 / 2 + 600 / 4 deg/s, and half the rotor speed is a quarter of the thrust."""
    rate = math.radians(185)
    throttle = round(1050 + 950 * (0.5 - 0.055) / 0.945)
    assert Sticks({}, 40).pulses(10, (rate, -rate, rate)) == (1750, 1250, throttle, 1250)
    assert Sticks({}, 40).pulses(99, (99, 0, -99)) == (2000, 1500, 2000, 2000)
    assert Sticks({}, 40).pulses(-1, (0, 0, 0)) == (1500, 1500, 1050, 1500)


def test_other_rates_and_a_deadband():
    """With full expo, half stick is 200 / 2 + 640 / 64 deg/s."""
    settings = {"roll_rc_rate": "20", "roll_srate": "84", "roll_expo": "100", "deadband": "20"}
    assert Sticks(settings, 40).pulses(0, (math.radians(110), 0, 0))[0] == 1500 + 20 + 240
