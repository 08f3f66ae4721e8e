"""Plain integration of the IMU, given every help that the IMU itself can give."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from ....firmware_bridge import health
from ....onboard import Trajectory
from ....onboard.units import GRAVITY_MPS2, Array

LEVELLING_S = 0.5  # of a log with no rest


def strapdown(imu: Array) -> Trajectory:
    """The first rest gives tilt, gyro bias, the size of gravity and zero velocity. Failing that, the first samples."""
    imu = imu[np.isfinite(imu).all(axis=1)]
    t, force, gyro = imu[:, 0], imu[:, 1:4], imu[:, 4:7]
    rests = [slice(*span) for span in health.spans(health.at_rest(imu)) if span[0] < len(imu) / 2]
    rest = rests[0] if rests else slice(t.searchsorted(t[0] + LEVELLING_S))
    turned = integrate_gyro(t, gyro - gyro[rest].mean(axis=0) * bool(rests))
    up = turned[rest].apply(force[rest]).mean(axis=0)
    attitude = Rotation.align_vectors([[0, 0, 1]], [up])[0] * turned
    gravity = [0, 0, np.linalg.norm(up) if rests else GRAVITY_MPS2]
    velocity = integrate(t, attitude.apply(force) - gravity)
    velocity -= velocity[rest].mean(axis=0) * bool(rests)
    return Trajectory(t, integrate(t, velocity), attitude.as_quat(), velocity)


def integrate(t: Array, values: Array) -> Array:
    return cumulative_trapezoid(values, t, axis=0, initial=0)


def integrate_gyro(t: Array, gyro: Array) -> Rotation:
    """The running product of the turns, by doubling, so that no Python loop runs over the samples."""
    turned, reach = Rotation.from_rotvec(np.diff(integrate(t, gyro), axis=0, prepend=0)), 1
    while reach < len(t):
        turned = Rotation.concatenate([turned[:reach], turned[:-reach] * turned[reach:]])
        reach *= 2
    return turned
