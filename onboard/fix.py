"""An external measurement that the estimator may use. Unlike truth, it is given on purpose."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .errors import DinsioError
from .units import Array

FIX_COLUMNS = ("t", "px", "py", "pz", "vx", "vy", "vz", "position_std_m", "velocity_std_mps")
MAX_FIX_AGE_S = 0.5
STD_RANGE = (1e-4, 1e4)  # beyond it, rounding would wreck the covariance


@dataclass(frozen=True)
class Fix:
    """A position, a velocity or both, in any world frame with z up, stamped on the IMU's clock."""

    t: float
    position: ArrayLike | None = None
    velocity: ArrayLike | None = None
    position_std_m: float = 0.02
    velocity_std_mps: float = 0.05

    @classmethod
    def from_row(cls, row: Array) -> Fix:
        return cls(row[0], row[1:4], row[4:7], row[7], row[8])

    def row(self) -> Array:
        """FIX_COLUMNS. A part that is missing or not finite, as when mocap loses the body, is NaN."""
        if not (0 < self.position_std_m < math.inf and 0 < self.velocity_std_mps < math.inf):
            raise DinsioError("a fix's standard deviations must be positive")
        stds = (min(max(std, STD_RANGE[0]), STD_RANGE[1]) for std in (self.position_std_m, self.velocity_std_mps))
        row = np.array([self.t, *[np.nan] * 6, *stds])
        for start, part in ((1, self.position), (4, self.velocity)):
            if part is not None and np.shape(part) != (3,):
                raise DinsioError("a fix's position and velocity each have three values")
            if part is not None and (np.abs(part) < 1e9).all():
                row[start : start + 3] = part
        return row
