"""New flight paths from old ones, so that a network learns the airframe and not the few tracks that it was shown.

Two crops' paths are summed in the world frame, and an ideal multirotor flies the sum. What the real readings had beyond
the ideal ones is summed alike and added back. A level or lateral vector is a complex number here.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..onboard.kernel.observer import THRUST_RANGE_G, drag_per_s
from ..onboard.units import GRAVITY_MPS2, Array
from .stretches import RATE_HZ

GAIN_RANGE = (0.6, 2.1)  # mostly above 1, since users will fly faster than they trained
TURNED_SHARE = 0.5  # of second crops, about the vertical
SMOOTHING_TICKS = 5
MIN_LIFT_MPS2 = THRUST_RANGE_G[0] * GRAVITY_MPS2


class Vectors(NamedTuple):
    across: np.ndarray  # x + iy
    along: np.ndarray  # z

    @classmethod
    def of(cls, values: Array, turn: np.ndarray) -> "Vectors":
        return cls((values[..., 0] + 1j * values[..., 1]) * turn, values[..., 2])

    def array(self, turn: np.ndarray) -> Array:
        across = self.across * turn
        return np.stack([np.real(across), np.imag(across), self.along], axis=-1)

    def plus(self, other: "Vectors", scale: float = 1.0) -> "Vectors":
        return Vectors(self.across + scale * other.across, self.along + scale * other.along)

    def unit(self) -> tuple["Vectors", np.ndarray]:
        size = np.sqrt(np.abs(self.across) ** 2 + self.along**2)
        return Vectors(self.across / size, self.along / size), size

    def seen_from(self, axis: "Vectors") -> "Vectors":
        """In the frame that the smallest rotation tilts onto `axis`."""
        shared = (axis.across.conj() * self.across).real
        across = self.across - axis.across * (shared / (1 + axis.along) + self.along)
        return Vectors(across, shared + axis.along * self.along)


def blend(
    imu: Array, velocity: Array, attitude: Array, law: Sequence[float], random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each crop summed with the one before it: readings, body velocity and up. All are (crops, ticks, ...)."""
    heading = attitude[..., 0, 0] + attitude[..., 1, 1] + 1j * (attitude[..., 1, 0] - attitude[..., 0, 1])
    heading = np.exp(1j * np.angle(heading))
    aligning = heading[:, None, heading.shape[1] // 2].conj()
    heading = heading * aligning
    force = _smooth(np.einsum("ctij,ctj->cti", attitude, imu[..., :3]))
    force[..., 2] -= GRAVITY_MPS2
    world_velocity = np.einsum("ctij,ctj->cti", attitude, np.nan_to_num(velocity))
    acceleration, travel = Vectors.of(force, aligning), Vectors.of(world_velocity, aligning)
    ideal_force, ideal_rate, *_ = _fly(acceleration, travel, law)
    extra_force = Vectors.of(imu[..., :3], heading).plus(ideal_force, -1)
    extra_rate = Vectors.of(imu[..., 3:], heading).plus(ideal_rate, -1)

    mix = _mixer(len(imu), random)
    acceleration = mix(acceleration)
    force, rate, new_velocity, up = _fly(acceleration, mix(travel), law)
    force, rate = force.plus(mix(extra_force)), rate.plus(mix(extra_rate)._replace(along=extra_rate.along))
    force, rate, new_velocity, up = (each.array(heading.conj()) for each in (force, rate, new_velocity, up))
    is_unknown = np.isnan(velocity + np.roll(velocity, 1, axis=0))
    falls_too_fast = (acceleration.along[..., None] < MIN_LIFT_MPS2 - GRAVITY_MPS2) & ~is_unknown
    is_unknown |= falls_too_fast.cumsum(axis=1) > SMOOTHING_TICKS
    return np.concatenate([force, rate], axis=-1), np.where(is_unknown, np.nan, new_velocity), up


def _fly(acceleration: Vectors, velocity: Vectors, law: Sequence[float]) -> tuple[Vectors, Vectors, Vectors, Vectors]:
    """An ideal multirotor that never yaws: its specific force, rate, velocity and up, in its own frame."""
    lift = np.maximum(acceleration.along + GRAVITY_MPS2, MIN_LIFT_MPS2)
    wanted = Vectors(acceleration.across, lift)

    def drag_at(axis: Vectors, thrust: np.ndarray) -> np.ndarray:
        air = velocity.seen_from(axis)
        return -drag_per_s(law, thrust / GRAVITY_MPS2, np.abs(air.across), air.along) * air.across

    axis, thrust = wanted.unit()
    up = Vectors(-axis.across, axis.along)
    axis, thrust = wanted.plus(Vectors(drag_at(axis, thrust), 0 * lift).seen_from(up), -1).unit()
    change = Vectors(*(np.gradient(part, 1 / RATE_HZ, axis=1) for part in axis))
    twist = -(axis.across.conj() * change.across).imag / (1 + axis.along)
    rate = Vectors(1j * change.seen_from(axis).across, twist)
    return Vectors(drag_at(axis, thrust), thrust), rate, velocity.seen_from(axis), Vectors(-axis.across, axis.along)


def _mixer(crops: int, random: np.random.Generator) -> Callable[[Vectors], Vectors]:
    """Level and vertical motion have their own weights, or the climb could be guessed from the track."""
    angle, gain = (random.uniform(*span, (2, crops, 1)).astype(np.float32) for span in ((0, 2 * np.pi), GAIN_RANGE))
    own, other = gain * np.cos(angle), gain * np.sin(angle)
    turn = np.exp(2j * np.pi * random.random((crops, 1), np.float32) * (random.random((crops, 1)) < TURNED_SHARE))
    return lambda each: Vectors(
        own[0] * each.across + other[0] * turn * np.roll(each.across, 1, axis=0),
        own[1] * each.along + other[1] * np.roll(each.along, 1, axis=0),
    )


def _smooth(values: Array) -> Array:
    return uniform_filter1d(uniform_filter1d(values, SMOOTHING_TICKS, axis=1), SMOOTHING_TICKS, axis=1)
