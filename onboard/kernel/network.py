"""Between the filter and the network: its input, and its answer as a measurement."""

import math
from typing import Any

from ..units import GRAVITY_MPS2
from . import kalman
from .algebra import UP, add, dot, rotate, store, unrotate, vector
from .jit import Record, compiled
from .kalman import OFFSET, SLOW_ERROR, VELOCITY

MAX_INPUT = (40.0, 15.0)  # m/s² and rad/s: beyond this is an impact, not flight


@compiled
def fill_network_input(state: Record, imu: Any) -> None:
    accel, gyro = vector(state.intake.tick), add(vector(state.intake.tick, 3), vector(state.rest_gyro_bias), -1.0)
    for axis in range(3):
        direction = vector(state.mounting[axis])
        imu[0, axis] = min(max(dot(direction, accel), -MAX_INPUT[0]), MAX_INPUT[0])
        imu[0, 3 + axis] = min(max(dot(direction, gyro), -MAX_INPUT[1]), MAX_INPUT[1])


@compiled
def fuse_network(state: Record, output: Any) -> None:
    kf, settings = state.kf, state.settings
    # The offset grows with thrust and drag with its root, so the false velocity grows with the root too.
    thrust = math.sqrt(max(dot(vector(state.senses.smooth), vector(state.mounting[2])) / GRAVITY_MPS2, 0.0))
    up = unrotate(kf.attitude, UP)
    for axis in range(3):
        if not math.isfinite(output[axis] + output[3 + axis]):
            continue
        std_mps = math.exp(min(max(output[3 + axis], -5.0), 3.0))
        slow_mps = std_mps * (settings.lateral_slow_error if axis < 2 else settings.vertical_slow_error)
        white_mps = std_mps * (settings.lateral_white_error if axis < 2 else settings.vertical_white_error)
        direction = rotate(kf.attitude, vector(state.mounting[axis]))
        store(kf.jacobian, direction, VELOCITY)
        kf.jacobian[SLOW_ERROR + axis] = slow_mps
        expected = dot(direction, vector(kf.x, VELOCITY)) + slow_mps * kf.x[SLOW_ERROR + axis]
        for lateral in range(2):
            # To the network an offset is a level cruise, so under tilt some of it shows along the thrust axis.
            share = 1.0 * (lateral == axis) if axis < 2 else -dot(up, vector(state.mounting[lateral]))
            kf.jacobian[OFFSET + lateral] = share  # without `thrust`, or a flaw in the drag law would move the offset
            expected += share * thrust * kf.x[OFFSET + lateral]
        kalman.update(kf, output[axis] - expected, white_mps**2)
