"""The link and the command against Betaflight's own simulator build."""

import contextlib
import math
import os
import signal
import struct
import threading

import pytest

import flybots
from firmware.sitl import needs_betaflight, sensor_packets
from fly.faults import Injector
from fly.relay import Relay
from flybots._flying import betaflight, msp
from flybots._flying.rehearsal import Carried, standing_drone
from flybots._flying.session import open_link

FIELD = (-6, -6, 0, 14, 14, 8)


def fly(relay, **settings):
    relay.serve_settings_in_background()
    return flybots.fly("race-fpv", relay.url, relay.sample, lockstep=True, bounds=FIELD, **settings)


@needs_betaflight
def test_the_command_flies_a_race_and_logs_the_motors(race, tmp_path):
    with Relay(race, lag=1) as relay:
        words = "race-fpv", "--arm", "--log", tmp_path / "log.csv", "--bounds", *FIELD
        status, result, errors = relay.run_command(*words)
        assert (status, errors) == (0, "")
        assert (result["outcome"], result["gates_passed"]) == ("landed", 5)
        assert relay.sim.get_task_state()["gates_passed"][0] >= 5
        assert not relay.crash and not relay.motors_run
    fit = flybots.fit.fit_logs(tmp_path / "log.csv", "fpv")
    drawn = relay.sim.get_conditions()
    lift = fit.given_vehicle.thrust_to_weight * drawn["thrust_factor"][0] / drawn["mass_factor"][0]
    assert fit.vehicle.thrust_to_weight == pytest.approx(lift, rel=0.1)


@needs_betaflight
def test_without_arm_no_motor_turns(race):
    with Relay(race) as relay:
        assert fly(relay).outcome == "not_armed"
        for _ in range(300):
            relay.sample()
        assert not relay.has_spun


@needs_betaflight
def test_every_setting_that_differs_is_named(race):
    tune = {"p_roll": 50, "yaw_srate": 80, "rc_smoothing": "OFF", "thr_expo": 20}
    tune |= {"serial_update_rate_hz": 100, "failsafe_procedure": "AUTO-LAND"}
    tune |= {(guard := "runaway_takeoff_deactivate_throttle_percent"): 20}
    commands = ["feature -AIRMODE", "rxrange 1 990 2010"]
    with Relay(race, tune=tune, commands=commands) as relay, pytest.raises(ValueError) as refusal:
        fly(relay, arm=True)
    advice = ["set p_roll = 45", "set yaw_srate = 67", "set rc_smoothing = ON", "set thr_expo = 0"]
    advice += ["set serial_update_rate_hz = 1000", "feature AIRMODE", "rxrange reset"]
    advice += [f"set {guard} = 10", "set failsafe_procedure = DROP"]
    assert sorted(line.split("`")[1] for line in str(refusal.value).splitlines()[1:]) == sorted(
        advice
    )


@needs_betaflight
def test_another_channel_order_switch_and_deadband_fly_too(race):
    tune, commands = {"deadband": 20, "min_check": 1100}, ["map TAER2143", "aux 0 0 2 900 1200 0 0"]
    with Relay(race, tune=tune, commands=commands) as relay:
        result = fly(relay, arm=True)
        assert (result.outcome, result.gates_passed, relay.motors_run) == ("landed", 5, False)


@needs_betaflight
def test_a_link_that_stays_lost_ends_in_betaflights_failsafe(race):
    with Relay(race) as relay:
        relay.serve_settings_in_background()
        with contextlib.closing(open_link(relay.url, race)) as link:
            trial = Injector("lost link", 0.3, math.inf, "move").fly(race, relay, link)
    assert trial.result.outcome == "lost_link" and not trial.motors_run
    assert trial.stopped - trial.began < 2


@needs_betaflight
def test_a_killed_process_ends_in_betaflights_failsafe(race):
    with Relay(race) as relay:

        def kill_in_the_air(process):
            if relay.sim.get_state()["position"][0, 2] > 0.1:
                process.kill()
                process.wait()

        status, *_ = relay.run_command(
            "race-fpv", "--arm", "--bounds", *FIELD, each_step=kill_in_the_air
        )
        assert status == -signal.SIGKILL and relay.motors_run
        for _ in range(round(2 / relay.dt)):
            relay.sample()
        assert not relay.motors_run


class WithRadio(Relay):
    """The build has no receiver here, so its two switches are put into the link's frames."""

    arm = override = 1000

    def __init__(self, mission):
        super().__init__(
            mission, commands=["aux 1 50 1 1700 2100 0 0", "set msp_override_channels_mask = 15"]
        )
        self.throttle, self._passing = 0, msp.Decoder(msp.REQUEST)

    def settings_as_sent(self, data):
        return data.replace(b"feature AIRMODE", b"feature RX_SERIAL\r\nfeature AIRMODE")

    def on_the_way(self, data):
        if b"dump" in data:
            return data
        frames = dict(self._passing.feed(data))
        if sticks := frames.get(msp.SET_RAW_RC):
            self.throttle = struct.unpack_from("<H", sticks, 4)[0]
            frames[msp.SET_RAW_RC] = sticks[:8] + struct.pack("<2H", self.arm, self.override)
        return b"".join(msp.encode(*frame) for frame in frames.items())


@needs_betaflight
def test_beside_a_radio_it_waits_for_the_pilot_and_yields_to_the_pilot(race):
    notes = set()
    with WithRadio(race) as relay:

        def pilot(status):
            notes.add(status.note)
            relay.arm = 1900 if relay.time > 4 else 1000
            relay.override = (
                1900 if relay.time > 5 and status.phase in ("arm", "take off") else 1000
            )

        result = fly(relay, arm=True, watch=pilot)
    assert "MSP OVERRIDE is off" in notes and result.phases["take off"] > 5
    assert result.outcome == "taken_over" and result.phases["done"] < result.phases["move"] + 0.3
    assert relay.throttle < 1000  # which Betaflight would hold, if the switch went back


@needs_betaflight
def test_the_check_agrees_with_betaflights_own_imu(race):
    hand = Carried(standing_drone(race, 0), 0)
    hand.sim.set_options(control_rate=10 / race.pilot.dt)
    with Relay(race) as relay:

        def carry():
            relay._listen(0)
            for _ in range(10):
                sample, felt = hand.sample(), hand.receive()
                sensors = sensor_packets([felt.gyro], [felt.accelerometer], [sample[4:]])
                relay.firmware.run(hand.sim.dt, sensors[0])
            relay._port.sendall(relay.firmware.read())
            return sample

        relay.serve_settings_in_background()
        result = flybots.fly("race-fpv", relay.url, carry, lockstep=True, check=True, seconds=6)
    assert (result.outcome, result.details) == ("passed", [])
    assert result.figures["delay"] < 0.005


@needs_betaflight
def test_a_serial_port_carries_the_same(race):
    """A pseudo-terminal stands in for the USB adapter."""
    ours, theirs = os.openpty()
    with Relay(race) as relay:

        def answer():
            request = b""
            while not request.endswith(b"\x03"):
                request += os.read(ours, 1024)
            relay.firmware.write(request)
            relay.firmware.run(0.5)
            with os.fdopen(ours, "wb", closefd=False) as port:
                port.write(relay.firmware.read())

        threading.Thread(target=answer, daemon=True).start()
        with contextlib.closing(open_link(f"msp://{os.ttyname(theirs)}?baud=230400", race)) as link:
            link.idle(False, None)
            assert os.read(ours, 5) == b"$M<\x10\xc8"
    os.close(ours)
    os.close(theirs)


def test_a_report_is_read_with_the_rotor_speeds_of_bidirectional_dshot():
    """The simulator build has no DShot, so this board is made by hand."""
    link = object.__new__(betaflight.BetaflightLink)
    link._boxes, link._round_trip = bytes([0, 1, 27]), 0.02
    link._dump = betaflight.Dump.parse("feature AIRMODE")
    status = struct.pack("<3HIBHHBBI", 125, 0, 0, 0b011, 0, 0, 0, 0, 29, 1 << 7)
    imu = struct.pack("<9h", 0, 0, 2048, 164, -328, 0, 0, 0, 0)
    motors = struct.pack("<8H", 1000, 1250, 1500, 2000, 0, 0, 0, 0)
    speeds = b"\4" + b"".join(struct.pack("<IHBHHH", 6000 * i, 0, 40, 0, 0, 0) for i in range(4))
    report = link._parse(status, imu, motors, speeds)
    assert (report.is_armed, report.has_control) == (True, False)
    assert report.blockers == "THROTTLE, ANGLE mode is on"
    assert report.gyro == pytest.approx([math.radians(10), math.radians(-20), 0], rel=0.002)
    assert report.motors.tolist() == [0, 0.25, 0.5, 1]
    assert report.rotor_speeds == pytest.approx([100 * math.tau * i for i in range(4)])


def test_a_silent_port_is_explained(race, monkeypatch):
    monkeypatch.setattr(betaflight, "SETUP_TIMEOUT", 0.1)
    ours, theirs = os.openpty()
    with pytest.raises(ConnectionError, match="check the power, the baud rate"):
        open_link(f"msp://{os.ttyname(theirs)}", race)
    os.close(ours)
    os.close(theirs)
