"""Fit the filter's noise to labelled flights. The defaults were chosen for our network, so a baseline needs its own."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from ....firmware_bridge.logs import Log
from ....onboard import Odometry, Trajectory
from ....onboard.settings import FilterSettings
from ....onboard.units import Array
from ...metrics import compare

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
    "resting_bias_std_mps2",
    "accel_bias_walk_mps2",
    "lateral_white_error",
    "lateral_error_time_s",
    "vertical_slow_error",
    "vertical_white_error",
    "vertical_error_time_s",
    "shaken_bias_std_mps2",
    "height_walk_m",
    "offset_walk_mps",
)
ROUNDS = 5
DRIFT_WEIGHT = 6.0  # of position error over the flight's length, against velocity error
ANY_DRIFT_MPS = 1.0
PRIOR_WEIGHT = 0.03  # of a factor e from the default, against a total error of 1
SLOPE_STEP = 0.3  # wide, because a change of phase makes the error jump


def tune_filter(odometry: Odometry, logs: list[Log]) -> FilterSettings:
    """The references must be on the IMU's clock and in its frame."""
    start = odometry.model.info.filter

    def settings_at(log_factors: Array) -> FilterSettings:
        factors = dict(zip(TUNED, np.exp(log_factors).tolist(), strict=True))
        return replace(start, **{name: getattr(start, name) * factor for name, factor in factors.items()})

    def errors(log_factors: Array, drift_mps: float) -> Array:
        trial = replace(settings_at(log_factors), max_takeoff_drift_mps=drift_mps)
        return np.concatenate([_errors(odometry.reset(trial).step_many(log.imu), log) for log in logs])

    def residuals(log_factors: Array, drift_mps: float) -> Array:
        return np.concatenate([errors(log_factors, drift_mps) / size, PRIOR_WEIGHT * log_factors])

    def slopes(log_factors: Array, drift_mps: float) -> Any:
        return approx_fprime(log_factors, residuals, SLOPE_STEP, drift_mps)

    best = np.zeros(len(TUNED))
    size = np.linalg.norm(errors(best, ANY_DRIFT_MPS))
    # First with every take-off trimmed, since one that drops out would swamp the slopes. Then as it will fly.
    for drift_mps in (ANY_DRIFT_MPS, start.max_takeoff_drift_mps):
        best = least_squares(residuals, best, slopes, max_nfev=ROUNDS, args=(drift_mps,)).x  # type: ignore
    return settings_at(best)


def _errors(rows: Array, log: Log) -> Array:
    """Scaled so that their squares sum to the flight's RMSE, not its square: one bad flight must not decide."""
    assert log.reference is not None
    result = compare(Trajectory.from_rows(rows[::5]), log.reference)
    position = DRIFT_WEIGHT / result.score.duration_s * (result.position - result.reference.position)
    parts = (result.velocity - result.reference_velocity, position)
    return np.concatenate([part.ravel() / np.sqrt(np.linalg.norm(part) * len(part) ** 0.5) for part in parts])
