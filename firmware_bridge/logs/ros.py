"""ROS 1 bags, ROS 2 bags and MCAP files."""

import logging
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...onboard import Batch, DinsioError, Trajectory
from ...onboard.errors import needs_extra
from ...onboard.units import Array
from .conventions import LogOptions

SUFFIXES = {b"#ROS": ".bag", b"\x89MCA": ".mcap", b"SQLi": ".db3"}
POSES: dict[str, Callable[[Any], tuple[Any, Any]]] = {
    "geometry_msgs/msg/PoseStamped": lambda m: (m.pose.position, m.pose.orientation),
    "geometry_msgs/msg/PoseWithCovarianceStamped": lambda m: (m.pose.pose.position, m.pose.pose.orientation),
    "nav_msgs/msg/Odometry": lambda m: (m.pose.pose.position, m.pose.pose.orientation),
    "geometry_msgs/msg/TransformStamped": lambda m: (m.transform.translation, m.transform.rotation),
}
TRUTH = re.compile(r"truth|mocap|vicon|optitrack|qualisys|vrpn", re.IGNORECASE)
COMMAND = re.compile(r"setpoint|goal|target|desired|command|cmd|initialpose", re.IGNORECASE)

logger = logging.getLogger(__name__)


def read(path: Path, options: LogOptions | None) -> Batch:
    """Without options, read only the poses."""
    with _open(path) as bag:
        imu = np.empty((0, 7))
        if options and (topic := _imu_topic(path, bag, options.topic)):
            imu = options.conventions().to_si(_rows(bag, topic, _imu_values, 6))
        return Batch(imu, _reference(bag))


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with needs_extra("logs", "Reading a ROS bag"):
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

    # rosbags goes by the name, so show it one that suits the content.
    with TemporaryDirectory() as folder:
        link = Path(folder, "log")
        if path.is_file():
            with path.open("rb") as file:
                link = link.with_suffix(SUFFIXES[file.read(4)])
        link.symlink_to(path.resolve())
        with AnyReader([link], default_typestore=get_typestore(Stores.LATEST)) as bag:
            yield bag


def _topics(bag: Any, types: Sequence[str]) -> list[str]:
    return sorted({each.topic for each in bag.connections if each.msgtype in types and each.msgcount})


def _imu_topic(path: Path, bag: Any, chosen: str | None) -> str | None:
    topics = _topics(bag, ["sensor_msgs/msg/Imu"])
    matches = [topic for topic in topics if chosen is None or topic.strip("/") == chosen.strip("/")]
    if topics and len(matches) != 1:
        raise DinsioError(f"{path} has the IMU topics {str(topics)[1:-1]}: choose one with --topic")
    return matches[0] if topics else None


def _reference(bag: Any) -> Trajectory | None:
    """The one pose topic that is named like truth, or else the only one. Between several, nothing is guessed."""
    topics = [topic for topic in _topics(bag, list(POSES)) if not COMMAND.search(topic)]
    topics = [topic for topic in topics if TRUTH.search(topic)] or topics
    if len(topics) > 1:
        logger.warning("No reference is taken from the bag, which has several: %s. Save one as a TUM file", topics)
    if len(topics) != 1:
        return None
    rows = _rows(bag, topics[0], _pose_values, 7)
    norms = np.linalg.norm(rows[:, 4:], axis=1)
    if not norms.any():
        return Trajectory(rows[:, 0], rows[:, 1:4])
    rows = rows[np.abs(norms - 1) < 0.01]
    return Trajectory(rows[:, 0], rows[:, 1:4], rows[:, 4:]) if len(rows) else None


def _imu_values(message: Any) -> tuple[float, ...]:
    accel, gyro = message.linear_acceleration, message.angular_velocity
    return accel.x, accel.y, accel.z, gyro.x, gyro.y, gyro.z


def _pose_values(message: Any) -> tuple[float, ...]:
    p, q = POSES[message.__msgtype__](message)
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def _rows(bag: Any, topic: str, values: Callable[[Any], tuple[float, ...]], count: int) -> Array:
    """Each message's own stamp, or its time of arrival if the driver set none, and its values."""
    rows = array("d")
    for connection, received_ns, data in bag.messages([each for each in bag.connections if each.topic == topic]):
        message = bag.deserialize(data, connection.msgtype)
        stamp = message.header.stamp
        rows.append(stamp.sec + stamp.nanosec / 1e9 or received_ns / 1e9)
        rows.extend(values(message))
    return np.array(rows).reshape(-1, 1 + count)
