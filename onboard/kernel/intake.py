"""Screens each sample, and averages the accepted ones into ticks at the model's rate."""

import math

from ..estimate import Status
from ..units import GRAVITY_MPS2, Array
from .jit import Record, compiled, record

INVALID, BAD_STAMP, SATURATED = int(Status.INVALID), int(Status.BAD_STAMP), int(Status.SATURATED)
GAP, DEAD_IMU = int(Status.GAP), int(Status.DEAD_IMU)

ACCEL_RANGE_MPS2 = 15.9 * GRAVITY_MPS2  # just inside the ranges that flight controllers use
GYRO_RANGE_RADPS = math.radians(1990)
GAP_PERIODS = 2.5
MAX_BRIDGED_S = 0.4  # no motion is integrated across a longer gap, or a longer stretch of lifeless readings
MAX_LEAP_S = 60.0  # a stamp further ahead, or...
MAX_REPEAT_S = 2.0  # ...further behind, is believed only once the next ones agree with it
STAMPS_TO_BELIEVE = 3
ROUNDING = 2.5e-4  # a straight line printed with four decimals bends this much
TICK_SNAP_S = 1e-4  # a sample this close to a tick ends it

INTAKE = record(
    tick_s=float,
    accepted=int,
    stamp=float,  # device time of the newest accepted sample
    period_s=float,  # the usual step
    step_s=float,  # from the sample before
    left_s=float,  # the part of that step that is still to be integrated
    previous=(6,),
    newest=(6,),
    slope=(6,),
    blind_s=float,  # how long the readings have been missing, clipped or on one straight line
    blind_peak_s=float,  # its largest value since the filter last looked
    doubted_stamp=float,
    doubted=int,
    faults=int,  # Status bits of the newest sample
    skipped=int,  # Status bits of the samples skipped since
    mean=(6,),  # over the slice that was taken last
    tick=(6,),  # the mean so far over the open tick
    tick_elapsed_s=float,
)


@compiled
def admit(intake: Record, sample: Array) -> int:
    """Make a row of IMU_COLUMNS the newest sample. Returns 0, or the Status bit that says why it was skipped."""
    for value in sample:
        if not math.isfinite(value):
            return INVALID
    if sample[1] == sample[2] == sample[3] == 0:  # what loggers write before the first packet
        return INVALID
    step_s = sample[0] - intake.stamp if intake.accepted else 0.0
    leapt = intake.accepted > 0 and not 0 < step_s <= MAX_LEAP_S
    if leapt and not _clock_restarted(intake, sample[0]):
        return BAD_STAMP
    intake.faults = intake.skipped
    intake.skipped = intake.doubted = 0
    if leapt or (intake.accepted > 1 and step_s > GAP_PERIODS * intake.period_s) or step_s > MAX_BRIDGED_S:
        intake.faults |= GAP
    if leapt:
        step_s = 2 * MAX_BRIDGED_S  # unknown, but too long to bridge
    elif intake.accepted > 0:
        bounded_s = min(step_s, 2 * intake.period_s) if intake.accepted > 1 else min(step_s, 0.02)
        intake.period_s += (bounded_s - intake.period_s) / min(intake.accepted, 20)

    _take_readings(intake, sample, step_s)
    intake.stamp = sample[0]
    intake.step_s = step_s
    intake.left_s = 0.0 if is_lost(intake) else step_s
    intake.accepted += 1
    return 0


@compiled
def _clock_restarted(intake: Record, stamp: float) -> bool:
    intake.doubted = intake.doubted + 1 if 0 < stamp - intake.doubted_stamp < MAX_BRIDGED_S else 1
    intake.doubted_stamp = stamp
    # After a gap, stamps that carry on from before it show that the gap was one corrupt stamp.
    is_far = abs(stamp - intake.stamp) > MAX_REPEAT_S or intake.faults & GAP != 0
    return is_far and intake.doubted >= STAMPS_TO_BELIEVE


@compiled
def _take_readings(intake: Record, sample: Array, step_s: float) -> None:
    for axis in range(3):
        if abs(sample[1 + axis]) >= ACCEL_RANGE_MPS2 or abs(sample[4 + axis]) >= GYRO_RANGE_RADPS:
            intake.faults |= SATURATED
    # A live sensor is noisy. Six channels on straight lines were frozen or filled in by whatever logged them.
    is_straight = intake.accepted > 0
    for channel in range(6):
        intake.previous[channel] = intake.newest[channel]
        if not intake.faults & SATURATED:  # a clipped value says less than the last good one
            intake.newest[channel] = sample[1 + channel]
        expected = intake.slope[channel] * step_s
        miss = abs(intake.newest[channel] - intake.previous[channel] - expected)
        is_straight &= miss <= ROUNDING + 0.01 * abs(expected)
    if is_straight:
        intake.blind_s += step_s
    else:
        intake.blind_s = max(0.0, step_s - intake.period_s)
        for channel in range(6):
            intake.slope[channel] = (intake.newest[channel] - intake.previous[channel]) / step_s if step_s else 0.0
    intake.blind_peak_s = min(max(intake.blind_peak_s, intake.blind_s), MAX_BRIDGED_S)
    if is_straight and intake.blind_s > MAX_BRIDGED_S:
        intake.faults |= DEAD_IMU


@compiled
def is_lost(intake: Record) -> bool:
    """Whether the motion since the sample before is unknown."""
    return intake.step_s > MAX_BRIDGED_S or intake.faults & DEAD_IMU != 0


@compiled
def take_slice(intake: Record) -> float:
    """Advance to the newest sample or the end of the tick, whichever is first. Sets `mean`, returns the duration."""
    slice_s = intake.tick_s - intake.tick_elapsed_s
    if intake.left_s < slice_s + TICK_SNAP_S:
        slice_s = intake.left_s
    age = (intake.left_s - slice_s / 2) / intake.step_s
    intake.left_s -= slice_s
    intake.tick_elapsed_s += slice_s
    for channel in range(6):
        intake.mean[channel] = intake.newest[channel] + age * (intake.previous[channel] - intake.newest[channel])
        intake.tick[channel] += (intake.mean[channel] - intake.tick[channel]) * slice_s / intake.tick_elapsed_s
    return slice_s


@compiled
def close_tick(intake: Record) -> bool:
    """If the last slice filled the tick, start the next and leave the finished mean in `tick`."""
    is_full = intake.tick_elapsed_s > intake.tick_s - TICK_SNAP_S
    if is_full:
        intake.tick_elapsed_s = 0.0
    return is_full
