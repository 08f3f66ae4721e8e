"""A log's samples, sorted once into what every finding needs."""

import numpy as np

from ...onboard.units import Array
from ..logs.guard import is_reading
from .phases import find_flights, stillness
from .samples import alive, filled_in, rows_of
from .series import Spans, in_order, mask_of


class Recording:
    def __init__(self, imu: Array) -> None:
        self.imu = imu
        self.is_reading = is_reading(imu)
        self.readings = int(self.is_reading.sum())
        self.is_ordered = in_order(np.where(self.is_reading, imu[:, 0], np.nan))
        self.ordered = rows_of(imu, self.is_ordered)
        self.start_s = float(self.ordered[0, 0]) if len(self.ordered) else 0.0
        self.lines = filled_in(self.ordered)  # among the ordered rows

        self.usable = rows_of(self.ordered, alive(self.ordered, self.lines))
        self.still = stillness(self.usable)  # this and the rest among the usable rows
        self.flights = find_flights(self.usable, self.still)
        self.flying = mask_of(self.flights, len(self.usable))

    def times_s(self, t: Array, stretches: Spans) -> Array:
        """The start and end of each stretch of `t`, counted from the first sample."""
        return t[stretches - [0, 1]] - self.start_s

    def flown_s(self, times_s: Array) -> Array:
        """How much of each row of start and end lies within flights."""
        edges = self.times_s(self.usable[:, 0], self.flights)
        if not len(edges):
            return np.zeros(len(times_s))
        so_far = np.cumsum(np.column_stack([np.zeros(len(edges)), edges[:, 1] - edges[:, 0]]))
        return np.diff(np.interp(times_s, edges.ravel(), so_far))[:, 0]
