"""A device's stamps become one time line that only moves forward."""

import math
from typing import NamedTuple

CONFIRMATIONS = 3  # stamps in a row that must agree before a leap is believed
LONGEST_STEP_BACK_S = 0.25  # more than this is a reboot; less is a repeat, or the wake of a corrupt stamp
LONGEST_DELAY_S = 1.5  # a Crazyflie queues a second of packets


class Sample(NamedTuple):
    t: float
    values: tuple[float, ...]  # accelerometer and gyro, as the device sent them
    received_s: float


class DeviceClock:
    """Unwraps a counter, drops corrupt stamps, and bridges a reboot with the time that passed on the host."""

    def __init__(self, period_s: float, wrap_s: float) -> None:
        self.period_s = period_s
        self.wrap_s = wrap_s
        self._offset_s = 0.0
        self._last: Sample | None = None
        self._doubted: list[Sample] = []

    def place(self, sample: Sample) -> list[Sample]:
        """Take a sample with its raw stamp, and return those that are now known to be on the time line."""
        last = self._last
        if last is not None:
            placed = sample._replace(t=self._unwrap(sample.t + self._offset_s, last.t))
            if self._follows(placed, last):
                self._last = placed
                self._doubted.clear()
                return [placed]
            if -LONGEST_STEP_BACK_S < placed.t - last.t <= 0:
                return []
        return self._doubt(sample)

    def locate(self, stamp_s: float) -> float | None:
        """The time of another message from the device. If its stamp is on some other clock, the latest time."""
        last = self._last
        if last is None or self._doubted:
            return None
        t = self._unwrap(stamp_s + self._offset_s, last.t)
        return t if abs(t - last.t) < LONGEST_STEP_BACK_S else last.t

    def _doubt(self, sample: Sample) -> list[Sample]:
        run = self._doubted
        if run:
            unwrapped = sample._replace(t=self._unwrap(sample.t, run[-1].t))
            if unwrapped.t == run[-1].t:
                return []
            if self._follows(unwrapped, run[-1]):
                sample = unwrapped
            else:
                run.clear()
        run.append(sample)
        if len(run) < CONFIRMATIONS:
            return []
        self._offset_s = self._start_of(run[0]) - run[0].t
        confirmed = [each._replace(t=each.t + self._offset_s) for each in run]
        self._last, self._doubted = confirmed[-1], []
        return confirmed

    def _start_of(self, first: Sample) -> float:
        """Where a confirmed run of stamps begins."""
        last = self._last
        if last is None:
            return first.t
        t, waited_s = self._unwrap(first.t + self._offset_s, last.t), first.received_s - last.received_s
        if 0 < t - last.t <= waited_s + LONGEST_DELAY_S:
            return t  # the same clock, after lost samples
        return last.t + max(round(waited_s, 3), self.period_s)

    def _follows(self, sample: Sample, previous: Sample) -> bool:
        return 0 < sample.t - previous.t <= sample.received_s - previous.received_s + 2.5 * self.period_s

    def _unwrap(self, t: float, near_s: float) -> float:
        return t + round((near_s - t) / self.wrap_s) * self.wrap_s


class LossCounter:
    """Counts the samples that are missing between stamps. A late stamp followed by an early one is only jitter."""

    def __init__(self) -> None:
        self._t: float | None = None
        self._lateness = 0.0  # in periods

    def missing_before(self, t: float, period_s: float) -> int:
        previous, self._t = self._t, t
        if previous is None:
            return 0
        # Old lateness fades, so that a device a few percent slower than its nominal rate loses nothing.
        lateness = max(0.9 * self._lateness + (t - previous) / period_s - 1, -0.7)
        missing = max(math.floor(lateness + 0.2), 0)
        self._lateness = lateness - missing
        return missing
