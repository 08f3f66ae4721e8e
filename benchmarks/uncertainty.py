"""Errors measured in the standard deviations that the estimator reported."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..firmware_bridge.logs import Log
from ..onboard import DinsioError, Odometry, Status, Trajectory
from ..onboard.settings import FilterSettings
from ..onboard.units import Array
from .metrics import Comparison, compare

INTERVAL_SIGMAS = 1.96  # the 95% interval
FITTED_PERCENT, FITTED_SIGMAS = 90, 1.645  # further out, one crash would decide
WIDENINGS = 4  # at most: untrimmed, only a part of the deviation follows the scale
NEW_TRACK_MARGIN = 1.2  # errors on new tracks are about this much wider than on those that the network knows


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


def widened_to_fit(odometry: Odometry, logs: list[Log]) -> FilterSettings:
    """The model's settings, with its reported deviations widened to cover its errors on held-out flights.

    They are never narrowed: such flights are flown like the training ones, and the next may not be.
    """
    settings = odometry.model.info.filter
    for _ in range(WIDENINGS):
        settings, before = _widened_once(odometry, settings, logs), settings
        if settings.velocity_std_scale < 1.02 * before.velocity_std_scale:
            break
    return settings


def _widened_once(odometry: Odometry, settings: FilterSettings, logs: list[Log]) -> FilterSettings:
    sigmas, position_sigmas = [], []
    for log in logs:
        if log.reference is None:
            continue
        rows = odometry.reset(settings).step_many(log.imu)
        flying = rows[:, -1].astype(int) & Status.REST == 0
        with suppress(DinsioError):  # the estimator saw no flight where this log has labels
            sigmas.append(velocity_errors_in_sigmas(rows[flying], log.reference))
            position_sigmas.append(position_errors_in_sigmas(rows[flying.argmax() :], log.reference))
    if not position_sigmas:
        return settings
    factor = NEW_TRACK_MARGIN * float(np.percentile(np.abs(np.concatenate(sigmas)), FITTED_PERCENT)) / FITTED_SIGMAS
    position_factor = NEW_TRACK_MARGIN * float(np.percentile(np.concatenate(position_sigmas), 68))
    return replace(
        settings,
        velocity_std_scale=settings.velocity_std_scale * max(factor, 1.0),
        position_std_scale=settings.position_std_scale * max(position_factor, 1.0),
    )


def _at(result: Comparison, rows: Array, columns: slice) -> Array:
    return np.column_stack([np.interp(result.reference.t, rows[:, 0], std) for std in rows[:, columns].T]).clip(1e-3)
