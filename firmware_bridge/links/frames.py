"""From a device's units and axes to the airframe's."""

import math

import numpy as np

from ...onboard.units import Array
from ..logs.conventions import Conventions

Quaternion = tuple[float, float, float, float]


def euler_quaternion(roll: float, pitch: float, yaw: float) -> Quaternion:
    """Yaw about z, then pitch about the new y, then roll about the new x, in radians."""
    (sr, cr), (sp, cp), (sy, cy) = ((math.sin(angle / 2), math.cos(angle / 2)) for angle in (roll, pitch, yaw))
    return (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )


class Frame:
    """Rows times `imu` are SI readings in the airframe's axes, and quaternions times `attitude` are its attitudes."""

    def __init__(self, conventions: Conventions, mount_deg: tuple[float, float, float]) -> None:
        x, y, z, w = euler_quaternion(*map(math.radians, mount_deg))
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        imu_to_airframe = np.eye(3) + 2 * w * cross + 2 * cross @ cross

        self.imu: Array = conventions.to_si(np.eye(7))
        self.imu[0, 0] = 1.0  # the clock has already converted time
        self.imu[:, 1:] = self.imu[:, 1:] @ np.kron(np.eye(2), imu_to_airframe.T)
        # The Hamilton product with the mount's inverse.
        self.attitude: Array = np.array([[w, z, -y, x], [-z, w, x, y], [y, -x, w, z], [-x, -y, -z, w]])
