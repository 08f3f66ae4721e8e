"""Logs become a model folder: train, export, fit the uncertainty, and judge. Commands and benchmarks share it."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..export import export
from ..firmware_bridge import health
from ..firmware_bridge.logs import Log, read_log
from ..onboard import DinsioError, Odometry, Trajectory
from ..onboard.bundled import BUNDLED
from ..training.checkpoint import Checkpoint, write_whole
from ..training.fit import process_group, rank
from ..training.holdout import split
from ..training.recipe import Recipe, train
from ..training.stretches import Stretch, aligned_reference, has_ample_labels, stretches_of
from .trust import Assessment, assess, describe
from .uncertainty import widened_to_fit

MODEL_FILE, CHECKPOINT_FILE, REPORT_FILE = "model.onnx", "model.safetensors", "report.txt"
RESUME_FILE = "resume.safetensors"
MAX_FLIGHT_H = 100
MIN_FLIGHT_S = 15.0
LEAD_IN_S = 2.0  # of rest, before a replayed take-off
REPLAYED_S = 500.0  # of flight, for judging

OnProgress = Callable[[str, int, int], None]  # the stage, work done, work planned

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    logs: Sequence[Path]
    validation_logs: Sequence[Path] = ()  # by default, held out from `logs`
    base: str | Path | None = None  # the model to calibrate
    use_labels: bool = True
    trim: str = "auto"  # as `run` would need for these logs
    seed: int = 0
    steps: int | None = None
    read: Callable[[Path], Log] = read_log


def build_model(job: Job, out: Path, on_progress: OnProgress = lambda *_: None) -> str | None:
    """Write the folder, or resume it. Returns the report, or None in all but the first process of a torchrun."""
    _require_unfinished(out)
    base = None if job.base is None else Checkpoint.load(job.base)
    with process_group() as device:
        to_validate = _distinct(job.validation_logs)
        to_train = [path for file, path in _distinct(job.logs).items() if file not in to_validate]
        stretches, vehicle = _read(job, to_train, on_progress)
        if (flight_s := sum(stretch.flight_s for stretch in stretches)) < MIN_FLIGHT_S:
            raise DinsioError(f"the logs hold {flight_s:.0f} s of usable flight, and training needs {MIN_FLIGHT_S:.0f}")
        if base is not None and not has_ample_labels(stretches):
            raise DinsioError(
                "calibration needs labels of sideways flight: a reference, with attitude, that matches the IMU"
            )
        given, _ = _read(job, list(to_validate.values()), on_progress)
        if to_validate and not any(stretch.is_labelled or base is None for stretch in given):
            raise DinsioError(f"the --val logs hold no {'usable' if base is None else 'labelled'} flight to judge on")
        training, validation = (stretches, given) if given else split(stretches)
        out.mkdir(parents=True, exist_ok=True)
        recipe = Recipe(vehicle, job.seed, job.steps, base and _lent(base))
        checkpoint = train(
            training, validation, recipe, out / RESUME_FILE, device, lambda *steps: on_progress("Training", *steps)
        )
        if rank() != 0:
            return None

    held_out = _replays(job, validation)
    if has_ample_labels(validation):
        settings = widened_to_fit(_odometry(checkpoint, job.trim), held_out)
        checkpoint = replace(checkpoint, info=replace(checkpoint.info, filter=settings))

    after = assess(_odometry(checkpoint, job.trim), held_out)
    before = None if base is None else assess(_odometry(base, job.trim), held_out)
    if base is not None and before is not None and not after.improves_on(before):
        checkpoint = base
    return _write(out, checkpoint, after, before)


def _require_unfinished(out: Path) -> None:
    if out.is_file():
        raise DinsioError(f"{out} is a file: --out takes a new or empty folder")
    names = {path.name for path in out.glob("*") if path.suffix != ".partial"}
    if names and RESUME_FILE not in names:
        raise DinsioError(f"{out} is not empty, and nothing is overwritten: choose a new --out")


def _lent(base: Checkpoint) -> Checkpoint:
    """A bundled base, however it was named, knows another vehicle: its offsets and growth of drag do not carry over."""
    if all(Checkpoint.load(name).info.training != base.info.training for name in BUNDLED):
        return base
    return replace(base, info=replace(base.info, known_offsets_mps=[], drag_law=[base.info.drag_per_s, 0, 0, 0]))


def _distinct(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each log once, however its path is spelled, so that none is both learned from and judged on."""
    return {path.resolve(): path for path in sorted(paths)}


def _read(job: Job, paths: Sequence[Path], on_progress: OnProgress) -> tuple[list[Stretch], str]:
    """One log is in memory at a time. Only its ticks are kept."""
    stretches, vehicles = [], set()
    for done, path in enumerate(paths, 1):
        flight = _read_one(job, path)
        found = stretches_of(flight, begins_at_liftoff=job.trim == "start")
        if not found:
            log.warning("%r holds no usable flight, and is left out: `dinsio check` says why", flight.name)
        elif flight.reference is not None and not any(stretch.is_labelled for stretch in found):
            log.warning("%r gives no labels: its reference has no attitude or does not match the IMU", flight.name)
        stretches += found
        vehicles.add(flight.vehicle)
        if sum(stretch.flight_s for stretch in stretches) > MAX_FLIGHT_H * 3600:
            raise DinsioError(f"the logs hold more than {MAX_FLIGHT_H} hours of flight, which is the limit")
        on_progress("Reading", done, len(paths))
    return stretches, ", ".join(sorted(filter(None, vehicles))) or "unnamed"


def _read_one(job: Job, path: Path) -> Log:
    flight = job.read(path)
    return replace(flight, name=str(path), reference=flight.reference if job.use_labels else None)


def _replays(job: Job, stretches: list[Stretch]) -> list[Log]:
    """The raw samples of the first stretches, with the aligned reference at their scored ticks."""
    count = 1 + np.searchsorted(np.cumsum([stretch.flight_s for stretch in stretches]), REPLAYED_S)
    replays = []
    for name in dict.fromkeys(stretch.name for stretch in stretches[:count]):
        flight = _read_one(job, Path(name))
        reference = aligned_reference(flight)
        for stretch in (stretch for stretch in stretches[:count] if stretch.name == name):
            start_s = _last_rest_s(flight, stretch.t[0]) if stretch.airborne[0] else stretch.t[0]
            imu = flight.imu[(flight.imu[:, 0] >= start_s - 0.03) & (flight.imu[:, 0] <= stretch.t[-1])]
            truth = None
            if reference is not None and stretch.is_labelled:
                rows = health.sample_at(reference, stretch.t[stretch.scored]).rows()
                truth = Trajectory.from_rows(rows[np.isfinite(rows).all(axis=1)])
            replays.append(Log(name, imu, truth))
    return replays


def _last_rest_s(flight: Log, t: float) -> float:
    """A stretch that was cut from a long flight needs its take-off, or it would be judged without trim."""
    rest_t = flight.imu[health.at_rest(flight.imu) & (flight.imu[:, 0] < t), 0]
    return float(rest_t[rest_t > rest_t[-1] - LEAD_IN_S][0]) if len(rest_t) else t


def _odometry(checkpoint: Checkpoint, trim: str) -> Odometry:
    with tempfile.TemporaryDirectory() as folder:
        export(checkpoint, Path(folder, MODEL_FILE))
        return Odometry(Path(folder, MODEL_FILE), trim)


def _write(out: Path, checkpoint: Checkpoint, after: Assessment, before: Assessment | None) -> str:
    checkpoint.save(out / CHECKPOINT_FILE)
    difference_mps = export(checkpoint, out / MODEL_FILE)
    report = describe(checkpoint.info, after, before, difference_mps)
    write_whole(out / REPORT_FILE, report.encode())
    (out / RESUME_FILE).unlink()
    return report
