"""What happens once per tick: grow the uncertainty, follow the phase, and apply the measurement that fits it."""

import math
from dataclasses import fields
from typing import Any

from ..settings import FilterSettings
from ..units import GRAVITY_MPS2
from . import kalman
from .aiding import AIDING, age_fixes, stay_in_room
from .algebra import UP, ZERO, add, compose, cross, dot, levelling, norm, rotate, scaled, store, unrotate, vector
from .intake import INTAKE
from .jit import Record, compiled, record
from .kalman import ACCEL_BIAS, ATTITUDE, FILTER, GYRO_BIAS, OFFSET, POSITION, SIZE, SLOW_ERROR, VELOCITY
from .phases import FLIGHT, LANDING, PHASES, REST, STILL_S, TAKEOFF, next_phase
from .senses import SENSES, gravity_is_wrong, sense
from .trim import START, TRIM, close_window, open_window, watch_takeoff

UNKNOWN_TILT_RAD = 0.3
UNKNOWN_SPEED_MPS = 1.5
MAX_SPEED_MPS = 100.0
GROUND_SPEED_MPS = 0.01
SHAKEN_SPEED_MPS = 0.3  # on the ground but not still: spinning up, bouncing or being carried
RATTLE_SPEED_MPS = 0.03
SLIP_PER_CLIMB = 1.5
LIFT_OFF_SPEED_MPS = 0.05
CLIMB_MEMORY_S = 2.0
SKID_S = 0.05
HAND_MPS2 = 1.0
BIAS_STILL_S = 0.8
SETTLING_S = 1.0  # before the senses can be believed
MAX_INPUT = (40.0, 15.0)  # m/s² and rad/s: beyond this is an impact, not flight

STATE = record(
    settings=record(**{field.name: float for field in fields(FilterSettings)}),
    mounting=(3, 3),
    intake=INTAKE,
    senses=SENSES,
    phases=PHASES,
    kf=FILTER,
    trim=TRIM,
    aiding=AIDING,
    rest_gyro_bias=(3,),  # the network's input must not depend on the filter, or errors would feed back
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
    store(kf.attitude, levelling(vector(state.intake.newest)))
    kalman.reset(kf, VELOCITY, ZERO, 0.0)
    kalman.reset(kf, ATTITUDE, (0.0, 0.0), UNKNOWN_TILT_RAD)
    kalman.reset(kf, GYRO_BIAS, vector(state.rest_gyro_bias), settings.gyro_bias_std_radps)
    kalman.reset(kf, ACCEL_BIAS, ZERO, settings.accel_bias_std_mps2)
    kalman.reset(kf, OFFSET, (0.0, 0.0), settings.offset_std_mps)
    kalman.reset(kf, SLOW_ERROR, ZERO, 1.0)


@compiled
def lose_track(state: Record, dt_s: float) -> None:
    """Nothing is known of the motion: hold the position and let its uncertainty grow."""
    kf = state.kf
    state.is_lost = True
    state.trim.is_open = False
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
    tilt = levelling(rotate(kf.attitude, vector(state.intake.newest)))
    store(kf.attitude, compose(tilt, kf.attitude))
    kalman.reset(kf, ATTITUDE, (0.0, 0.0), UNKNOWN_TILT_RAD)
    if state.phases.phase == REST:  # it may have taken off meanwhile
        state.phases.has_rested = False


@compiled
def fill_network_input(state: Record, imu: Any) -> None:
    accel, gyro = vector(state.intake.tick), add(vector(state.intake.tick, 3), vector(state.rest_gyro_bias), -1.0)
    for axis in range(3):
        direction = vector(state.mounting[axis])
        imu[0, axis] = min(max(dot(direction, accel), -MAX_INPUT[0]), MAX_INPUT[0])
        imu[0, 3 + axis] = min(max(dot(direction, gyro), -MAX_INPUT[1]), MAX_INPUT[1])


@compiled
def fuse_tick(state: Record, imu: Any, output: Any) -> None:
    """`imu` is the network's input, and `output` its velocity and the logarithm of its deviation."""
    kf, phases, senses, dt_s = state.kf, state.phases, state.senses, state.intake.tick_s
    # A hand shakes a vehicle too, but it also tilts gravity into the rotor plane, as a quiet flight never does.
    handling = (math.hypot(imu[0], imu[1]) / HAND_MPS2) ** 2
    sense(senses, state.intake.tick, dt_s, state.settings.rotor_vibration_mps2 * max(handling, 1.0))
    has_looked = senses.ticks * dt_s > SETTLING_S
    state.wrong_gravity = has_looked and gravity_is_wrong(senses, vector(state.mounting[2]))
    _grow_uncertainty(state, dt_s)
    age_fixes(state.aiding, kf, dt_s)

    phase = next_phase(phases, senses, vector(kf.x, VELOCITY), dt_s)
    is_carried = senses.shaking < 0.1 and senses.usual_vibration_mps2 < state.settings.rotor_vibration_mps2
    if state.wrong_gravity or (has_looked and is_carried):
        phase = REST
    if state.trim.is_open:
        watch_takeoff(state.trim, kf, vector(imu), phases.elapsed_s, dt_s)
        if phase == FLIGHT:
            close_window(state.trim, kf, state.settings)
    if phase != phases.phase:
        _enter(state, phase)

    if not norm(vector(kf.x, VELOCITY)) < MAX_SPEED_MPS:  # only garbage gets here; restart before it overflows
        _start_filter(state)
        state.trim.is_trimmed = False
        kalman.add_noise(kf, POSITION, 3, MAX_SPEED_MPS**2)
        lose_track(state, dt_s)
    elif phase == REST:
        _stand(state, dt_s)
    elif phase == LANDING:
        for axis in range(3):
            kalman.fade(kf, VELOCITY + axis, math.exp(-dt_s / SKID_S), SHAKEN_SPEED_MPS**2)
    else:
        _fuse_network(state, output)
        stay_in_room(state.aiding, kf, dt_s)


@compiled
def _enter(state: Record, phase: int) -> None:
    kf, trim = state.kf, state.trim
    trim.is_open = False
    if state.phases.phase == REST:
        # Each flight has its own offset.
        trim.is_trimmed = False
        kalman.reset(kf, OFFSET, (kf.x[OFFSET], kf.x[OFFSET + 1]), state.settings.offset_std_mps)
        kalman.add_noise(kf, ACCEL_BIAS, 3, state.settings.accel_bias_std_mps2**2)
        for axis in range(2):
            direction = vector(state.mounting[axis])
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
        kalman.reset(kf, VELOCITY, ZERO, UNKNOWN_SPEED_MPS)
        kalman.reset(kf, ATTITUDE, (0.0, 0.0), UNKNOWN_TILT_RAD)
    state.phases.phase = phase
    state.phases.elapsed_s = 0.0


@compiled
def _grow_uncertainty(state: Record, dt_s: float) -> None:
    kf, settings, blind_s = state.kf, state.settings, state.intake.blind_peak_s
    state.intake.blind_peak_s = state.intake.blind_s
    kalman.propagate_covariance(kf, dt_s)
    velocity_walk = settings.velocity_walk_mps**2 + (settings.velocity_walk_per_jolt * state.senses.jolt_mps2) ** 2
    kalman.add_noise(kf, VELOCITY, 3, (velocity_walk + (settings.blind_accel_walk * blind_s) ** 2) * dt_s)
    rate = norm(add(vector(state.intake.tick, 3), vector(kf.x, GYRO_BIAS), -1.0))
    attitude_walk = settings.attitude_walk_rad**2 + (settings.attitude_walk_per_rate * rate) ** 2
    tilt_variance = (attitude_walk + (settings.blind_gyro_walk * blind_s) ** 2) * dt_s
    kalman.add_turn_noise(kf, (1.0, 0.0, 0.0), tilt_variance)
    kalman.add_turn_noise(kf, (0.0, 1.0, 0.0), tilt_variance)
    kalman.add_turn_noise(kf, UP, settings.attitude_walk_rad**2 * dt_s)
    kalman.add_noise(kf, GYRO_BIAS, 3, settings.gyro_bias_walk_radps**2 * dt_s)
    kalman.add_noise(kf, ACCEL_BIAS, 3, settings.accel_bias_walk_mps2**2 * dt_s)
    kalman.add_noise(kf, OFFSET, 2, settings.offset_walk_mps**2 * dt_s)
    for axis in range(3):
        time_s = settings.lateral_error_time_s if axis < 2 else settings.vertical_error_time_s
        kalman.fade(kf, SLOW_ERROR + axis, math.exp(-dt_s / time_s), 1.0)


@compiled
def _stand(state: Record, dt_s: float) -> None:
    """On the ground the position is fixed. The velocity state lives on, to find tilt and to notice a climb."""
    kf, senses, settings = state.kf, state.senses, state.settings
    for axis in range(3):
        kalman.detach(kf, POSITION + axis)
    if senses.still_s < STILL_S or norm(vector(senses.still_mean)) < GRAVITY_MPS2 / 2:
        kalman.fade(kf, VELOCITY + 2, math.exp(-dt_s / CLIMB_MEMORY_S), SHAKEN_SPEED_MPS**2)
        slip_mps = RATTLE_SPEED_MPS + SLIP_PER_CLIMB * max(kf.x[VELOCITY + 2], 0.0)  # it may have just lifted off
        for axis in range(2):
            kalman.observe(kf, VELOCITY + axis, 0.0, slip_mps)
        return
    gravity = vector(senses.still_mean)
    store(kf.attitude, compose(levelling(rotate(kf.attitude, gravity)), kf.attitude))
    kalman.reset(kf, ATTITUDE, (0.0, 0.0), settings.attitude_walk_rad)
    kalman.reset(kf, VELOCITY, ZERO, GROUND_SPEED_MPS)
    kalman.reset(kf, ACCEL_BIAS, scaled(gravity, 1 - GRAVITY_MPS2 / norm(gravity)), 0.0)
    if senses.still_s > BIAS_STILL_S:
        store(state.rest_gyro_bias, vector(senses.still_mean, 3))
        kalman.reset(kf, GYRO_BIAS, vector(state.rest_gyro_bias), settings.gyro_bias_std_radps)


@compiled
def _fuse_network(state: Record, output: Any) -> None:
    kf, settings = state.kf, state.settings
    # The offset grows with thrust and drag with its root, so the false velocity grows with the root too.
    thrust = math.sqrt(max(dot(vector(state.senses.smooth), vector(state.mounting[2])) / GRAVITY_MPS2, 0.0))
    up = unrotate(kf.attitude, UP)
    for axis in range(3):
        if not math.isfinite(output[axis] + output[3 + axis]):
            continue
        std_mps = math.exp(min(max(output[3 + axis], -5.0), 3.0))
        slow_mps = std_mps * (settings.lateral_slow_error if axis < 2 else settings.vertical_slow_error)
        white_mps = std_mps * (settings.lateral_white_error if axis < 2 else settings.vertical_white_error)
        direction = rotate(kf.attitude, vector(state.mounting[axis]))
        store(kf.jacobian, direction, VELOCITY)
        kf.jacobian[SLOW_ERROR + axis] = slow_mps
        expected = dot(direction, vector(kf.x, VELOCITY)) + slow_mps * kf.x[SLOW_ERROR + axis]
        for lateral in range(2):
            # To the network an offset is a level cruise, so under tilt some of it shows along the thrust axis.
            share = 1.0 * (lateral == axis) if axis < 2 else -dot(up, vector(state.mounting[lateral]))
            kf.jacobian[OFFSET + lateral] = share  # without `thrust`, or a flaw in the drag law would move the offset
            expected += share * thrust * kf.x[OFFSET + lateral]
        kalman.update(kf, output[axis] - expected, white_mps**2)
