"""Which IMU samples are real measurements."""

import numpy as np

from ...onboard.units import Array
from .series import Mask, Spans, durations_s, in_order, mask_of, period_s, spans

ACCEL, GYRO = slice(1, 4), slice(4, 7)
MAX_ACCEL_MPS2 = 1000.0  # beyond any flight controller's sensor
MAX_GYRO_RADPS = 100.0
DROPOUT_S = 0.2  # lost packets, filled in or not, do little harm up to this long


def valid(imu: Array) -> Mask:
    """Which rows hold possible values. Loggers write zeros before the first packet."""
    keep = np.isfinite(imu[:, 0]) & imu[:, 1:].any(axis=1)
    for column, limit in enumerate([MAX_ACCEL_MPS2] * 3 + [MAX_GYRO_RADPS] * 3, 1):
        keep &= np.abs(imu[:, column]) <= limit
    return keep


def ordered(imu: Array) -> Mask:
    """Which rows are valid and later than those before them."""
    return in_order(np.where(valid(imu), imu[:, 0], np.nan))


def rows_of(imu: Array, keep: Mask) -> Array:
    return imu if keep.all() else imu[keep]  # hours of samples are not copied for nothing


def filled_in(imu: Array) -> Spans:
    """Where either sensor, in ordered rows, lies on a straight line: held, interpolated or extrapolated.

    Noise keeps a living sensor off any line.
    """
    steps = np.diff(imu[:, 0])
    stretch = steps[1:] / steps[:-1]
    straight = np.zeros(len(imu), dtype=bool)
    for sensor in ACCEL, GYRO:
        bend, slope = np.zeros((2, len(stretch)))
        for axis in imu[:, sensor].T:
            change = np.diff(axis)
            np.maximum(bend, np.abs(change[1:] - change[:-1] * stretch), out=bend)
            np.maximum(slope, np.abs(change[1:]), out=slope)
        straight[2:] |= bend <= 3e-4 * slope + 1e-7  # allows for the rounding of stamps and values
    return spans(straight)


def gaps(t: Array) -> Spans:
    """The pairs of ordered samples between which more than a dropout is missing."""
    before = np.flatnonzero(np.diff(t) > max(DROPOUT_S, 3 * period_s(t)))
    return np.column_stack([before, before + 2])


def usable(imu: Array) -> Mask:
    """Which samples to learn from: valid, in order, and not part of a long filled-in stretch.

    The samples on either side of a gap are left out too, so that no stretch of the mask bridges one.
    """
    keep = ordered(imu)
    rows = rows_of(imu, keep)
    lines = filled_in(rows)
    dead = (durations_s(rows[:, 0], lines) > DROPOUT_S) | (lines[:, 1] == len(rows))
    keep[keep.copy()] = ~mask_of(np.concatenate([lines[dead], gaps(rows[:, 0])]), len(rows))
    return keep
