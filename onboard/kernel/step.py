"""The way of a sample through the estimator, and the entry points that Python calls."""

import math
from typing import Any

from ..estimate import Status
from ..fix import MAX_FIX_AGE_S
from ..units import Array
from . import kalman
from .aiding import AIDED_S, apply_fix
from .algebra import ZERO, store, vector
from .fusion import begin, fuse_tick, lose_track, regain_track
from .history import roll_history
from .intake import BAD_STAMP, INVALID, admit, close_tick, is_lost, take_slice
from .jit import SOURCE_DIGEST, Record, compiled, entry_point
from .kalman import OFFSET, POSITION, VELOCITY
from .network import fill_network_input
from .observer import guess, restart
from .phases import REST

TRIMMED, AIDED, WRONG_GRAVITY = int(Status.TRIMMED), int(Status.AIDED), int(Status.WRONG_GRAVITY)


@compiled
def _accept(state: Record, sample: Array) -> bool:
    intake = state.intake
    skipped = admit(intake, sample)
    intake.skipped |= skipped
    if skipped:
        _count(state, skipped)
        return False
    if intake.accepted == 1:
        begin(state)
    elif is_lost(intake):
        lose_track(state, intake.step_s)
    elif state.is_lost:
        regain_track(state)
    return True


@compiled
def _count(state: Record, faults: int) -> None:
    for bit in range(len(state.fault_counts)):
        state.fault_counts[bit] += faults >> bit & 1


@compiled
def _integrate(state: Record) -> bool:
    """Integrate towards the newest sample. Returns True if it stopped at the end of a tick."""
    intake, kf = state.intake, state.kf
    if intake.left_s <= 0:
        return False
    dt_s = take_slice(intake)
    position = vector(kf.x, POSITION)
    kalman.propagate(kf, vector(intake.mean), vector(intake.mean, 3), dt_s)
    if state.phases.phase == REST:
        store(kf.x, position, POSITION)
    return close_tick(intake)


@compiled
def _velocity_std(state: Record, index: int) -> float:
    """Widened by the model's scale, but for what an untrimmed offset explains: its spread was measured already."""
    covariance, untrimmed = state.kf.covariance, 0.0
    if not state.trim.is_trimmed:
        for offset in (OFFSET, OFFSET + 1):
            untrimmed += covariance[index, offset] ** 2 / (covariance[offset, offset] + 1e-12)
    return math.sqrt(untrimmed + max(covariance[index, index] - untrimmed, 0.0) * state.settings.velocity_std_scale**2)


@compiled
def _write_row(state: Record, row: Array) -> None:
    kf, settings = state.kf, state.settings
    row[0] = state.intake.stamp
    store(row, vector(kf.x, POSITION), 1)
    store(row, kf.attitude, 4)
    store(row, ZERO if state.phases.phase == REST else vector(kf.x, VELOCITY), 8)
    for axis in range(3):
        row[11 + axis] = kalman.std(kf, POSITION + axis) * settings.position_std_scale
        row[14 + axis] = _velocity_std(state, VELOCITY + axis)
    row[17] = (
        state.phases.phase
        | state.intake.faults
        | TRIMMED * state.trim.is_trimmed
        | AIDED * (state.aiding.since_fix_s < AIDED_S)
        | WRONG_GRAVITY * state.wrong_gravity
    )


def _compile_entry_points(digest: str) -> tuple[Any, ...]:
    @entry_point
    def advance(
        states: Any,
        samples: Array,
        rows: Array,
        is_new: bool,
        features: Any,
        past: Any,
        output: Any,
        present: Any,
        history: Any,
        lags: Any,
    ) -> int:
        """Turn samples into rows, and return how many. -1 means: run the network, then call again, not `is_new`."""
        _ = digest
        state = states[0]
        if is_new:  # the last call may have been interrupted, and its arrays are gone
            state.samples_read = state.rows_written = 0
            state.awaits_network = state.is_mid_sample = False
        elif state.awaits_network:
            roll_history(state.ticks, lags, present, history, past)
            fuse_tick(state, output[0])
            state.ticks += 1
        while state.is_mid_sample or state.samples_read < len(samples):
            if not state.is_mid_sample:
                state.samples_read += 1
                if not _accept(state, samples[state.samples_read - 1]):
                    continue
            state.is_mid_sample = state.awaits_network = _integrate(state)
            if state.awaits_network:
                fill_network_input(state, features[0])
                return -1
            _count(state, state.intake.faults & ~(INVALID | BAD_STAMP) | WRONG_GRAVITY * state.wrong_gravity)
            _write_row(state, rows[state.rows_written])
            state.rows_written += 1
        return state.rows_written

    @entry_point
    def aid(states: Any, fix: Array) -> bool:
        _ = digest
        state = states[0]
        age_s = state.intake.stamp - fix[0]
        is_timely = state.intake.accepted > 0 and abs(age_s) <= MAX_FIX_AGE_S
        if is_timely:
            apply_fix(state.aiding, state.kf, fix, age_s, state.phases.phase != REST and not state.is_lost)
        return is_timely

    @entry_point
    def resample(intakes: Any, samples: Array, ticks: Array) -> int:
        """Fill rows of IMU_COLUMNS with the ticks that `advance` would see, and return how many."""
        _ = digest
        intake, count = intakes[0], 0
        for sample in samples:
            if admit(intake, sample):
                continue
            while intake.left_s > 0 and count < len(ticks):
                take_slice(intake)
                if close_tick(intake):
                    ticks[count, 0] = intake.stamp - intake.left_s
                    store(ticks[count], intake.tick, 1)
                    count += 1
        return count

    @entry_point
    def roll(tick: int, lags: Any, present: Any, history: Any, past: Any) -> None:
        _ = digest
        roll_history(tick, lags, present, history, past)

    @entry_point
    def complete(observers: Any, law: Array, sequences: Any, dt_s: float) -> None:
        """Fill in the features that follow the readings in each row."""
        _ = digest
        for sequence in sequences:
            restart(observers[0])
            for features in sequence:
                guess(observers[0], law, features, dt_s)

    return advance, aid, resample, roll, complete


advance, aid, resample, roll, complete = _compile_entry_points(SOURCE_DIGEST)
