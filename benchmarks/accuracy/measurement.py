"""Everything that is measured on one flight."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from ...firmware_bridge.logs import Log
from ...onboard import DinsioError, Odometry, Status, Trajectory
from ...onboard.errors import needs_extra
from ...onboard.model import Model
from ...onboard.settings import ModelInfo
from ...onboard.units import Array
from .. import cruise
from ..metrics import compare, never_moves, score
from ..pairing import clean, lengths
from ..phase_detection import Tally, detections, match, nanobench_boundaries
from ..uncertainty import coverage
from .baselines.strapdown import strapdown
from .outage import outage_errors
from .suites import Suite, flight_name, read_flight, usable_s

OURS, NEVER_MOVES, STRAPDOWN, DRAG_FILTER, RESNET = "dinsio", "Never moves", "Strapdown", "Rotor-drag filter", "ResNet"
UNTRIMMED, NO_PRIOR = "dinsio, `--trim off`", "dinsio, trim without the training flights' offsets"
TIMES_S = (5, 10, 20, 30, 60, 120)  # after lift-off


@dataclass(frozen=True)
class Models:
    ours: str
    drag_filter: str | None = None
    resnet: str | None = None


@dataclass(frozen=True)
class Measurement:
    name: str
    errors: dict[str, Array]  # by estimator: velocity RMSE, ATE and RPE
    is_trimmed: bool
    coverage: Array  # (the suite's trim, trim off) by (whole file, airborne)
    position_m: Array  # (TIMES_S, 2): the error, and the reported deviation
    cruise_responses: Array
    outage_m: Array
    phases: Tally

    @property
    def speed_mps(self) -> float:
        """The RMS of the true speed, which is the error of never moving."""
        return float(self.errors[NEVER_MOVES][0])


def measure(suite: Suite, models: Models, path: Path) -> Measurement:
    log, odometry = read_flight(path), estimator(models.ours, suite.trim)
    reference = reference_of(log)
    rows, untrimmed = (odometry.reset(trim=trim).step_many(log.imu) for trim in (suite.trim, "off"))
    estimates = {OURS: Trajectory.from_rows(rows), **dict(_others(suite, models, log, untrimmed))}
    liftoff_s, landing_s = cruise.airborne_s(reference)
    airborne = (rows[:, 0] >= liftoff_s) & (rows[:, 0] <= landing_s)
    drag_per_s = airframe(suite, models.ours).drag_per_s
    has_motors = suite.name == "nanobench"
    return Measurement(
        name=flight_name(path),
        errors={name: errors(estimate, reference, suite.align) for name, estimate in estimates.items()},
        is_trimmed=bool((rows[:, -1].astype(int) & Status.TRIMMED).any()),
        coverage=np.array(
            [[coverage(part, reference) for part in (each, each[airborne])] for each in (rows, untrimmed)]
        ),
        position_m=_position_error_and_std_m(rows, reference, liftoff_s + np.array(TIMES_S)),
        cruise_responses=cruise.flight_responses(odometry.reset, log.imu, reference, drag_per_s),
        outage_m=outage_errors(odometry, log),
        phases=match(detections(rows), nanobench_boundaries(path, usable_s(path))) if has_motors else Tally(),
    )


def errors(estimate: Trajectory, reference: Trajectory, align: str = "se3") -> Array:
    result = score(estimate, reference, align)
    return np.array([result.velocity_rmse_mps, result.ate_rmse_m, result.rpe_rmse_m])


def reference_of(log: Log) -> Trajectory:
    if log.reference is None:
        raise DinsioError(f"{log.name} has no reference to score against")
    return clean(log.reference, "reference")


def mean(values: Array | list[Array]) -> Array:
    """Over the first axis, without what is NaN."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(math.nan)


@cache
def estimator(model: str, trim: str, room_m: float | None = None) -> Odometry:
    return Odometry(model, trim, room_m)


@cache
def airframe(suite: Suite, model: str) -> ModelInfo:
    """As fitted on the suite's training labels, so that every model meets the same cruise."""
    return Model(suite.bundled or model).info


def _others(suite: Suite, models: Models, log: Log, untrimmed: Array) -> Iterator[tuple[str, Trajectory]]:
    def run(odometry: Odometry) -> Trajectory:
        return Trajectory.from_rows(odometry.reset().step_many(log.imu))

    yield NEVER_MOVES, never_moves(reference_of(log))
    yield STRAPDOWN, strapdown(log.imu)
    if models.drag_filter:
        yield DRAG_FILTER, run(estimator(models.drag_filter, suite.trim))
    if models.resnet:
        with needs_extra("train", "The ResNet (--no-training skips it)"):
            from .baselines.resnet import ResNetOdometry
        resnet = ResNetOdometry(Path(models.resnet), estimator(models.ours, suite.trim))
        yield RESNET, Trajectory.from_rows(resnet.step_many(log.imu))
    yield UNTRIMMED, Trajectory.from_rows(untrimmed)
    without_prior = Odometry(models.ours, suite.trim)
    without_prior.model.info = replace(without_prior.model.info, known_offsets_mps=[])
    yield NO_PRIOR, run(without_prior)
    if suite.room_m:
        yield f"dinsio, `--room {suite.room_m:g}`", run(estimator(models.ours, suite.trim, suite.room_m))


def _position_error_and_std_m(rows: Array, reference: Trajectory, t: Array) -> Array:
    result = compare(Trajectory.from_rows(rows), reference, "origin-yaw")
    error_m = np.interp(t, result.reference.t, lengths(result.position - result.reference.position), right=math.nan)
    std_m = np.interp(t, rows[:, 0], lengths(rows[:, 11:14]))
    return np.column_stack([error_m, np.where(np.isnan(error_m), math.nan, std_m)])
