"""Processes for flights and trainings, with one thread each."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from ...onboard import DinsioError
from .cache import OnProgress

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def workers(count: int) -> Iterator[Executor]:
    os.environ["OMP_NUM_THREADS"] = "1"  # read by the libraries that the workers load
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _end_with_the_command)
    try:
        yield pool
    except BrokenExecutor as error:
        raise DinsioError("a worker process was killed: run the command again to resume") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_the_command() -> None:
    """Ctrl-C, or the command's death, ends a worker at once and in silence: what it leaves can be resumed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], pool: Executor, stage: str, on_progress: OnProgress
) -> list[Result]:
    results = []
    for result in pool.map(work, items):
        results.append(result)
        on_progress(stage, len(results), len(items))
    return results
