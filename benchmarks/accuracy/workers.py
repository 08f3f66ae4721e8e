"""Processes for flights and trainings, with one thread each."""

import multiprocessing
import os
import signal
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
    # Ctrl-C ends a worker at once and in silence: what it leaves can be resumed.
    pool = ProcessPoolExecutor(
        count, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL)
    )
    try:
        yield pool
    except BrokenExecutor as error:
        raise DinsioError("a worker process was killed: run the command again to resume") from error
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], pool: Executor, stage: str, on_progress: OnProgress
) -> list[Result]:
    results = []
    for result in pool.map(work, items):
        results.append(result)
        on_progress(stage, len(results), len(items))
    return results
