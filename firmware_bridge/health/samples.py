"""Which IMU samples are real measurements."""

import numpy as np

from ...onboard.units import Array
from ..logs.guard import is_reading
from .series import Mask, Spans, durations_s, in_order, mask_of, period_s, spans

ACCEL, GYRO = slice(1, 4), slice(4, 7)
MAX_ACCEL_MPS2 = 1000.0  # beyond any flight controller's sensor
MAX_GYRO_RADPS = 100.0
DROPOUT_S = 0.2  # lost packets, filled in or not, do little harm up to this long


def ordered(imu: Array) -> Mask:
    """Which rows are finite readings, later than those before them."""
    return in_order(np.where(is_reading(imu), imu[:, 0], np.nan))


def possible(imu: Array) -> Mask:
    limits = np.repeat([MAX_ACCEL_MPS2, MAX_GYRO_RADPS], 3)
    return np.logical_and.reduce([np.abs(axis) <= limit for axis, limit in zip(imu.T[1:], limits, strict=True)])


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
    """Which samples to learn from: possible, in order, and not part of a long filled-in stretch.

    The samples on either side of a gap are left out too, so that no stretch of the mask bridges one.
    """
    keep = ordered(imu)
    rows = rows_of(imu, keep)
    keep[keep.copy()] = alive(rows, filled_in(rows))
    return keep


def alive(rows: Array, lines: Spans) -> Mask:
    """`usable`, for ordered rows whose filled-in stretches are known."""
    t = rows[:, 0]
    dead = (durations_s(t, lines) > DROPOUT_S) | (lines[:, 1] == len(t))
    return possible(rows) & ~mask_of(np.concatenate([lines[dead], gaps(t)]), len(t))
