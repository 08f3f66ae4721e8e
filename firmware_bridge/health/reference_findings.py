"""Findings about a reference, and about how it agrees with the IMU."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from ...onboard import Trajectory
from .alignment import Alignment, align_rows
from .drag import Drag, drag_in_flights
from .findings import Finding, counted, describe_times
from .recording import Recording
from .reference import Sampler, finite_rows, holds
from .series import period_s


def of_reference(recording: Recording, reference: Trajectory) -> Iterator[Finding]:
    reference = finite_rows(reference)
    sampler = Sampler(reference)
    alignment = align_rows(recording.usable, sampler) if len(recording.flights) else None
    is_aligned = alignment is not None and alignment.matches
    yield _tracking(recording, reference, sampler, alignment.clock_offset_s if alignment and is_aligned else 0.0)
    if len(recording.flights):
        yield _clock(alignment)
    if alignment and is_aligned and alignment.mounting is not None:
        yield _mounting(Rotation.from_matrix(alignment.mounting), alignment.gravity_error_deg)
        yield _drag(drag_in_flights(recording.usable, recording.flights, alignment.apply(reference)))


def _tracking(recording: Recording, reference: Trajectory, sampler: Sampler, offset_s: float) -> Finding:
    t = reference.t + offset_s
    if len(t) < 2:
        return Finding("reference", "fault", "fewer than two poses are complete. Check the tracker, or leave it out")
    frozen_s = recording.times_s(t, holds(reference)[1])
    frozen_s = frozen_s[recording.flown_s(frozen_s) > 0]
    before = np.flatnonzero(np.diff(t) > sampler.gap_s)
    gaps_s = recording.times_s(t, np.column_stack([before, before + 2]))
    flown_s = recording.flown_s(
        np.array([[-np.inf, np.inf], [t[0], t[-1]], *gaps_s + recording.start_s]) - recording.start_s
    )
    covered = float((flown_s[1] - flown_s[2:].sum()) / flown_s[0]) if flown_s[0] else 1.0
    values = {"poses": len(t), "covered_share": covered, "frozen_s": frozen_s.tolist(), "gaps_s": gaps_s.tolist()}
    kind = "positions with no attitude" if reference.quaternion is None else "poses"
    message = f"{len(t):,} {kind} at {1 / period_s(t):.3g} Hz"
    if len(frozen_s):
        message = (
            f"its position is frozen in flight from {describe_times(frozen_s)}, where the tracker lost the vehicle"
        )
        advice = "Training leaves that out, but a score against it is wrong: cut it off, or record again"
        return Finding("reference", "fault", f"{message}. {advice}", values)
    if len(gaps_s):
        message += f", with {counted(len(gaps_s), 'gap')} at {describe_times(gaps_s)}"
    if covered < 0.9 or len(gaps_s):
        message += f". It covers {covered:.0%} of the flying, and only that is scored or labelled"
        return Finding("reference", "warning", message, values)
    return Finding("reference", "ok", message, values)


def _clock(alignment: Alignment | None) -> Finding:
    if alignment is None:
        return Finding("clock", "warning", "unknown: the reference and the IMU have too little motion in common")
    offset_s, correlation, scale = alignment.clock_offset_s, alignment.correlation, alignment.scale
    values = {"offset_s": offset_s, "correlation": correlation, "scale": scale}
    if not alignment.matches:
        message = f"the reference does not move as the IMU does at any offset (correlation {correlation:.2f})"
        advice = "Check that it is of this flight, with time in seconds and quaternions as x, y, z, w"
        return Finding("clock", "fault", f"{message}. {advice}", values)
    if not 0.5 < scale < 2:
        message = f"the IMU measures {scale:.3g} times the motion of the reference. Check the units of both"
        return Finding("clock", "fault", message, values)
    if abs(offset_s) > 0.1:
        message = f"the reference's stamps need {offset_s:+.3f} s to match the IMU (correlation {correlation:.2f})"
        return Finding("clock", "warning", f"{message}. Score with --offset {offset_s:.3f}; training adds it", values)
    message = f"the reference's stamps need {offset_s * 1e3:+.0f} ms to match the IMU (correlation {correlation:.2f})"
    return Finding("clock", "ok", message, values)


def _mounting(mounting: Rotation, gravity_error_deg: float) -> Finding:
    turn_deg = mounting.as_rotvec(degrees=True)
    angle_deg = float(np.linalg.norm(turn_deg))
    values = {"angle_deg": angle_deg, "quaternion": mounting.as_quat().tolist()}
    about = ", ".join(f"{part:.1f}° about {axis}" for part, axis in zip(turn_deg.round(1) + 0.0, "xyz", strict=True))
    message = f"the IMU is turned by {angle_deg:.1f}° in the reference's body frame ({about})"
    if gravity_error_deg > 20:
        cause = "an IMU axis is negated or swapped, or the reference's z is not up. Correct the file"
        return Finding(
            "mounting", "warning", f"{message}, yet gravity is {gravity_error_deg:.0f}° off: {cause}", values
        )
    if angle_deg > 10:
        advice = "Training corrects it, but scores of body velocity and RPE do not: check --axes and the tracked body"
        return Finding("mounting", "warning", f"{message}. {advice}", values)
    return Finding("mounting", "ok", message, values)


def _drag(drag: Drag | None) -> Finding:
    if drag is None:
        return Finding("drag", "warning", "unknown: there is too little sideways flight to fit it")
    offset_mps2 = float(np.linalg.norm(drag.offsets_mps2, axis=1).max())
    values = {
        "coefficient_per_s": drag.coefficient_per_s,
        "correlation": drag.correlation,
        "offsets_mps2": drag.offsets_mps2.tolist(),
    }
    message = f"{drag.coefficient_per_s:.2f} /s (correlation {drag.correlation:.2f}), offset {offset_mps2:.2f} m/s²"
    if drag.correlation < 0.7:
        advice = "Drag explains little here, and odometry rests on it: fly faster and more sideways, in still air"
        advice += ". If you did, check the accelerometer's columns and signs"
        return Finding("drag", "warning", f"{message}. {advice}", values)
    return Finding("drag", "ok", message, values)
