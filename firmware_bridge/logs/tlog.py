"""MAVLink telemetry logs (.tlog), in which each frame follows eight bytes of the ground station's time."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...onboard import Batch
from ...onboard.errors import needs_extra
from ...onboard.units import Array
from .conventions import MAVLINK_IMU, LogOptions
from .ned import from_euler, from_ned, has_position

FIELDS = {
    **dict.fromkeys(MAVLINK_IMU, ("xacc", "yacc", "zacc", "xgyro", "ygyro", "zgyro")),
    "LOCAL_POSITION_NED": ("x", "y", "z", "vx", "vy", "vz"),
    "ATTITUDE": ("roll", "pitch", "yaw"),
    "EKF_STATUS_REPORT": ("flags",),
}
STAMP_BYTES = 8
FRAME_START = re.compile(rb"[\xfd\xfe]")


def read(path: Path, options: LogOptions) -> Batch:
    values: dict[tuple[int, str], array[float]] = defaultdict(lambda: array("d"))
    latest_s: dict[int, float] = defaultdict(float)  # the status report has no stamp of its own
    for message in _messages(path.read_bytes()):
        system, name = message.get_srcSystem(), message.get_type()
        if "id" in message.fieldnames and message.id:
            continue  # a second IMU
        if "time_usec" in message.fieldnames:
            latest_s[system] = message.time_usec / 1e6
        elif "time_boot_ms" in message.fieldnames:
            latest_s[system] = message.time_boot_ms / 1e3
        values[system, name].extend([latest_s[system], *(getattr(message, field) for field in FIELDS[name])])

    # The fullest IMU stream, and the poses of the vehicle that sent it.
    streams = [(system, name) for name in MAVLINK_IMU for system in latest_s]
    system, imu_name = max(streams, key=lambda stream: len(values[stream]), default=(0, "RAW_IMU"))

    def rows(name: str) -> Array:
        return np.array(values[system, name]).reshape(-1, 1 + len(FIELDS[name]))

    motion = rows("LOCAL_POSITION_NED")
    reference = from_ned(motion[has_position(motion[:, 0], rows("EKF_STATUS_REPORT"))], from_euler(rows("ATTITUDE")))
    return Batch(options.conventions(MAVLINK_IMU[imu_name]).to_si(rows(imu_name)), reference)


def _messages(data: bytes) -> Iterator[Any]:
    """Decode only the messages in FIELDS, and step over the rest by their length."""
    with needs_extra("logs", "Reading a MAVLink log"):
        from pymavlink.dialects.v20 import ardupilotmega as dialect

    wanted, decode = {getattr(dialect, f"MAVLINK_MSG_ID_{name}") for name in FIELDS}, dialect.MAVLink(None).decode
    offset = STAMP_BYTES
    while (match := FRAME_START.search(data, offset)) and (start := match.start()) + 8 <= len(data):
        if data[start] == 0xFE:
            end, message_id = start + 8 + data[start + 1], data[start + 5]
        else:
            signature = 13 if data[start + 2] & 1 else 0
            end = start + 12 + data[start + 1] + signature
            message_id = int.from_bytes(data[start + 7 : start + 10], "little")
        offset = end + STAMP_BYTES
        if message_id in wanted:
            try:
                yield decode(bytearray(data[start:end]))
            except dialect.MAVError:
                offset = start + 1
