"""Between the filter and the network: its input, and its answer as a measurement."""

import math
from typing import Any

from ..units import GRAVITY_MPS2
from . import kalman
from .algebra import UP, add, dot, follow, rotate, store, unrotate, vector
from .jit import Record, compiled
from .kalman import ACCEL_BIAS, CLIMB_BIAS, OFFSET, SLOW_ERROR, VELOCITY
from .observer import guess
from .phases import REST

MAX_INPUT = (40.0, 15.0)  # m/s² and rad/s: beyond this is an impact, not flight
USUAL_STD_MPS = 0.08  # a larger lateral error also lasts longer, so each tick then says less that is new
OFFSET_FOLLOWING_S = 1.5  # slower than the network answers, so that the loop through the filter is stable


@compiled
def fill_network_input(state: Record, features: Any) -> None:
    """The readings in the rotor frame, less the offset as far as it is known, and the observer's guess."""
    accel, gyro = vector(state.intake.tick), add(vector(state.intake.tick, 3), vector(state.rest_gyro_bias), -1.0)
    dt_s = state.intake.tick_s
    for axis in range(3):
        direction = vector(state.mounting[axis])
        features[axis] = min(max(dot(direction, accel), -MAX_INPUT[0]), MAX_INPUT[0])
        features[3 + axis] = min(max(dot(direction, gyro), -MAX_INPUT[1]), MAX_INPUT[1])
    for channel in range(6):
        state.rotor_readings[channel] = features[channel]
    if state.phases.phase == REST:
        store(state.removed_offset, (0.0, 0.0))
        if state.phases.has_rested:
            _ground_observer(state)
    else:
        follow(state.removed_offset, vector(state.kf.x, OFFSET), dt_s / OFFSET_FOLLOWING_S)
    for axis in range(2):
        features[axis] += state.removed_offset[axis] * state.trim.drag_per_s * features[2] / GRAVITY_MPS2
    guess(state.observer, state.drag_law, features, dt_s)


@compiled
def _ground_observer(state: Record) -> None:
    """On the ground, lateral force is slope and not drag, so the observer takes the filter's word."""
    kf, observer = state.kf, state.observer
    up, velocity = unrotate(kf.attitude, UP), unrotate(kf.attitude, vector(kf.x, VELOCITY))
    observer.bias_mps2 = dot(up, vector(kf.x, ACCEL_BIAS))
    for axis in range(3):
        direction = vector(state.mounting[axis])
        observer.up[axis], observer.velocity[axis] = dot(direction, up), dot(direction, velocity)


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
        white = settings.lateral_white_error * std_mps / USUAL_STD_MPS if axis < 2 else settings.vertical_white_error
        direction = rotate(kf.attitude, vector(state.mounting[axis]))
        store(kf.jacobian, direction, VELOCITY)
        kf.jacobian[SLOW_ERROR + axis] = slow_mps
        expected = dot(direction, vector(kf.x, VELOCITY)) + slow_mps * kf.x[SLOW_ERROR + axis]
        for lateral in range(2):
            # To the network an offset is a level cruise, so under tilt some of it shows along the thrust axis.
            share = 1.0 * (lateral == axis) if axis < 2 else -dot(up, vector(state.mounting[lateral]))
            kf.jacobian[OFFSET + lateral] = share  # without `thrust`, or a flaw in the drag law would move the offset
            expected += share * thrust * (kf.x[OFFSET + lateral] - state.removed_offset[lateral])
        kf.jacobian[CLIMB_BIAS] = direction[2]
        expected += direction[2] * kf.x[CLIMB_BIAS]
        kalman.update(kf, output[axis] - expected, (white * std_mps) ** 2)


@compiled
def doubt_steady_climb(kf: Record, settings: Record, dt_s: float) -> None:
    kalman.observe(kf, VELOCITY + 2, 0.0, settings.height_walk_m / math.sqrt(dt_s))
