"""Shorthand for the tests of the estimator and of training."""

import numpy as np
from dinsio.benchmarks.metrics import score
from dinsio.onboard import Odometry, Trajectory
from dinsio.onboard.run_folder import HEADERS, format_rows

POSITION, VELOCITY, POSITION_STD, VELOCITY_STD = slice(1, 4), slice(8, 11), slice(11, 14), slice(14, 17)


def estimate(imu, model="crazyflie", **settings):
    return Odometry(model, **settings).step_many(imu)


def has(rows, status):
    return rows[:, -1].astype(int) & int(status) != 0


def between(rows, start_s, end_s=np.inf):
    chosen = rows[(rows[:, 0] >= start_s) & (rows[:, 0] <= end_s)]
    assert len(chosen)
    return chosen


def velocity_error_mps(rows, flight):
    return score(Trajectory.from_rows(rows), flight.truth).velocity_rmse_mps


def save(flight, path, labelled=False):
    """As a plain CSV, with the truth beside the samples if it is labelled."""
    header, rows = HEADERS["imu.csv"], flight.imu
    if labelled:
        header = header.strip() + b",px,py,pz,qx,qy,qz,qw,vx,vy,vz\n"
        rows = np.column_stack([rows, flight.truth.rows()[:, 1:]])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + format_rows(rows))
    return path
