"""Strapdown propagation and the error-state Kalman filter around it.

Attitude error is in the world frame and turns the velocity with it (right-invariant). Body velocity then does not
depend on heading error, so the network cannot appear to observe it.
"""

import math

from ..units import GRAVITY_MPS2, Array
from .algebra import UP, Vector, add, compose, cross, exp, rotate, scaled, store, unrotate, vector
from .jit import Record, compiled, record

# Where each block of three starts in the state. OFFSET and SLOW_ERROR are the network's errors, in its own frame.
POSITION, VELOCITY, ATTITUDE, GYRO_BIAS, ACCEL_BIAS, OFFSET, SLOW_ERROR, SIZE = range(0, 22, 3)
HEADING, CLIMB_BIAS = ATTITUDE + 2, OFFSET + 2
OUTLIER_SIGMAS = 4.0

FILTER = record(
    attitude=(4,),
    x=(SIZE,),  # its ATTITUDE block stays zero: corrections go straight into the quaternion
    covariance=(SIZE, SIZE),
    jacobian=(SIZE,),  # of the measurement that is being built
    spread=(SIZE,),  # covariance @ jacobian
    heading_is_observed=bool,
)


@compiled
def propagate(kf: Record, accel: Vector, gyro: Vector, dt_s: float) -> None:
    half_turn = exp(scaled(add(gyro, vector(kf.x, GYRO_BIAS), -1.0), dt_s / 2))
    midway = compose(kf.attitude, half_turn)
    acceleration = add(rotate(midway, add(accel, vector(kf.x, ACCEL_BIAS), -1.0)), UP, -GRAVITY_MPS2)
    store(kf.attitude, compose(midway, half_turn))
    for axis in range(3):
        kf.x[POSITION + axis] += (kf.x[VELOCITY + axis] + acceleration[axis] * dt_s / 2) * dt_s
        kf.x[VELOCITY + axis] += acceleration[axis] * dt_s


@compiled
def propagate_covariance(kf: Record, dt_s: float) -> None:
    """P = F P F', as F applied to every row, a transpose, and F again."""
    velocity, covariance = vector(kf.x, VELOCITY), kf.covariance
    for _ in range(2):
        for row in covariance:
            attitude = vector(row, ATTITUDE)
            turn = scaled(rotate(kf.attitude, vector(row, GYRO_BIAS)), -1.0)
            push = add(scaled(cross(attitude, UP), GRAVITY_MPS2), rotate(kf.attitude, vector(row, ACCEL_BIAS)), -1.0)
            push = add(push, cross(velocity, turn))
            slip = add(vector(row, VELOCITY), cross(attitude, velocity))
            for axis in range(3):
                row[POSITION + axis] += slip[axis] * dt_s
                row[VELOCITY + axis] += push[axis] * dt_s
                row[ATTITUDE + axis] += turn[axis] * dt_s
        transpose(covariance)


@compiled
def transpose(matrix: Array) -> None:
    for i in range(SIZE):
        for j in range(i):
            matrix[i, j], matrix[j, i] = matrix[j, i], matrix[i, j]


@compiled
def add_noise(kf: Record, start: int, count: int, variance: float) -> None:
    for index in range(start, start + count):
        kf.covariance[index, index] += variance


@compiled
def add_turn_noise(kf: Record, axis: Vector, variance: float) -> None:
    """Gyro noise about a world axis. It turns the body under a velocity that stays as it is."""
    store(kf.jacobian, cross(vector(kf.x, VELOCITY), axis), VELOCITY)
    store(kf.jacobian, axis, ATTITUDE)
    add_joint_noise(kf, variance)


@compiled
def add_joint_noise(kf: Record, variance: float) -> None:
    """One noise that moves the states in the proportions given in `jacobian`, which is then cleared."""
    for i in range(SIZE):
        if kf.jacobian[i] != 0.0:
            for j in range(SIZE):
                kf.covariance[i, j] += kf.jacobian[i] * kf.jacobian[j] * variance
    for i in range(SIZE):
        kf.jacobian[i] = 0.0


@compiled
def fade(kf: Record, index: int, kept: float, variance: float) -> None:
    """Keep a share of one state, and let its variance relax towards `variance`."""
    kf.x[index] *= kept
    for other in range(SIZE):
        kf.covariance[index, other] *= kept
        kf.covariance[other, index] *= kept
    kf.covariance[index, index] += (1 - kept**2) * variance


@compiled
def detach(kf: Record, index: int) -> None:
    """Keep one state and its variance, but let no update move it."""
    reset(kf, index, (kf.x[index],), std(kf, index))


@compiled
def reset(kf: Record, start: int, values: Vector, std: float) -> None:
    """Replace some states with values that owe nothing to the rest."""
    for index in range(len(values)):
        fade(kf, start + index, 0.0, std**2)
        kf.x[start + index] = values[index]


@compiled
def observe(kf: Record, index: int, value: float, std: float, outlier_sigmas: float = OUTLIER_SIGMAS) -> None:
    """A direct measurement of one state."""
    kf.jacobian[index] = 1.0
    update(kf, value - kf.x[index], std**2, outlier_sigmas)


@compiled
def update(kf: Record, innovation: float, variance: float, outlier_sigmas: float = OUTLIER_SIGMAS) -> None:
    """Apply the scalar measurement whose row is in `jacobian`, and clear that row."""
    covariance, spread = kf.covariance, kf.spread
    for i in range(SIZE):
        spread[i] = 0.0
    for j in range(SIZE):
        if kf.jacobian[j] != 0.0:
            for i in range(SIZE):
                spread[i] += covariance[j, i] * kf.jacobian[j]
    for j in range(SIZE):
        variance += kf.jacobian[j] * spread[j]
        kf.jacobian[j] = 0.0
    variance = max(variance, (innovation / outlier_sigmas) ** 2)

    weight = 1 / variance
    for i in range(SIZE):
        for j in range(SIZE):
            covariance[i, j] -= spread[i] * spread[j] * weight
    if not kf.heading_is_observed:
        _hold_heading(kf, weight)
    step = innovation * weight
    for i in range(SIZE):
        kf.x[i] += spread[i] * step
    turn_world(kf, vector(kf.x, ATTITUDE))
    store(kf.x, (0.0, 0.0, 0.0), ATTITUDE)


@compiled
def _hold_heading(kf: Record, weight: float) -> None:
    """Take back what an update claims about heading, and about the gyro bias that would turn it (Schmidt)."""
    spread = kf.spread
    up = unrotate(kf.attitude, UP)
    along_up = spread[GYRO_BIAS] * up[0] + spread[GYRO_BIAS + 1] * up[1] + spread[GYRO_BIAS + 2] * up[2]
    held = (spread[HEADING], *scaled(up, along_up))
    for i in range(4):
        spread[HEADING + i] -= held[i]
        for j in range(4):
            kf.covariance[HEADING + i, HEADING + j] += held[i] * held[j] * weight


@compiled
def turn_world(kf: Record, rotation_rad: Vector) -> None:
    turn = exp(rotation_rad)
    store(kf.attitude, compose(turn, kf.attitude))
    store(kf.x, rotate(turn, vector(kf.x, VELOCITY)), VELOCITY)


@compiled
def std(kf: Record, index: int) -> float:
    return math.sqrt(max(kf.covariance[index, index], 0.0))
