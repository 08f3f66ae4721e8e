"""A log becomes stretches of usable ticks, with what is known about each tick."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..firmware_bridge import health
from ..firmware_bridge.health.reference import to_body
from ..firmware_bridge.logs import Log
from ..onboard import Trajectory
from ..onboard.ticks import ticks_of
from ..onboard.units import Array

RATE_HZ = 50.0
MIN_FLIGHT_S = 2.0
CARRIED_VIBRATION = 0.5  # of the longest flight's
MAX_GRAVITY_ERROR_DEG = 20.0  # more means a mirrored axis, or a reference whose z is not up
LIFT_OFF_SLACK_S = 0.3
AMPLE_LABELS_S = 5.0  # of sideways flight
SIDEWAYS_MPS = 0.2
LABEL_BIAS_S = 5.0
POSITION_JUMP_MPS = 0.5
MAX_STRETCH_S = 300.0  # longer ones are cut, so that one long log can be split for validation too


@dataclass(frozen=True)
class Stretch:
    name: str  # of the log
    t: Array
    imu: Array  # (n, 6) without the gyro's bias
    airborne: np.ndarray
    at_rest: np.ndarray
    scored: np.ndarray  # the ticks that count in the loss
    velocity: Array  # (n, 3) labels in the body frame, NaN where there are none
    gyro_bias_radps: Array | None  # None if the log has no rest
    begins_at_liftoff: bool = False

    @property
    def is_labelled(self) -> bool:
        return bool(np.isfinite(self.velocity[self.airborne]).any())

    @property
    def flight_s(self) -> float:
        return float(self.airborne.sum() / RATE_HZ)

    @property
    def mean_force_mps2(self) -> Array:
        """In flight, where it points along the thrust axis."""
        return self.imu[self.airborne, :3].mean(axis=0)

    def turned(self, rotation: Array) -> Stretch:
        imu = (self.imu.reshape(-1, 3) @ rotation.T).reshape(-1, 6)
        return replace(self, imu=imu, velocity=self.velocity @ rotation.T)


def has_ample_labels(stretches: list[Stretch]) -> bool:
    """A labelled hover, or a few labelled seconds, can teach but cannot measure drag or judge a model."""
    sideways_ticks = 0
    for stretch in stretches:
        force = stretch.mean_force_mps2
        sideways = np.cross(stretch.velocity[stretch.airborne], force / np.linalg.norm(force))
        sideways_ticks += np.sum(np.linalg.norm(sideways, axis=1) > SIDEWAYS_MPS)
    return bool(sideways_ticks >= AMPLE_LABELS_S * RATE_HZ)


def aligned_reference(log: Log) -> Trajectory | None:
    """The source of labels: the reference on the IMU's clock and in its frame, if it records the same motion."""
    if log.reference is None or log.reference.quaternion is None:
        return None
    alignment = health.align(log.imu, log.reference)
    if alignment is None or not alignment.matches or alignment.gravity_error_deg > MAX_GRAVITY_ERROR_DEG:
        return None
    return alignment.apply(log.reference)


def stretches_of(log: Log, begins_at_liftoff: bool = False) -> list[Stretch]:
    imu, reference = log.imu, aligned_reference(log)
    airborne, at_rest = health.airborne(imu), health.at_rest(imu)
    gyro_bias = np.median(imu[at_rest, 4:], axis=0) if at_rest.any() else None

    stretches = []
    for start, stop in health.spans(health.usable(imu)):
        ticks = ticks_of(imu[start:stop], RATE_HZ)
        t = ticks[:, 0]
        nearest = np.minimum(start + np.searchsorted(imu[start:stop, 0], t), stop - 1)
        flying = _without_carrying(airborne[nearest], ticks[:, 1:])
        if flying.sum() < MIN_FLIGHT_S * RATE_HZ:
            continue
        if gyro_bias is not None:
            ticks[:, 4:] -= gyro_bias
        velocity = np.full((len(t), 3), np.nan) if reference is None else _labels(reference, t)
        for part in np.array_split(np.arange(len(t)), np.ceil(len(t) / RATE_HZ / MAX_STRETCH_S)):
            flags = flying[part], at_rest[nearest[part]], np.ones(len(part), bool)
            lifts_off = begins_at_liftoff and t[part[0]] - imu[0, 0] < LIFT_OFF_SLACK_S
            stretches.append(Stretch(log.name, t[part], ticks[part, 1:], *flags, velocity[part], gyro_bias, lifts_off))
    return [stretch for stretch in stretches if stretch.flight_s >= MIN_FLIGHT_S]


def vibration_mps2(imu: Array) -> float:
    return float(np.median(np.linalg.norm(np.diff(imu[:, :3], 2, axis=0), axis=1)))


def _labels(reference: Trajectory, t: Array) -> Array:
    """Body velocity. A vehicle's own estimate can be biased, so its slow part is made to agree with the positions."""
    stated, differenced = (health.sample_at(each, t) for each in (reference, replace(reference, velocity=None)))
    assert stated.quaternion is not None and stated.velocity is not None and differenced.velocity is not None
    miss = differenced.velocity - stated.velocity
    known = np.abs(miss) < POSITION_JUMP_MPS
    total, weight = gaussian_filter1d([np.where(known, miss, 0), known * 1.0], LABEL_BIAS_S * RATE_HZ, axis=1)
    bias = total / np.maximum(weight, 1e-9)
    return to_body(stated.quaternion, stated.velocity + bias)


def _without_carrying(moving: np.ndarray, imu: Array) -> np.ndarray:
    """A vehicle in someone's hand moves too, but its rotors do not shake it."""
    flying = np.zeros_like(moving)
    moves = [slice(start, stop) for start, stop in health.spans(moving) if stop - start > 3]
    if moves:
        usual_mps2 = vibration_mps2(imu[max(moves, key=lambda move: move.stop - move.start)])
        for move in moves:
            flying[move] = vibration_mps2(imu[move]) > CARRIED_VIBRATION * usual_mps2
    return flying
