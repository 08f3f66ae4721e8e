"""What the ground tells the filter: zero velocity, tilt and biases."""

import math

from ..units import GRAVITY_MPS2
from . import kalman
from .algebra import ZERO, compose, levelling, norm, rotate, scaled, store, vector
from .jit import Record, compiled
from .kalman import ACCEL_BIAS, ATTITUDE, GYRO_BIAS, POSITION, VELOCITY
from .phases import STILL_S

GROUND_SPEED_MPS = 0.01
SHAKEN_SPEED_MPS = 0.3  # on the ground but not still: spinning up, bouncing or being carried
RATTLE_SPEED_MPS = 0.03
SLIP_PER_CLIMB = 1.5
CLIMB_MEMORY_S = 2.0
SKID_S = 0.05
BIAS_STILL_S = 0.8


@compiled
def stand(state: Record, dt_s: float) -> None:
    """On the ground the position is fixed. The velocity state lives on, to find tilt and to notice a climb."""
    kf, senses, settings = state.kf, state.senses, state.settings
    for axis in range(3):
        kalman.detach(kf, POSITION + axis)
    if senses.still_s < STILL_S or norm(vector(senses.still_mean)) < GRAVITY_MPS2 / 2:
        kalman.fade(kf, VELOCITY + 2, math.exp(-dt_s / CLIMB_MEMORY_S), SHAKEN_SPEED_MPS**2)
        slip_mps = RATTLE_SPEED_MPS + SLIP_PER_CLIMB * max(kf.x[VELOCITY + 2], 0.0)  # it may have just lifted off
        for axis in range(2):
            kalman.observe(kf, VELOCITY + axis, 0.0, slip_mps)
        return
    gravity = vector(senses.still_mean)
    store(kf.attitude, compose(levelling(rotate(kf.attitude, gravity)), kf.attitude))
    kalman.reset(kf, ATTITUDE, (0.0, 0.0), settings.attitude_walk_rad)
    kalman.reset(kf, VELOCITY, ZERO, GROUND_SPEED_MPS)
    kalman.reset(kf, ACCEL_BIAS, scaled(gravity, 1 - GRAVITY_MPS2 / norm(gravity)), 0.0)
    if senses.still_s > BIAS_STILL_S:
        store(state.rest_gyro_bias, vector(senses.still_mean, 3))
        kalman.reset(kf, GYRO_BIAS, vector(state.rest_gyro_bias), settings.gyro_bias_std_radps)


@compiled
def skid(kf: Record, dt_s: float) -> None:
    """After touchdown the velocity dies away, whatever the bouncing IMU says."""
    for axis in range(3):
        kalman.fade(kf, VELOCITY + axis, math.exp(-dt_s / SKID_S), SHAKEN_SPEED_MPS**2)
