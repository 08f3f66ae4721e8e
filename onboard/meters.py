"""What the loop measures about itself, in constant memory."""

import math
from collections import Counter

import numpy as np

from .units import Array

LONGEST_STEP_S = 30.0  # a longer step between stamps, either way, is a bad stamp or a reboot, not elapsed time


class ElapsedTime:
    """Device time elapsed since the first sample, unmoved by wild stamps."""

    def __init__(self) -> None:
        self.elapsed_s = 0.0
        self.last_t = math.nan

    def advance(self, t: Array, limit_s: float) -> int:
        """Count the samples that come before `limit_s`, and move on past them."""
        last_t, elapsed_s, count = self.last_t, self.elapsed_s, 0
        for stamp in t.tolist():  # at one sample a batch, a plain loop is ten times faster than numpy
            step_s = stamp - last_t
            if -LONGEST_STEP_S < step_s < LONGEST_STEP_S:
                if elapsed_s + step_s >= limit_s - 1e-6:
                    break
                elapsed_s += step_s
                last_t = stamp
            elif math.isfinite(stamp):
                last_t = stamp
            count += 1
        self.last_t, self.elapsed_s = last_t, elapsed_s
        return count


class LatencyHistogram:
    """Percentiles are the upper edges of logarithmic bins, so they err upward, by under 2.5%."""

    BINS_PER_DECADE = 100

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._max_ms = 0.0

    def add(self, latency_s: float, samples: int = 1) -> None:
        latency_ms = max(latency_s * 1e3, 1e-3)
        self._counts[math.ceil(math.log10(min(latency_ms, 1e3)) * self.BINS_PER_DECADE)] += samples
        self._max_ms = max(self._max_ms, latency_ms)

    def bins(self) -> list[tuple[float, int]]:
        """The upper edge in ms and the count of each bin that is not empty. The bin at 1 s holds all beyond it."""
        return [(round(10 ** (key / self.BINS_PER_DECADE), 6), count) for key, count in sorted(self._counts.items())]

    def percentiles_ms(self) -> dict[str, float] | None:
        if not self._counts:
            return None
        edges_ms, counts = zip(*self.bins(), strict=True)
        p50, p99 = np.searchsorted(np.cumsum(counts), [0.5 * sum(counts), 0.99 * sum(counts)])
        max_ms = round(self._max_ms, 6)
        return {"p50": min(edges_ms[p50], max_ms), "p99": min(edges_ms[p99], max_ms), "max": max_ms}


class LinkMeter:
    """Rate, losses and latency of a live source, for each second and for the whole run."""

    def __init__(self, now_s: float) -> None:
        self.whole_run = LatencyHistogram()
        self.rate_hz: float | None = None
        self.latency_ms: dict[str, float] | None = None
        self._begin_second(now_s)

    def add(self, samples: int, lost: int, received_s: float | None, now_s: float) -> None:
        self._lost += lost
        if samples and received_s is not None:
            self._samples += samples
            self._second.add(now_s - received_s, samples)
            self.whole_run.add(now_s - received_s, samples)

    def finish_second(self, t: float, now_s: float) -> Array | None:
        """Once a second in which samples came, a row of LATENCY_COLUMNS."""
        if now_s - self._began_s < 1:
            return None
        self.rate_hz, self.latency_ms = self._samples / (now_s - self._began_s), self._second.percentiles_ms()
        row = np.array([t, *self.latency_ms.values(), round(self.rate_hz, 1), self._lost]) if self.latency_ms else None
        self._begin_second(now_s)
        return row

    def _begin_second(self, now_s: float) -> None:
        self._began_s, self._second, self._samples, self._lost = now_s, LatencyHistogram(), 0, 0
