"""What is scored: a run folder with all that it recorded, or a bare trajectory."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..firmware_bridge.logs import read_trajectory
from ..firmware_bridge.logs.folders import is_run_folder
from ..firmware_bridge.logs.table import Table
from ..onboard import DinsioError, Status, Trajectory
from ..onboard.estimate import ESTIMATE_COLUMNS
from ..onboard.run_folder import ESTIMATE_FILE, LATENCY_COLUMNS, LATENCY_FILE, SUMMARY_FILE, Summary, read_summary
from ..onboard.units import Array

LARGEST_GB = 4  # 16 hours of estimate.csv at 200 Hz. Scoring holds it all in memory.


@dataclass(frozen=True)
class Run:
    path: Path
    estimate: Trajectory
    summary: Summary = field(default_factory=Summary)
    position_std: Array | None = None  # these three are on the estimate's stamps
    velocity_std: Array | None = None
    status: NDArray[np.int64] | None = None
    latency: Array | None = None  # LATENCY_COLUMNS

    @property
    def labels(self) -> list[str]:
        """What sets this run apart from a real flight scored on its IMU alone."""
        labels = {
            "simulated": self.summary.simulated,
            "aided": self.status is not None and (self.status & int(Status.AIDED)).any(),
            "room prior": self.summary.settings.get("room_m"),
            "ended in an error": self.summary.error,
        }
        return [label for label, applies in labels.items() if applies]

    @property
    def start_s(self) -> float:
        return float(np.nanmin(self.estimate.t))


def read_run(path: Path) -> Run:
    file = path / ESTIMATE_FILE if path.is_dir() else path
    if file.is_file() and file.stat().st_size > LARGEST_GB * 1e9:
        raise DinsioError(f"{file} is over {LARGEST_GB} GB, the most that is scored at once: score it in parts")
    if not path.is_dir():
        return Run(path, read_trajectory(path))
    if not is_run_folder(path):
        raise DinsioError(f"{path} is not a run folder: it has no {SUMMARY_FILE}. `dinsio run` makes one from a log")
    summary, rows = read_summary(path), _columns(file, ESTIMATE_COLUMNS)
    if not len(rows):
        raise DinsioError(f"{path} holds no estimates. If it only recorded, replay it with `dinsio run` and --model")
    return Run(
        path,
        Trajectory.from_rows(rows),
        summary,
        position_std=rows[:, 11:14],
        velocity_std=rows[:, 14:17],
        status=rows[:, 17].astype(np.int64),
        latency=_columns(path / LATENCY_FILE, LATENCY_COLUMNS),
    )


def _columns(file: Path, names: tuple[str, ...]) -> Array:
    if not file.is_file() or not (table := Table(file)).width:
        return np.empty((0, len(names)))
    if (columns := table.find(names)) is None:
        raise DinsioError(f"{file} lacks some of the columns {','.join(names)}")
    return table.read(columns)
