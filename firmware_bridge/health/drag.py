"""Rotor drag, the signal that odometry rests on: lateral specific force = offset - coefficient * body velocity."""

from dataclasses import dataclass

import numpy as np

from ...onboard import Trajectory
from ...onboard.units import Array
from .phases import find_flights, stillness
from .reference import body_velocity
from .samples import ACCEL, rows_of, usable
from .series import Spans, mask_of, period_s, smoothed

SMOOTHING_S = 0.2  # removes vibration, which would hide how well the line fits
MIN_SPEED_SPREAD_MPS = 0.05
SQUARE_MOUNT_DEG = 10.0
MAX_POINTS = 200_000


@dataclass(frozen=True)
class Drag:
    coefficient_per_s: float
    correlation: float
    thrust_axis: Array  # (3,) unit vector in the IMU's frame; lateral is across it
    offsets_mps2: Array  # (flights, 3) in the IMU's frame
    flights_s: Array  # (flights, 2) the first and last stamp of each


def fit_drag(imu: Array, reference: Trajectory) -> Drag | None:
    """Fit one coefficient, and an offset for each flight, to a reference that `Alignment.apply` has aligned.

    None without attitude, or without sideways motion in flight.
    """
    rows = rows_of(imu, usable(imu))
    return drag_in_flights(rows, find_flights(rows, stillness(rows)), reference)


def drag_in_flights(rows: Array, flights: Spans, reference: Trajectory) -> Drag | None:
    """`fit_drag`, for rows that are all usable and whose flights are known."""
    if reference.quaternion is None or not len(flights):
        return None
    flying = np.flatnonzero(mask_of(flights, len(rows)))
    picks = flying[:: len(flying) // MAX_POINTS + 1]
    t, step_s = rows[picks, 0], period_s(rows[:, 0])
    force = np.column_stack([smoothed(axis, SMOOTHING_S, step_s)[picks] for axis in rows[:, ACCEL].T])
    velocity = body_velocity(reference, t)
    known = np.isfinite(velocity).all(axis=1)
    if known.sum() < 2:
        return None
    t, force, velocity = t[known], force[known], smoothed(velocity[known], SMOOTHING_S, period_s(t))
    axis = _thrust_axis(force.mean(axis=0))
    force, velocity = (vectors - np.outer(vectors @ axis, axis) for vectors in (force, velocity))

    numbers = np.searchsorted(flights[:, 0], picks[known], side="right")
    _, first, flight, count = np.unique(numbers, return_index=True, return_inverse=True, return_counts=True)
    mean_force, mean_velocity = (np.add.reduceat(vectors, first) / count[:, None] for vectors in (force, velocity))
    force, velocity = force - mean_force[flight], velocity - mean_velocity[flight]
    spread = np.sum(velocity**2)
    if spread < len(t) * MIN_SPEED_SPREAD_MPS**2:
        return None
    coefficient = float(-np.sum(force * velocity) / spread)
    correlation = float(coefficient * np.sqrt(spread / (np.sum(force**2) + 1e-30)))
    flights_s = np.column_stack([t[first], t[first + count - 1]])
    return Drag(coefficient, correlation, axis, mean_force + coefficient * mean_velocity, flights_s)


def _thrust_axis(mean_force: Array) -> Array:
    """A sensor axis, if the IMU is mounted squarely. Otherwise the mean force, which then absorbs the mean offset."""
    axis = mean_force / np.linalg.norm(mean_force)
    return np.round(axis) + 0.0 if np.abs(axis).max() > np.cos(np.radians(SQUARE_MOUNT_DEG)) else axis
