"""New flight paths from old ones, so that a network learns the airframe and not the few tracks that it was shown.

Near hover a multirotor is almost linear, so a weighted sum of two flights is almost a flight. What is not linear is
taken out before the sum and put back after it: tilt, which leans lateral motion into the thrust axis, and the growth of
drag with thrust.
"""

import numpy as np

from ..onboard.units import GRAVITY_MPS2, Array

GAIN_RANGE = (0.6, 1.9)  # mostly above 1, since users will fly faster than they trained
THRUST_RANGE_G = (0.2, 4.0)
MIN_UPRIGHT = 0.55  # the cosine of the tilt


def blend(imu: Array, velocity: Array, up: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Each crop's readings and velocity, summed with the one's before it. All are (crops, ticks, ...), rotor frame."""
    force, rate = imu[..., :3], imu[..., 3:]
    lateral = np.concatenate([force[..., :2] / _root_thrust(force[..., 2:]), velocity[..., :2], up[..., :2], rate], -1)
    vertical = np.concatenate([_dot(up, force) - GRAVITY_MPS2, _dot(up, velocity)], -1)

    # Each has its own weights, or the climb could be guessed from the track.
    drag, velocity, lean, rate = np.split(_weighted_sums(lateral, random), [2, 4, 6], -1)
    acceleration, climb = np.split(_weighted_sums(vertical, random), 2, -1)

    upright = np.sqrt(np.maximum(1 - _dot(lean, lean), MIN_UPRIGHT**2))
    thrust = (GRAVITY_MPS2 + acceleration - _dot(lean, drag)) / upright
    along_thrust = (climb - _dot(lean, velocity)) / upright
    return np.concatenate([drag * _root_thrust(thrust), thrust, rate], -1), np.concatenate([velocity, along_thrust], -1)


def _weighted_sums(crops: Array, random: np.random.Generator) -> Array:
    angle, gain = (random.uniform(*span, (len(crops), 1, 1)) for span in ((0, 2 * np.pi), GAIN_RANGE))
    return gain * (np.cos(angle) * crops + np.sin(angle) * np.roll(crops, 1, axis=0))


def _root_thrust(thrust_mps2: Array) -> Array:
    return np.sqrt(np.clip(thrust_mps2 / GRAVITY_MPS2, *THRUST_RANGE_G))


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=-1, keepdims=True)
