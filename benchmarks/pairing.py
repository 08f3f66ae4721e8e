"""Put an estimate and its reference on the same stamps, without inventing what neither recorded."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..onboard import DinsioError, Trajectory
from ..onboard.units import Array

SHORTEST_GAP_S = 0.11  # a straight line over this long misses a drone's path by under a centimetre
GAP_STEPS = 2.5  # of the usual step, so that a slow trajectory is not one long gap
SAME_STAMP_S = 1e-6  # Unix seconds in a float64 resolve a quarter of this
RESTART_S = 1.0
LEAST_OVERLAP = 0.5  # of the shorter trajectory
LEAST_POSES = 3
DIFFERENCE_S = 0.1  # differencing neighbouring samples would turn mocap jitter into velocity


def pair(estimate: Trajectory, reference: Trajectory) -> tuple[Trajectory, Trajectory]:
    """Both on the stamps where both are known. They come from `clean`, and leave with a velocity."""
    _check_overlap(estimate.t, reference.t)
    estimate, reference = _without_placeholder(estimate, reference), _without_placeholder(reference, estimate)
    # Between the fixes of a slow reference a straight line is wrong, so there the estimate is interpolated instead.
    is_slow = usual_step(reference.t) > max(SHORTEST_GAP_S, usual_step(estimate.t))
    stamped, other = (reference, estimate) if is_slow else (estimate, reference)
    t = stamped.t[is_covered(other.t, stamped.t)]
    if len(t) < LEAST_POSES:
        raise DinsioError(f"only {len(t)} poses lie outside the gaps of the estimate and the reference")
    return resample(_with_velocity(estimate), t), resample(_with_velocity(reference), t)


def clean(trajectory: Trajectory, name: str) -> Trajectory:
    """Drop rows that are unknown or repeat a stamp, and normalise the attitudes."""
    t, position, quaternion, velocity = trajectory.t, trajectory.position, trajectory.quaternion, trajectory.velocity
    if quaternion is not None:
        norm = lengths(quaternion)
        quaternion = quaternion / np.where(norm > 0, norm, np.nan)[:, None]
    keep = np.isfinite(t) & is_known(position)
    quaternion, keep = _if_mostly_known(quaternion, keep)
    velocity, keep = _if_mostly_known(velocity, keep)
    stamps = t[keep]
    latest = np.maximum.accumulate(stamps)
    if (restarts := np.flatnonzero(stamps < latest - RESTART_S)).size:
        raise DinsioError(
            f"the {name}'s time runs back from {latest[restarts[0]]:.3f} to {stamps[restarts[0]]:.3f} s: "
            "if the file holds two runs, split it"
        )
    keep[keep] = np.diff(latest, prepend=-np.inf) > 0
    if keep.sum() < LEAST_POSES:
        raise DinsioError(f"the {name} has {keep.sum()} usable poses, and scoring needs {LEAST_POSES}")
    return _select(Trajectory(t, position, quaternion, velocity), keep)


def resample(trajectory: Trajectory, t: Array) -> Trajectory:
    """Interpolate linearly, and attitude the short way round. `is_covered` says where that is sound."""
    if np.array_equal(t, trajectory.t):
        return trajectory
    quaternion, velocity = trajectory.quaternion, trajectory.velocity
    if quaternion is not None:
        flips = np.einsum("ni,ni->n", quaternion[1:], quaternion[:-1]) < 0
        signs = np.cumprod(np.where(np.r_[False, flips], -1.0, 1.0))
        quaternion = interpolate(t, trajectory.t, quaternion * signs[:, None])
        quaternion /= lengths(quaternion)[:, None]
    if velocity is not None:
        velocity = interpolate(t, trajectory.t, velocity)
    return Trajectory(t, interpolate(t, trajectory.t, trajectory.position), quaternion, velocity)


def interpolate(t: Array, known_t: Array, values: Array) -> Array:
    return np.column_stack([np.interp(t, known_t, column) for column in values.T])


def is_covered(known_t: Array, t: Array) -> NDArray[np.bool_]:
    """Which of `t` lie within an unbroken stretch of `known_t`."""
    first, last = _stretch_around(known_t, t)
    return (t >= first - SAME_STAMP_S) & (t <= last + SAME_STAMP_S)


def is_known(vectors: Array) -> NDArray[np.bool_]:
    """Not NaN, and not so large that the sums of squares would overflow."""
    return lengths(vectors) < 1e15


def gaps(t: Array) -> NDArray[np.intp]:
    """The indices after which samples are missing."""
    return np.flatnonzero(np.diff(t) > max(SHORTEST_GAP_S, GAP_STEPS * usual_step(t)))


def usual_step(t: Array) -> float:
    return float(np.median(np.diff(t)))


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ni,ni->n", vectors, vectors))


def _stretch_around(known_t: Array, t: Array) -> tuple[Array, Array]:
    """The first and last stamp of the latest unbroken stretch that began by each of `t`."""
    breaks = gaps(known_t)
    first, last = known_t[np.r_[0, breaks + 1]], known_t[np.r_[breaks, -1]]
    stretch = np.searchsorted(first[1:], t + SAME_STAMP_S, side="right")
    return first[stretch], last[stretch]


def _with_velocity(trajectory: Trajectory) -> Trajectory:
    """Difference the positions where there is no velocity, within each unbroken stretch."""
    if trajectory.velocity is not None:
        return trajectory
    t, position = trajectory.t, trajectory.position
    first, last = _stretch_around(t, t)
    lone = first == last  # a pose between two gaps has only its distant neighbours
    first, last = np.where(lone, t[0], first), np.where(lone, t[-1], last)
    before, after = np.maximum(t - DIFFERENCE_S / 2, first), np.minimum(t + DIFFERENCE_S / 2, last)
    moved = interpolate(after, t, position) - interpolate(before, t, position)
    return replace(trajectory, velocity=moved / (after - before)[:, None])


def _without_placeholder(trajectory: Trajectory, other: Trajectory) -> Trajectory:
    """An attitude that never changes, while the other side's does, only fills the columns of a file."""
    if _is_constant(trajectory.quaternion) and not _is_constant(other.quaternion):
        return replace(trajectory, quaternion=None)
    return trajectory


def _is_constant(quaternion: Array | None) -> bool:
    return quaternion is not None and bool((quaternion == quaternion[0]).all())


def _if_mostly_known(part: Array | None, keep: NDArray[np.bool_]) -> tuple[Array | None, NDArray[np.bool_]]:
    """A part that is missing now and then costs those rows. One that is mostly missing is given up."""
    if part is not None:
        known = keep & is_known(part)
        if 2 * known.sum() > keep.sum():
            return part, known
    return None, keep


def _select(trajectory: Trajectory, keep: NDArray[np.bool_]) -> Trajectory:
    if keep.all():
        return trajectory
    return Trajectory.from_rows(trajectory.rows()[keep])


def _check_overlap(estimate_t: Array, reference_t: Array) -> None:
    overlap_s = min(estimate_t[-1], reference_t[-1]) - max(estimate_t[0], reference_t[0])
    if overlap_s < LEAST_OVERLAP * min(estimate_t[-1] - estimate_t[0], reference_t[-1] - reference_t[0]):
        raise DinsioError(
            f"the clocks overlap for only {max(overlap_s, 0):.1f} s: the estimate runs from {estimate_t[0]:.3f} to "
            f"{estimate_t[-1]:.3f} s and the reference from {reference_t[0]:.3f} to {reference_t[-1]:.3f} s. "
            "If they differ by a known time, give it as --offset"
        )
