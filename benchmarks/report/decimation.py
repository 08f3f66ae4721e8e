"""Thin long series for plotting, without hiding a spike, a gap or a brief fault."""

import numpy as np
from numpy.typing import NDArray

from ...onboard.units import Array
from ..pairing import gaps

BUCKETS = 2000  # more than a screen has pixels


def thin(t: Array, values: Array) -> tuple[Array, Array]:
    """Keep each bucket's extremes in every column of `values`. A row of NaN breaks the line at each gap."""
    if len(t) < 2:
        return t, values
    breaks = gaps(t)
    breaks = np.sort(breaks[np.argsort(t[breaks] - t[breaks + 1])[:BUCKETS]])  # the longest
    keep = np.arange(len(t))
    if len(t) > 4 * BUCKETS:
        buckets = _buckets(values)
        starts = buckets.shape[1] * np.arange(len(buckets))[:, None]
        extremes = np.concatenate([starts + buckets.argmin(axis=1), starts + buckets.argmax(axis=1)], axis=None)
        keep = np.unique(np.r_[0, extremes, breaks, breaks + 1, len(t) - 1])
    after = np.searchsorted(keep, breaks) + 1
    return np.insert(t[keep], after, np.nan), np.insert(values[keep], after, np.nan, axis=0)


def envelope(t: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """A closed outline around the band from `low` to `high`, with NaN between the stretches that gaps part."""
    t, edges = thin(t, np.column_stack([low, high]))
    outline = []
    for stretch in np.split(np.column_stack([t, edges]), np.flatnonzero(np.isnan(t))):
        stretch = stretch[~np.isnan(stretch[:, 0])]
        outline += [stretch[:, [0, 1]], stretch[::-1, [0, 2]], np.full((1, 2), np.nan)]
    t, edge = np.concatenate(outline).T
    return t, edge


def spans(t: Array, holds: NDArray[np.bool_]) -> tuple[Array, Array]:
    """When each stretch begins and ends. Those less than a bucket apart are joined, and none is dropped."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    begins, ends = t[edges[::2]], t[edges[1::2].clip(max=len(t) - 1)]
    joined = np.flatnonzero(begins[1:] - ends[:-1] < (t[-1] - t[0]) / BUCKETS)
    return np.delete(begins, joined + 1), np.delete(ends, joined)


def _buckets(values: Array) -> Array:
    """(bucket, row, column). The last row fills the last bucket, and argmin takes the first of equals."""
    size = -(-len(values) // BUCKETS)
    return np.pad(values, ((0, -len(values) % size), (0, 0)), mode="edge").reshape(-1, size, values.shape[1])
