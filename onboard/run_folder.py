"""The run folder's format: its files, its summary and how rows become text."""

from __future__ import annotations

import itertools
import json
import time
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from .errors import DinsioError
from .estimate import ESTIMATE_COLUMNS
from .fix import FIX_COLUMNS
from .trajectory import TRAJECTORY_COLUMNS
from .units import IMU_COLUMNS, Array

FORMAT_VERSION = 1

IMU_FILE = "imu.csv"
ESTIMATE_FILE = "estimate.csv"
TRAJECTORY_FILE = "trajectory.tum"
REFERENCE_FILE = "reference.csv"
AIDING_FILE = "aiding.csv"
LATENCY_FILE = "latency.csv"
MODEL_FILE = "model.onnx"
SUMMARY_FILE = "summary.json"

AIDING_COLUMNS = ("samples_before", *FIX_COLUMNS)
LATENCY_COLUMNS = ("t", "p50_ms", "p99_ms", "max_ms", "rate_hz", "lost")
HEADERS = {
    IMU_FILE: f"{','.join(IMU_COLUMNS)}\n".encode(),
    ESTIMATE_FILE: f"{','.join(ESTIMATE_COLUMNS)}\n".encode(),
    REFERENCE_FILE: f"{','.join(TRAJECTORY_COLUMNS)}\n".encode(),
    AIDING_FILE: f"{','.join(AIDING_COLUMNS)}\n".encode(),
    LATENCY_FILE: f"{','.join(LATENCY_COLUMNS)}\n".encode(),
}


@dataclass(frozen=True)
class Summary:
    """summary.json. The fields from `complete` on are filled in when the run ends."""

    format_version: int = FORMAT_VERSION
    started: str = ""  # ISO 8601, by the computer's clock
    source: str = ""
    vehicle: str | None = None
    simulated: bool = False
    live: bool = False
    model: str | None = None  # None when the run only recorded
    settings: dict[str, Any] = field(default_factory=dict)  # keyword arguments of Odometry

    complete: bool = False
    error: str | None = None  # why the source ended the run
    samples: int = 0
    lost: int = 0  # never arrived
    dropped: int = 0  # arrived, but the disk did not take them
    disk_error: str | None = None  # the last one, even if the buffer outlasted it
    duration_s: float = 0.0  # of device time
    rate_hz: float = 0.0
    counts: dict[str, int] = field(default_factory=dict)  # the estimator's faults
    fixes: int = 0  # external ones that the estimator took
    flight_samples: int = 0
    trimmed_samples: int = 0  # of those in flight
    latency_ms: dict[str, float] | None = None  # p50, p99 and max, from bytes read to estimate ready
    latency_histogram: list[tuple[float, int]] = field(default_factory=list)  # upper edge in ms, samples


def read_summary(folder: Path) -> Summary:
    path = folder / SUMMARY_FILE
    try:
        stored = json.loads(path.read_bytes())
        version = stored["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise DinsioError(f"{path} is not the summary of a dinsio run ({error})") from error
    if version != FORMAT_VERSION:
        raise DinsioError(f"{folder} has format version {version!r}, and this dinsio reads {FORMAT_VERSION}")
    return Summary(**{each.name: stored[each.name] for each in fields(Summary) if each.name in stored})


def new_folder(parent: Path = Path("runs")) -> Path:
    """An unused name for a run that starts now. A board with no clock battery can see the same second twice."""
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    names = itertools.chain([stamp], (f"{stamp}_{number}" for number in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DinsioError(f"{folder} already exists and is never overwritten: name a new or empty folder")


def format_rows(rows: Array, *, ends_in_integer: bool = False) -> bytes:
    """CSV lines whose numbers read back to the same bits. orjson formats them 20 times faster than `repr`."""
    if not len(rows):
        return b""
    text = orjson.dumps(np.ascontiguousarray(rows, dtype=np.float64), option=orjson.OPT_SERIALIZE_NUMPY)
    if not (finite := np.isfinite(rows)).all():  # JSON has only null for nan, inf and -inf
        text = text.replace(b"null", b"%a") % tuple(rows[~finite].tolist())
    return (text[2:-1] + b",[").replace(b".0],[" if ends_in_integer else b"],[", b"\n")
