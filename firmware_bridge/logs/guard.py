"""Refuse samples whose rate, units or axes are wrong, before they can become a plausible trajectory."""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from ...onboard import Batch, DinsioError
from ...onboard.units import GRAVITY_MPS2, Array
from .gyro_witness import GyroWitness

MIN_RATE_HZ, MAX_RATE_HZ = 40.0, 1100.0  # 50 to 1000 Hz, allowing for lost packets and for fast clocks
MAX_VALUE = 1e20  # above Unix time in nanoseconds
START_S, START_SAMPLES = 0.5, 25  # enough to judge rate and gravity
MAX_START_ROWS = 1_000_000  # to wait for those among rows of NaN


class Guard:
    """Judges rate and gravity by a stream's first samples, and the gyro once there is motion to compare it with."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._first, self._rows_seen = np.empty((0, 7)), 0
        self._witness: GyroWitness | None = None

    @property
    def has_started(self) -> bool:
        """Whether rate and gravity have passed."""
        return self._witness is not None

    def inspect(self, imu: Array, *, is_last: bool = False) -> None:
        """Take the next samples, however few, and raise DinsioError if they cannot be right."""
        if self._witness is None:
            self._rows_seen += len(imu)
            imu = self._first = np.concatenate([self._first, imu[is_reading(imu)]])
            is_enough = len(imu) >= START_SAMPLES and np.ptp(imu[:, 0]) >= START_S
            if not (is_enough or is_last or len(imu) > MAX_RATE_HZ or self._rows_seen > MAX_START_ROWS):
                return
            if len(imu) < 2:
                self._refuse("there are no IMU samples with a time and six finite values")
            faults = rate_fault(imu[:, 0]), units_fault(imu[:, 1:4]), gravity_fault(imu[:, 1:4])
            self._refuse(". Also, ".join(filter(None, faults)))
            self._witness = GyroWitness(rate_hz(imu[:, 0]))
        self._refuse(self._witness.fault(imu, is_last=is_last))

    def _refuse(self, fault: str | None) -> None:
        if fault:
            raise DinsioError(f"{self._name}: {fault}")


def guarded(batches: Generator[Batch, None, None], name: str) -> Generator[Batch, None, None]:
    """The same batches, held back until rate and gravity have passed."""
    guard, held = Guard(name), []
    with closing(batches):
        for batch in batches:
            guard.inspect(batch.imu)
            held.append(batch)
            if guard.has_started or not len(held[0].imu):
                yield from held
                held.clear()
        guard.inspect(np.empty((0, 7)), is_last=True)
        yield from held


def is_reading(imu: Array) -> np.ndarray:
    """Which rows are numbers of a sane size, and not the zeros that loggers write before the first packet."""
    return np.logical_and(((imu > -MAX_VALUE) & (imu < MAX_VALUE)).all(axis=1), imu[:, 1:].any(axis=1))


def rate_hz(t: Array) -> float:
    """Samples a second, leaving out gaps and backward steps; 0 if the stamps hardly ever advance."""
    steps = np.diff(t)
    usual = np.percentile(steps, 90, method="lower") if len(steps) else 0.0
    return float(1 / steps[(steps >= 0) & (steps <= 5 * usual)].mean()) if usual > 0 else 0.0


def rate_fault(t: Array) -> str | None:
    rate = rate_hz(t)
    if rate == 0:
        return "time does not advance from one sample to the next. Record the device's time, to 1 ms or finer"
    if MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
        return None
    for unit, factor in ("ms", 1e3), ("us", 1e6), ("ns", 1e9):
        if MIN_RATE_HZ <= rate * factor <= MAX_RATE_HZ:
            return f"samples seem {1 / rate:.3g} s apart, so time is probably in {unit}. Pass --time-unit {unit}"
    fix = "Record faster" if rate < MIN_RATE_HZ else "Check --time-unit, or record more slowly"
    return f"the IMU rate is {rate:.4g} Hz, and dinsio needs 50 to 1000 Hz. {fix}"


def units_fault(accel: Array) -> str | None:
    size = float(np.median(np.hypot.reduce(accel, axis=1)))
    if 0.5 * GRAVITY_MPS2 <= size <= 2.8 * GRAVITY_MPS2:  # a hard turn, and yet less than 32 ft/s²
        return None
    reading = f"the accelerometer reads {size:.3g} m/s² where gravity alone gives {GRAVITY_MPS2}"
    for unit, expected in ("g", 1.0), ("mg", 1000.0), ("m/s2", GRAVITY_MPS2**2), ("m/s2", GRAVITY_MPS2**2 / 1000):
        if 0.8 <= size / expected <= 1.3:
            return f"{reading}, so it is probably in {unit}. Pass --accel-unit {unit}"
    return f"{reading}. Record it with gravity left in, and check --accel-unit and --columns"


def gravity_fault(accel: Array) -> str | None:
    """Other mountings are left to the model, which knows its own."""
    mean = np.median(accel, axis=0)
    if mean[2] < -0.7 * np.hypot.reduce(mean):
        return (
            f"the accelerometer's z reads {mean[2]:.1f} m/s², so z points down where dinsio has it up. "
            "Say where the IMU's axes point with --axes: frd is forward-right-down, and flu forward-left-up"
        )
    return None
