"""Our models of the Crazyflie's controllers against the firmware's own C, both flying our physics.

python bench/crazyflie_firmware.py CLONE takes a clone of bitcraze/crazyflie-firmware, and needs cc.
Each figure is the RMS difference over the RMS of the firmware's flight, for 2 s from a hover.
--record stores the firmware's flights for tests/control/test_crazyflie_responses.py.
"""

import argparse
import ctypes
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import flybots

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import crazyflie_flights as flights

BUILDS = {
    "crazyflie-brushless": [
        "PLATFORM_CF21BL",
        "MOTORS_REQUIRE_ARMING",
        "MOTORS_DEFAULT_IDLE_THRUST=7000",
    ],
    "crazyflie": ["PLATFORM_CF2"],
}
"""The settings of each vehicle's firmware."""
SOURCES = """modules/src/controller/controller_pid.c modules/src/controller/controller_mellinger.c
modules/src/controller/attitude_pid_controller.c modules/src/power_distribution_quadrotor.c
utils/src/pid.c utils/src/filter.c utils/src/num.c"""
INCLUDES = """modules/interface modules/interface/controller hal/interface utils/interface
utils/interface/lighthouse platform/interface drivers/interface config"""

LOOP = """
#include "controller_mellinger.h"
#include "controller_pid.h"
#include "filter.h"
#include "power_distribution.h"

/* Position control is never switched on. */
void positionControllerInit() {}
void positionControllerResetAllPID() {}
void positionControllerResetAllfilters() {}
void positionController() {}

/* One millisecond. Angles are in degrees, and the firmware's pitch has the opposite sign. */
void tick(int is_mellinger, int takes_angles, const double *command, const double *angles,
          const double *q, const double *rates, double *counts) {
  static unsigned ticks;
  static lpf2pData filters[3];
  static controllerMellinger_t mellinger;
  static control_t control;
  if (ticks == 0) {
    for (int i = 0; i < 3; ++i) lpf2pInit(&filters[i], 1000, 80);
    controllerPidInit();
    controllerMellingerInit(&mellinger);
  }
  sensorData_t sensors = {0};
  for (int i = 0; i < 3; ++i) sensors.gyro.axis[i] = lpf2pApply(&filters[i], rates[i]);
  const state_t state = {.attitude = {.roll = angles[0], .pitch = -angles[1], .yaw = angles[2]},
                         .attitudeQuaternion = {.x = q[0], .y = q[1], .z = q[2], .w = q[3]}};
  setpoint_t wanted = {.thrust = command[0]};
  attitude_t *tilt = takes_angles ? &wanted.attitude : &wanted.attitudeRate;
  tilt->roll = command[1];
  tilt->pitch = -command[2];
  (is_mellinger ? &wanted.attitude : &wanted.attitudeRate)->yaw = command[3];
  wanted.mode.roll = wanted.mode.pitch = takes_angles ? modeAbs : modeVelocity;
  wanted.mode.yaw = is_mellinger ? modeAbs : modeVelocity;
  if (is_mellinger) controllerMellinger(&mellinger, &control, &wanted, &sensors, &state, ticks);
  else controllerPid(&control, &wanted, &sensors, &state, ticks);
  ++ticks;

  motors_thrust_uncapped_t uncapped;
  motors_thrust_pwm_t motors;
  powerDistribution(&control, &uncapped);
  powerDistributionCap(&uncapped, &motors);
  for (int i = 0; i < 4; ++i) counts[i] = motors.list[i];
}
"""


def build(clone: Path, vehicle: str, folder: Path) -> Path:
    for header in ("autoconf.h", "config.h", "commander.h"):  # the rest of the firmware
        (folder / header).write_text("")
    (folder / "debug.h").write_text("#define DEBUG_PRINT(...)")
    (folder / "loop.c").write_text(LOOP)
    library = folder / f"{vehicle}.so"
    command = ["cc", "-O1", "-w", "-shared", "-fPIC", "-DUNIT_TEST_MODE", f"-I{folder}"]
    command += [f"-DCONFIG_{name}" for name in (*BUILDS[vehicle], "ENABLE_THRUST_BAT_COMPENSATED")]
    command += [f"-I{clone / 'src' / name}" for name in INCLUDES.split()]
    command += [str(clone / "src" / name) for name in SOURCES.split()]
    subprocess.run([*command, folder / "loop.c", "-lm", "-o", library], check=True)
    return library


def their_flights(library: Path, vehicle: str, controller: str, mode: str) -> np.ndarray:
    # The firmware's state is global, so each flight loads a copy of its own.
    names = (library.with_suffix(f".{controller}.{mode}.{i}") for i in range(len(flights.CASES)))
    boards = [ctypes.CDLL(shutil.copy(library, name)) for name in names]
    physics = {"action_mode": "rotors", "control_rate": 1000, "physics_steps": 1}
    sim = flybots.VecSim("free", len(boards), vehicle=vehicle, **physics)
    top = 4 * sim.vehicle.thrust_coefficient * sim.vehicle.max_rotor_speed**2
    units = [65535 * 9.81 * sim.vehicle.mass / top, *np.degrees([1, 1, 1])]
    kind = controller == "crazyflie-mellinger", mode == "attitude"
    state, counts, flown = sim.get_state(), np.zeros((len(boards), 4)), []
    for command in flights.commands(controller, mode) * units:
        for _ in range(1000 // flights.RATE):
            angles = Rotation.from_quat(state["quaternion"]).as_euler("xyz", degrees=True)
            rows = command, angles, state["quaternion"], np.degrees(state["body_rates"]), counts
            for i, board in enumerate(boards):
                board.tick(*kind, *(np.ascontiguousarray(row[i]).ctypes for row in rows))
            sim.step(2 * np.sqrt(counts / 65535) - 1)
            state = sim.get_state()
        flown.append(np.hstack([state["quaternion"], state["body_rates"]]))
    return np.array(flown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    record = {}
    for vehicle in BUILDS:
        columns = {}
        with tempfile.TemporaryDirectory() as folder:
            library = build(arguments.clone, vehicle, Path(folder))
            for controller, mode in flights.SIZES:
                theirs = their_flights(library, vehicle, controller, mode)
                ours = flights.our_flights(vehicle, controller, mode)
                columns[f"{controller}, {mode}"] = flights.differences(ours, theirs)
                record[f"{vehicle} {controller} {mode}"] = np.float16(theirs)
        print(f"\n{vehicle}\n")
        flights.print_table(columns)
    if arguments.record:
        np.savez_compressed(flights.RECORDS / "firmware.npz", **record)


if __name__ == "__main__":
    main()
