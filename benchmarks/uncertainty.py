"""Errors measured in the standard deviations that the estimator reported."""

import numpy as np

from ..onboard import Trajectory
from ..onboard.units import Array
from .metrics import Comparison, compare

INTERVAL_SIGMAS = 1.96  # the 95% interval


def velocity_errors_in_sigmas(rows: Array, reference: Trajectory) -> Array:
    """(n, 3): the body-frame error, along the estimate's own world axes, for which the deviations are given."""
    result = compare(Trajectory.from_rows(rows), reference)
    error = np.einsum("nij,nj->ni", result.axes, result.velocity - result.reference_velocity)
    return error / _at(result, rows, slice(14, 17))


def coverage(rows: Array, reference: Trajectory) -> float:
    """The share of velocity errors, axis by axis, that lie inside the 95% interval."""
    return float(np.mean(np.abs(velocity_errors_in_sigmas(rows, reference)) <= INTERVAL_SIGMAS))


def position_errors_in_sigmas(rows: Array, reference: Trajectory) -> Array:
    """(n,): the size of the error from an aligned start, over the size of the deviation."""
    result = compare(Trajectory.from_rows(rows), reference, "origin-yaw")
    error_m = np.linalg.norm(result.position - result.reference.position, axis=1)
    return error_m / np.linalg.norm(_at(result, rows, slice(11, 14)), axis=1)


def _at(result: Comparison, rows: Array, columns: slice) -> Array:
    return np.column_stack([np.interp(result.reference.t, rows[:, 0], std) for std in rows[:, columns].T]).clip(1e-3)
