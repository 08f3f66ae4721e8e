"""Every fault on every link, through the real cflib, pyserial and pymavlink."""

import gc
import threading
from pathlib import Path

import numpy as np
import pytest
from devices import EMULATORS, POSE, READINGS, connected, receive, steady, wait_until
from dinsio.firmware_bridge.emulators import Faults
from dinsio.firmware_bridge.emulators.wires import PseudoTerminal
from dinsio.firmware_bridge.links import crazyflie, link

every_link = pytest.mark.parametrize("kind", EMULATORS)


@every_link
def test_samples_arrive_at_200_hz_in_our_units_across_a_timestamp_wrap(kind):
    with connected(EMULATORS[kind](steady(), Faults(wrap_at_s=0.4))) as source:
        received = receive(source, 120)
    wrap_s = {"crazyflie": 2**24 / 1e3, "mavlink": 2**32 / 1e3, "text": 2**32 / 1e6}[kind]
    assert received.imu[0, 0] < wrap_s < received.imu[-1, 0]
    assert received.steps_s == pytest.approx(0.005, abs=1e-6)
    assert received.lost == 0
    assert np.abs(received.imu[:, 1:] - READINGS).max() < 1e-5
    if kind != "text":
        assert received.poses[-1, 1:] == pytest.approx(POSE, abs=1e-3)
        assert received.poses[-1, 0] == pytest.approx(received.imu[-1, 0], abs=0.05)
        assert np.diff(received.poses[:, 0])[1:] == pytest.approx(0.02, abs=1e-6)


@every_link
def test_bursts_lose_nothing(kind):
    with connected(EMULATORS[kind](steady(), Faults(burst_ms=16))) as source:
        received = receive(source, 40, receive(source, 1))
    assert received.steps_s == pytest.approx(0.005, abs=1e-6)
    assert received.lost == 0
    assert max(len(batch.imu) for batch in received.batches[1:]) >= 2


@every_link
def test_lost_packets_are_counted(kind):
    with connected(EMULATORS[kind](steady(), Faults(loss=0.1))) as source:
        received = receive(source, 100)
    assert received.lost == round(received.steps_s.sum() / 0.005) - len(received.steps_s) > 0


@every_link
def test_corrupt_packets_leave_the_clock_alone(kind):
    with connected(EMULATORS[kind](steady(), Faults(corrupt=0.1))) as source:
        received = receive(source, 120)
    assert 0 < received.steps_s.min() <= received.steps_s.max() < 0.1
    assert np.isfinite(received.imu).all()
    is_intact = np.abs(received.imu[:, 1:] - READINGS).max(axis=1) < 1e-5
    assert is_intact.mean() >= (1 if kind == "mavlink" else 0.8)  # only MAVLink has a checksum
    assert received.lost > 0


@every_link
def test_a_reboot_is_a_gap(kind):
    device = EMULATORS[kind](steady())
    with connected(device) as source:
        received = receive(source, 20)
        device.reboot(0.2)
        while received.steps_s.max() < 0.15:
            receive(source, 10, received)
        receive(source, 20, received)
    assert np.sort(received.steps_s)[:-1] == pytest.approx(0.005, abs=1e-6)
    assert received.steps_s.max() < 30
    assert received.lost >= 30
    assert any(len(batch.imu) == 0 for batch in received.batches), "the loop must get its turn during the silence"
    assert kind != "crazyflie" or device.setpoints == 0


@every_link
def test_a_hundred_unpluggings_leak_nothing(kind, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(crazyflie, "WATCH_S", 0.005)
    monkeypatch.setattr(link, "FIRST_RETRY_S", 0.003)

    def resources():
        gc.collect()
        return len(list(Path("/dev/fd").iterdir())), threading.active_count()

    def count(words):
        return sum(words in message for message in caplog.messages)

    before = resources()
    device = EMULATORS[kind](steady(), wire=None if kind == "crazyflie" else PseudoTerminal(tmp_path / "port"))
    with connected(device) as source:
        received = receive(source, 10)
        during = resources()
        for done in range(1, 101):
            device.unplug()
            wait_until(lambda done=done: count("Trying again") >= done)
            device.plug()
            wait_until(lambda: count(f"{device.address} is back") == count("Trying again"))
        receive(source, 10, receive(source, 1, received))
        wait_until(lambda: all(np.less_equal(resources(), during)))
    wait_until(lambda: all(np.less_equal(resources(), before)))
    assert (received.steps_s > 0).all()
    assert kind != "crazyflie" or device.setpoints == 0
