"""What all links share: a thread that reads and reconnects, so that the loop never waits for a device."""

import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import numpy as np

from ...onboard import Batch, DinsioError, Source
from .inbox import Inbox

FIRST_RETRY_S, LONGEST_RETRY_S = 0.01, 0.5

logger = logging.getLogger(__name__)


class LinkDown(DinsioError):
    """A failure that may pass. It ends an attempt to open a link, but only interrupts a link that is running."""


class Link(ABC):
    vehicle: str | None = None  # both are set by the time that `connect` first returns
    inbox: Inbox
    wants_priority = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.stopping = threading.Event()

    @abstractmethod
    def connect(self) -> None:
        """Get samples flowing, within a deadline."""

    @abstractmethod
    def listen(self) -> None:
        """Fill the inbox. Return when `stopping` is set or the device has gone for good, or raise LinkDown."""

    @abstractmethod
    def disconnect(self) -> None:
        """Release whatever `connect` took, however far it came. It may be called again."""

    def take(self) -> Batch:
        """Called on the loop's thread."""
        return self.inbox.take()

    def release(self) -> None:
        """The last call."""
        self.disconnect()


def as_source(link: Link) -> Source:
    batches = _batches(link)
    next(batches)  # a generator runs its clean-up on close() only once it has started
    return Source(link.name, batches, link.vehicle, live=True)


def _batches(link: Link) -> Generator[Batch, None, None]:
    reader = _Reader(link)
    with ExitStack() as cleanup:
        cleanup.callback(link.release)
        with _priority(link.wants_priority):  # threads inherit it: the reader, and any that cflib starts
            link.connect()
            reader.start()
        cleanup.callback(reader.stop)
        yield Batch(np.empty((0, 7)))

        cleanup.enter_context(_priority(link.wants_priority))
        # What arrived while the model was loading says nothing about the loop's latency.
        yield replace(link.take(), received_s=None)
        while reader.is_alive():
            yield link.take()
        yield link.take()
        if reader.error:
            raise reader.error


class _Reader(threading.Thread):
    def __init__(self, link: Link) -> None:
        super().__init__(name="dinsio link", daemon=True)
        self.link = link
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            while not self.link.stopping.is_set():
                try:
                    return self.link.listen()
                except LinkDown as error:
                    logger.warning("%s. Trying again until it is back", error)
                self._reconnect()
        except Exception as error:
            self.error = error

    def stop(self) -> None:
        self.link.stopping.set()
        self.join()

    def _reconnect(self) -> None:
        self.link.disconnect()
        delay_s = FIRST_RETRY_S
        while not self.link.stopping.wait(delay_s):
            try:
                self.link.connect()
            except LinkDown:
                self.link.disconnect()
                delay_s = min(2 * delay_s, LONGEST_RETRY_S)
            else:
                logger.warning("%s is back", self.link.name)
                return


@contextmanager
def _priority(wanted: bool) -> Iterator[None]:
    """Give this thread the lowest real-time priority, where the system has such a thing and allows it."""
    with ExitStack() as restore:
        with suppress(AttributeError, OSError):
            thread = threading.get_native_id()
            if wanted and os.sched_getscheduler(thread) == os.SCHED_OTHER:
                os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(1))
                restore.enter_context(suppress(ProcessLookupError))  # another thread may close the source later
                restore.callback(os.sched_setscheduler, thread, os.SCHED_OTHER, os.sched_param(0))
        yield
