"""External fixes, and the prior that the vehicle stays in a room."""

import math

from ..units import Array
from .algebra import UP, Vector, add, cross, dot, exp, norm, rotate, scaled, store, vector
from .jit import Record, compiled, record
from .kalman import ATTITUDE, HEADING, POSITION, VELOCITY, observe, reset, std, transpose, turn_world, update

AIDED_S = 1.0
BASELINE_S = 0.3  # positions this far apart give a velocity
BASELINE_NOISE_MPS = 0.2  # noisy ones must be further apart
HOVER_MPS = 0.15
STANDING_STD_MPS = 0.05
ALIGNING_M = 0.4  # of horizontal travel, before the two headings are compared
MIN_AGREEMENT_M2PS = 0.05  # five seconds at 0.1 m/s, and more than a hover's jitter adds up to
AGREEMENT_SIGMAS = 4.0
ALIGNED_STD_RAD = 0.3
RELOCATION_SIGMAS = 10.0
MISSES_TO_RELOCATE = 5
ROOM_CROSSING_S = 10.0
USUAL_HEIGHT_M = 1.0

AIDING = record(
    since_fix_s=float,
    has_position=bool,
    misses=int,
    is_aligned=bool,  # the world frame has been turned to the external one
    anchor=(3,),  # the last position used as a baseline
    anchor_age_s=float,
    own_travel=(3,),  # our own displacement since then
    travelled_m=float,
    agreement=(2,),  # sums of the dot and cross products of our horizontal velocity with the external one
    agreement_variance=float,  # that the fixes' noise alone would give them
    room_m=float,
    room_centre=(3,),
)


@compiled
def age_fixes(aiding: Record, kf: Record, dt_s: float) -> None:
    aiding.since_fix_s += dt_s
    aiding.anchor_age_s += dt_s
    store(aiding.own_travel, add(vector(aiding.own_travel), vector(kf.x, VELOCITY), dt_s))
    kf.heading_is_observed = aiding.is_aligned and aiding.since_fix_s < AIDED_S


@compiled
def apply_fix(aiding: Record, kf: Record, fix: Array, age_s: float, is_flying: bool) -> None:
    """`fix` is a row of FIX_COLUMNS, taken `age_s` ago."""
    position, velocity, position_std, velocity_std = vector(fix, 1), vector(fix, 4), fix[7], fix[8]
    interval_s = min(aiding.since_fix_s, AIDED_S)
    aiding.since_fix_s = 0.0
    if math.isfinite(velocity[0]) and is_flying:
        _fuse_velocity(aiding, kf, velocity, velocity_std, interval_s)
    if not math.isfinite(position[0]):
        return

    if aiding.is_aligned:
        position = add(position, vector(kf.x, VELOCITY), age_s)
    surprise = 0.0
    for axis in range(3):
        miss_m = abs(position[axis] - kf.x[POSITION + axis])
        surprise = max(surprise, miss_m / math.hypot(std(kf, POSITION + axis), max(position_std, 0.05)))
    aiding.misses = aiding.misses + 1 if surprise > RELOCATION_SIGMAS else 0
    if not aiding.has_position or aiding.misses >= MISSES_TO_RELOCATE or not is_flying:
        if not aiding.has_position:
            store(aiding.room_centre, add(position, vector(kf.x, POSITION), -1.0))
        reset(kf, POSITION, position, position_std)
        aiding.has_position = True
        aiding.misses = 0
        _drop_anchor(aiding, position)
    elif aiding.misses:
        return  # one wild fix is a glitch; several mean that we are the ones who are wrong
    elif aiding.is_aligned:
        for axis in range(3):
            observe(kf, POSITION + axis, position[axis], position_std)
    else:
        observe(kf, POSITION + 2, position[2], position_std)
        reset(kf, POSITION, (position[0], position[1]), position_std)
        if aiding.anchor_age_s >= max(BASELINE_S, position_std / BASELINE_NOISE_MPS):
            per_s = 1 / aiding.anchor_age_s
            external = scaled(add(position, vector(aiding.anchor), -1.0), per_s)
            own = scaled(vector(aiding.own_travel), per_s)
            _align(aiding, kf, own, external, math.sqrt(2) * position_std * per_s, aiding.anchor_age_s)
            _drop_anchor(aiding, position)


@compiled
def _drop_anchor(aiding: Record, position: Vector) -> None:
    store(aiding.anchor, position)
    store(aiding.own_travel, (0.0, 0.0, 0.0))
    aiding.anchor_age_s = 0.0


@compiled
def _fuse_velocity(aiding: Record, kf: Record, velocity: Vector, std_mps: float, interval_s: float) -> None:
    if not aiding.is_aligned:
        _align(aiding, kf, vector(kf.x, VELOCITY), velocity, std_mps, interval_s)
    for axis in range(0 if aiding.is_aligned else 2, 3):
        direction = (1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2))
        store(kf.jacobian, direction, VELOCITY)
        store(kf.jacobian, cross(vector(kf.x, VELOCITY), direction), ATTITUDE)
        update(kf, velocity[axis] - kf.x[VELOCITY + axis], std_mps**2)


@compiled
def _align(aiding: Record, kf: Record, own: Vector, external: Vector, std_mps: float, interval_s: float) -> None:
    """Find the external heading. It can be anywhere, which is too far for the filter's linearisation."""
    own, external = (own[0], own[1], 0.0), (external[0], external[1], 0.0)
    speed_mps = math.hypot(external[0], external[1])
    if speed_mps < HOVER_MPS:  # standing still looks the same from every heading
        for axis in range(2):
            observe(kf, VELOCITY + axis, 0.0, max(STANDING_STD_MPS + 2 * speed_mps, std_mps))
    if speed_mps > 3 * norm(own) + 2:  # motion that the IMU does not feel at all is a glitch
        return
    aiding.travelled_m += speed_mps * interval_s
    aiding.agreement[0] += dot(own, external) * interval_s
    aiding.agreement[1] += cross(own, external)[2] * interval_s
    aiding.agreement_variance += (norm(own) * std_mps * interval_s) ** 2
    needed_m2ps = max(MIN_AGREEMENT_M2PS, AGREEMENT_SIGMAS * math.sqrt(aiding.agreement_variance))
    if aiding.travelled_m < ALIGNING_M or math.hypot(aiding.agreement[0], aiding.agreement[1]) < needed_m2ps:
        return
    turn = scaled(UP, math.atan2(aiding.agreement[1], aiding.agreement[0]))
    turn_world(kf, turn)
    for _ in range(2):
        for row in kf.covariance:
            for block in (POSITION, VELOCITY, ATTITUDE):
                store(row, rotate(exp(turn), vector(row, block)), block)
        transpose(kf.covariance)
    reset(kf, HEADING, (0.0,), ALIGNED_STD_RAD)
    aiding.is_aligned = kf.heading_is_observed = True


@compiled
def stay_in_room(aiding: Record, kf: Record, dt_s: float) -> None:
    """Being near the centre is one measurement per crossing of the room, spread over the ticks."""
    if aiding.room_m > 0 and aiding.since_fix_s >= AIDED_S:
        for axis in range(3):
            std_m = aiding.room_m / 2 * math.sqrt(ROOM_CROSSING_S / dt_s)
            above_m = min(aiding.room_m / 2, USUAL_HEIGHT_M) * (axis == 2)  # it flies over its take-off, not around it
            observe(kf, POSITION + axis, aiding.room_centre[axis] + above_m, std_m)
