"""The transform that carries an estimate into its reference's frame."""

from dataclasses import dataclass

import numpy as np

from ..onboard import DinsioError, Trajectory
from ..onboard.units import Array

ALIGNMENTS = {
    "se3": "rotation and translation fitted by least squares",
    "sim3": "rotation, translation and scale fitted by least squares",
    "yaw": "heading and translation fitted by least squares",
    "origin": "first pose matched",
    "origin-yaw": "first position and heading matched",
    "none": "frames taken as they are",
}


@dataclass(frozen=True)
class Alignment:
    rotation: Array  # (3, 3)
    translation: Array  # (3,) m
    scale: float = 1.0

    def turn(self, vectors: Array) -> Array:
        return vectors @ (self.scale * self.rotation.T)

    def move(self, positions: Array) -> Array:
        return self.turn(positions) + self.translation


def fit_alignment(kind: str, estimate: Trajectory, reference: Trajectory) -> Alignment:
    """For two trajectories on the same stamps."""
    if kind not in ALIGNMENTS:
        raise DinsioError(f"unknown alignment {kind!r}: choose from {', '.join(ALIGNMENTS)}")
    if kind == "none":
        return Alignment(np.eye(3), np.zeros(3))
    scale = 1.0
    if kind.startswith("origin"):
        if estimate.quaternion is None or reference.quaternion is None:
            side = "estimate" if estimate.quaternion is None else "reference"
            raise DinsioError(f"the {side} has no attitude, which {kind} alignment needs: use se3 or yaw")
        source, target = estimate.position[0], reference.position[0]
        correlation = rotation_matrices(reference.quaternion[0]) @ rotation_matrices(estimate.quaternion[0]).T
    else:
        source, target = estimate.position.mean(axis=0), reference.position.mean(axis=0)
        correlation = (reference.position - target).T @ (estimate.position - source)
    rotation = _nearest_heading(correlation) if kind.endswith("yaw") else _nearest_rotation(correlation)
    if kind == "sim3" and np.ptp(estimate.position, axis=0).any():
        scale = float(np.sum(rotation * correlation) / np.sum((estimate.position - source) ** 2))
    return Alignment(rotation, target - scale * rotation @ source, scale)


def rotation_matrices(quaternion: Array) -> Array:
    """From unit quaternions. Importing scipy for this would take longer than the rest of scoring a flight."""
    x, y, z, w = np.ascontiguousarray(np.sqrt(2) * quaternion.T)
    columns = [
        [1 - y * y - z * z, x * y + z * w, x * z - y * w],
        [x * y - z * w, 1 - x * x - z * z, y * z + x * w],
        [x * z + y * w, y * z - x * w, 1 - x * x - y * y],
    ]
    return np.array(columns).T


def _nearest_rotation(correlation: Array) -> Array:
    """Umeyama (1991). Flipping the weakest axis keeps a mirrored estimate from fitting."""
    u, _, vt = np.linalg.svd(correlation)
    u[:, 2] *= np.sign(np.linalg.det(u @ vt))
    return u @ vt


def _nearest_heading(correlation: Array) -> Array:
    """The turn about z that fits best. It needs no Euler angles, so any mounting works."""
    angle = np.arctan2(correlation[1, 0] - correlation[0, 1], correlation[0, 0] + correlation[1, 1])
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
