"""Write a run folder from a thread of its own, so that a slow, stalled or full disk never delays an estimate."""

from __future__ import annotations

import logging
import math
import queue
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from . import run_folder
from .run_files import RunFiles
from .run_folder import Summary, format_rows
from .source import Batch
from .trajectory import Trajectory
from .units import Array

BLOCK_S = 0.1  # a live run hands its rows over this often
BUFFER_S = 60.0
SYNC_S = 0.7  # with BLOCK_S, a pulled battery costs under a second
RETRY_S = 0.5
PATIENCE_S = 5.0  # how long the end of a live run waits for a disk that takes nothing

log = logging.getLogger(__name__)


@dataclass
class Block:
    """Rows that reach the disk together or not at all."""

    imu: list[Array] = field(default_factory=list)
    estimates: list[Array] = field(default_factory=list)
    references: list[Trajectory] = field(default_factory=list)
    fixes: list[Array] = field(default_factory=list)
    latency: list[Array] = field(default_factory=list)

    @property
    def samples(self) -> int:
        return sum(map(len, self.imu))

    def texts(self) -> dict[str, bytes]:
        texts = {}
        if self.fixes:  # first, so that a killed run never has a sample without the fixes before it
            texts[run_folder.AIDING_FILE] = format_rows(np.concatenate(self.fixes))
        if self.imu:
            texts[run_folder.IMU_FILE] = format_rows(np.concatenate(self.imu))
        if self.estimates:
            estimates = np.concatenate(self.estimates)
            texts[run_folder.ESTIMATE_FILE] = format_rows(estimates, ends_in_integer=True)
            texts[run_folder.TRAJECTORY_FILE] = format_rows(estimates[:, :8]).replace(b",", b" ")
        if self.references:
            texts[run_folder.REFERENCE_FILE] = format_rows(np.concatenate([each.rows() for each in self.references]))
        if self.latency:
            texts[run_folder.LATENCY_FILE] = format_rows(np.array(self.latency))
        return texts


class RunWriter:
    """A replay waits for the disk and fails with it. A live run buffers a minute, then drops rows and counts them."""

    def __init__(self, folder: Path, summary: Summary, model: Path | None) -> None:
        self.dropped = 0
        self._files, self._summary = RunFiles(folder, summary, model), summary
        self._block, self._handed_over_s = Block(), time.monotonic()
        self._queue: queue.Queue[Block] = queue.Queue(round(BUFFER_S / BLOCK_S) if summary.live else 2)
        self._written = 0
        self._error: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_blocks, name="dinsio-writer", daemon=True)
        self._thread.start()

    @property
    def failed(self) -> bool:
        """Whether the disk has ended a replay. It never ends a live run."""
        return self._error is not None and not self._summary.live

    def add(self, batch: Batch, estimates: Array | None, fixes: Array | None, latency: Array | None) -> None:
        if len(batch.imu):
            self._block.imu.append(batch.imu)
        if estimates is not None and len(estimates):
            self._block.estimates.append(estimates)
        if batch.reference is not None and len(batch.reference.t):
            self._block.references.append(batch.reference)
        if fixes is not None and len(fixes):
            self._block.fixes.append(fixes)
        if latency is not None:
            self._block.latency.append(latency)
        # Handing over just after a sample makes the writer take the GIL in the pause before the next one.
        if not self._summary.live or time.monotonic() - self._handed_over_s >= BLOCK_S:
            self._hand_over()

    def close(self, summary: Summary) -> Summary:
        """Write what is buffered and the final summary, and return that with what the disk did not take."""
        self._hand_over()
        self._summary = summary
        self._closing.set()
        if not self._queue.full():
            self._queue.put(Block())  # wakes the thread
        written = None
        while self._thread.is_alive() and (written != self._written or not summary.live):
            written = self._written
            self._thread.join(PATIENCE_S)
        if self._thread.is_alive():
            self._error = "the disk has stalled"
        elif not summary.samples:
            self._files.remove()  # so that the same folder can be named again once the source is mended
        return self._final_summary()

    def _final_summary(self) -> Summary:
        return replace(self._summary, dropped=self._summary.samples - self._written, disk_error=self._error)

    def _hand_over(self) -> None:
        block, self._block, self._handed_over_s = self._block, Block(), time.monotonic()
        try:
            self._queue.put(block, block=not self._summary.live)
        except queue.Full:
            self.dropped += block.samples

    def _write_blocks(self) -> None:
        synced_s = -math.inf
        while not (self._closing.is_set() and self._queue.empty()):
            block = self._queue.get()
            if not self.failed:
                self._write(block)
            if time.monotonic() - synced_s >= SYNC_S:
                synced_s = time.monotonic()
                self._sync()
        self._sync()
        try:
            self._files.close(self._final_summary())
        except OSError as error:
            self._note(error)

    def _write(self, block: Block) -> None:
        while True:
            is_last_try = self._closing.is_set() or not self._summary.live
            try:
                self._files.append(block.texts())
            except Exception as error:  # were this thread to die, a replay would wait for it for ever
                self._note(error)
                self._sync()
                if is_last_try:
                    return
                self._closing.wait(RETRY_S)
            else:
                self._written += block.samples
                return

    def _sync(self) -> None:
        try:
            self._files.sync()
        except OSError as error:
            self._note(error)

    def _note(self, error: Exception) -> None:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else repr(error)
        if self._summary.live and cause != self._error:
            log.warning("Cannot write to %s: %s. Buffering up to a minute.", self._files.folder, cause)
        self._error = cause
