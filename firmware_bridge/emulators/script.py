"""The flight that an emulator plays, readable at any instant."""

from __future__ import annotations

import numpy as np

from ...onboard import DinsioError, Trajectory
from ...onboard.units import Array


class Script:
    """Time runs from zero and starts again after `duration_s`. Between rows, values are interpolated."""

    def __init__(self, imu: Array, reference: Trajectory | None = None, vehicle: str | None = None) -> None:
        imu = _usable(imu)
        if len(imu) < 2:
            raise DinsioError("an emulator needs a flight with at least two valid IMU samples")
        self.vehicle = vehicle
        self.duration_s = float(imu[-1, 0] - imu[0, 0])
        self._imu = _Track(imu, imu[0, 0])
        poses = np.empty((0, 11)) if reference is None else _complete(reference)
        self._poses = _Track(poses, imu[0, 0]) if len(poses) > 1 else None

    @classmethod
    def simulated(cls, rate_hz: float = 200.0) -> Script:
        from ..simulator import simulate

        flight = simulate(rate_hz=rate_hz)
        return cls(flight.imu, flight.truth, "crazyflie")

    @property
    def has_poses(self) -> bool:
        return self._poses is not None

    def imu(self, t: float) -> list[float]:
        """Accelerometer and gyro."""
        return self._imu.at(t % self.duration_s)

    def pose(self, t: float) -> list[float]:
        """Position, quaternion and velocity."""
        assert self._poses is not None
        return self._poses.at(t % self.duration_s)


class _Track:
    def __init__(self, rows: Array, start_s: float) -> None:
        self._t, self._values = rows[:, 0] - start_s, rows[:, 1:]

    def at(self, t: float) -> list[float]:
        after = min(max(int(self._t.searchsorted(t)), 1), len(self._t) - 1)
        share = min(max((t - self._t[after - 1]) / (self._t[after] - self._t[after - 1]), 0.0), 1.0)
        return ((1 - share) * self._values[after - 1] + share * self._values[after]).tolist()


def _usable(rows: Array) -> Array:
    """The finite rows whose stamps move forward."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    return rows[np.diff(np.maximum.accumulate(rows[:, 0]), prepend=-np.inf) > 0]


def _complete(reference: Trajectory) -> Array:
    """A vehicle reports attitude and velocity too, so a reference without attitude is not played."""
    rows = reference.rows()
    if reference.velocity is None:
        rows[:, 8:] = 0.0
    rows = _usable(rows)
    if reference.velocity is None and len(rows) > 1:
        rows[:, 8:] = np.gradient(rows[:, 1:4], rows[:, 0], axis=0)
    # q and -q are one attitude, but the line between them passes through zero.
    flips = np.where((rows[1:, 4:8] * rows[:-1, 4:8]).sum(axis=1) < 0, -1, 1)
    rows[1:, 4:8] *= np.cumprod(flips)[:, None]
    return rows
