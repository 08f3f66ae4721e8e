"""Logs of the Crazyflie's micro-SD deck: a header of event types, then records with no marker between them."""

import io
import logging
import re
import struct
import zlib
from array import array
from pathlib import Path

import numpy as np

from ...onboard import Batch, DinsioError, Trajectory
from ...onboard.units import Array
from .conventions import CRAZYFLIE, LogOptions

STAMPS = {1: ("<u4", 1.0), 2: ("<u8", 1e3)}  # by version: the type, and its counts per millisecond
POSE_GROUPS = ("locSrv", "stateEstimate")  # mocap as the Crazyflie received it, or else its own estimate

logger = logging.getLogger(__name__)


def read(path: Path, options: LogOptions) -> Batch:
    data = path.read_bytes()
    if data[0] != 0xBC:
        raise DinsioError(f"{path} is a uSD log from firmware before 2021.03: update the firmware and record again")
    header = io.BytesIO(data)
    _, version, count = struct.unpack("<BHH", header.read(5))
    stamp_type, per_ms = STAMPS[version]
    layouts = dict(_event_layout(header, stamp_type) for _ in range(count))
    is_whole = zlib.crc32(memoryview(data)[:-4]) == int.from_bytes(data[-4:], "little")
    if not is_whole:
        logger.warning("%s has no valid checksum, as after a power cut: reading its whole records", path)
    offsets = _record_offsets(data, header.tell(), len(data) - 4 * is_whole, layouts)

    def rows(group: str, names: list[str]) -> Array | None:
        """Milliseconds and these variables, from the most frequent event that has them all."""
        fields = [f"{group}.{name}" for name in names]
        events = [event for event, layout in layouts.items() if offsets[event] and {*fields} <= {*(layout.names or ())}]
        if not events:
            return None
        event = max(events, key=lambda event: len(offsets[event]))
        size = layouts[event].itemsize
        every_offset = np.ndarray((len(data) - size + 1,), layouts[event], data, strides=(1,))
        picks = np.asarray(offsets[event])
        return np.column_stack([every_offset["stamp"][picks] / per_ms, *(every_offset[name][picks] for name in fields)])

    raw, accel, gyro = np.empty((0, 7)), rows("acc", [*"xyz"]), rows("gyro", [*"xyz"])
    if accel is not None and gyro is not None:
        raw = np.column_stack([gyro[:, 0], _at(gyro[:, 0], accel), gyro[:, 1:]])
    imu = options.conventions(CRAZYFLIE).to_si(raw)
    for group in POSE_GROUPS:
        if (position := rows(group, [*"xyz"])) is not None and (fixed := position[:, 1:3].any(axis=1)).any():
            parts = rows(group, ["qx", "qy", "qz", "qw"]), rows(group, ["vx", "vy", "vz"])
            quaternion, velocity = (
                _at(position[:, 0], part)[fixed] if part is not None and part[:, 1:].any() else None for part in parts
            )
            return Batch(imu, Trajectory(position[fixed, 0] / 1e3, position[fixed, 1:], quaternion, velocity))
    return Batch(imu)


def _event_layout(header: io.BytesIO, stamp_type: str) -> tuple[int, np.dtype]:
    def text() -> str:
        return b"".join(iter(lambda: header.read(1).strip(b"\0"), b"")).decode("ascii")

    (event,), _ = struct.unpack("<H", header.read(2)), text()
    (count,) = struct.unpack("<H", header.read(2))
    fields = {"event": "<u2", "stamp": stamp_type}
    for number in range(count):
        [(name, letter)] = re.findall(r"^(.*)\(([BbHhIife])\)$", text())
        fields[f"{name} {number}" if name in fields else name] = "<" + letter
    return event, np.dtype(list(fields.items()))


def _record_offsets(data: bytes, offset: int, end: int, layouts: dict[int, np.dtype]) -> dict[int, "array[int]"]:
    """Records have no length of their own, so an unknown event ends the log."""
    offsets = {event: array("q") for event in layouts}
    sizes = {event: layout.itemsize for event, layout in layouts.items()}
    while offset + 2 < end:
        event = data[offset] | data[offset + 1] << 8
        if (following := offset + sizes.get(event, end)) > end:
            break
        offsets[event].append(offset)
        offset = following
    return offsets


def _at(t: Array, rows: Array) -> Array:
    """The values of another event at these times: its latest, as the firmware would have logged them."""
    if np.array_equal(t, rows[:, 0]):
        return rows[:, 1:]
    return rows[np.maximum(np.searchsorted(rows[:, 0], t, side="right") - 1, 0), 1:]
