"""External fixes on their way to the estimator. Each waits for the first sample at or after its stamp."""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from .fix import FIX_COLUMNS, MAX_FIX_AGE_S, Fix
from .run_folder import AIDING_COLUMNS
from .source import Batch
from .trajectory import Trajectory
from .units import Array

if TYPE_CHECKING:
    from .odometry import Odometry


class Aiding:
    """Fixes that `add` is given, that a run folder `stored`, or that `reference_hz` takes from the source's reference.

    Those stamped more than `until_s` after the first sample are left out.
    """

    def __init__(self, reference_hz: float = 0.0, until_s: float = math.inf, stored: Array | None = None) -> None:
        self._reference_hz, self._until_s = reference_hz, until_s
        self._stored = np.empty((0, len(AIDING_COLUMNS))) if stored is None else stored
        self._added: deque[Array] = deque(maxlen=1000)
        self._waiting = np.empty((0, len(FIX_COLUMNS)))
        self._start_s = self._last_slot = math.nan

    def add(self, fix: Fix) -> None:
        """Call it from any thread."""
        self._added.append(fix.row())

    def step_many(self, odometry: Odometry, batch: Batch, samples_before: int, live: bool) -> tuple[Array, Array]:
        """The batch's estimates, and the fixes that the estimator took as rows of AIDING_COLUMNS."""
        if batch.reference is not None and self._reference_hz:
            self._wait(self._from_reference(batch.reference))
        if self._added:
            self._wait([self._added.popleft() for _ in range(len(self._added))])
        estimates, taken, start = [], [], 0
        for row in self._due(batch.imu[:, 0], samples_before, live):
            stop = int(row[0]) - samples_before
            estimates.append(odometry.step_many(batch.imu[start:stop]))
            if odometry.aid(Fix.from_row(row[1:])):
                taken.append(row)
            start = stop
        return np.concatenate([*estimates, odometry.step_many(batch.imu[start:])]), np.array(taken)

    def _wait(self, rows: list[Array]) -> None:
        if rows:
            self._waiting = np.concatenate([self._waiting, rows])

    def _from_reference(self, reference: Trajectory) -> list[Array]:
        known = np.flatnonzero(np.isfinite(reference.t) & np.isfinite(reference.position).all(axis=1))
        slots = np.floor(reference.t[known] * self._reference_hz)
        firsts = known[np.diff(slots, prepend=self._last_slot) != 0]
        self._last_slot = slots[-1] if len(slots) else self._last_slot
        return [Fix(t, xyz).row() for t, xyz in zip(reference.t[firsts], reference.position[firsts], strict=True)]

    def _due(self, t: Array, samples_before: int, live: bool) -> Array:
        """Rows of AIDING_COLUMNS in order. Sorting the stamps keeps one wild stamp from calling up every fix."""
        first, last = self._stored[:, 0].searchsorted([samples_before, samples_before + len(t)], "right")
        due, order = self._stored[first:last], np.argsort(t, kind="stable")[: np.count_nonzero(~np.isnan(t))]
        if len(order) and math.isnan(self._start_s):
            self._start_s = t[order.min()]
        if len(order) and len(self._waiting):
            fix_t, middle_t = self._waiting[:, 0], t[order[len(order) // 2]]
            sample = order[t[order].searchsorted(fix_t).clip(max=len(order) - 1)]
            is_due = (fix_t <= t[sample]) & (t[sample] < fix_t + MAX_FIX_AGE_S)
            due = np.concatenate([due, np.column_stack([samples_before + sample[is_due] + 1, self._waiting[is_due]])])
            horizon_t = middle_t + MAX_FIX_AGE_S if live else math.inf  # a file's reference may run far ahead
            self._waiting = self._waiting[~is_due & (middle_t < fix_t) & (fix_t < horizon_t)]
        due = due[due[:, 1] <= self._start_s + self._until_s]
        return due[np.argsort(due[:, 0], kind="stable")].astype(np.float64)
