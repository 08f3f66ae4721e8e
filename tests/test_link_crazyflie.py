"""The Crazyflie link, through the real cflib: a link that we own, and a user's that we borrow."""

import runpy
import select
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import cflib.crtp
import pytest
from cflib.crazyflie import Crazyflie
from cflib.crazyflie.log import LogConfig
from cflib.crazyflie.syncCrazyflie import SyncCrazyflie
from devices import POSE, connected, receive, steady, wait_until
from dinsio.firmware_bridge.emulators import crazyflie as crtp
from dinsio.firmware_bridge.emulators.crazyflie import CrazyflieEmulator
from dinsio.firmware_bridge.links import borrow_link, crazyflie, crazyflie_owned, open_link
from dinsio.firmware_bridge.logs import read_trajectory
from dinsio.firmware_bridge.tracking import track
from dinsio.onboard import DinsioError, Status

HARMLESS_PORTS = {crtp.PARAM, crtp.MEMORY, crtp.LOG, crtp.PLATFORM, crtp.LINK}


class Stalling(CrazyflieEmulator):
    """It leaves the first few requests for its memories unanswered."""

    def __init__(self, stalls):
        super().__init__(steady())
        self.stalls = stalls

    def answer(self, port, channel, request):
        if port == crtp.MEMORY and self.packets_by_port[port] <= self.stalls:
            self.start_flight()
            # Traffic that is no reply must not pass for progress.
            self.stream("stale block", 5000, lambda *_: bytes([crtp.LOG << 4 | 2, 99, 0, 0, 0]))
            return None
        return super().answer(port, channel, request)


@contextmanager
def users_drone(device):
    if not cflib.crtp.CLASSES:
        cflib.crtp.init_drivers()
    with device, SyncCrazyflie(device.address) as drone:
        yield drone


def all_heard(device):
    """Every port that the device was sent something on, up to now."""
    wait_until(lambda: not select.select([device.wire._socket], [], [], 0)[0])
    time.sleep(0.02)
    return set(device.packets_by_port)


def test_closing_our_link_sends_no_setpoint_though_cflib_would():
    with CrazyflieEmulator(steady()) as device:
        source = open_link(device.address)
        source.batches.close()  # before it was ever read
        source = open_link(device.address)
        receive(source, 5)
        with pytest.raises(ZeroDivisionError):
            source.batches.throw(ZeroDivisionError)
        assert all_heard(device) <= HARMLESS_PORTS

        cf = Crazyflie()
        cf.open_link(device.address)
        wait_until(cf.is_connected)
        cf.commander.send_setpoint(0, 0, 0, 0)  # as close_link does; this shows that the device would notice
        wait_until(lambda: device.setpoints == 1)
        cf.incoming.stop()
        device.start_flight()
        device.stream("wake", 5000, lambda *_: b"\xff")
        cf.close_link()


def test_no_device():
    with CrazyflieEmulator(steady()) as device:
        device.unplug()
        with pytest.raises(DinsioError, match=r"no Crazyflie at udp://.*refused.*emulator or simulator is running"):
            open_link(device.address)


def test_a_stalled_handshake_is_tried_again_and_then_reported(monkeypatch):
    monkeypatch.setattr(crazyflie_owned, "STALL_S", 0.2)
    with connected(Stalling(1)) as source:
        assert receive(source, 5).lost == 0
    monkeypatch.setattr(crazyflie_owned, "FIRST_ATTEMPTS", 1)
    with Stalling(100) as device:
        with pytest.raises(DinsioError, match=r"handshake with .* stalled"):
            open_link(device.address)
        assert all_heard(device) <= HARMLESS_PORTS


def test_old_firmware_gives_100_hz_and_says_how_to_get_200(caplog):
    with connected(CrazyflieEmulator(steady(), old_firmware=True)) as source:
        received = receive(source, 20)
    assert received.steps_s == pytest.approx(0.01)
    assert received.lost == 0
    assert "For 200 Hz, update its firmware to 2024.10" in caplog.text


@pytest.mark.parametrize(
    ("played", "named"),
    [("crazyflie", "crazyflie"), ("crazyflie-brushless", "crazyflie-brushless"), ("other", "a 'Crazyflie Bolt'")],
)
def test_the_device_names_its_vehicle(played, named):
    with connected(CrazyflieEmulator(steady(vehicle=played))) as source:
        assert source.vehicle == named


def test_another_vehicle_on_the_same_address_ends_the_run(monkeypatch):
    monkeypatch.setattr(crazyflie, "SILENCE_S", 0.1)
    device = CrazyflieEmulator(steady())
    with connected(device) as source, pytest.raises(DinsioError, match="another vehicle"):
        device.device_type = "Crazyflie 2.1 Brushless"
        device.reboot(0)
        device.stream("wake", 5000, lambda *_: b"\xff")
        receive(source, 10_000)


def test_a_borrowed_crazyflie_keeps_its_setpoints_and_log_blocks(tmp_path):
    device, voltages = CrazyflieEmulator(steady()), []
    with users_drone(device) as drone:
        cf, block = drone.cf, LogConfig("theirs", 10)
        block.add_variable("pm.vbat", "float")
        block.data_received_cb.add_callback(lambda _stamp, values, _block: voltages.append(values["pm.vbat"]))
        cf.log.add_config(block)
        block.start()

        def still_theirs():
            setpoints, logged = device.setpoints, len(voltages)
            cf.commander.send_setpoint(0, 0, 0, 20_000)
            wait_until(lambda: device.setpoints == setpoints + 1 and len(voltages) > logged + 3)
            return cf.link, dict(vars(cf.commander)), list(cf.incoming.cb), list(cf.packet_received.callbacks)

        before = still_theirs()
        with track(drone, out=tmp_path / "run") as tracker:
            assert still_theirs() == before
            first = tracker.estimate
            wait_until(lambda: tracker.estimate.t > first.t + 0.1 and Status.STALE not in tracker.estimate.status)
        assert still_theirs() == before
        assert list(device.blocks) == [block.id]
        assert device.setpoints == 3
    assert tracker.error is None
    assert Status.STALE in tracker.estimate.status
    assert tracker.summary.samples > 20
    assert read_trajectory(tmp_path / "run").position[-1] == pytest.approx(POSE[:3])


def test_our_blocks_return_to_a_borrowed_crazyflie_that_forgot_them(monkeypatch):
    monkeypatch.setattr(crazyflie, "SILENCE_S", 0.1)
    device = CrazyflieEmulator(steady())
    with users_drone(device) as drone, closing((source := borrow_link(drone.cf)).batches):
        link, received = drone.cf.link, receive(source, 10)
        device.reboot(0)
        while received.steps_s.max() < 0.1:
            receive(source, 10, received)
        assert drone.cf.link is link
        assert len(drone.cf.log.log_blocks) == 2, "retries must not use up cflib's block ids"
        assert device.packets_by_port[crtp.MEMORY] == 1, "there was only the user's handshake"


def test_a_drone_with_no_free_block_says_so(monkeypatch):
    monkeypatch.setattr(crtp, "MAX_BLOCKS", 1)
    monkeypatch.setattr(crazyflie, "REPLY_S", 0.3)
    device = CrazyflieEmulator(steady())
    with users_drone(device) as drone:
        with pytest.raises(DinsioError, match="refused the log block 'dinsio pose'"):
            borrow_link(drone)
        wait_until(lambda: not device.blocks)


def test_an_unconnected_crazyflie_is_refused(tmp_path):
    with pytest.raises(DinsioError, match="not connected"), track(Crazyflie(), out=tmp_path / "run"):
        pass
    assert not (tmp_path / "run").exists()


def test_the_example(tmp_path, monkeypatch, capsys):
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(seconds / 20))
    monkeypatch.setattr(cflib.crtp, "CLASSES", [])
    monkeypatch.chdir(tmp_path)
    with CrazyflieEmulator(steady()) as device:
        monkeypatch.setattr(sys, "argv", ["hover.py", device.address])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / "hover.py"))
    assert capsys.readouterr().out.count("Estimate(t=") == 12
    assert device.packets_by_port[crtp.HIGH_LEVEL] == 3
    assert len(list(tmp_path.glob("runs/*/estimate.csv"))) == 1
