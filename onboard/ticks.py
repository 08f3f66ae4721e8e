"""A whole log at a model's rate, exactly as the estimator resamples it in flight."""

import numpy as np

from .kernel.intake import INTAKE, MAX_BRIDGED_S
from .kernel.step import resample
from .units import IMU_COLUMNS, Array


def ticks_of(imu: Array, rate_hz: float) -> Array:
    """Rows of IMU_COLUMNS: the mean readings over each tick, stamped with its end."""
    intake = np.zeros(1, INTAKE)
    intake["tick_s"] = 1 / rate_hz
    span_s = np.nansum(np.clip(np.diff(imu[:, 0]), 0, MAX_BRIDGED_S))
    ticks = np.empty((int(span_s * rate_hz * 1.01) + 1, len(IMU_COLUMNS)))
    return ticks[: resample(intake, np.require(imu, np.float64, ("C", "W", "A")), ticks)]
