"""An autopilot's poses, from north-east-down and forward-right-down to north-west-up and our body frame."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from ...onboard import Trajectory
from ...onboard.units import Array

HALF_TURN_ABOUT_X = np.array([1.0, -1.0, -1.0])


def from_ned(motion: Array, attitudes: Array) -> Trajectory | None:
    """Join rows of time, position and velocity to rows of time and quaternion, which may come at other times."""
    motion = motion[np.isfinite(motion).all(axis=1)]
    attitudes = attitudes[np.abs(np.linalg.norm(attitudes[:, 1:], axis=1) - 1) < 0.1]
    attitudes = attitudes[np.unique(attitudes[:, 0], return_index=True)[1]]
    if not len(motion):
        return None
    t, quaternion = motion[:, 0], None
    if len(attitudes) > 1:
        slerp = Slerp(attitudes[:, 0], Rotation.from_quat(attitudes[:, 1:]))
        quaternion = slerp(t.clip(attitudes[0, 0], attitudes[-1, 0])).as_quat() * [*HALF_TURN_ABOUT_X, 1]
        quaternion[(t < attitudes[0, 0]) | (t > attitudes[-1, 0])] = np.nan
    return Trajectory(t, motion[:, 1:4] * HALF_TURN_ABOUT_X, quaternion, motion[:, 4:7] * HALF_TURN_ABOUT_X)


def from_euler(angles: Array) -> Array:
    """Rows of time, roll, pitch and yaw in radians become rows of time and quaternion."""
    angles = angles[np.isfinite(angles).all(axis=1)]
    quaternion = Rotation.from_euler("xyz", angles[:, 1:]).as_quat() if len(angles) else np.empty((0, 4))
    return np.column_stack([angles[:, 0], quaternion])


def has_position(t: Array, statuses: Array) -> np.ndarray:
    """Whether ArduPilot's filter knew its position at each time, by its latest row of time and status flags."""
    if not len(statuses):
        return np.ones(len(t), dtype=bool)
    flags = statuses[np.maximum(np.searchsorted(statuses[:, 0], t, side="right") - 1, 0), 1].astype(int)
    horizontal_position, constant_position_mode = 8 | 16, 128
    return (flags & horizontal_position != 0) & (flags & constant_position_mode == 0)
