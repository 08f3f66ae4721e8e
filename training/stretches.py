"""A log becomes stretches of usable ticks, with what is known about each tick."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..firmware_bridge import health
from ..firmware_bridge.logs import Log
from ..onboard.ticks import ticks_of
from ..onboard.units import Array

RATE_HZ = 50.0
MIN_FLIGHT_S = 2.0
MAX_STRETCH_S = 300.0  # longer ones are cut, so that one long log can be split for validation too


@dataclass(frozen=True)
class Stretch:
    name: str  # of the log
    t: Array
    imu: Array  # (n, 6) without the gyro's bias
    airborne: np.ndarray
    at_rest: np.ndarray
    velocity: Array  # (n, 3) labels in the body frame, NaN where there are none
    gyro_bias_radps: Array | None  # None if the log has no rest

    @property
    def is_labelled(self) -> bool:
        return bool(np.isfinite(self.velocity[self.airborne]).any())

    @property
    def flight_s(self) -> float:
        return float(self.airborne.sum() / RATE_HZ)

    def turned(self, rotation: Array) -> Stretch:
        imu = (self.imu.reshape(-1, 3) @ rotation.T).reshape(-1, 6)
        return replace(self, imu=imu, velocity=self.velocity @ rotation.T)


def stretches_of(log: Log) -> list[Stretch]:
    """Labels come from the reference, if it has attitude and records the same motion as the IMU."""
    imu, reference = log.imu, None
    airborne, at_rest = health.airborne(imu), health.at_rest(imu)
    if log.reference is not None and log.reference.quaternion is not None:
        alignment = health.align(imu, log.reference)
        reference = alignment.apply(log.reference) if alignment and alignment.matches else None
    gyro_bias = np.median(imu[at_rest, 4:], axis=0) if at_rest.any() else None

    stretches = []
    for start, stop in health.spans(health.usable(imu)):
        ticks = ticks_of(imu[start:stop], RATE_HZ)
        t = ticks[:, 0]
        nearest = np.minimum(start + np.searchsorted(imu[start:stop, 0], t), stop - 1)
        if airborne[nearest].sum() < MIN_FLIGHT_S * RATE_HZ:
            continue
        if gyro_bias is not None:
            ticks[:, 4:] -= gyro_bias
        velocity = np.full((len(t), 3), np.nan) if reference is None else health.body_velocity(reference, t)
        for part in np.array_split(np.arange(len(t)), np.ceil(len(t) / RATE_HZ / MAX_STRETCH_S)):
            flags = airborne[nearest[part]], at_rest[nearest[part]]
            stretches.append(Stretch(log.name, t[part], ticks[part, 1:], *flags, velocity[part], gyro_bias))
    return [stretch for stretch in stretches if stretch.flight_s >= MIN_FLIGHT_S]
