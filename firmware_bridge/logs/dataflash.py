"""ArduPilot's DataFlash logs (.bin)."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from ...onboard import Batch
from ...onboard.errors import needs_extra
from ...onboard.units import Array
from .conventions import Conventions, LogOptions
from .ned import from_euler, from_ned, has_position

FILTERS = ("XKF", "NKF", "EKF")  # EKF3, EKF2 and EKF1: message 1 has the state, and message 4 its status
HEADER_BYTES = 3


def read(path: Path, options: LogOptions) -> Batch:
    with needs_extra("logs", "Reading an ArduPilot log"):
        from pymavlink.DFReader import DFReader_binary

    with DFReader_binary(str(path), zero_time_base=True) as log:
        raw = _rows(log, "IMU", ["AccX", "AccY", "AccZ", "GyrX", "GyrY", "GyrZ"])
        imu = options.conventions(Conventions(axes="frd")).to_si(raw)
        for name in FILTERS:
            state = _rows(log, name + "1", ["PN", "PE", "PD", "VN", "VE", "VD", "Roll", "Pitch", "Yaw"])
            state = state[has_position(state[:, 0], _rows(log, name + "4", ["SS"]))]
            attitudes = from_euler(np.column_stack([state[:, 0], np.radians(state[:, 7:])]))
            if reference := from_ned(state[:, :7], attitudes):
                return Batch(imu, reference)
    return Batch(imu)


def _rows(log: Any, name: str, fields: list[str]) -> Array:
    """Seconds and the given fields of the first instance of a message, decoded in bulk from pymavlink's index."""
    layout = log.formats.get(log.name_to_id.get(name))
    if layout is None or not set(fields) <= set(layout.columns):
        return np.empty((0, 1 + len(fields)))
    time, per_second = ("TimeUS", 1e6) if "TimeUS" in layout.columns else ("TimeMS", 1e3)
    instance = [column for column in ("I", "C") if column in layout.columns][:1]  # an IMU's, or a filter core's
    columns = [layout.columns.index(field) for field in (time, *fields, *instance)]
    unpack, last = struct.Struct(layout.msg_struct).unpack_from, log.data_len - layout.len
    records = (unpack(log.data_map, offset + HEADER_BYTES) for offset in log.offsets[layout.type] if offset <= last)
    rows = np.fromiter((record[column] for record in records for column in columns), float).reshape(-1, len(columns))
    rows *= [layout.msg_mults[column] or 1 for column in columns]
    rows[:, 0] /= per_second
    return rows[rows[:, -1] == 0, :-1] if instance else rows
