"""Three-vectors and quaternions as tuples, which stay in registers where arrays would be allocated."""

import math
from typing import Any

from .jit import compiled

Vector = Any  # anything with three elements
Quaternion = Any  # x, y, z, w

ZERO = (0.0, 0.0, 0.0)
UP = (0.0, 0.0, 1.0)


@compiled
def vector(values: Any, start: int = 0) -> Vector:
    return float(values[start]), float(values[start + 1]), float(values[start + 2])


@compiled
def store(target: Any, values: Any, start: int = 0) -> None:
    for index in range(len(values)):
        target[start + index] = values[index]


@compiled
def add(a: Vector, b: Vector, scale: float = 1.0) -> Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@compiled
def scaled(a: Vector, scale: float) -> Vector:
    return scale * a[0], scale * a[1], scale * a[2]


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@compiled
def distance(a: Vector, b: Vector) -> float:
    return norm(add(a, b, -1.0))


@compiled
def follow(mean: Any, value: Vector, weight: float) -> None:
    """Move a running mean towards a value."""
    for axis in range(len(mean)):
        mean[axis] += weight * (value[axis] - mean[axis])


@compiled
def rotate(q: Quaternion, v: Vector) -> Vector:
    twice = scaled(cross(vector(q), v), 2.0)
    return add(add(v, twice, q[3]), cross(vector(q), twice))


@compiled
def unrotate(q: Quaternion, v: Vector) -> Vector:
    return rotate((q[0], q[1], q[2], -q[3]), v)


@compiled
def compose(a: Quaternion, b: Quaternion) -> Quaternion:
    """Rotation b, then a. Renormalising projects it back onto SO(3), so rounding never accumulates."""
    x, y, z = add(add(cross(vector(a), vector(b)), vector(a), b[3]), vector(b), a[3])
    w = a[3] * b[3] - dot(vector(a), vector(b))
    scale = 1 / math.sqrt(x * x + y * y + z * z + w * w)
    return x * scale, y * scale, z * scale, w * scale


@compiled
def exp(rotation_rad: Vector) -> Quaternion:
    angle = norm(rotation_rad)
    x, y, z = scaled(rotation_rad, math.sin(angle / 2) / angle if angle > 1e-9 else 0.5)
    return x, y, z, math.cos(angle / 2)


@compiled
def levelling(up: Vector) -> Quaternion:
    """The smallest rotation that takes `up` to world z."""
    axis = cross(up, UP)
    sine = norm(axis)
    return exp(scaled(scaled(axis, 1 / sine) if sine > 1e-9 else (1.0, 0.0, 0.0), math.atan2(sine, up[2])))
