"""ATE, RPE, velocity error and drift of an estimate against a reference."""

import math
from dataclasses import dataclass

import numpy as np

from ..onboard import DinsioError, Trajectory
from ..onboard.units import Array
from .alignment import fit_alignment, rotation_matrices
from .intervals import Indices, Interval
from .pairing import clean, is_known, lengths, pair


@dataclass(frozen=True)
class Score:
    """The numbers, then the protocol behind them. NaN marks a number that the flight is too short to give."""

    ate_rmse_m: float
    ate_max_m: float
    rpe_rmse_m: float
    velocity_rmse_mps: float
    velocity_axis_rmse_mps: tuple[float, ...]
    drift_percent: float  # the error of the last pose relative to the first, over the path length
    path_length_m: float  # of the reference
    duration_s: float
    poses: int
    unscored_poses: int  # of the estimate: outside the reference, in its gaps, or repeating a stamp
    rpe_pairs: int
    align: str
    scale: float
    delta: float
    delta_unit: str
    frame: str  # of RPE and velocity: "body", or "world" after alignment when a side has no attitude
    differenced: tuple[str, ...]  # the sides whose velocity was derived from their positions


@dataclass(frozen=True)
class Comparison:
    """A score with the series behind it, on the stamps of `reference`."""

    score: Score
    reference: Trajectory
    position: Array  # the estimate's, aligned
    velocity: Array  # the estimate's, in the score's frame
    reference_velocity: Array  # likewise
    axes: Array  # (n, 3, 3): the score's frame as columns in the estimate's world frame
    rpe_t: Array  # when each pair ends
    rpe_m: Array


def score(estimate: Trajectory, reference: Trajectory, align: str = "se3", delta: Interval | float = 5.0) -> Score:
    """A plain number as `delta` is in seconds."""
    return compare(estimate, reference, align, delta).score


def never_moves(reference: Trajectory) -> Trajectory:
    """The baseline that stays at the start. Its attitude changes no score, and only names the velocity's axes."""
    reference = clean(reference, "reference")
    still = np.zeros_like(reference.position)
    return Trajectory(reference.t, still + reference.position[0], reference.quaternion, still)


def compare(
    estimate: Trajectory, reference: Trajectory, align: str = "se3", delta: Interval | float = 5.0
) -> Comparison:
    interval = delta if isinstance(delta, Interval) else Interval(delta)
    if not (known := is_known(estimate.position)).all():  # leaving those out would flatter an estimate that diverged
        raise DinsioError(f"the estimate has no usable position at {estimate.t[known.argmin()]:.3f} s")
    given_poses = len(estimate.t)
    estimate, reference = clean(estimate, "estimate"), clean(reference, "reference")
    differenced = tuple(n for n, side in (("estimate", estimate), ("reference", reference)) if side.velocity is None)
    estimate, reference = pair(estimate, reference)
    assert estimate.velocity is not None and reference.velocity is not None

    alignment = fit_alignment(align, estimate, reference)
    position = alignment.move(estimate.position)
    position_error = lengths(position - reference.position)

    if estimate.quaternion is None or reference.quaternion is None:
        frame = "world"
        axes, reference_axes = (np.broadcast_to(m, (len(position), 3, 3)) for m in (alignment.rotation.T, np.eye(3)))
    else:
        frame = "body"
        axes, reference_axes = rotation_matrices(estimate.quaternion), rotation_matrices(reference.quaternion)
    velocity = alignment.scale * _along(axes, estimate.velocity)
    reference_velocity = _along(reference_axes, reference.velocity)

    distance_m = np.r_[0, np.cumsum(lengths(np.diff(reference.position, axis=0)))]
    first, second = interval.pairs(reference.t, distance_m)
    later = np.arange(len(position))
    later[first] = second

    def relative_error(start: slice, end: slice | Indices) -> Array:
        moved = _along(axes[start], estimate.position[end] - estimate.position[start])
        truly_moved = _along(reference_axes[start], reference.position[end] - reference.position[start])
        return lengths(alignment.scale * moved - truly_moved)

    rpe_m, (drift_m,) = relative_error(slice(None), later)[first], relative_error(slice(1), slice(-1, None))

    velocity_axis_rmse = tuple(_rms(axis) for axis in (velocity - reference_velocity).T)
    result = Score(
        ate_rmse_m=_rms(position_error),
        ate_max_m=float(position_error.max()),
        rpe_rmse_m=_rms(rpe_m),
        velocity_rmse_mps=math.hypot(*velocity_axis_rmse),
        velocity_axis_rmse_mps=velocity_axis_rmse,
        drift_percent=float(100 * drift_m / distance_m[-1]) if distance_m[-1] else math.nan,
        path_length_m=float(distance_m[-1]),
        duration_s=float(reference.t[-1] - reference.t[0]),
        poses=len(position),
        unscored_poses=given_poses - len(position),
        rpe_pairs=len(rpe_m),
        align=align,
        scale=alignment.scale,
        delta=interval.size,
        delta_unit=interval.unit,
        frame=frame,
        differenced=differenced,
    )
    return Comparison(result, reference, position, velocity, reference_velocity, axes, reference.t[second], rpe_m)


def _along(axes: Array, vectors: Array) -> Array:
    return np.einsum("nij,ni->nj", axes, vectors)


def _rms(values: Array) -> float:
    return math.sqrt(np.mean(values**2)) if len(values) else math.nan
