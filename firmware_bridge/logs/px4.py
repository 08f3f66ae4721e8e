"""PX4 ULog files."""

from pathlib import Path

import numpy as np

from ...onboard import Batch
from ...onboard.errors import needs_extra
from ...onboard.units import Array
from .conventions import Conventions, LogOptions
from .ned import from_ned

IMU_FIELDS = [f"{sensor}[{axis}]" for sensor in ("accelerometer_m_s2", "gyro_rad") for axis in range(3)]
POSE_TOPICS = [("vehicle_local_position" + kind, "vehicle_attitude" + kind) for kind in ("_groundtruth", "")]


def read(path: Path, options: LogOptions) -> Batch:
    with needs_extra("logs", "Reading a PX4 log"):
        from pyulog import ULog

    with path.open("rb") as file:
        log = ULog(file, ["sensor_combined", *(topic for pair in POSE_TOPICS for topic in pair)])
    topics = {dataset.name: dataset.data for dataset in log.data_list if dataset.multi_id == 0}

    def rows(topic: str, fields: list[str]) -> Array:
        if not (data := topics.get(topic)):
            return np.empty((0, 1 + len(fields)))
        return np.column_stack(
            [data.get("timestamp_sample", data["timestamp"]) / 1e6, *(data[name] for name in fields)]
        )

    imu = options.conventions(Conventions(axes="frd")).to_si(rows("sensor_combined", IMU_FIELDS))
    for position, attitude in POSE_TOPICS:
        motion = rows(position, ["x", "y", "z", "vx", "vy", "vz", "xy_valid", "z_valid"])
        valid = motion[:, 7:].all(axis=1) | position.endswith("groundtruth")
        if reference := from_ned(motion[valid, :7], rows(attitude, ["q[1]", "q[2]", "q[3]", "q[0]"])):
            return Batch(imu, reference)
    return Batch(imu)
