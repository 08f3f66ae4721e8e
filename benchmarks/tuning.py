"""Fit the filter's noise, and the scale of its reported uncertainty, to labelled flights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from ..firmware_bridge.logs import Log
from ..onboard import Odometry, Status, Trajectory
from ..onboard.settings import FilterSettings
from ..onboard.units import Array
from .metrics import compare
from .uncertainty import INTERVAL_SIGMAS, velocity_errors_in_sigmas

# Scaling every noise alike changes nothing, so the lateral slow error stays at what the network reports.
TUNED = (
    "velocity_walk_mps",
    "velocity_walk_per_jolt",
    "attitude_walk_rad",
    "attitude_walk_per_rate",
    "blind_accel_walk",
    "blind_gyro_walk",
    "gyro_bias_std_radps",
    "accel_bias_std_mps2",
    "accel_bias_walk_mps2",
    "lateral_white_error",
    "lateral_error_time_s",
    "vertical_slow_error",
    "vertical_white_error",
    "vertical_error_time_s",
)
ROUNDS = 6
MAX_TRIALS = 1 + ROUNDS * (len(TUNED) + 2)
POSITION_WEIGHT_PER_S = 0.2  # a metre of position error counts as this many m/s
PRIOR_WEIGHT = 0.02  # of a factor e from the default, against a total error of 1
SLOPE_STEP = 0.3  # wide, because a change of phase makes the error jump


def tune_filter(odometry: Odometry, logs: list[Log], on_trial: Callable[[], None] = lambda: None) -> FilterSettings:
    """The references must be on the IMU's clock and in its frame."""
    start = odometry.model.info.filter

    def settings_at(log_factors: Array) -> FilterSettings:
        factors = dict(zip(TUNED, np.exp(log_factors).tolist(), strict=True))
        return replace(start, **{name: getattr(start, name) * factor for name, factor in factors.items()})

    def errors(log_factors: Array) -> Array:
        on_trial()
        return np.concatenate([_errors(_replay(odometry, log, settings_at(log_factors)), log) for log in logs])

    origin = np.zeros(len(TUNED))
    size = np.linalg.norm(errors(origin))

    def residuals(log_factors: Array) -> Array:
        return np.concatenate([errors(log_factors) / size, PRIOR_WEIGHT * log_factors])

    slopes = lambda at: approx_fprime(at, residuals, SLOPE_STEP)  # noqa: E731
    best = least_squares(residuals, origin, slopes, max_nfev=ROUNDS)  # pyright: ignore[reportArgumentType]
    return _with_honest_uncertainty(odometry, logs, settings_at(best.x))


def _replay(odometry: Odometry, log: Log, settings: FilterSettings) -> Array:
    return odometry.reset(settings).step_many(log.imu)


def _errors(rows: Array, log: Log) -> Array:
    """Scaled so that their squares sum to the flight's RMSE, not its square: one bad flight must not decide."""
    assert log.reference is not None
    result = compare(Trajectory.from_rows(rows[::5]), log.reference)
    position = POSITION_WEIGHT_PER_S * (result.position - result.reference.position)
    parts = (result.velocity - result.reference_velocity, position)
    return np.concatenate([part.ravel() / np.sqrt(np.linalg.norm(part) * len(part) ** 0.5) for part in parts])


def _with_honest_uncertainty(odometry: Odometry, logs: list[Log], settings: FilterSettings) -> FilterSettings:
    sigmas = []
    for log in logs:
        assert log.reference is not None
        rows = _replay(odometry, log, settings)
        sigmas.append(velocity_errors_in_sigmas(rows[rows[:, -1].astype(int) & Status.REST == 0], log.reference))
    factor = float(np.percentile(np.abs(np.concatenate(sigmas)), 95)) / INTERVAL_SIGMAS
    return replace(settings, velocity_std_scale=settings.velocity_std_scale * factor)
