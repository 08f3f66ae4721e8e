"""The latest estimate for a flight script: the loop runs in a thread, beside the script's own commands."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..onboard import DinsioError, Estimate, Source, Status, loop, run_folder
from .links import LinkOptions, borrow_link, open_link
from .links.options import DEFAULT_LINK
from .logs.conventions import NO_OPTIONS, LogOptions
from .sources import odometry_for

if TYPE_CHECKING:
    from cflib.crazyflie import Crazyflie
    from cflib.crazyflie.syncCrazyflie import SyncCrazyflie

    from ..onboard import Odometry
    from ..onboard.aiding import Aiding

FIRST_SAMPLE_S = 5.0

logger = logging.getLogger(__name__)


class Tracker:
    """Read it from any thread. It never waits, and never raises into a script that may be flying."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.progress: loop.Progress | None = None  # rate, losses and latency
        self.summary: run_folder.Summary | None = None  # once it has ended
        self.error: Exception | None = None  # what ended it early
        self._flowing, self._stop = threading.Event(), threading.Event()

    @property
    def estimate(self) -> Estimate | None:
        """The newest estimate, marked STALE while no samples come. None if no model fits the vehicle."""
        progress = self.progress
        if progress is None or progress.estimate is None:
            return None
        if not self._stop.is_set():
            return progress.estimate
        return Estimate(np.append(progress.estimate.row[:-1], progress.estimate.status | Status.STALE))

    def _run(self, source: Source, odometry: Odometry | None, aiding: Aiding | None) -> None:
        def on_progress(progress: loop.Progress) -> None:
            self.progress = progress
            if not self._flowing.is_set() and (progress.estimate if odometry else progress.samples):
                self._flowing.set()

        try:
            summary = loop.run(source, odometry, self.folder, aiding=aiding, stop=self._stop, on_progress=on_progress)
            self.summary = summary
            if summary.dropped:
                cause = summary.disk_error or "the disk was too slow"
                raise DinsioError(f"{self.folder} lacks {summary.dropped} samples ({cause})")
        except Exception as error:
            self.error = error
            if self._flowing.is_set():
                logger.error("dinsio stopped: %s", error)
        finally:
            self._stop.set()
            self._flowing.set()


@contextmanager
def track(
    vehicle: Crazyflie | SyncCrazyflie | str,
    model: str | Path | None = None,
    out: str | Path | None = None,
    *,
    aiding: Aiding | None = None,
    link: LinkOptions = DEFAULT_LINK,
    log_options: LogOptions = NO_OPTIONS,
    **settings: Any,
) -> Iterator[Tracker]:
    """Estimate and log a live vehicle for the length of a `with` block, which starts at the first estimate.

    `vehicle` is your own connected Crazyflie, which gains two log blocks and is otherwise left alone, or the address
    of a link to open. `out` is a new run folder. `settings` are keyword arguments of Odometry.
    """
    tracker = Tracker(run_folder.new_folder() if out is None else Path(out))
    run_folder.require_unused(tracker.folder)
    source = open_link(vehicle, link, log_options) if isinstance(vehicle, str) else borrow_link(vehicle, link)
    with closing(source.batches):
        odometry = odometry_for(source, model, **settings)
        thread = threading.Thread(target=tracker._run, args=(source, odometry, aiding), daemon=True)
        thread.start()
        try:
            if not tracker._flowing.wait(FIRST_SAMPLE_S) or tracker._stop.is_set():
                raise tracker.error or DinsioError(f"{source.name} sends no usable IMU samples")
            yield tracker
        finally:
            tracker._stop.set()
            thread.join()
