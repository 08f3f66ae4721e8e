"""What the loop reads. Files, the simulator and live links all look like this."""

from collections.abc import Generator
from dataclasses import dataclass

from .trajectory import Trajectory
from .units import Array


@dataclass(frozen=True)
class Batch:
    """The samples that arrived together: a chunk of a file, or what one read of a link held."""

    imu: Array  # (n, 7) IMU_COLUMNS. A live source yields n = 0 at least every 25 ms while it is silent.
    reference: Trajectory | None = None  # goes to the log, never to the estimator
    lost: int = 0  # samples known to be missing since the last batch
    received_s: float | None = None  # time.perf_counter() when a live source read the bytes


@dataclass(frozen=True)
class Source:
    name: str
    batches: Generator[Batch, None, None]  # closing it releases the file or link
    vehicle: str | None = None  # a bundled model's name, another vehicle's description, or None when unknown
    live: bool = False  # paced by a clock, so it cannot wait for the disk
    simulated: bool = False
