"""How uncertainty grows between measurements."""

import math

from . import kalman
from .algebra import UP, add, norm, vector
from .jit import Record, compiled
from .kalman import ACCEL_BIAS, GYRO_BIAS, OFFSET, SLOW_ERROR, VELOCITY

BLIND_S_PER_IMPACT_MPS2 = 0.005  # sampling misses much of an impact


@compiled
def grow_uncertainty(state: Record, dt_s: float) -> None:
    kf, settings, blind_s = state.kf, state.settings, state.intake.blind_peak_s
    state.intake.blind_peak_s = state.intake.blind_s
    blind_s += state.senses.impact * BLIND_S_PER_IMPACT_MPS2 * state.senses.jolt_mps2
    kalman.propagate_covariance(kf, dt_s)
    velocity_walk = settings.velocity_walk_mps**2 + (settings.velocity_walk_per_jolt * state.senses.jolt_mps2) ** 2
    kalman.add_noise(kf, VELOCITY, 3, (velocity_walk + (settings.blind_accel_walk * blind_s) ** 2) * dt_s)
    rate = norm(add(vector(state.intake.tick, 3), vector(kf.x, GYRO_BIAS), -1.0))
    attitude_walk = settings.attitude_walk_rad**2 + (settings.attitude_walk_per_rate * rate) ** 2
    tilt_variance = (attitude_walk + (settings.blind_gyro_walk * blind_s) ** 2) * dt_s
    kalman.add_turn_noise(kf, (1.0, 0.0, 0.0), tilt_variance)
    kalman.add_turn_noise(kf, (0.0, 1.0, 0.0), tilt_variance)
    kalman.add_turn_noise(kf, UP, settings.attitude_walk_rad**2 * dt_s)
    kalman.add_noise(kf, GYRO_BIAS, 3, settings.gyro_bias_walk_radps**2 * dt_s)
    kalman.add_noise(kf, ACCEL_BIAS, 3, settings.accel_bias_walk_mps2**2 * dt_s)
    kalman.add_noise(kf, OFFSET, 2, settings.offset_walk_mps**2 * dt_s)
    for axis in range(3):
        time_s = settings.lateral_error_time_s if axis < 2 else settings.vertical_error_time_s
        kalman.fade(kf, SLOW_ERROR + axis, math.exp(-dt_s / time_s), 1.0)
