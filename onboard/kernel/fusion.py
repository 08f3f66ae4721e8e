"""What happens once per tick: grow the uncertainty, follow the phase, and apply the measurement that fits it."""

import math
from dataclasses import fields
from typing import Any

from ..settings import FilterSettings
from ..units import GRAVITY_MPS2
from . import kalman
from .aiding import AIDING, age_fixes, stay_in_room
from .algebra import UP, ZERO, compose, cross, levelling, norm, rotate, scaled, store, vector
from .ground import skid, stand
from .intake import INTAKE
from .jit import Record, compiled, record
from .kalman import ACCEL_BIAS, ATTITUDE, CLIMB_BIAS, FILTER, GYRO_BIAS, OFFSET, POSITION, SIZE, SLOW_ERROR, VELOCITY
from .network import doubt_steady_climb, fuse_network
from .noise import grow_uncertainty
from .observer import OBSERVER, restart
from .phases import FLIGHT, LANDING, PHASES, REST, TAKEOFF, next_phase
from .senses import SENSES, gravity_is_wrong, sense, sense_holding
from .trim import START, TRIM, close_window, open_window, watch_takeoff

UNKNOWN_TILT_RAD = 0.3
UNKNOWN_SPEED_MPS = 1.5
MAX_SPEED_MPS = 100.0
LIFT_OFF_SPEED_MPS = 0.05
HAND_MPS2 = 1.0
SETTLING_S = 1.0  # before the senses can be believed

STATE = record(
    settings=record(**{field.name: float for field in fields(FilterSettings)}),
    mounting=(3, 3),
    intake=INTAKE,
    senses=SENSES,
    phases=PHASES,
    kf=FILTER,
    trim=TRIM,
    aiding=AIDING,
    observer=OBSERVER,
    drag_law=(4,),
    rotor_readings=(6,),  # the newest tick's, with the offset still in
    rest_gyro_bias=(3,),  # for the network's input: the filter's own would feed its errors back
    removed_offset=(2,),  # from the network's input
    wrong_gravity=bool,
    is_lost=bool,
    ticks=int,
    awaits_network=bool,
    is_mid_sample=bool,
    samples_read=int,
    rows_written=int,
    fault_counts=(16,),  # by Status bit
)


@compiled
def begin(state: Record) -> None:
    kf = state.kf
    _start_filter(state)
    state.phases.phase = REST
    if state.trim.mode == START:
        store(kf.attitude, levelling(vector(state.mounting[2])))
        kalman.reset(kf, ATTITUDE, (0.0, 0.0), 0.05)
        _enter(state, TAKEOFF)
        state.trim.at_start = True


@compiled
def _start_filter(state: Record) -> None:
    """Level on the newest reading. It may be taken in flight, so it is trusted little."""
    kf, settings = state.kf, state.settings
    for index in range(SIZE):
        for other in range(SIZE):
            kf.covariance[index, other] = 0.0
    restart(state.observer)
    store(state.removed_offset, (0.0, 0.0))
    store(kf.attitude, levelling(vector(state.intake.newest)))
    kalman.reset(kf, VELOCITY, ZERO, 0.0)
    kalman.reset(kf, ATTITUDE, (0.0, 0.0), UNKNOWN_TILT_RAD)
    kalman.reset(kf, GYRO_BIAS, vector(state.rest_gyro_bias), settings.gyro_bias_std_radps)
    kalman.reset(kf, ACCEL_BIAS, ZERO, settings.accel_bias_std_mps2)
    kalman.reset(kf, OFFSET, (0.0, 0.0), settings.offset_std_mps)
    kalman.reset(kf, CLIMB_BIAS, (0.0,), settings.climb_bias_std_mps)
    kalman.reset(kf, SLOW_ERROR, ZERO, 1.0)


@compiled
def lose_track(state: Record, dt_s: float) -> None:
    """Nothing is known of the motion: hold the position and let its uncertainty grow."""
    kf = state.kf
    state.is_lost = True
    if state.trim.is_open:  # untrimmed, as if it had seen none of the climb
        close_window(state.trim, kf, state.settings, 0.0)
    if state.phases.phase != REST:
        kalman.reset(kf, VELOCITY, ZERO, UNKNOWN_SPEED_MPS)
        for axis in range(3):
            kf.covariance[axis, axis] = (kalman.std(kf, POSITION + axis) + UNKNOWN_SPEED_MPS * dt_s) ** 2


@compiled
def regain_track(state: Record) -> None:
    """Level afresh, keeping the heading."""
    kf = state.kf
    state.is_lost = False
    state.senses.ticks = 0
    restart(state.observer)
    tilt = levelling(rotate(kf.attitude, vector(state.intake.newest)))
    store(kf.attitude, compose(tilt, kf.attitude))
    kalman.reset(kf, ATTITUDE, (0.0, 0.0), UNKNOWN_TILT_RAD)
    if state.phases.phase == REST:  # it may have taken off meanwhile
        state.phases.has_rested = False


@compiled
def fuse_tick(state: Record, output: Any) -> None:
    """`output` is the network's velocity and the logarithm of its deviation."""
    kf, phases, senses, dt_s = state.kf, state.phases, state.senses, state.intake.tick_s
    # A hand shakes a vehicle too, but it also tilts gravity into the rotor plane, as a quiet flight never does.
    handling = (math.hypot(state.rotor_readings[0], state.rotor_readings[1]) / HAND_MPS2) ** 2
    sense(senses, state.intake.tick, dt_s, state.settings.rotor_vibration_mps2 * max(handling, 1.0))
    sense_holding(senses, vector(state.mounting[2]), dt_s, state.settings.rotor_vibration_mps2)
    has_looked = senses.ticks * dt_s > SETTLING_S
    state.wrong_gravity = has_looked and gravity_is_wrong(senses, vector(state.mounting[2]))
    grow_uncertainty(state, dt_s)
    age_fixes(state.aiding, kf, dt_s)

    phase = next_phase(phases, senses, vector(kf.x, VELOCITY), dt_s)
    is_carried = senses.shaking < 0.1 and senses.usual_vibration_mps2 < state.settings.rotor_vibration_mps2
    if state.wrong_gravity or (has_looked and is_carried):
        phase = REST
    if state.trim.is_open:
        if phase == TAKEOFF:
            watch_takeoff(state.trim, kf, state.rotor_readings, phases.elapsed_s, dt_s)
        else:
            close_window(state.trim, kf, state.settings, phases.elapsed_s)
    if phase != phases.phase:
        _enter(state, phase)

    if not norm(vector(kf.x, VELOCITY)) < MAX_SPEED_MPS:  # only garbage gets here; restart before it overflows
        _start_filter(state)
        state.trim.is_trimmed = False
        kalman.add_noise(kf, POSITION, 3, MAX_SPEED_MPS**2)
        lose_track(state, dt_s)
    elif phase == REST:
        stand(state, dt_s)
    elif phase == LANDING:
        skid(kf, dt_s)
    else:
        fuse_network(state, output)
        if phase == FLIGHT:
            doubt_steady_climb(kf, state.settings, dt_s)
        stay_in_room(state.aiding, kf, dt_s)


@compiled
def _enter(state: Record, phase: int) -> None:
    kf, trim = state.kf, state.trim
    if state.phases.phase == REST:
        # Each flight has its own offset.
        trim.is_trimmed = False
        kalman.reset(kf, OFFSET, (kf.x[OFFSET], kf.x[OFFSET + 1]), state.settings.offset_std_mps)
        kalman.reset(kf, CLIMB_BIAS, (0.0,), state.settings.climb_bias_std_mps)
        kalman.add_noise(kf, ACCEL_BIAS, 3, state.settings.accel_bias_std_mps2**2)
        for axis in range(2):
            direction = vector(state.mounting[axis])
            store(kf.jacobian, direction, ACCEL_BIAS)
            kalman.add_joint_noise(kf, state.settings.shaken_bias_std_mps2**2)
            store(kf.jacobian, direction, ACCEL_BIAS)
            store(kf.jacobian, scaled(cross(UP, rotate(kf.attitude, direction)), 1 / GRAVITY_MPS2), ATTITUDE)
            kalman.add_joint_noise(kf, state.settings.resting_bias_std_mps2**2)
        if phase == TAKEOFF:
            kalman.reset(kf, VELOCITY, vector(kf.x, VELOCITY), LIFT_OFF_SPEED_MPS)
            open_window(trim, kf)
        else:
            kalman.reset(kf, VELOCITY, ZERO, UNKNOWN_SPEED_MPS)
            kalman.reset(kf, ATTITUDE, (0.0, 0.0), UNKNOWN_TILT_RAD)
    elif state.phases.phase == LANDING and phase == FLIGHT:
        restart(state.observer)
        kalman.reset(kf, VELOCITY, ZERO, UNKNOWN_SPEED_MPS)
        kalman.reset(kf, ATTITUDE, (0.0, 0.0), UNKNOWN_TILT_RAD)
    state.phases.phase = phase
    state.phases.elapsed_s = 0.0
