"""Rest, take-off, flight and landing."""

import math

from ..estimate import Status
from .algebra import Vector
from .jit import Record, compiled, record
from .senses import rotors_turn

REST, TAKEOFF, FLIGHT, LANDING = int(Status.REST), int(Status.TAKEOFF), int(Status.FLIGHT), int(Status.LANDING)

STILL_S = 0.3
FIRST_LOOK_S = 0.4  # a log that has never been still, and shakes for this long, began in the air
CLIMB_MPS = 0.14
RESTLESS_S = 3.0  # moving for this long with rotors turning is flight, even if no climb was seen
TAKEOFF_S = 2.35
DESCENT_MPS = 0.15
DESCENT_MEMORY_S = 2.5
SOFT_LANDING_STILL_S = 1.5
BOUNCE_S = 1.5
LANDING_SPEED_MPS = 1.2  # at more than this, a jolt is a glitch or a crash, and stillness will tell which

PHASES = record(
    phase=int,
    elapsed_s=float,
    has_rested=bool,
    restless_s=float,
    since_descent_s=float,
    since_bump_s=float,
)


@compiled
def next_phase(phases: Record, senses: Record, velocity: Vector, dt_s: float) -> int:
    climb_mps = velocity[2]
    is_still = senses.still_s >= STILL_S
    phases.elapsed_s += dt_s
    phases.has_rested |= is_still
    phases.restless_s = phases.restless_s + dt_s if rotors_turn(senses) and not is_still else 0.0
    phases.since_descent_s = 0.0 if climb_mps < -DESCENT_MPS else phases.since_descent_s + dt_s
    phases.since_bump_s = 0.0 if senses.bump else phases.since_bump_s + dt_s

    if phases.phase == REST:
        if is_still or not rotors_turn(senses):
            return REST
        if not phases.has_rested:
            return FLIGHT if phases.restless_s > FIRST_LOOK_S else REST
        if climb_mps > CLIMB_MPS and not senses.is_held:
            return TAKEOFF
        return FLIGHT if phases.restless_s > RESTLESS_S else REST

    if phases.phase == LANDING:
        if is_still or not rotors_turn(senses):
            return REST
        return FLIGHT if phases.since_bump_s > BOUNCE_S else LANDING

    # A good hover can be as still as the ground, so stillness needs a second sign.
    has_descended = phases.since_descent_s < DESCENT_MEMORY_S
    has_quietened = senses.vibration_mps2 < 0.4 * senses.usual_vibration_mps2 or senses.shaking < 0.2
    has_settled = senses.still_s > SOFT_LANDING_STILL_S or phases.since_bump_s < BOUNCE_S
    if is_still and (has_quietened or (has_descended and has_settled)):
        return REST
    if senses.impact and has_descended and math.hypot(velocity[0], velocity[1]) < LANDING_SPEED_MPS:
        return LANDING
    return FLIGHT if phases.elapsed_s > TAKEOFF_S else phases.phase
