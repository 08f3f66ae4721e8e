"""A reference's trustworthy rows, and its state at any time."""

import numpy as np
from scipy.spatial.transform import Rotation

from ...onboard import Trajectory
from ...onboard.units import Array
from .series import Spans, durations_s, in_order, interpolated, mask_of, period_s, spans

GAP_S = 0.25  # longer gaps are not bridged
MAX_SIZE = 1e8  # m or m/s: beyond it a value is damage
FROZEN_S = 0.5
DIFFERENCE_S = 0.05  # velocity comes from the positions this long before and after


def finite_rows(reference: Trajectory) -> Trajectory:
    """The rows that are complete and in order."""
    keep = np.logical_and.reduce([np.abs(axis) < MAX_SIZE for axis in reference.position.T])
    if reference.velocity is not None:
        keep &= ~(np.abs(reference.velocity) > MAX_SIZE).any(axis=1)
    if reference.quaternion is not None:
        keep &= np.abs(np.sqrt(np.einsum("ij,ij->i", reference.quaternion, reference.quaternion)) - 1) < 0.5
    return _rows(reference, in_order(np.where(keep, reference.t, np.nan)))


def holds(reference: Trajectory) -> tuple[Spans, Spans]:
    """Where a tracker repeats its last position: briefly, and frozen for long.

    A true standstill is neither: the vehicle does not enter it at speed, nor leave it with a jump.
    """
    t, position = reference.t, reference.position
    held = spans(np.r_[False, (position[1:] == position[:-1]).all(axis=1)][: len(t)])
    start, stop = held.T
    earlier = np.maximum(start - 6, 0)
    entered = np.linalg.norm((position[start] - position[earlier])[:, :2], axis=1) > 0.2 * (t[start] - t[earlier])
    left = np.linalg.norm(position[np.minimum(stop, len(t) - 1)] - position[start], axis=1) > 0.1
    false, long = entered | left, durations_s(t, held) >= FROZEN_S
    return held[false & ~long], held[false & long]


def tracked(reference: Trajectory) -> Trajectory:
    """The rows that are new measurements."""
    reference = finite_rows(reference)
    return _rows(reference, ~mask_of(np.concatenate(holds(reference)), len(reference.t)))


class Sampler:
    """A reference at any time: NaN outside it, in its gaps and where it froze."""

    def __init__(self, reference: Trajectory) -> None:
        self.rows = tracked(reference)
        self.gap_s = max(GAP_S, 2.5 * period_s(self.rows.t))
        self._quaternion = self.rows.quaternion
        if self._quaternion is not None and len(self._quaternion):
            # q and -q are one attitude: make neighbours agree before blending them.
            flips = np.einsum("ij,ij->i", self._quaternion[1:], self._quaternion[:-1]) < 0
            self._quaternion = self._quaternion * np.cumprod(np.where(np.r_[False, flips], -1, 1))[:, None]

    def position(self, at: Array) -> Array:
        return self._sample(at, self.rows.position)

    def quaternion(self, at: Array) -> Array:
        if self._quaternion is None:
            return np.full((len(at), 4), np.nan)
        quaternion = self._sample(at, self._quaternion)
        return quaternion / np.linalg.norm(quaternion, axis=1, keepdims=True)

    def velocity(self, at: Array) -> Array:
        velocity = np.full((len(at), 3), np.nan) if self.rows.velocity is None else self._sample(at, self.rows.velocity)
        unknown = np.isnan(velocity).any(axis=1)
        before, after = (self.position(at[unknown] + side * DIFFERENCE_S) for side in (-1, 1))
        velocity[unknown] = (after - before) / (2 * DIFFERENCE_S)
        return velocity

    def _sample(self, at: Array, values: Array) -> Array:
        t = self.rows.t
        if len(t) < 2:
            return np.full((len(at), values.shape[1]), np.nan)
        after = np.clip(np.searchsorted(t, at), 1, len(t) - 1)
        known = (t[0] <= at) & (at <= t[-1]) & (t[after] - t[after - 1] <= self.gap_s)
        return interpolated(np.where(known, at, np.nan), t, values)


def sample_at(reference: Trajectory, t: Array) -> Trajectory:
    """The reference at the times `t`, with a velocity even if it had none, and NaN where it is unknown."""
    sampler = Sampler(reference)
    quaternion = None if reference.quaternion is None else sampler.quaternion(t)
    return Trajectory(t, sampler.position(t), quaternion, sampler.velocity(t))


def body_velocity(reference: Trajectory, t: Array) -> Array:
    """(n, 3) m/s in the reference's body frame, and NaN where it is unknown or has no attitude."""
    sampler = Sampler(reference)
    return to_body(sampler.quaternion(t), sampler.velocity(t))


def to_body(quaternion: Array, vectors: Array) -> Array:
    known = np.isfinite(quaternion).all(axis=1)
    turned = np.full_like(vectors, np.nan)
    if known.any():
        turned[known] = Rotation.from_quat(quaternion[known]).apply(vectors[known], inverse=True)
    return turned


def _rows(reference: Trajectory, keep: np.ndarray) -> Trajectory:
    if keep.all():
        return reference
    quaternion, velocity = (None if part is None else part[keep] for part in (reference.quaternion, reference.velocity))
    return Trajectory(reference.t[keep], reference.position[keep], quaternion, velocity)
