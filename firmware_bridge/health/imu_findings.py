"""Findings about the IMU alone."""

from collections.abc import Iterator

import numpy as np

from ...onboard.units import GRAVITY_MPS2, Array
from ..logs.guard import gravity_fault, rate_fault, rate_hz, units_fault
from ..logs.gyro_witness import GyroWitness
from .findings import Finding, counted, describe_times
from .recording import Recording
from .samples import ACCEL, DROPOUT_S, GYRO, possible, rows_of
from .series import durations_s, period_s, smoothed

START_ROWS = 1000  # units and gravity are judged here, before a stream can have died
DEAD_S = 0.5
SMALLEST_RANGES = (1.9 * GRAVITY_MPS2,) * 3 + (np.radians(120),) * 3  # just under a sensor's usual ±2 g and ±125 °/s


def of_stream(recording: Recording) -> Iterator[Finding]:
    readings = rows_of(recording.imu, recording.is_reading)
    yield (rate := _rate(readings[:, 0]))
    yield _units(readings, rate.level != "fault")
    if rate.level != "fault":
        yield _samples(recording)
        yield _gaps(recording)
    yield _dead(recording)


def of_motion(recording: Recording) -> Iterator[Finding]:
    if len(recording.usable):
        yield _gravity(recording)
        yield _clipping(recording)
    if len(recording.flights):
        yield _vibration(recording)
    yield _flights(recording)


def _rate(t: Array) -> Finding:
    rate, duration_s = rate_hz(t), float(t[-1] - t[0])
    values = {"rate_hz": rate, "samples": len(t), "duration_s": duration_s}
    if fault := rate_fault(t):
        return Finding("rate", "fault", fault, values)
    message = f"{rate:.0f} Hz, {len(t):,} samples over {duration_s:.1f} s"
    if rate < 48:
        return Finding("rate", "warning", f"{message}. That is under 50 Hz: record at 100 Hz or more", values)
    return Finding("rate", "ok", message, values)


def _units(readings: Array, has_rate: bool) -> Finding:
    fault = units_fault(readings[:START_ROWS, ACCEL])
    if has_rate and not fault:
        witness = GyroWitness(rate_hz(readings[:START_ROWS, 0]))
        blocks = np.array_split(readings, len(readings) // 50_000 + 1)
        fault = next(filter(None, (witness.fault(block, is_last=True) for block in blocks)), None)
    return (
        Finding("units", "fault", fault) if fault else Finding("units", "ok", "nothing speaks against m/s² and rad/s")
    )


def _samples(recording: Recording) -> Finding:
    invalid = int(np.sum(~recording.is_reading) + np.sum(~possible(recording.ordered)))
    bad_stamps = int(np.sum(recording.is_reading & ~recording.is_ordered))
    values = {"invalid": invalid, "bad_stamps": bad_stamps}
    if not invalid + bad_stamps:
        return Finding("samples", "ok", "all are valid and in order", values)
    parts = [f"{counted(invalid, 'row')} with NaN, zeros or impossible values"] * bool(invalid)
    if bad_stamps:
        first = int(np.argmax(recording.is_reading & ~recording.is_ordered)) + 1
        parts.append(f"{counted(bad_stamps, 'stamp')} repeated or running backward, first at sample {first:,}")
    message = " and ".join(parts)
    if invalid + bad_stamps > 0.1 * len(recording.imu):
        advice = "Keep one run in a file, with the device's time and all six values in each row"
        return Finding("samples", "fault", f"{message}. {advice}", values)
    return Finding("samples", "warning", f"{message}. They are skipped", values)


def _gaps(recording: Recording) -> Finding:
    t = recording.ordered[:, 0]
    steps = np.diff(t)
    before = np.flatnonzero(steps > max(DROPOUT_S / 2, 3 * period_s(t)))
    times_s = recording.times_s(t, np.column_stack([before, before + 2]))
    longest_s = float(steps.max(initial=0))
    values = {"longest_step_s": longest_s, "times_s": times_s.tolist()}
    if not len(before):
        return Finding("gaps", "ok", f"none: the longest step is {longest_s * 1e3:.0f} ms", values)
    message = f"{counted(len(before), 'gap')} of up to {longest_s:.2f} s, at {describe_times(times_s)}"
    lost_s = recording.flown_s(times_s).sum()
    if not lost_s:
        return Finding("gaps", "warning", f"{message}. None is in flight", values)
    level = "fault" if lost_s > 0.2 * durations_s(recording.usable[:, 0], recording.flights).sum() else "warning"
    return Finding("gaps", level, f"{message}. Motion during a gap is lost: log less, or improve the link", values)


def _dead(recording: Recording) -> Finding:
    rows, lines = recording.ordered, recording.lines
    dead = lines[durations_s(rows[:, 0], lines) >= DEAD_S]
    is_filled = np.r_[False, (rows[1:, GYRO] == rows[:-1, GYRO]).all(axis=1)][: len(rows)]
    repeated = float(is_filled.sum() / max(len(rows), 1))
    for start, stop in lines.tolist():
        is_filled[start:stop] = True
    filled = float(is_filled.sum() / max(len(rows), 1))
    times_s = recording.times_s(rows[:, 0], dead)
    values = {"repeated_share": repeated, "filled_share": filled, "times_s": times_s.tolist()}
    if len(dead):
        first, last = rows[dead[:, 0]], rows[dead[:, 1] - 1]
        frozen = (first[:, ACCEL] == last[:, ACCEL]).all(axis=1) | (first[:, GYRO] == last[:, GYRO]).all(axis=1)
        kinds = ("frozen", times_s[frozen]), ("extrapolated along a straight line", times_s[~frozen])
        message = " and ".join(f"{kind} from {describe_times(times)}" for kind, times in kinds if len(times))
        if dead[-1, 1] == len(rows) and times_s[0, 0] > 1:
            advice = f"The stream died: use the log only up to {times_s[0, 0]:.1f} s, as training does"
        else:
            advice = "Those are not measurements: training leaves them out, and an estimate across them is lost"
        return Finding("stream", "fault", f"the readings are {message}. {advice}", values)
    message = f"{filled:.0%} of the samples are repeated or interpolated"
    if filled > 0.4:
        return Finding("stream", "warning", f"{message}. Log at the sensor's own rate, or improve the link", values)
    return Finding("stream", "ok", f"alive throughout; {message}", values)


def _gravity(recording: Recording) -> Finding:
    resting = np.flatnonzero(recording.still)[:START_ROWS]
    accel = recording.usable[resting if len(resting) else slice(10 * START_ROWS), ACCEL]
    mean = np.median(accel, axis=0)
    size = float(np.linalg.norm(mean))
    tilt_deg = float(np.degrees(np.arctan2(np.hypot(*mean[:2]), mean[2])))
    values = {"accel_mps2": mean.tolist(), "tilt_deg": tilt_deg, "at_rest": bool(len(resting))}
    message = f"{size:.2f} m/s², {tilt_deg:.0f}° from z, {'at rest' if len(resting) else 'in motion'}"
    if fault := gravity_fault(accel):
        return Finding("gravity", "fault", fault, values)
    if tilt_deg > 30:
        advice = "The bundled models need z up: give the mounting with --axes, or train your own"
        return Finding("gravity", "warning", f"{message}. {advice}", values)
    if len(resting) and abs(size / GRAVITY_MPS2 - 1) > 0.05:
        return Finding("gravity", "warning", f"{message}. Calibrate the accelerometer", values)
    return Finding("gravity", "ok", message, values)


def _clipping(recording: Recording) -> Finding:
    """A clipped axis keeps returning to its extreme value while the others move on."""
    rows = recording.usable
    clipped, limits = np.zeros(len(rows), dtype=bool), []
    for column, (name, smallest) in enumerate(
        zip(("ax", "ay", "az", "gx", "gy", "gz"), SMALLEST_RANGES, strict=True), 1
    ):
        size = np.abs(rows[:, column])
        at_limit = np.flatnonzero(size >= max(0.9999 * size.max(), smallest))
        if len(np.unique(rows[at_limit[:1000], ACCEL if column < 4 else GYRO], axis=0)) >= 4:
            clipped[at_limit] = True
            limits.append(f"{name} at {size.max():.1f} {'m/s²' if column < 4 else 'rad/s'}")
    in_flight = int(np.sum(clipped & recording.flying))
    values = {"samples": int(clipped.sum()), "in_flight": in_flight}
    if not limits:
        return Finding("clipping", "ok", "none", values)
    level = "fault" if in_flight > 0.01 * recording.flying.sum() else "warning"
    message = f"{counted(int(clipped.sum()), 'sample')}, {in_flight:,} of them in flight: {', '.join(limits)}"
    return Finding("clipping", level, f"{message}. Choose a wider sensor range, or damp the mount", values)


def _vibration(recording: Recording) -> Finding:
    step_s = period_s(recording.usable[:, 0])
    squared = sum((axis - smoothed(axis, 0.1, step_s)) ** 2 for axis in recording.usable[:, ACCEL].T)
    typical = float(np.sqrt(np.median(smoothed(np.asarray(squared), 1.0, step_s)[recording.flying]).clip(0)))
    message, values = f"{typical:.2f} m/s² RMS in flight", {"rms_mps2": typical}
    if typical > 0.3 * GRAVITY_MPS2:
        return Finding("vibration", "warning", f"{message}. Balance the propellers, or damp the mount", values)
    return Finding("vibration", "ok", message, values)


def _flights(recording: Recording) -> Finding:
    t, flights = recording.usable[:, 0], recording.flights
    times_s, rest_s = recording.times_s(t, flights), float(recording.still.sum() * period_s(t))
    values = {"times_s": times_s.tolist(), "rest_s": rest_s}
    if not len(flights):
        length_s = t[-1] - t[0] if len(t) else 0
        message = f"it never takes off in its {length_s:.1f} s. Record from rest, through a flight, to the landing"
        return Finding("flights", "fault", message, values)
    message = f"{counted(len(flights), 'flight')}, {describe_times(times_s)}, and {rest_s:.1f} s at rest"
    if flights[-1, 1] == len(t):
        message += "; the last has no landing"
    if flights[0, 0] == 0:
        advice = "It starts in motion, so take-off cannot trim it: if it starts at lift-off, run it with --trim start"
        return Finding("flights", "warning", f"{message}. {advice}", values)
    return Finding("flights", "ok", message, values)
