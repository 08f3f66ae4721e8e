"""The one loop: take samples from any source, step the estimator and write the run folder."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .bundled import MODELS_FOLDER
from .errors import DinsioError
from .estimate import Estimate, Status
from .meters import ElapsedTime, LinkMeter
from .run_folder import Summary
from .run_writer import RunWriter
from .source import Batch, Source

if TYPE_CHECKING:
    from .aiding import Aiding
    from .odometry import Odometry

MAX_ERROR_CHARS = 500  # the summary's room on disk is reserved
STALE_S = 0.07  # a silent source still yields every 25 ms, so silence shows within 100 ms


class Progress(NamedTuple):
    estimate: Estimate | None  # the newest; None before the first, and when only recording
    stale: bool  # a live source has gone silent; the estimate's status says so too
    samples: int
    elapsed_s: float  # of device time
    rate_hz: float  # live: over the last second
    lost: int
    dropped: int
    latency_ms: dict[str, float] | None  # live: p50, p99 and max over the last second


def run(
    source: Source,
    odometry: Odometry | None,
    out: Path | str,
    *,
    aiding: Aiding | None = None,
    duration_s: float | None = None,
    stop: threading.Event | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Summary:
    """Run until the source ends, `duration_s` has passed or `stop` is set, then close the source and the folder.

    Without `odometry` it only records. `on_progress` is called after every batch, so it must be quick. A disk error
    raises in a replay; a live run carries on, and its summary says what was dropped. No samples leave no folder.
    """
    with closing(source.batches):
        loop = _Loop(source, odometry, aiding, Path(out), math.inf if duration_s is None else duration_s)
        error = None
        try:
            for batch in source.batches:
                loop.take(batch)
                if on_progress is not None:
                    on_progress(loop.progress())
                if loop.is_done or (stop is not None and stop.is_set()):
                    break
        except DinsioError as refusal:
            error = _valid_unicode(str(refusal))[:MAX_ERROR_CHARS]
            raise
        finally:
            summary = loop.close(error)
    if summary.disk_error and not source.live:
        raise DinsioError(f"cannot write to {out}: {summary.disk_error}")
    return summary


class _Loop:
    def __init__(
        self, source: Source, odometry: Odometry | None, aiding: Aiding | None, out: Path, duration_s: float
    ) -> None:
        self.is_done = False
        self._odometry, self._aiding, self._duration_s = odometry, aiding, duration_s
        model = odometry and odometry.model.path
        self._summary = Summary(
            started=datetime.now().astimezone().isoformat(timespec="seconds"),
            source=_valid_unicode(source.name),
            vehicle=source.vehicle,
            simulated=source.simulated,
            live=source.live,
            model=model and _valid_unicode(model.stem if model.parent == MODELS_FOLDER else str(model)),
            settings=odometry.settings if odometry else {},
        )
        self._writer = RunWriter(out, self._summary, model)
        self._began_s = self._fresh_s = time.perf_counter()
        self._clock, self._link = ElapsedTime(), LinkMeter(self._began_s)
        self._samples = self._lost = self._fixes = 0
        self._statuses: Counter[float] = Counter()
        self._estimate: Estimate | None = None

    def take(self, batch: Batch) -> None:
        if (count := self._clock.advance(batch.imu[:, 0], self._duration_s)) < len(batch.imu):
            batch, self.is_done = replace(batch, imu=batch.imu[:count]), True
        estimates = fixes = None
        if self._odometry and self._aiding:
            estimates, fixes = self._aiding.step_many(self._odometry, batch, self._samples, self._summary.live)
            self._fixes += len(fixes)
        elif self._odometry:
            estimates = self._odometry.step_many(batch.imu)
        now_s = time.perf_counter()

        self._samples += count
        self._lost += batch.lost
        if estimates is not None and len(estimates):
            self._estimate, self._fresh_s = Estimate(estimates[-1]), now_s
            self._statuses.update(estimates[:, -1].tolist())
        elif count and self._odometry is None:
            self._fresh_s = now_s
        latency = None
        if self._summary.live:
            self._link.add(count, batch.lost, batch.received_s, now_s)
            latency = self._link.finish_second(self._clock.last_t, now_s)
            self.is_done |= now_s - self._began_s >= self._duration_s  # a silent device's clock stands still
        self._writer.add(batch, estimates, fixes, latency)
        self.is_done |= self._writer.failed

    def progress(self) -> Progress:
        estimate, link = self._estimate, self._link
        stale = self._summary.live and time.perf_counter() - self._fresh_s > STALE_S
        if stale and estimate is not None:
            estimate = Estimate(estimate.row.copy())
            estimate.row[-1] = estimate.status | Status.STALE
        rate_hz = self._mean_rate_hz() if link.rate_hz is None else link.rate_hz
        elapsed_s, dropped = self._clock.elapsed_s, self._writer.dropped
        return Progress(estimate, stale, self._samples, elapsed_s, rate_hz, self._lost, dropped, link.latency_ms)

    def close(self, error: str | None) -> Summary:
        flying = {int(status): count for status, count in self._statuses.items() if int(status) & Status.FLIGHT}
        summary = replace(
            self._summary,
            complete=True,
            error=error,
            samples=self._samples,
            lost=self._lost,
            duration_s=round(self._clock.elapsed_s, 6),
            rate_hz=round(self._mean_rate_hz(), 3),
            counts=self._odometry.counts if self._odometry else {},
            fixes=self._fixes,
            flight_samples=sum(flying.values()),
            trimmed_samples=sum(count for status, count in flying.items() if status & Status.TRIMMED),
            latency_ms=self._link.whole_run.percentiles_ms(),
            latency_histogram=self._link.whole_run.bins(),
        )
        return self._writer.close(summary)

    def _mean_rate_hz(self) -> float:
        return (self._samples - 1) / self._clock.elapsed_s if self._clock.elapsed_s > 0 else 0.0


def _valid_unicode(file_name: str) -> str:
    return file_name.encode(errors="replace").decode()
