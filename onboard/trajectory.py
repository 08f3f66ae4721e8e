"""Poses over time. Truth travels in this type, which the estimator does not accept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .units import Array

TRAJECTORY_COLUMNS = ("t", "px", "py", "pz", "qx", "qy", "qz", "qw", "vx", "vy", "vz")


@dataclass(frozen=True)
class Trajectory:
    t: Array  # (n,) s
    position: Array  # (n, 3) m, world frame
    quaternion: Array | None = None  # (n, 4) x, y, z, w, body to world
    velocity: Array | None = None  # (n, 3) m/s, world frame

    @classmethod
    def from_rows(cls, rows: Array) -> Trajectory:
        """Split rows that begin with TRAJECTORY_COLUMNS. A part that is NaN throughout is unknown."""
        quaternion, velocity = (None if np.isnan(part).all() else part for part in (rows[:, 4:8], rows[:, 8:11]))
        return cls(rows[:, 0], rows[:, 1:4], quaternion, velocity)

    def rows(self) -> Array:
        """The inverse of `from_rows`."""
        quaternion = np.full((len(self.t), 4), np.nan) if self.quaternion is None else self.quaternion
        velocity = np.full((len(self.t), 3), np.nan) if self.velocity is None else self.velocity
        return np.column_stack([self.t, self.position, quaternion, velocity])
