"""The live status. The loop only hands over its progress; a thread draws, so a slow terminal cannot delay it.

Two lines of plain text take microseconds. A rich layout holds the GIL for longer than a sample may wait.
"""

from __future__ import annotations

import logging
import os
import shutil
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..onboard.loop import Progress

REDRAW_S, PLAIN_LINE_S = 0.1, 1.0
STARTING = ["Starting.", "  The first start after an install compiles the estimator, in up to a minute."]
ERASE_STATUS = "\x1b[2F\x1b[J"


class Display(logging.Handler):
    """While entered, shows the newest progress on stderr, under whatever the package logs."""

    def __init__(self, quiet: bool = False) -> None:
        super().__init__()
        self._quiet = quiet
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._progress: Progress | None = None
        self._messages: deque[str] = deque(maxlen=100)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._draw, name="dinsio-display", daemon=True)

    def __enter__(self) -> Display:
        logging.getLogger("dinsio").addHandler(self)
        self._thread.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        logging.getLogger("dinsio").removeHandler(self)
        if failure and self._progress is None:
            self._messages.clear()  # notes on a run that never began would only bury the reason
        self._done.set()
        self._thread.join()

    def update(self, progress: Progress) -> None:
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append(printable(record.getMessage()))

    def _draw(self) -> None:
        erase, printed_s, done = "", time.monotonic(), False
        while not done:
            done = self._done.wait(REDRAW_S)
            lines, status = [], []
            if done or self._progress:
                lines = [self._messages.popleft() for _ in range(len(self._messages))]
            if not done and not self._quiet:
                status = status_lines(self._progress) if self._progress else STARTING if self._is_terminal else []
            if self._is_terminal:
                width = shutil.get_terminal_size().columns - 1  # a line that wraps could not be erased
                lines += [line[:width] for line in status]
            elif status and time.monotonic() - printed_s >= PLAIN_LINE_S:
                lines, printed_s = [*lines, "  ".join(status)], time.monotonic()
            with suppress(OSError):  # the terminal may go, as when ssh drops; the run must not
                sys.stderr.write(erase + "".join(f"{line}\n" for line in lines))
                sys.stderr.flush()
            erase = ERASE_STATUS if self._is_terminal and status else ""


def status_lines(progress: Progress) -> list[str]:
    estimate = progress.estimate
    link = f"{progress.elapsed_s:6.1f} s  {progress.rate_hz:3.0f} Hz  lost {progress.lost}"
    if progress.dropped:
        link += f"  DROPPED {progress.dropped}"
    if progress.latency_ms:
        link += f"  latency p99 {progress.latency_ms['p99']:.2f} ms"
    if estimate is None:
        state = "stale" if progress.stale else "recording" if progress.samples else "waiting"
        return [f"{link}  {state}", f"  {progress.samples:,} samples, no estimate"]
    velocity, position = (" ".join(f"{x:+.2f}" for x in xyz) for xyz in (estimate.velocity, estimate.position))
    return [f"{link}  {estimate.status}", f"  velocity {velocity} m/s  position {position} m"]


def printable(text: str) -> str:
    """Names from files and devices must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
