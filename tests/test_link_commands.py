"""`dinsio run`, `emulate` and `bench link` on live links, as a user runs them."""

import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from devices import EMULATORS, protocol_of, steady, wait_until
from dinsio.benchmarks import links
from dinsio.firmware_bridge.links import LinkOptions, inbox
from dinsio.firmware_bridge.tracking import track
from dinsio.onboard import Fix, Status, loop
from dinsio.onboard.aiding import Aiding
from dinsio.onboard.run_folder import read_summary


def rows(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_the_log_and_sends_no_setpoint(command, tmp_path, number):
    with EMULATORS["crazyflie"](steady()) as device:
        with subprocess.Popen([command, "run", device.address, "--record-only", "--out", tmp_path]) as run:
            wait_until((tmp_path / "summary.json").exists)
            run.send_signal(number)
        time.sleep(0.05)
    assert run.returncode == 0
    assert device.setpoints == 0
    assert read_summary(tmp_path).samples == len(rows(tmp_path / "imu.csv"))


def test_a_serial_link_only_records_unless_it_is_given_a_model(command, dinsio, tmp_path):
    log = tmp_path / "flight.csv"
    t = np.arange(0, 1, 0.005)
    noise = np.random.default_rng(0).normal(0, 0.003, (len(t), 6))
    np.savetxt(log, np.c_[t, noise + np.eye(6)[2] * 9.81], delimiter=",", header="t,ax,ay,az,gx,gy,gz", comments="")
    with subprocess.Popen([command, "emulate", "mavlink", log], stdout=subprocess.PIPE, text=True) as emulator:
        result = dinsio("run", emulator.stdout.readline().strip(), "--out", tmp_path / "run", timeout=60)
    assert emulator.returncode == 0
    assert all(words in result.stderr for words in ("Recording only", "a PX4 vehicle", "--model", "dinsio train"))
    assert not (tmp_path / "run" / "estimate.csv").exists()
    assert rows(tmp_path / "run" / "imu.csv")[-20:, 1:] == pytest.approx(rows(log)[-21:-1, 1:], abs=1e-6)


def test_a_full_disk_costs_rows_but_not_the_run(dinsio, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (33_000, 33_000))

    with EMULATORS["crazyflie"](steady()) as device:
        arguments = ["run", device.address, "--record-only", "--duration", 2, "--out", tmp_path]
        result = dinsio(*arguments, ok=False, preexec_fn=small_disk)
    assert "samples were dropped" in result.stderr
    assert device.setpoints == 0
    summary = read_summary(tmp_path)
    assert summary.duration_s > 0.5
    assert summary.samples - summary.dropped == len((tmp_path / "imu.csv").read_text().splitlines()) - 1


@pytest.mark.parametrize("kind", EMULATORS)
def test_the_status_is_stale_during_a_silence_and_recovers(kind, tmp_path):
    assert loop.STALE_S + inbox.LONGEST_WAIT_S < 0.1
    device = EMULATORS[kind](steady())
    with device, track(device.address, "crazyflie", tmp_path, link=LinkOptions(protocol_of(device))) as tracker:
        device.fall_silent(0.9)
        wait_until(lambda: Status.STALE in tracker.estimate.status)
        device.fall_silent(0.2)
        wait_until(lambda: tracker.progress.lost and Status.STALE not in tracker.estimate.status)
    assert tracker.error is None
    assert tracker.summary.counts["gap"] >= 1


def test_a_script_can_aid_the_tracker(tmp_path):
    aiding = Aiding()
    with EMULATORS["crazyflie"](steady()) as device, track(device.address, out=tmp_path, aiding=aiding) as tracker:

        def is_aided():
            aiding.add(Fix(tracker.estimate.t, position=[1, 2, 3]))
            return Status.AIDED in tracker.estimate.status

        wait_until(is_aided)
    assert len(rows(tmp_path / "aiding.csv")) >= 1


def test_the_benchmark_holds_1000_hz_and_replays_it(tmp_path):
    (result,) = links.hold(["text"], 1000, 3, tmp_path)
    assert result.samples > 2000
    assert result.replay_difference <= 1e-6
    assert result.cpu_percent > 0
    assert result.memory_mb > 20
