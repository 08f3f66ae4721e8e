"""The IDSIA nano-drone benchmark's own metric: the mean error of a state predicted 1 to 50 steps from a true start.

Its models predict from motor speeds. Odometry reads the IMU during the horizon, which is an easier problem,
so its row cannot be ranked with theirs. Errors come as arrays of HORIZONS by QUANTITIES.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.transform import Rotation

from ..onboard import Trajectory
from ..onboard.errors import needs_extra
from ..onboard.units import Array
from .pairing import lengths, resample

QUANTITIES = ("position (m)", "velocity (m/s)", "rotation (rad)", "angular rate (rad/s)")
HORIZONS = range(1, 51)
PUBLISHED_NAIVE_SUMS = (17.7878, 38.9241, 8.2138, 29.0866)

RATE_HZ = 100
MELON_ROWS = 6499 - 50  # the official scorer leaves out the last horizon of each run
SETPOINT_LEAP_M = 0.5


@dataclass(frozen=True)
class States:
    """The benchmark's truth: the vehicle's own mocap-aided estimate, cropped and filtered."""

    t: Array
    position: Array
    velocity: Array
    attitude: Rotation
    rate: Array
    gyro: Array  # `rate` before the filter, which looks ahead


def read_melon(path: Path) -> States:
    """Make one official test run from its raw Parquet flight."""
    with needs_extra("logs", "Reading Parquet"):
        from pyarrow.parquet import read_table

    table = read_table(path)

    def columns(names: str) -> Array:
        return np.column_stack([table[name].to_pylist() for name in names.split()])

    # The official runs hold the melon alone. It begins where the setpoint leaps from the hover onto it.
    start = 1 + np.argmax(lengths(np.diff(columns("x_r y_r z_r"), axis=0)) > SETPOINT_LEAP_M)
    melon = slice(start, start + MELON_ROWS)
    gyro, quaternion = columns("wx wy wz")[melon], columns("qx qy qz qw")[melon]
    # The benchmark shifts each column to the mean of a simulated flight, which shrinks the rotations a little.
    # A level attitude stands in for that mean. The other shifts cancel in the errors.
    quaternion += [0, 0, 0, 1] - quaternion.mean(axis=0)
    return States(
        t=columns("t")[melon, 0],
        position=_low_passed(columns("x y z")[melon], 10),
        velocity=_low_passed(columns("vx vy vz")[melon], 18),
        attitude=Rotation.from_rotvec(_low_passed(Rotation.from_quat(quaternion).as_rotvec(), 12)),
        rate=_low_passed(gyro, 18),
        gyro=gyro,
    )


def naive_errors(runs: Sequence[States]) -> Array:
    """The state stays as it started. The official scorer joins the runs first, so a few horizons span two."""
    vectors = np.concatenate([np.hstack([run.position, run.velocity, run.rate]) for run in runs])
    attitude = Rotation.concatenate([run.attitude for run in runs])
    errors = []
    for h in HORIZONS:
        position, velocity, rate = np.hsplit(vectors[h:] - vectors[:-h], 3)
        errors.append(_mean_errors(position, velocity, attitude[:-h].inv() * attitude[h:], rate))
    return np.array(errors)


def odometry_errors(runs: Sequence[States], estimates: Sequence[Trajectory]) -> Array:
    """Apply the estimate's motion over each horizon to the true start state. No horizon spans two runs.

    Its motion is its displacement, turn and change of velocity, in its body frame at the start. Its rate is the gyro.
    """
    errors = [_odometry_errors(run, resample(estimate, run.t)) for run, estimate in zip(runs, estimates, strict=True)]
    return np.average(errors, axis=0, weights=[len(run.t) for run in runs])


def _odometry_errors(truth: States, estimate: Trajectory) -> Array:
    assert estimate.quaternion is not None and estimate.velocity is not None
    position, velocity, attitude = estimate.position, estimate.velocity, Rotation.from_quat(estimate.quaternion)
    into_truth = truth.attitude * attitude.inv()
    errors = []
    for h in HORIZONS:
        start = into_truth[:-h]
        errors.append(
            _mean_errors(
                truth.position[:-h] + start.apply(position[h:] - position[:-h]) - truth.position[h:],
                truth.velocity[:-h] + start.apply(velocity[h:] - velocity[:-h]) - truth.velocity[h:],
                start.inv() * into_truth[h:],
                truth.gyro[h:] - truth.rate[h:],
            )
        )
    return np.array(errors)


def _mean_errors(position: Array, velocity: Array, turn: Rotation, rate: Array) -> list[float]:
    return [float(np.mean(error)) for error in (lengths(position), lengths(velocity), turn.magnitude(), lengths(rate))]


def _low_passed(values: Array, cutoff_hz: float) -> Array:
    return sosfiltfilt(butter(4, cutoff_hz, fs=RATE_HZ, output="sos"), values, axis=0)
