"""The Crazyflie's controllers against recorded flights of other implementations.

bench/crazyflie_firmware.py and bench/mellinger.py make the records, and print every difference.
"""

import json

import numpy as np
import pytest

from flybots import Vehicle
from support.crazyflie_flights import CASES, RECORDS, SIZES, differences, our_flights


@pytest.mark.parametrize(("controller", "mode"), SIZES)
@pytest.mark.parametrize("vehicle", ["crazyflie-brushless", "crazyflie"])
def test_it_flies_as_under_the_firmwares_own_code(vehicle, controller, mode):
    theirs = np.load(RECORDS / "firmware.npz")[f"{vehicle} {controller} {mode}"]
    errors = differences(our_flights(vehicle, controller, mode), theirs).max(axis=1)
    limits = dict.fromkeys(CASES, 0.003)  # measured: 0.1%
    if mode == "rates":
        # Each pass through the vertical kicks the heading loop, which magnifies any difference.
        # Measured: 0.4% in the sweep, and 1.8% and 18% after the step's three passes.
        limits |= {"pitch sweep, large": 0.02, "pitch step, large": 0.3}
    assert [case for case, error in zip(CASES, errors, strict=True) if error > limits[case]] == []


@pytest.mark.parametrize("drone", ["cf21B_500", "cf2x_T350"])
def test_mellinger_flies_as_in_crazyflow(drone):
    record = np.load(RECORDS / "crazyflow.npz")
    vehicle = Vehicle.from_dict(json.loads(str(record[f"{drone} vehicle"])))
    flown = our_flights(
        "crazyflie-lsy" if drone == "cf21B_500" else vehicle, "crazyflie-mellinger", "attitude"
    )
    errors = differences(flown, record[drone])
    assert errors[:-1].max() < 0.05  # the steps and sweeps; measured: 2.5% and 4.5%
    assert errors[-1].max() < 0.07  # all axes at once, to which no constant was fitted
