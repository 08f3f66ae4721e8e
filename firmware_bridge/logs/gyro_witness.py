"""Test the gyro's scale and signs against the accelerometer, which also sees the vehicle tilt.

On a multirotor, tilt makes speed and speed makes drag. So lateral specific force moves by 0.05 to 1 g for each radian
of tilt, which a gyro in the wrong unit misses by a factor of 57, and it curves in the direction of the tilt.
Every quarter of a second in motion casts a vote, and only a large majority of all votes so far is a verdict.
"""

import numpy as np

from ...onboard.units import GRAVITY_MPS2, Array

BIN_S = 0.25
BINS_PER_VOTE = 6
BINS_AT_ONCE = 8
SETTLED_VOTES = 200  # in favour, after which nothing more is computed

MIRRORED = (
    "the accelerometer's {} moves against the gyro, so an axis is negated or two are swapped. "
    "Both must be in one right-handed frame: check --columns and the signs in the log"
)
SWAPPED = "the accelerometer's x and y follow the gyro's y and x, so they are swapped in one sensor. Check --columns"
SWAP_SIGNS = ((1, 1), (-1, -1), (1, -1), (-1, 1))
FAULTS = (  # the least number and share of votes against, and the verdict
    (8, 0.8, "the gyro turns far more than the accelerometer shows, so it is not in rad/s. Pass --gyro-unit deg/s"),
    (8, 0.8, "the gyro turns far less than the accelerometer shows, so it is probably in rad/s. Check --gyro-unit"),
    *((16, 0.85, MIRRORED.format(axis)) for axis in "xyz"),
    *((16, 0.85, SWAPPED) for _ in SWAP_SIGNS),
)


class GyroWitness:
    def __init__(self, rate_hz: float) -> None:
        self._bin_rows = max(3, round(BIN_S * rate_hz))
        self._waiting: list[Array] = []
        self._waiting_rows = 0
        self._votes = np.zeros((2, len(FAULTS)))  # against, and in favour

    def fault(self, imu: Array, *, is_last: bool = False) -> str | None:
        """Take the next samples, and say what is wrong once that is certain."""
        if self._votes[1, 0] >= SETTLED_VOTES:
            return None
        self._waiting.append(imu)
        self._waiting_rows += len(imu)
        if self._waiting_rows < (BINS_PER_VOTE + (0 if is_last else BINS_AT_ONCE)) * self._bin_rows:
            return None
        rows = np.concatenate(self._waiting)
        count = len(rows) // self._bin_rows
        self._waiting = [rows[(count - BINS_PER_VOTE + 1) * self._bin_rows :]]
        self._waiting_rows = len(self._waiting[0])

        with np.errstate(all="ignore"):  # NaN, infinity and free fall cast no vote
            votes = _votes(rows[: count * self._bin_rows].reshape(count, self._bin_rows, 7))
        totals = self._votes + np.cumsum(votes, axis=0)
        self._votes = totals[-1]
        against, favour = totals[:, 0], totals[:, 1]
        least, share, messages = zip(*FAULTS, strict=True)
        verdicts = (against >= least) & (against >= np.multiply(share, against + favour))
        verdicts &= favour[:, :1] < SETTLED_VOTES
        return messages[np.argwhere(verdicts)[0, 1]] if verdicts.any() else None


def _votes(bins: Array) -> np.ndarray:
    """(votes, 2, faults) from (bins, rows, 7)."""
    gyro = bins[:, :, 4:]
    force_g, rate, rate_squared = bins[:, :, 1:4].mean(axis=1) / GRAVITY_MPS2, gyro.mean(axis=1), (gyro**2).mean(axis=1)
    # A dead stream goes on as a straight line, and says nothing about units.
    is_dead = np.abs(np.diff(gyro, 2, axis=1)).mean(axis=(1, 2)) < 0.02 * np.abs(np.diff(gyro, axis=1)).mean(
        axis=(1, 2)
    )
    is_dead |= (np.ptp(bins[:, :, 1:4], axis=1) == 0).all(axis=1) | (np.ptp(bins[:, :, 0], axis=1) > 2 * BIN_S)
    force_g[is_dead] = np.nan

    def weighed(values: Array, *weights: float) -> Array:
        return np.lib.stride_tricks.sliding_window_view(values, BINS_PER_VOTE, axis=0) @ weights

    def size(vectors: Array) -> Array:
        return np.linalg.norm(vectors, axis=1)

    up = weighed(force_g, *[1] * 6)
    up /= size(up)[:, None]
    tilt_rad = size(np.cross(weighed(rate, 0, 0.5, 1, 0.5, 0, 0) * BIN_S, up))
    shift_g = size(np.cross(weighed(force_g, 0, -1, 0, 1, 0, 0), up))
    middle = (0, 1 / 3, 1 / 3, 1 / 3, 0, 0)
    unrest_radps = np.sqrt(np.abs(weighed(rate_squared, *middle) - weighed(rate, *middle) ** 2).sum(axis=1))
    in_scale = (tilt_rad > 0.04) & (shift_g > 0.008) & (shift_g > 0.05 * tilt_rad)
    too_large = (tilt_rad > 0.25) & (shift_g < 0.0125 * tilt_rad)
    noise_g = weighed(size(np.diff(bins[:, :, 1:4], axis=1).std(axis=1)), *middle) / GRAVITY_MPS2 / bins.shape[1] ** 0.5
    too_small = shift_g > np.maximum.reduce([0.003 + 2 * noise_g, 2.5 * tilt_rad, 1.5 * unrest_radps])
    too_small |= shift_g > np.maximum(0.008, 4 * unrest_radps)  # so quiet a gyro rules out vibration as the cause

    turn_rad = np.cross(up, weighed(rate, 0, 1, 2, 2, 1, 0) * BIN_S / 3)
    curve_g = weighed(force_g, 0.5, 0.5, -1, -1, 0.5, 0.5)
    clear = (np.abs(turn_rad) > 0.015) & (np.abs(curve_g) > 0.0015) & (np.abs(up) < 0.7)
    agreement = turn_rad * curve_g

    turn_rad, curve_g, is_level = turn_rad[:, :2], curve_g[:, :2], up[:, 2:] > 0.7
    sizes = (size(turn_rad) * size(curve_g))[:, None]
    straight = (turn_rad * curve_g).sum(axis=1, keepdims=True) / sizes
    crossed = (turn_rad * curve_g[:, ::-1]) @ np.transpose(SWAP_SIGNS) / sizes
    is_plain = is_level & clear[:, :2].any(axis=1, keepdims=True) & (np.abs(crossed - straight) > 0.7)

    against = np.column_stack([too_large, too_small, clear & (agreement < 0), is_plain & (crossed > straight)])
    favour = np.column_stack([in_scale, in_scale, clear & (agreement > 0), is_plain & (crossed < straight)])
    return np.stack([against, favour], axis=1)
