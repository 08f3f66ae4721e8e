"""Binary logs, written here from a simulated flight in each format's own units and axes."""

import struct
import sys
import zlib

import numpy as np
import pytest
from dinsio.firmware_bridge.logs import LogOptions, binary, read_log, read_trajectory
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.onboard import DinsioError
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

FLIGHT = simulate(Plan(duration_s=4, turn_deg=90), rate_hz=100)
IMU, POSES = FLIGHT.imu[800:900], FLIGHT.truth.rows()[800:900]
FRD = IMU * [1, 1, -1, -1, 1, -1, -1]
NED = POSES[:, [1, 2, 3, 8, 9, 10]] * [1, -1, -1, 1, -1, -1]
HALF_TURN = Rotation.from_euler("x", np.pi)
EULER = (HALF_TURN * Rotation.from_quat(POSES[:, 4:8]) * HALF_TURN).as_euler("ZYX")[:, ::-1]


def assert_is_the_flight(log, atol=1e-5):
    np.testing.assert_allclose(log.imu, IMU, atol=atol)
    np.testing.assert_allclose(log.reference.rows()[:, :4], POSES[:, :4], atol=1e-5)
    error = Rotation.from_quat(log.reference.quaternion).inv() * Rotation.from_quat(POSES[:, 4:8])
    assert error.magnitude().max() < 1e-3


def usd_bytes(version=2, split=False):
    accel, gyro = (
        (["acc.x", "acc.y", "acc.z"], IMU[:, 1:4] / 9.81),
        (["gyro.x", "gyro.y", "gyro.z"], IMU[:, 4:] * 180 / np.pi),
    )
    events = {3: accel, 4: gyro} if split else {0xFFFF: (gyro[0] + accel[0], np.hstack([gyro[1], accel[1]]))}
    events[8] = [f"locSrv.{name}" for name in ("x", "y", "z", "qx", "qy", "qz", "qw")], POSES[:, 1:8]
    data = struct.pack("<BHH", 0xBC, version, len(events))
    for event, (names, _) in events.items():
        data += struct.pack("<H6sH", event, b"event", len(names)) + "".join(f"{name}(f)\0" for name in names).encode()
    for row, t in enumerate(IMU[:, 0]):
        stamp = struct.pack("<Q", round(t * 1e6)) if version == 2 else struct.pack("<I", round(t * 1e3))
        for event, (_, values) in events.items():
            data += struct.pack("<H", event) + stamp + values[row].astype("<f4").tobytes()
    return data + struct.pack("<I", zlib.crc32(data))


USD = usd_bytes()


@pytest.mark.parametrize(("version", "split"), [(2, False), (1, False), (2, True)])
def test_usd(tmp_path, caplog, version, split):
    (tmp_path / "log00").write_bytes(usd_bytes(version, split))
    assert_is_the_flight(read_log(tmp_path / "log00"))
    assert not caplog.records


@given(st.integers(1, len(USD) // 2))
def test_a_truncated_usd_log_gives_its_whole_records(tmp_path_factory, lost):
    path = tmp_path_factory.mktemp("usd") / "log00"
    path.write_bytes(USD[:-lost])
    imu = read_log(path).imu
    assert len(imu) == len(IMU) - (lost - 4 - 38 + 71) // 72  # an IMU record has 34 bytes, and a pose 38
    np.testing.assert_allclose(imu, IMU[: len(imu)], atol=1e-5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (USD[:30], "uSD log, but cannot be read"),
        (USD.replace(b"gyro.", b"baro."), "without IMU samples"),
        (b"\x07tick(I),acc.x(f),", "before 2021.03"),
        (b"ULog\x01\x12\x35\x01", "PX4 log"),
        (b"PAR1 and then nothing", "Parquet"),
        (b"#ROSBAG V2.0\n", "ROS bag"),
        (bytes(range(256)) * 9, "log format that dinsio reads"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(DinsioError, match=cause):
        read_log(tmp_path / "log")


def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyulog", None)
    (tmp_path / "log").write_bytes(b"ULog\x01\x12\x35\x01")
    with pytest.raises(DinsioError, match=r'needs pyulog.*pip install "\.\[logs\]"'):
        read_log(tmp_path / "log")


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "MAX_BYTES", 1000)
    (tmp_path / "log").write_bytes(USD)
    with pytest.raises(DinsioError, match="the limit"):
        read_log(tmp_path / "log")


@pytest.mark.parametrize("status", [831, 167])
def test_dataflash_takes_the_first_imu_and_a_valid_position(tmp_path, status):
    layouts = {
        128: ("FMT", "BBnNZ", "<BB4s16s64s", "Type,Length,Name,Format,Columns"),
        1: ("IMU", "QBffffff", "<QBffffff", "TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ"),
        2: ("XKF1", "QBccCffffff", "<QBhhHffffff", "TimeUS,C,Roll,Pitch,Yaw,PN,PE,PD,VN,VE,VD"),
        3: ("XKF4", "QBI", "<QBI", "TimeUS,C,SS"),
    }

    def record(kind, *values):
        return bytes([0xA3, 0x95, kind]) + struct.pack(layouts[kind][2], *values)

    data = b"".join(
        record(128, kind, 3 + struct.calcsize(packing), name.encode(), letters.encode(), columns.encode())
        for kind, (name, letters, packing, columns) in layouts.items()
    )
    for imu, motion, angles in zip(FRD, NED, np.round(np.degrees(EULER) * 100).astype(int), strict=True):
        t = round(imu[0] * 1e6)
        data += record(1, t, 0, *imu[4:], *imu[1:4]) + record(1, t, 1, *[7] * 6) + record(3, t, 0, status)
        data += record(2, t, 0, *angles[:2], angles[2] % 36000, *motion) + record(2, t, 1, *[7] * 9)
    (tmp_path / "log").write_bytes(data + record(1, 0, 0, *[7] * 6)[:-5])
    log = read_log(tmp_path / "log")
    if status == 831:
        assert_is_the_flight(log)
    else:
        assert log.reference is None


@pytest.mark.parametrize("name", ["highres", "scaled"])
def test_tlog_takes_the_fullest_imu_stream_and_resynchronises(tmp_path, name):
    link, data = mavlink.MAVLink(None, srcSystem=1), b""
    for row, (imu, motion, angles) in enumerate(zip(FRD, NED, EULER, strict=True)):
        ms, milli = round(imu[0] * 1e3), np.round(imu[1:] * 1000 / [9.81, 9.81, 9.81, 1, 1, 1]).astype(int)
        messages = [
            link.highres_imu_encode(ms * 1000, *imu[1:], *[0] * 8)
            if name == "highres"
            else link.scaled_imu_encode(ms, *milli, 0, 0, 0),
            link.highres_imu_encode(ms * 1000, *[7] * 6, *[0] * 8, id=1),
            link.local_position_ned_encode(ms, *motion),
            link.attitude_encode(ms, *angles, 0, 0, 0),
            link.raw_imu_encode(ms * 1000, *[7] * 9) if row % 10 == 0 else link.system_time_encode(0, ms),
        ]
        data += b"".join(struct.pack(">Q", 1_700_000_000_000_000) + message.pack(link) for message in messages)
        data += b"noise" * (row == 50)
    (tmp_path / "log").write_bytes(data[:-3])
    assert_is_the_flight(read_log(tmp_path / "log"), atol=1e-5 if name == "highres" else 0.005)


def write_bag(path, kind, imu_topics=("/imu",), pose_topics=("/vicon/drone", "/odometry", "/setpoint")):
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
    serialize = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3

    def make(name, *values):
        return store.types[name if "/" in name else f"geometry_msgs/msg/{name}"](*values)

    with rosbag1.Writer(path) if kind == "ros1" else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag:
        for topic in (*imu_topics, *pose_topics):
            name = "sensor_msgs/msg/Imu" if topic in imu_topics else "geometry_msgs/msg/PoseStamped"
            connection = bag.add_connection(topic, name, typestore=store)
            scale = 1 if topic in ("/imu", "/vicon/drone") else 2
            for imu, pose in zip(IMU, POSES, strict=True):
                ns, nothing = round(imu[0] * 1e9), np.zeros(9)
                stamp = make("builtin_interfaces/msg/Time", *divmod(ns, 10**9))
                header = make("std_msgs/msg/Header", *[0] * (kind == "ros1"), stamp, "")
                attitude = make("Quaternion", *pose[4:8])
                gyro, accel = make("Vector3", *imu[4:] * scale), make("Vector3", *imu[1:4])
                body = [attitude, nothing, gyro, nothing, accel, nothing]
                if topic in pose_topics:
                    body = [make("Pose", make("Point", *pose[1:4] * scale), attitude)]
                bag.write(connection, ns + 10**8, serialize(make(name, header, *body), name))
    return path


@pytest.mark.parametrize("kind", ["ros1", "db3", "mcap"])
def test_ros_bags_are_known_by_content(tmp_path, kind):
    path = write_bag(tmp_path / "flight", kind)
    assert_is_the_flight(read_log(path))
    if path.is_dir():
        assert_is_the_flight(read_log(next(path.glob(f"*.{kind}")).rename(tmp_path / "renamed")))


def test_a_bag_with_several_topics_is_not_guessed(tmp_path):
    path = write_bag(tmp_path / "flight.bag", "ros1", imu_topics=("/imu", "/camera/imu"))
    with pytest.raises(DinsioError, match=r"'/camera/imu', '/imu'.*--topic"):
        read_log(path)
    assert_is_the_flight(read_log(path, LogOptions(topic="imu")))
    np.testing.assert_allclose(read_trajectory(path).position, POSES[:, 1:4])
    assert read_log(write_bag(tmp_path / "other.bag", "ros1", pose_topics=("/a", "/b"))).reference is None
