"""Stamps, masks and moving averages of a recorded signal."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from ...onboard.units import Array
from ..logs.guard import MAX_VALUE

Mask = NDArray[np.bool_]
Spans = NDArray[np.intp]  # (n, 2) start and stop indices, as in a slice


def spans(mask: Mask) -> Spans:
    """The stretches in which the mask holds."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def mask_of(stretches: Spans, length: int) -> Mask:
    """The inverse of `spans`."""
    mask = np.zeros(length, dtype=bool)
    for start, stop in stretches.tolist():
        mask[start:stop] = True
    return mask


def durations_s(t: Array, stretches: Spans) -> Array:
    return t[stretches[:, 1] - 1] - t[stretches[:, 0]]


def in_order(t: Array) -> Mask:
    """Which stamps are later than all before them. A lone stamp from the future spoils only itself."""
    keep = np.abs(t) < MAX_VALUE
    t = np.where(keep, t, np.nan)
    keep[1:-1] &= ~((t[1:-1] > t[2:]) & (t[2:] > t[:-2]) & (t[1:-1] - t[:-2] > 1.0))
    keep[1:] &= t[1:] > np.maximum.accumulate(np.where(keep, t, -np.inf))[:-1]
    return keep


def period_s(t: Array) -> float:
    """The usual step between stamps that are in order."""
    every = len(t) // 10_000 + 1
    return float(np.median(t[1::every] - t[:-1:every])) if len(t) > 1 else 1.0


def smoothed(values: Array, window_s: float, step_s: float) -> Array:
    """A centred moving average along the first axis."""
    return uniform_filter1d(values, 2 * int(min(window_s / step_s / 2, len(values))) + 1, axis=0)


def interpolated(at: Array, t: Array, values: Array) -> Array:
    """Rows of `values` at other times, by straight lines between their neighbours."""
    after = np.clip(np.searchsorted(t, at), 1, len(t) - 1)
    share = (at - t[after - 1]) / (t[after] - t[after - 1])
    return values[after - 1] + share[:, None] * (values[after] - values[after - 1])
