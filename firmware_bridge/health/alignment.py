"""The clock offset and the mounting rotation between a reference and the IMU."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from ...onboard import Trajectory
from ...onboard.units import GRAVITY_MPS2, Array
from .reference import Sampler, to_body
from .samples import ACCEL, DROPOUT_S, GYRO, rows_of, usable
from .series import interpolated, period_s, smoothed

RATE_WINDOW_S = 0.1  # attitude is differenced, and the gyro averaged, over this long
FORCE_WINDOW_S = 0.2  # likewise position, twice, and the accelerometer
SEARCH_STEP_S = 0.025
MAX_SEARCH_S = 600.0  # the search for the clock reads this much of each; the fit then uses the whole log
NEAR_S = 0.5  # the usual size of an offset between clocks that are meant to agree
MAX_POINTS = 10_000
MIN_POINTS = 40
MIN_MOTION = 0.02  # rad/s, or m/s²
MIN_CORRELATION = 0.6
GRAVITY_WEIGHT = 0.02  # of gravity's direction against the rates: it settles what they leave open, and has a bias


@dataclass(frozen=True)
class Alignment:
    clock_offset_s: float  # add it to the reference's stamps to get the IMU's
    mounting: Array | None  # 3 x 3, from the IMU's frame to the reference's body frame; None without attitude
    correlation: float  # between the two once aligned
    scale: float  # the IMU's signal over the reference's: far from 1, a unit is wrong
    gravity_error_deg: float = 0.0  # between the two once mounted: if large, an axis is mirrored or z is not up

    @property
    def matches(self) -> bool:
        """Whether both record the same motion. If not, the offset and the mounting mean nothing."""
        return self.correlation >= MIN_CORRELATION

    def apply(self, reference: Trajectory) -> Trajectory:
        """The reference on the IMU's clock, with the attitude of the IMU's frame."""
        quaternion = reference.quaternion
        if quaternion is not None and self.mounting is not None:
            x, y, z, w = Rotation.from_matrix(self.mounting).as_quat()
            quaternion = quaternion @ np.array([[w, -z, y, -x], [z, w, -x, -y], [-y, x, w, -z], [x, y, z, w]])
        return Trajectory(reference.t + self.clock_offset_s, reference.position, quaternion, reference.velocity)


def align(imu: Array, reference: Trajectory) -> Alignment | None:
    """Match the gyro to the reference's rate of turn or, without attitude, the accelerometer to its acceleration.

    None if they have too little motion in common.
    """
    return align_rows(rows_of(imu, usable(imu)), Sampler(reference))


def align_rows(rows: Array, sampler: Sampler) -> Alignment | None:
    """`align`, for rows that are all usable."""
    if min(len(rows), len(sampler.rows.t)) < MIN_POINTS:
        return None
    signals = _Signals(rows, sampler)
    coarse_s = _search(signals)
    t = sampler.rows.t
    at = t[:: len(t) // MAX_POINTS + 1]
    expected = signals.expected(at)
    reach_s = 2 * SEARCH_STEP_S
    known = np.isfinite(expected + sum(signals.measured(at + coarse_s + s) for s in (-reach_s, 0, reach_s))).all(axis=1)
    at, expected = at[known], expected[known]
    if len(at) < MIN_POINTS or expected.std(axis=0).max() < MIN_MOTION:
        return None

    def fit(offset_s: float, weights: Array) -> tuple[Array, Array, Array]:
        """Both signals without their means, which hold the bias, in the reference's frame; and the turn to it."""
        measured = np.nan_to_num(signals.measured(at + offset_s))
        measured, wanted = (signal - weights @ signal for signal in (measured, expected))
        covariance = (wanted.T * weights) @ measured
        turn = _nearest_rotation(covariance + GRAVITY_WEIGHT * gravity_pair * np.linalg.norm(covariance))
        return measured @ turn.T, wanted, turn

    def errors(offset_s: float, weights: Array) -> Array:
        measured, wanted, _ = fit(offset_s, weights)
        return np.sum((measured - wanted) ** 2, axis=1)

    gravity_pair = signals.gravity_pair(at, coarse_s)
    offset_s, weights = coarse_s, np.full(len(at), 1 / len(at))
    for _ in range(3):  # reweight, so that touchdowns and the tracker's glitches have no say
        squared = errors(offset_s, weights)
        weights = 1 / (1 + squared / (4 * np.median(squared) + 1e-12))
        weights /= weights.sum()
        best = minimize_scalar(
            lambda shift_s, weights: weights @ errors(coarse_s + shift_s, weights),
            bounds=(-reach_s, reach_s),
            args=(weights,),
            options={"xatol": 1e-4},
        )
        offset_s = coarse_s + float(best.x)  # pyright: ignore[reportAttributeAccessIssue]
    measured, wanted, turn = fit(offset_s, weights)
    shared, own, theirs = (weights @ np.sum(p, axis=1) for p in (measured * wanted, measured**2, wanted**2))
    correlation, scale = shared / np.sqrt(own * theirs + 1e-30), np.sqrt(own / theirs)
    if not signals.has_attitude:
        return Alignment(offset_s, None, float(correlation), float(scale))
    gravity_error_deg = np.degrees(np.arccos(np.sum(turn * gravity_pair).clip(-1, 1)))
    return Alignment(offset_s, turn, float(correlation), float(scale), float(gravity_error_deg))


class _Signals:
    """One quantity as the IMU measured it and as the reference implies it: rate of turn, or size of specific force."""

    def __init__(self, rows: Array, sampler: Sampler) -> None:
        self.t, self.sampler, self._accel = np.ascontiguousarray(rows[:, 0]), sampler, rows[:, ACCEL]
        self.has_attitude = sampler.rows.quaternion is not None
        step_s, reference_step_s = period_s(self.t), period_s(sampler.rows.t)
        if self.has_attitude:
            self._window_s = max(RATE_WINDOW_S, 2 * reference_step_s)
            self._measured = smoothed(rows[:, GYRO], self._window_s, step_s)
        else:
            self._window_s = max(FORCE_WINDOW_S, reference_step_s)
            force = smoothed(smoothed(self._accel, self._window_s, step_s), self._window_s, step_s)
            self._measured = np.linalg.norm(force, axis=1, keepdims=True)

    def measured(self, at: Array) -> Array:
        after = np.clip(np.searchsorted(self.t, at), 1, len(self.t) - 1)
        known = (self.t[0] <= at) & (at <= self.t[-1]) & (self.t[after] - self.t[after - 1] <= DROPOUT_S)
        return interpolated(np.where(known, at, np.nan), self.t, self._measured)

    def expected(self, at: Array) -> Array:
        if not self.has_attitude:
            return np.linalg.norm(self._force(at, self._window_s), axis=1, keepdims=True)
        before, after = (self.sampler.quaternion(at + side * self._window_s / 2) for side in (-1, 1))
        known = np.isfinite(before + after).all(axis=1)
        rate = np.full((len(at), 3), np.nan)
        if known.any():
            turn = Rotation.from_quat(before[known]).inv() * Rotation.from_quat(after[known])
            rate[known] = turn.as_rotvec() / self._window_s
        return rate

    def gravity_pair(self, at: Array, offset_s: float) -> Array:
        """The outer product of the mean direction of specific force in the reference's frame and in the IMU's."""
        if not self.has_attitude:
            return np.zeros((1, 1))
        expected = to_body(self.sampler.quaternion(at), self._force(at, FORCE_WINDOW_S))
        known = np.isfinite(expected).all(axis=1)
        measured = interpolated(at[known] + offset_s, self.t, self._accel)
        pair = np.outer(expected[known].sum(axis=0), measured.sum(axis=0))
        return pair / (np.linalg.norm(pair) + 1e-30)

    def _force(self, at: Array, window_s: float) -> Array:
        before, now, after = (self.sampler.position(at + side * window_s) for side in (-1, 0, 1))
        return (before - 2 * now + after) / window_s**2 + [0, 0, GRAVITY_MPS2]


def _search(signals: _Signals) -> float:
    """The offset, to a step, at which the sizes of the two signals correlate best. The clocks may be unrelated."""
    imu_t, reference_t = signals.t, signals.sampler.rows.t
    shared_s = max(imu_t[0], reference_t[0])
    overlap = shared_s < min(imu_t[-1], reference_t[-1])
    grids = [
        start + np.arange(0, min(t[-1] - start, MAX_SEARCH_S), SEARCH_STEP_S)
        for t in (imu_t, reference_t)
        for start in [max(t[0], shared_s - MAX_SEARCH_S / 2) if overlap else t[0]]
    ]
    measured, expected = _ranked(signals.measured(grids[0])), _ranked(signals.expected(grids[1]))
    lags = len(measured) + len(expected) - 1  # correlate by FFT: importing scipy.signal takes longer than a check
    score = np.fft.irfft(np.fft.rfft(measured, lags) * np.fft.rfft(expected[::-1], lags), lags)
    offsets_s = grids[0][0] - grids[1][0] + np.arange(1 - len(expected), len(measured)) * SEARCH_STEP_S
    # Laps of one track look alike, so a distant offset has to be clearly better than a near one.
    return float(offsets_s[np.argmax(score * np.where(np.abs(offsets_s) <= NEAR_S, 1.25, 1.0))])


def _ranked(signal: Array) -> Array:
    """Each sample's size as a rank about zero, which neither units nor outliers move; zero where unknown."""
    size = np.linalg.norm(signal, axis=1)
    known = np.isfinite(size)
    ranks = np.zeros(len(size))
    ranks[known] = np.searchsorted(np.sort(size[known]), size[known])
    ranks[known] -= ranks.sum() / max(known.sum(), 1)
    return ranks


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    left[:, -1] *= np.linalg.det(left @ right)
    return left @ right
