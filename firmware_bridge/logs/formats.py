"""Tell a log's format from its content, and read it as a stream or whole."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...onboard import Batch, DinsioError, Source, Trajectory
from ...onboard.units import Array
from .binary import binary_format
from .conventions import NO_OPTIONS, LogOptions
from .folders import open_folder, reference_file
from .layouts import open_text_log, trajectory_chunks

BATCH_ROWS = 4096


@dataclass(frozen=True)
class Log:
    name: str
    imu: Array  # (n, 7) IMU_COLUMNS, as recorded: NaN and bad stamps included
    reference: Trajectory | None = None
    vehicle: str | None = None


def open_log(path: str | Path, options: LogOptions = NO_OPTIONS) -> Source:
    """Stream a log's samples."""
    path = Path(path)
    if binary := binary_format(path):
        return Source(str(path), _in_batches(binary.read(path, options)), binary.vehicle)
    return open_folder(path, options) if path.is_dir() else open_text_log(path, options)


def read_log(path: str | Path, options: LogOptions = NO_OPTIONS) -> Log:
    """Read a whole log."""
    source = open_log(path, options)
    batches = list(source.batches)
    imu = np.concatenate([np.empty((0, 7)), *(batch.imu for batch in batches)])
    return Log(source.name, imu, _joined(batch.reference for batch in batches), source.vehicle)


def read_trajectory(path: str | Path) -> Trajectory:
    """Read a TUM file, a CSV of poses, or the reference inside a log."""
    path = Path(path)
    if binary := binary_format(path):
        trajectory = binary.read(path, None).reference
    else:
        file = reference_file(path) if path.is_dir() else path
        trajectory = _joined(trajectory_chunks(file)) if file else None
    if trajectory is None:
        raise DinsioError(f"{path} holds no valid positions")
    return trajectory


def _in_batches(whole: Batch) -> Generator[Batch, None, None]:
    for start in range(0, len(whole.imu), BATCH_ROWS):
        yield Batch(whole.imu[start : start + BATCH_ROWS], None if start else whole.reference)


def _joined(parts: Iterable[Trajectory | None]) -> Trajectory | None:
    rows = np.concatenate([np.empty((0, 11)), *(part.rows() for part in parts if part)])
    return Trajectory.from_rows(rows) if np.isfinite(rows[:, 1:4]).any() else None
