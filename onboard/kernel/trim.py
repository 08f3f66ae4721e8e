"""A vertical take-off reveals the offset: whatever drag the accelerometer shows during it is false."""

import math
from typing import Any

from ..units import Array
from .algebra import follow, scaled, vector
from .jit import Record, compiled, record
from .kalman import OFFSET, VELOCITY, observe, reset

AUTO, START, OFF = range(3)

CALM_RADPS = 0.3
STEADY_S = 1.2  # by now the lurch of lift-off is over
MIN_CLIMB_S = 1.7  # a touch of the floor may cut the climb short
FAMILIAR_ALLOWANCE_MPS = 0.12  # an offset that training saw is evidence for a vertical climb, a new one against
START_ALLOWANCE_MPS = 0.5  # the user vouches for it, and with no rest before it our own view is poor
MAX_OFFSET_SIGMAS = 3.5
OPEN_OFFSET_STD_MPS = 1.0
MAX_KNOWN_OFFSETS = 64
KNOWN_OFFSET_STD_MPS = 0.025  # how closely an offset repeats while the propellers stay the same
FAMILIAR_SHARE = 0.8  # the prior that a flight's offset is one that training saw

TRIM = record(
    mode=int,
    drag_per_s=float,
    known_count=int,
    known_offsets=(MAX_KNOWN_OFFSETS, 2),
    takeoff_bias=(2,),
    is_open=bool,
    at_start=bool,  # the user said that the log begins with this take-off
    is_trimmed=bool,
    weight=float,  # of the ticks so far
    mean=(2,),  # of the lateral velocity that drag implies
    drift=(2,),  # the filter's horizontal velocity, which starts from the known zero of the ground
)


def takeoff_weight(elapsed_s: Any, roll_radps: Any, pitch_radps: Any) -> Any:
    """The floor disturbs the first ticks of a climb, and a vehicle that tilts is about to leave it."""
    return elapsed_s / (1 + (roll_radps**2 + pitch_radps**2) / CALM_RADPS**2)


_takeoff_weight = compiled(takeoff_weight)


@compiled
def open_window(trim: Record, kf: Record) -> None:
    trim.is_open = trim.mode != OFF
    if trim.is_open:  # a prior on the offset would make a large one look like drift
        reset(kf, OFFSET, (kf.x[OFFSET], kf.x[OFFSET + 1]), OPEN_OFFSET_STD_MPS)
    trim.at_start = trim.is_trimmed = False
    trim.weight = 0.0


@compiled
def watch_takeoff(trim: Record, kf: Record, readings: Array, elapsed_s: float, dt_s: float) -> None:
    """Take in one tick of the climb, in the rotor frame."""
    weight = _takeoff_weight(elapsed_s, readings[3], readings[4])
    trim.weight += weight
    follow(trim.mean, scaled(vector(readings), -1 / trim.drag_per_s), weight / trim.weight)
    if elapsed_s > STEADY_S:
        follow(trim.drift, vector(kf.x, VELOCITY), min(dt_s / (elapsed_s - STEADY_S), 1.0))


@compiled
def close_window(trim: Record, kf: Record, settings: Record, elapsed_s: float) -> None:
    """Trim if the climb was vertical. The filter's position follows, since it knows what the offset did to it."""
    trim.is_open = False
    offset, std_mps, familiarity = _likeliest_offset(trim, settings)
    allowance_mps = FAMILIAR_ALLOWANCE_MPS * (familiarity - 1 / 3) if trim.known_count else 0.0
    limit_mps = settings.max_takeoff_drift_mps + (START_ALLOWANCE_MPS if trim.at_start else allowance_mps)
    trim.is_trimmed = (
        elapsed_s > MIN_CLIMB_S
        and math.hypot(trim.drift[0], trim.drift[1]) < limit_mps
        and math.hypot(trim.mean[0], trim.mean[1]) < MAX_OFFSET_SIGMAS * settings.offset_std_mps
    )
    if not trim.is_trimmed:
        offset, std_mps = (0.0, 0.0), settings.offset_std_mps
    for axis in range(2):
        observe(kf, OFFSET + axis, offset[axis], std_mps, math.inf)


@compiled
def _likeliest_offset(trim: Record, settings: Record) -> tuple[tuple[float, float], float, float]:
    """The posterior mean and deviation, and the chance that the airframe has repeated an offset from training."""
    variance = settings.trim_std_mps**2 + settings.offset_std_mps**2
    total = new = (1 - FAMILIAR_SHARE) * _density(trim.mean[0], trim.mean[1], variance) + 1e-100
    belief = settings.offset_std_mps**2 / variance
    x, y = new * belief * trim.mean[0], new * belief * trim.mean[1]
    variance = settings.trim_std_mps**2 + KNOWN_OFFSET_STD_MPS**2
    for index in range(trim.known_count):
        known = trim.known_offsets[index]
        miss_x, miss_y = trim.mean[0] - trim.takeoff_bias[0] - known[0], trim.mean[1] - trim.takeoff_bias[1] - known[1]
        weight = FAMILIAR_SHARE / trim.known_count * _density(miss_x, miss_y, variance)
        x += weight * (known[0] + miss_x * KNOWN_OFFSET_STD_MPS**2 / variance)
        y += weight * (known[1] + miss_y * KNOWN_OFFSET_STD_MPS**2 / variance)
        total += weight
    familiarity = 1 - new / total
    variance = (1 - familiarity) * belief * settings.trim_std_mps**2 + familiarity * KNOWN_OFFSET_STD_MPS**2
    return (x / total, y / total), math.sqrt(variance), familiarity


@compiled
def _density(x: float, y: float, variance: float) -> float:
    return math.exp(-(x * x + y * y) / (2 * variance)) / variance
