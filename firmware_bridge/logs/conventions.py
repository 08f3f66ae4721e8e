"""Units and axes as a file or a device has them, and their conversion to ours."""

import math
from dataclasses import asdict, dataclass, fields, replace

import numpy as np

from ...onboard import DinsioError
from ...onboard.units import GRAVITY_MPS2, Array

TIME_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # per second: dividing by them rounds correctly
ACCEL_UNITS = {"m/s2": 1.0, "g": GRAVITY_MPS2, "mg": GRAVITY_MPS2 / 1000}
GYRO_UNITS = {"rad/s": 1.0, "deg/s": math.pi / 180, "mrad/s": 1e-3}
DIRECTIONS = {"f": (1, 0, 0), "b": (-1, 0, 0), "l": (0, 1, 0), "r": (0, -1, 0), "u": (0, 0, 1), "d": (0, 0, -1)}


def axes_rotation(axes: str) -> Array:
    """The rotation to forward-left-up from the frame whose x, y and z point as the three letters say."""
    if len(axes) != 3 or not set(axes.lower()) <= DIRECTIONS.keys():
        raise DinsioError(f"axes {axes!r}: say where x, y and z point with three letters of f/b, l/r, u/d, as in frd")
    rotation = np.array([DIRECTIONS[letter] for letter in axes.lower()], dtype=float).T
    if round(np.linalg.det(rotation)) != 1:
        raise DinsioError(f"axes {axes!r} are not a right-handed frame, as flu, frd and rfu are")
    return rotation


@dataclass(frozen=True)
class Conventions:
    time_unit: str = "s"
    accel_unit: str = "m/s2"
    gyro_unit: str = "rad/s"
    axes: str = "flu"

    def __post_init__(self) -> None:
        for unit, known in (self.time_unit, TIME_UNITS), (self.accel_unit, ACCEL_UNITS), (self.gyro_unit, GYRO_UNITS):
            if unit not in known:
                raise DinsioError(f"the unit {unit!r} is not one of {', '.join(known)}")
        axes_rotation(self.axes)

    def to_si(self, rows: Array) -> Array:
        """Convert rows of time, accelerometer and gyro to IMU_COLUMNS."""
        # Picking columns, unlike a matrix product, keeps a NaN in its own axis.
        rotation = axes_rotation(self.axes)
        order, sign = np.abs(rotation).argmax(axis=1), rotation.sum(axis=1)
        imu = np.empty((len(rows), 7))
        imu[:, 0] = rows[:, 0] / TIME_UNITS[self.time_unit]
        imu[:, 1:4] = rows[:, 1 + order] * (sign * ACCEL_UNITS[self.accel_unit])
        imu[:, 4:7] = rows[:, 4 + order] * (sign * GYRO_UNITS[self.gyro_unit])
        return imu


SI = Conventions()
CRAZYFLIE = Conventions("ms", "g", "deg/s")
_MILLI = Conventions(accel_unit="mg", gyro_unit="mrad/s", axes="frd")
MAVLINK_IMU = {"HIGHRES_IMU": Conventions(axes="frd"), "SCALED_IMU": _MILLI, "RAW_IMU": _MILLI}  # best first


@dataclass(frozen=True)
class LogOptions:
    """What a log cannot say for itself. None leaves the choice to its format."""

    columns: tuple[str, ...] | None = None  # a CSV's time, accelerometer and gyro: seven names, or numbers from 1
    topic: str | None = None  # a bag's IMU topic
    time_unit: str | None = None
    accel_unit: str | None = None
    gyro_unit: str | None = None
    axes: str | None = None

    def __post_init__(self) -> None:
        if self.columns is not None and not len(self.columns) == len(set(self.columns)) == 7:
            raise DinsioError("--columns takes seven different columns: time, accelerometer x, y, z and gyro x, y, z")
        self.conventions()

    def conventions(self, of_format: Conventions = SI) -> Conventions:
        given = asdict(self)
        return replace(of_format, **{f.name: given[f.name] for f in fields(Conventions) if given[f.name] is not None})


NO_OPTIONS = LogOptions()
