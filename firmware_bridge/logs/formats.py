"""Read any log, as a stream or whole."""

import re
from array import array
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...onboard import Batch, DinsioError, Source, Trajectory
from ...onboard.run_folder import read_summary
from ...onboard.trajectory import TRAJECTORY_COLUMNS
from ...onboard.units import IMU_COLUMNS, Array
from .binary import BAG, binary_format
from .conventions import NO_OPTIONS, LogOptions
from .folders import imu_file, is_run_folder, open_folder, reference_file
from .guard import guarded
from .layouts import open_text_log, trajectory_chunks

BATCH_ROWS = 4096
MAX_ROWS = 40_000_000  # held in memory at once: eleven hours at 1000 Hz
NOT_LOGS = re.compile(r"(readme|notes|licen[cs]e)(\.txt)?|.*\.(md|pdf|png|jpe?g|mp4|html|py|ipynb)", re.IGNORECASE)


@dataclass(frozen=True)
class Log:
    name: str
    imu: Array  # (n, 7) IMU_COLUMNS, as recorded: NaN and bad stamps included
    reference: Trajectory | None = None
    vehicle: str | None = None


def open_log(path: str | Path, options: LogOptions = NO_OPTIONS, *, guard: bool = True) -> Source:
    """Stream a log's samples. The guard raises DinsioError from the stream if its rate, units or axes are wrong."""
    path = Path(path)
    binary = binary_format(path)
    if options.columns and binary:
        raise DinsioError(f"{path} is {binary.name}, and --columns is for text files")
    if options.topic and binary is not BAG:
        raise DinsioError(f"{path} is no ROS bag, so it has no --topic")
    if binary:
        source = Source(str(path), _in_batches(binary.read(path, options)), binary.vehicle)
    else:
        source = open_folder(path, options) if path.is_dir() else open_text_log(path, options)
    # Whatever a live run accepted, its replay has to accept.
    if not guard or (options == NO_OPTIONS and _was_accepted_live(path)):
        return source
    return replace(source, batches=guarded(source.batches, source.name))


def _was_accepted_live(path: Path) -> bool:
    return is_run_folder(path) and (summary := read_summary(path)).live and summary.error is None


def read_log(path: str | Path, options: LogOptions = NO_OPTIONS, *, guard: bool = True) -> Log:
    """Read a whole log."""
    source = open_log(path, options, guard=guard)
    imu, poses = _Rows(path, len(IMU_COLUMNS)), _Rows(path, len(TRAJECTORY_COLUMNS))
    with closing(source.batches):
        for batch in source.batches:
            imu.extend(batch.imu)
            if batch.reference:
                poses.extend(batch.reference.rows())
    return Log(source.name, imu.array(), _trajectory(poses.array()), source.vehicle)


def logs_in(paths: Iterable[Path]) -> list[Path]:
    """Each path that is a log, and what is in each folder that is not one."""
    logs = []
    for path in paths:
        is_log = not path.is_dir() or imu_file(path) or binary_format(path)
        if not (found := [path] if is_log else sorted(filter(_may_be_log, path.glob("[!.]*")))):
            raise DinsioError(f"{path} is empty")
        logs += found
    return logs


def _may_be_log(path: Path) -> bool:
    """Notes and pictures often lie beside the logs."""
    return not NOT_LOGS.fullmatch(path.name)


def read_trajectory(path: str | Path) -> Trajectory:
    """Read a TUM file, a CSV of poses, or the reference inside a log. Bad stamps and NaN rows are kept."""
    path = Path(path)
    poses = _Rows(path, len(TRAJECTORY_COLUMNS))
    if binary := binary_format(path):
        if reference := binary.read(path, None).reference:
            poses.extend(reference.rows())
    elif file := reference_file(path) if path.is_dir() else path:
        for chunk in trajectory_chunks(file):
            poses.extend(chunk.rows())
    if (trajectory := _trajectory(poses.array())) is None:
        raise DinsioError(f"{path} holds no valid positions")
    return trajectory


class _Rows:
    """A table that grows in place, where joining chunks at the end would hold it twice."""

    def __init__(self, path: str | Path, width: int) -> None:
        self._path, self._width, self._values = path, width, array("d")

    def extend(self, rows: Array) -> None:
        if len(self._values) + rows.size > MAX_ROWS * self._width:
            raise DinsioError(f"{self._path} has more than {MAX_ROWS:,} rows, the limit for this command: split it")
        self._values.frombytes(rows.tobytes())

    def array(self) -> Array:
        return np.asarray(self._values).reshape(-1, self._width)


def _in_batches(whole: Batch) -> Generator[Batch, None, None]:
    for start in range(0, len(whole.imu), BATCH_ROWS):
        yield Batch(whole.imu[start : start + BATCH_ROWS], None if start else whole.reference)


def _trajectory(rows: Array) -> Trajectory | None:
    return Trajectory.from_rows(rows) if np.isfinite(rows[:, 1:4]).any() else None
