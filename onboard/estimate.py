"""What the estimator returns for each sample."""

from __future__ import annotations

from enum import IntFlag

import numpy as np

from .trajectory import TRAJECTORY_COLUMNS
from .units import Array

ESTIMATE_COLUMNS = (*TRAJECTORY_COLUMNS, "std_px", "std_py", "std_pz", "std_vx", "std_vy", "std_vz", "status")


class Status(IntFlag):
    """One phase, then what else holds. The values are stored in estimate.csv, so they never change."""

    REST = 1
    TAKEOFF = 2
    FLIGHT = 4
    LANDING = 8
    TRIMMED = 16  # the in-flight accelerometer offset is known
    AIDED = 32  # an external fix arrived within the last second
    INVALID = 64  # this sample, or the one before, held NaN or an impossible value and was skipped
    BAD_STAMP = 128  # likewise, for a stamp that repeated, ran backward or leapt
    SATURATED = 256
    GAP = 512  # samples are missing before this one
    DEAD_IMU = 1024  # the readings are frozen or extrapolated, so the position is held
    STALE = 2048  # set by the loop: a live source has gone silent
    WRONG_GRAVITY = 4096  # upside down, or the units or mounting do not fit the model; the position is held

    @property
    def phase(self) -> Status:
        return self & (Status.REST | Status.TAKEOFF | Status.FLIGHT | Status.LANDING)

    def __str__(self) -> str:
        return " ".join(name.lower() for name, flag in Status.__members__.items() if flag in self)


class Estimate:
    """A named view of one row of ESTIMATE_COLUMNS. Later steps do not change it."""

    __slots__ = ("row",)

    def __init__(self, row: Array) -> None:
        self.row = row

    @property
    def t(self) -> float:
        """Device time in seconds."""
        return float(self.row[0])

    @property
    def position(self) -> Array:
        """Metres from the start, in the world frame."""
        return self.row[1:4]

    @property
    def quaternion(self) -> Array:
        """x, y, z, w, from body to world."""
        return self.row[4:8]

    @property
    def velocity(self) -> Array:
        """m/s in the world frame."""
        return self.row[8:11]

    @property
    def body_velocity(self) -> Array:
        """m/s forward, left and up."""
        return self.velocity @ self.rotation

    @property
    def rotation(self) -> Array:
        """The 3 x 3 matrix from body to world."""
        x, y, z, w = self.quaternion.tolist()
        return np.array(
            [
                [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
                [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
                [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
            ]
        )

    @property
    def position_std(self) -> Array:
        """One standard deviation in metres, along each world axis."""
        return self.row[11:14]

    @property
    def velocity_std(self) -> Array:
        """One standard deviation in m/s, along each world axis."""
        return self.row[14:17]

    @property
    def status(self) -> Status:
        return Status(int(self.row[17]))

    def __repr__(self) -> str:
        return f"Estimate(t={self.t:.3f}, position={self.position}, velocity={self.velocity}, status='{self.status}')"
