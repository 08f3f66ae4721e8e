"""A first guess at tilt and velocity, from physics with fixed gains. The network sees it, and corrects it.

Turning a fast velocity through a large tilt is what a small network does worst, and what this does exactly.
"""

import math
from typing import Any

import numpy as np

from ..units import GRAVITY_MPS2
from .algebra import UP, ZERO, add, dot, exp, norm, rotate, scaled, store, vector
from .jit import Record, compiled, record

# A row of features: the six readings, body velocity, up in the rotor plane, vertical acceleration and climb.
GUESS, LEAN, LIFT, CLIMB, FEATURES = 6, 9, 11, 12, 13

LATERAL_RADPS, LATERAL_DAMPING = 1.4, 0.8  # slower than this drag is believed, and faster the gyro
VERTICAL_RADPS = 0.2  # a climb that is slower than this is forgotten
START_GAIN, START_S = 4.0, 0.5  # it may start in mid-flight, so at first it hurries
MAX_BIAS_MPS2 = 1.0
THRUST_RANGE_G = (0.2, 4.0)

OBSERVER = record(age_s=float, up=(3,), velocity=(3,), bias_mps2=float)


def drag_per_s(law: Any, thrust_g: Any, lateral_mps: Any, axial_mps: Any) -> Any:
    """Lateral force over lateral velocity. `law` is the drag in hover and its growth with speed, climb and descent."""
    hover = law[0] * np.sqrt(np.minimum(np.maximum(thrust_g, THRUST_RANGE_G[0]), THRUST_RANGE_G[1]))
    growth = law[1] * lateral_mps + law[2] * np.maximum(axial_mps, 0.0) + law[3] * np.maximum(-axial_mps, 0.0)
    return np.maximum(hover + growth, hover / 2)


_drag_per_s = compiled(drag_per_s)


@compiled
def restart(observer: Record) -> None:
    observer.age_s = observer.bias_mps2 = 0.0
    store(observer.up, UP)
    store(observer.velocity, ZERO)


@compiled
def guess(observer: Record, law: Any, features: Any, dt_s: float) -> None:
    """Complete a row of features whose readings are in the rotor frame."""
    force, half_turn = vector(features), exp(scaled(vector(features, 3), -dt_s / 2))
    up, velocity = rotate(half_turn, vector(observer.up)), rotate(half_turn, vector(observer.velocity))
    features[LIFT] = dot(force, up) - GRAVITY_MPS2
    velocity = add(velocity, add(force, up, -GRAVITY_MPS2 - observer.bias_mps2), dt_s)
    up, velocity = rotate(half_turn, up), rotate(half_turn, velocity)

    drag = _drag_per_s(law, force[2] / GRAVITY_MPS2, math.hypot(velocity[0], velocity[1]), velocity[2])
    slip = (-force[0] / drag - velocity[0], -force[1] / drag - velocity[1], 0.0)
    slip = add(slip, up, -dot(slip, up))
    climb_mps = dot(velocity, up)
    pace_radps = LATERAL_RADPS * (1 + START_GAIN * math.exp(-observer.age_s / START_S))
    velocity = add(
        add(velocity, slip, 2 * LATERAL_DAMPING * pace_radps * dt_s), up, -2 * VERTICAL_RADPS * climb_mps * dt_s
    )
    up = add(up, slip, -(pace_radps**2) / GRAVITY_MPS2 * dt_s)
    bias_mps2 = observer.bias_mps2 + VERTICAL_RADPS**2 / 2 * climb_mps * dt_s

    observer.age_s += dt_s
    observer.bias_mps2 = min(max(bias_mps2, -MAX_BIAS_MPS2), MAX_BIAS_MPS2)
    store(observer.up, scaled(up, 1 / norm(up)))
    store(observer.velocity, velocity)
    store(features, velocity, GUESS)
    store(features, (observer.up[0], observer.up[1]), LEAN)
    features[CLIMB] = climb_mps
