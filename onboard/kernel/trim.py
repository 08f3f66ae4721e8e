"""A vertical take-off reveals the offset: whatever lateral velocity the network reports during it is false."""

import math

from .algebra import Vector, follow
from .jit import Record, compiled, record
from .kalman import OFFSET, VELOCITY, observe

AUTO, START, OFF = range(3)

SETTLE_S = 0.3  # near the floor, the airflow is not yet that of flight
MIN_WINDOW_S = 0.8
RECENT_S = 0.2
DEPARTURE_MPS = 0.25  # a change this large means that the vehicle has begun to move off
MAX_DRIFT_MPS = 0.33
MAX_OFFSET_SIGMAS = 3.0

TRIM = record(
    mode=int,
    is_open=bool,
    is_trusted=bool,  # the user said that this take-off is vertical
    is_trimmed=bool,
    window_s=float,
    mean=(2,),  # of the network's lateral velocity
    recent=(2,),
    drift=(2,),  # mean of the filter's horizontal velocity, which starts from the known zero of the ground
)


@compiled
def open_window(trim: Record, is_trusted: bool) -> None:
    trim.is_open = trim.mode != OFF
    trim.is_trusted = is_trusted
    trim.window_s = 0.0


@compiled
def watch_takeoff(trim: Record, kf: Record, reported: Vector, elapsed_s: float, dt_s: float) -> bool:
    """Take in one tick of the climb. Returns whether the vehicle has moved off."""
    if elapsed_s < SETTLE_S:
        return False
    trim.window_s += dt_s
    follow(trim.mean, reported, dt_s / trim.window_s)
    follow(trim.recent, reported, dt_s / min(trim.window_s, RECENT_S))
    follow(trim.drift, (kf.x[VELOCITY], kf.x[VELOCITY + 1]), dt_s / trim.window_s)
    return math.hypot(trim.recent[0] - trim.mean[0], trim.recent[1] - trim.mean[1]) > DEPARTURE_MPS


@compiled
def close_window(trim: Record, kf: Record, settings: Record) -> None:
    trim.is_open = False
    is_plausible = (
        math.hypot(trim.mean[0], trim.mean[1]) < MAX_OFFSET_SIGMAS * settings.offset_std_mps
        and math.hypot(trim.drift[0], trim.drift[1]) < MAX_DRIFT_MPS
    )
    if trim.window_s >= MIN_WINDOW_S and (trim.is_trusted or is_plausible):
        trim.is_trimmed = True
        for axis in range(2):
            observe(kf, OFFSET + axis, trim.mean[axis], settings.trim_std_mps)
