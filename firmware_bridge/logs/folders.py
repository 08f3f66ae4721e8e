"""Logs whose IMU and reference are separate text files: our run folders, and EuRoC and TUM-VI sequences."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from ...onboard import Batch, DinsioError, Source, Trajectory
from ...onboard.run_folder import IMU_FILE, REFERENCE_FILE, SUMMARY_FILE, read_summary
from .conventions import LogOptions
from .layouts import open_text_log, trajectory_chunks

IMU_FILES = (IMU_FILE, "mav0/imu0/data.csv", "imu0/data.csv")
REFERENCE_FILES = (
    REFERENCE_FILE,
    "reference.tum",
    "groundtruth_tum.txt",
    *(f"{root}{sensor}/data.csv" for sensor in ("state_groundtruth_estimate0", "mocap0") for root in ("mav0/", "")),
)


def imu_file(folder: Path) -> Path | None:
    return next((folder / name for name in IMU_FILES if (folder / name).is_file()), None)


def reference_file(folder: Path) -> Path | None:
    return next((folder / name for name in REFERENCE_FILES if (folder / name).is_file()), None)


def is_run_folder(path: Path) -> bool:
    return (path / SUMMARY_FILE).is_file()


def open_folder(folder: Path, options: LogOptions) -> Source:
    imu, reference = imu_file(folder), reference_file(folder)
    if imu is None:
        raise DinsioError(f"{folder} is not a log: it has no {' or '.join(IMU_FILES[:2])} and is no ROS 2 bag")
    source = open_text_log(imu, options)
    batches = _interleaved(source.batches, trajectory_chunks(reference)) if reference else source.batches
    if not is_run_folder(folder):
        return Source(str(folder), batches, source.vehicle)
    summary = read_summary(folder)
    return Source(str(folder), batches, summary.vehicle, simulated=summary.simulated)


def _interleaved(
    samples: Generator[Batch, None, None], poses: Generator[Trajectory, None, None]
) -> Generator[Batch, None, None]:
    """Keep the reference just ahead of the samples, so that a run that stops early has all of its own."""

    def until(t: float) -> Iterator[Batch]:
        nonlocal reached
        while not reached >= t and (chunk := next(poses, None)):
            reached = chunk.t.max(initial=reached, where=np.isfinite(chunk.t))
            yield Batch(np.empty((0, 7)), chunk)

    reached = -np.inf
    with closing(samples), closing(poses):
        for batch in samples:
            t = batch.imu[:, 0]
            yield from until(t.max(initial=-np.inf, where=np.isfinite(t)))
            yield Batch(batch.imu)
        yield from until(np.inf)
