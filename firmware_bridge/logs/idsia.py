"""The raw Parquet flights of the IDSIA nano-drone benchmark."""

from pathlib import Path

import numpy as np

from ...onboard import Batch, DinsioError, Trajectory
from ...onboard.errors import needs_extra
from .conventions import LogOptions

COLUMNS = "t ax ay az wx wy wz x_mocap y_mocap z_mocap qx qy qz qw vx vy vz".split()  # noqa: SIM905


def read(path: Path, options: LogOptions) -> Batch:
    with needs_extra("logs", "Reading Parquet"):
        from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        if missing := [name for name in COLUMNS if name not in file.schema_arrow.names]:
            raise DinsioError(f"{path} is not an IDSIA flight: it lacks {', '.join(missing)}. Save it as CSV")
        rows, start = np.empty((file.metadata.num_rows, len(COLUMNS))), 0
        for batch in file.iter_batches(columns=COLUMNS):
            # By way of lists, because to_numpy imports pandas, which takes longer than a flight does to read.
            rows[start : start + len(batch)] = np.array([batch[name].to_pylist() for name in COLUMNS], dtype=float).T
            start += len(batch)
    quaternion = rows[:, 10:14]
    # The file has specific force in the world frame: turn it back by the attitude that turned it there.
    unit = quaternion / np.linalg.norm(quaternion, axis=1, keepdims=True)
    twist = 2 * np.cross(rows[:, 1:4], unit[:, :3])
    rows[:, 1:4] += unit[:, 3:] * twist + np.cross(twist, unit[:, :3])
    imu = options.conventions().to_si(rows)
    return Batch(imu, Trajectory(imu[:, 0], rows[:, 7:10], quaternion, rows[:, 14:17]))
