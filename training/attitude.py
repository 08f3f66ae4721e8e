"""Attitude for the consistency loss, from the IMU alone. It looks ahead, so it is only for training."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ..onboard.kernel.algebra import compose, exp, levelling, rotate, scaled, store, vector
from ..onboard.kernel.jit import entry_point
from ..onboard.units import Array


def offline_attitude(imu: Array, dt_s: float, smoothing_s: float, velocity: Array | None = None) -> Array:
    """Quaternions at the end of each tick: the gyro, levelled on specific force averaged over `smoothing_s`.

    A rough body `velocity` takes the vehicle's own acceleration out of that average.
    """
    attitude = np.empty((len(imu), 4))
    _integrate(np.ascontiguousarray(imu[:, 3:]), dt_s, attitude)
    turned = Rotation.from_quat(attitude)
    gravity = turned.apply(imu[:, :3])
    if velocity is not None:
        gravity -= np.gradient(turned.apply(velocity), dt_s, axis=0)
    _level(gaussian_filter1d(gravity, smoothing_s / dt_s, axis=0, truncate=3), attitude)
    return attitude


@entry_point
def _integrate(gyro: Array, dt_s: float, attitude: Array) -> None:
    now = (0.0, 0.0, 0.0, 1.0)
    for tick in range(len(gyro)):
        now = compose(now, exp(scaled(vector(gyro[tick]), dt_s)))
        store(attitude[tick], now)


@entry_point
def _level(gravity: Array, attitude: Array) -> None:
    correction = (0.0, 0.0, 0.0, 1.0)
    for tick in range(len(gravity)):
        correction = compose(levelling(rotate(correction, vector(gravity[tick]))), correction)
        store(attitude[tick], compose(correction, attitude[tick]))
