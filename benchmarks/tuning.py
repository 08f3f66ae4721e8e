"""Fit the filter's noise, and the scale of its reported uncertainty, to labelled flights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from ..firmware_bridge.logs import Log
from ..onboard import DinsioError, Odometry, Status, Trajectory
from ..onboard.settings import FilterSettings
from ..onboard.units import Array
from .metrics import compare
from .uncertainty import INTERVAL_SIGMAS, position_errors_in_sigmas, velocity_errors_in_sigmas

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
    "offset_walk_mps",
    "trim_std_mps",
)
ROUNDS = 5
MAX_TRIALS = 1 + 2 * ROUNDS * (len(TUNED) + 2)
POSITION_WEIGHT_PER_S = 0.2  # a metre of position error counts as this many m/s
ANY_DRIFT_MPS = 1.0
PRIOR_WEIGHT = 0.03  # of a factor e from the default, against a total error of 1
AMPLE_S = 500.0  # of logs; with less, the prior weighs more, or the noise would be fitted to these few flights
NEW_FLIGHT_MARGIN = 1.2  # errors on new flights are about this much wider than on those that the network knows
SLOPE_STEP = 0.3  # wide, because a change of phase makes the error jump


def tune_filter(odometry: Odometry, logs: list[Log], on_trial: Callable[[], None] = lambda: None) -> FilterSettings:
    """The references must be on the IMU's clock and in its frame."""
    start = odometry.model.info.filter
    # Known offsets include these flights' own, which would make the take-off seem more exact than it is.
    names = [name for name in TUNED if name != "trim_std_mps" or not odometry.model.info.known_offsets_mps]
    prior_weight = PRIOR_WEIGHT * max(1.0, AMPLE_S / sum(np.ptp(log.imu[:, 0]) for log in logs)) ** 2
    answers = [_record_network(odometry, log) for log in logs]

    def settings_at(log_factors: Array) -> FilterSettings:
        factors = dict(zip(names, np.exp(log_factors).tolist(), strict=True))
        return replace(start, **{name: getattr(start, name) * factor for name, factor in factors.items()})

    def errors(log_factors: Array, drift_mps: float) -> Array:
        on_trial()
        trial, parts = replace(settings_at(log_factors), max_takeoff_drift_mps=drift_mps), []
        for log, recorded in zip(logs, answers, strict=True):
            with _network_replaced(odometry, partial(_answer, odometry.model.velocity, iter(recorded))):
                parts.append(_errors(_replay(odometry, log, trial), log))
        return np.concatenate(parts)

    def residuals(log_factors: Array, drift_mps: float) -> Array:
        return np.concatenate([errors(log_factors, drift_mps) / size, prior_weight * log_factors])

    def slopes(log_factors: Array, drift_mps: float) -> Any:
        return approx_fprime(log_factors, residuals, SLOPE_STEP, drift_mps)

    best = np.zeros(len(names))
    size = np.linalg.norm(errors(best, ANY_DRIFT_MPS))
    # First with every take-off trimmed, since one that drops out would swamp the slopes. Then as it will fly.
    for drift_mps in (ANY_DRIFT_MPS, start.max_takeoff_drift_mps):
        best = least_squares(residuals, best, slopes, max_nfev=ROUNDS, args=(drift_mps,)).x  # type: ignore
    return _with_honest_uncertainty(odometry, logs, settings_at(best))


def _record_network(odometry: Odometry, log: Log) -> list[Array]:
    """The network's input does not depend on the filter's noise, so every trial can reuse its answers."""
    answers, run = [], odometry.model.run
    with _network_replaced(odometry, lambda: (run(), answers.append(odometry.model.velocity.copy()))):
        odometry.reset().step_many(log.imu)
    return answers


def _answer(output: np.ndarray, answers: Iterator[Array]) -> None:
    output[:] = next(answers)


@contextmanager
def _network_replaced(odometry: Odometry, stand_in: Callable[[], Any]) -> Iterator[None]:
    run, odometry.model.run = odometry.model.run, stand_in
    try:
        yield
    finally:
        odometry.model.run = run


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
    sigmas, position_sigmas = [], []
    for log in logs:
        assert log.reference is not None
        rows = _replay(odometry, log, settings)
        flying = rows[:, -1].astype(int) & Status.REST == 0
        with suppress(DinsioError):  # the estimator saw no flight where this log has labels
            sigmas.append(velocity_errors_in_sigmas(rows[flying], log.reference))
            position_sigmas.append(position_errors_in_sigmas(rows[flying.argmax() :], log.reference))
    if not position_sigmas:
        return settings
    factor = NEW_FLIGHT_MARGIN * float(np.percentile(np.abs(np.concatenate(sigmas)), 95)) / INTERVAL_SIGMAS
    position_factor = NEW_FLIGHT_MARGIN * float(np.percentile(np.concatenate(position_sigmas), 68))
    return replace(
        settings,
        velocity_std_scale=settings.velocity_std_scale * factor,
        position_std_scale=settings.position_std_scale * position_factor,
    )
