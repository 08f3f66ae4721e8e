"""Play samples from memory at the pace of their stamps, as a live link would deliver them."""

import time
from collections.abc import Generator

import numpy as np

from ..onboard import Batch, Trajectory
from ..onboard.units import Array

LONGEST_WAIT_S = 0.02


def paced(imu: Array, reference: Trajectory | None = None) -> Generator[Batch, None, None]:
    """The batches of a live Source. The clock starts when the first one is asked for."""
    t = np.ascontiguousarray(imu[:, 0])
    rows = np.empty((0, 11)) if reference is None else reference.rows()
    reference_t = np.ascontiguousarray(rows[:, 0])
    sent = references_sent = 0
    offset_s = t[0] - time.perf_counter()
    while sent < len(t):
        time.sleep(min(max(t[sent] - offset_s - time.perf_counter(), 0), LONGEST_WAIT_S))
        now_s = time.perf_counter()
        due, references_due = t.searchsorted(now_s + offset_s, "right"), reference_t.searchsorted(now_s + offset_s)
        poses = Trajectory.from_rows(rows[references_sent:references_due]) if references_due > references_sent else None
        yield Batch(imu[sent:due], poses, received_s=now_s)
        sent, references_sent = due, references_due
