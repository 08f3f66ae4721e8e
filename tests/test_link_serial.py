import errno
import operator
import os
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
import serial
from devices import POSE, READINGS, connected, receive, steady, wait_until
from dinsio.firmware_bridge.emulators import Faults, Script
from dinsio.firmware_bridge.emulators.mavlink import MavlinkEmulator
from dinsio.firmware_bridge.emulators.text import TextEmulator
from dinsio.firmware_bridge.links import LinkOptions, is_link, mavlink, open_link, serial_port, text
from dinsio.firmware_bridge.links.text import LineDecoder
from dinsio.firmware_bridge.logs.conventions import NO_OPTIONS, LogOptions
from dinsio.onboard import DinsioError
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common
from scipy.spatial.transform import Rotation


class Sketch(TextEmulator):
    """A microcontroller that prints what a test says, given its clock in ms."""

    def __init__(self, line, rate_hz=200):
        super().__init__(steady(), rate_hz=rate_hz)
        self.line = lambda _t, clock_us: line(clock_us // 1000).encode("latin-1") + b"\n"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(serial_port, "PATIENCE_S", 0.4)
    monkeypatch.setattr(text, "SURVEY_S", 0.1)


def refusal(device, declared=NO_OPTIONS, **options):
    with pytest.raises(DinsioError) as error, connected(device, declared, **options) as source:
        next(source.batches)
    return str(error.value)


def test_addresses_are_told_from_logs(tmp_path):
    (tmp_path / "flight.csv").touch()
    assert all(
        map(is_link, ["radio://0/80/2M", "usb://0", "udp://127.0.0.1:1", "/dev/ttyAbsent", "/dev/serial/by-id/x"])
    )
    assert not any(map(is_link, [str(tmp_path), str(tmp_path / "flight.csv"), "absent.csv", "/dev/shm/absent.csv"]))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: LinkOptions(baud=0),
        lambda: LinkOptions(rate_hz=5000),
        lambda: LinkOptions(mount_deg=(0, 45)),
        lambda: LinkOptions("text", rate_hz=100),
        lambda: Faults(loss=10),
    ],
)
def test_options_that_cannot_work_are_refused(attempt):
    with pytest.raises(DinsioError):
        attempt()


def test_no_device(tmp_path):
    with pytest.raises(DinsioError, match="does not exist: plug the device in"):
        open_link(str(tmp_path / "port"))


def test_no_permission_names_the_group(tmp_path, monkeypatch):
    def deny(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(DinsioError, match="usermod -aG dialout"):
        patch.setattr(os, "open", deny)  # file modes would not stop root
        open_link(str(tmp_path / "port"))


def test_a_busy_port():
    with TextEmulator(steady()) as device, serial.Serial(device.address, exclusive=True):  # noqa: SIM117
        with pytest.raises(DinsioError, match=r"is busy.*nvgetty"):
            open_link(device.address)


@pytest.mark.parametrize("emulator", [MavlinkEmulator, TextEmulator])
def test_a_silent_device(emulator, impatient):
    assert "is silent" in refusal(emulator(steady(), Faults(loss=1)))


@pytest.mark.parametrize(("emulator", "protocol"), [(MavlinkEmulator, "text"), (TextEmulator, "mavlink")])
def test_bytes_but_no_frames(emulator, protocol, impatient):
    with emulator(steady()) as device, pytest.raises(DinsioError, match=r"bytes but no .*921600 baud"):
        open_link(device.address, LinkOptions(protocol))


@pytest.mark.parametrize("emulator", [MavlinkEmulator, TextEmulator])
def test_a_baud_rate_that_cannot_carry_the_stream(emulator):
    assert "115200 baud cannot carry" in refusal(emulator(steady()), baud=115_200)


def test_the_run_ends_when_its_terminal_is_closed():
    device = MavlinkEmulator(steady())
    with connected(device) as source:
        device.unplug()
        assert sum(len(batch.imu) for batch in source.batches) > 0


def test_the_emulator_speaks_forward_right_down_and_north_east_down():
    """The other tests are round trips, which a mistake on both sides would pass."""
    with MavlinkEmulator(steady()) as device, serial.Serial(device.address, timeout=0.01) as port:
        for name in "HIGHRES_IMU", "SCALED_IMU", "ATTITUDE", "LOCAL_POSITION_NED":
            device.set_rate(name, 50)
        codec, seen = common.MAVLink(None), {}
        wait_until(
            lambda: seen.update({m.get_type(): m for m in codec.parse_buffer(port.read(999)) or []}) or len(seen) == 5
        )
    assert (seen["HIGHRES_IMU"].yacc, seen["HIGHRES_IMU"].zacc) == pytest.approx((0.5, -9.79))
    assert (seen["SCALED_IMU"].zacc, seen["SCALED_IMU"].ygyro) == (-998, 20)
    assert (seen["LOCAL_POSITION_NED"].z, seen["ATTITUDE"].pitch) == pytest.approx((-3, 0.2))


@pytest.mark.parametrize(
    ("autopilot", "message", "read"),
    [("px4", "SCALED_IMU", "SCALED_IMU"), ("ardupilot", None, "SCALED_IMU"), ("ardupilot", "RAW_IMU", "RAW_IMU")],
)
def test_integer_messages_and_the_fallback_to_them(autopilot, message, read):
    device = MavlinkEmulator(steady(), autopilot=autopilot)
    with connected(device, message=message) as source:
        received = receive(source, 30)
        assert device.streams[read].period_us == 5000
    assert autopilot in source.vehicle.lower()
    assert received.imu[-1, 1:4] == pytest.approx(READINGS[:3], abs=0.01)
    assert received.imu[-1, 4:] == pytest.approx(READINGS[3:])
    assert received.steps_s[-10:] == pytest.approx(0.005)


def test_a_handshake_that_gets_no_imu_stream(monkeypatch):
    monkeypatch.setattr(mavlink, "WATCH_S", 0.1)
    device = MavlinkEmulator(steady())
    device.default_rates_hz = {}
    assert "gives no IMU stream" in refusal(device)


def test_a_fallen_rate_is_asked_for_again_and_nothing_else_is_sent():
    device = MavlinkEmulator(steady())
    with connected(device) as source:
        wait_until(lambda: "LOCAL_POSITION_NED" in device.streams)  # the last of the first requests
        device.set_rate("HIGHRES_IMU", 25)
        wait_until(lambda: device.streams["HIGHRES_IMU"].period_us == 5000)
        received = receive(source, 10, receive(source, 1))
    assert received.steps_s.max() == pytest.approx(0.04)
    assert received.steps_s[-1] == pytest.approx(0.005)
    sent = {(message.get_type(), getattr(message, "command", None)) for message in device.heard}
    assert sent <= {("HEARTBEAT", None), ("COMMAND_LONG", common.MAV_CMD_SET_MESSAGE_INTERVAL)}


def test_another_components_imu_is_ignored():
    device, gimbal = MavlinkEmulator(steady()), common.MAVLink(None, 1, common.MAV_COMP_ID_GIMBAL)
    with connected(device) as source:
        with device.lock:
            device.stream("gimbal", 2500, lambda _, us: gimbal.highres_imu_encode(us, *[5.0] * 13, 0).pack(gimbal))
        received = receive(source, 50)
    assert np.abs(received.imu[:, 1:] - READINGS).max() < 1e-5


def test_the_mount_applies_to_the_readings_and_the_reference():
    with connected(MavlinkEmulator(steady()), mount_deg=(0, 0, 90)) as source:
        received = receive(source, 40)
    assert received.imu[-1, 1:] == pytest.approx([0.5, 0.3, 9.79, 0.02, 0.01, 0.03], abs=1e-5)
    yaw = Rotation.from_quat(POSE[3:7]).inv() * Rotation.from_quat(received.poses[-1, 4:8])
    assert yaw.as_rotvec(degrees=True) == pytest.approx([0, 0, -90], abs=0.01)


def test_declared_columns_units_and_axes():
    declared = LogOptions(tuple("2678345"), accel_unit="g", gyro_unit="deg/s", axes="frd")
    with connected(Sketch(lambda ms: f"IMU\t{ms}; 0.5, 1.0, 1.5 0.1,0.2,-0.97,25.0"), declared) as source:
        received = receive(source, 20)
    assert received.imu[0, 1:] == pytest.approx([0.981, -1.962, 9.5157, *np.radians([0.5, -1, -1.5])])
    assert received.steps_s == pytest.approx(0.005)


@pytest.mark.parametrize(
    ("line", "declared", "cause"),
    [
        (lambda ms: f"{ms},0,0,9.8,0,0,0", LogOptions(time_unit="us"), "count ms, not us"),
        (lambda ms: f"{ms},0,0,9.8,0,0,0,25", LogOptions(), "8 fields a line"),
        (lambda ms: f"0,0,9.8,0,0,0,{ms}", LogOptions(), "does not advance"),
        (lambda ms: f"{ms},0,0,1,0,0,0", LogOptions(), "--accel-unit g"),
    ],
)
def test_lines_that_do_not_match_the_declaration_are_refused(line, declared, cause):
    assert cause in refusal(Sketch(line), declared)


def test_a_wrong_gyro_unit_ends_the_run_once_the_vehicle_moves():
    device = TextEmulator(Script.simulated())
    with connected(device, LogOptions(gyro_unit="deg/s")) as source, pytest.raises(DinsioError, match="--gyro-unit"):
        while device.now_us < 25e6:
            device.started_s -= 0.25  # fast forward
            receive(source, 50)


def test_a_refusal_quotes_the_device_without_its_escapes(impatient):
    assert r"'\x1b[2Jboot'" in refusal(Sketch(lambda _: "\x1b[2Jboot"))


@given(st.binary(max_size=200), st.lists(st.integers(0, 300), max_size=6), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_lines_survive_junk_and_any_chunking(junk, cuts, end):
    data = b"4,5,6,7" + junk + end + b"1,2,3,4,5,6,7" + end + b"8,2,3,4,5,6,7.5" + end + b"9,2,3,4,5,6,7"
    decoder, edges = LineDecoder(list(range(7))), [0, *sorted(cuts), len(data)]
    lines = [line for start, stop in pairwise(edges) for line in decoder.lines(data[start:stop])]
    assert [decoder.numbers(line) for line in lines][-2:] == [(1, 2, 3, 4, 5, 6, 7), (8, 2, 3, 4, 5, 6, 7.5)]


@given(st.integers(0, 8 * 22 - 1))
def test_a_checksum_catches_any_flipped_bit(bit):
    decoder, body = LineDecoder(list(range(7))), b"1000,0.1,0,9.81,0,0,0."
    decoder.needs_checksum = True
    line = bytearray(body + b"*%02X" % reduce(operator.xor, body))
    assert decoder.numbers(bytes(line)) == (1000, 0.1, 0, 9.81, 0, 0, 0)
    line[bit // 8] ^= 1 << bit % 8
    assert decoder.numbers(bytes(line)) is None
