"""What the ticks say about the vehicle before any filtering: stillness, turning rotors, impacts, gravity."""

from ..units import GRAVITY_MPS2, Array
from .algebra import Vector, add, cross, distance, dot, follow, norm, store, vector
from .jit import Record, compiled, record

SMOOTHING_S = 0.1
STILL_ACCEL_MPS2 = 0.15
STILL_GYRO_RADPS = 0.015
MAX_GYRO_BIAS_RADPS = 0.15
STILL_MEMORY_S = 10.0
VIBRATION_S = 0.25
USUAL_VIBRATION_S = 3.0
IMPACT_MPS2, IMPACT_VIBRATIONS = 2.0, 12.0  # an impact stands out by this much, and this many times the vibration
SWAY_S, SWAY_MEMORY_S = 0.3, 1.0
MAX_SWAY_MPS2 = 0.2
GRAVITY_S = 1.5

SENSES = record(
    ticks=int,
    last_accel=(3,),
    last_change=(3,),
    smooth=(6,),
    still_mean=(6,),  # since the smoothed readings last moved
    still_s=float,
    jolt_mps2=float,  # second difference of the accelerometer: smooth motion leaves none
    vibration_mps2=float,
    usual_vibration_mps2=float,
    shaking=float,  # the recent share of ticks that vibrate as rotors do
    bump=bool,  # stands out from the vibration, but may be too soft for an impact
    impact=bool,
    gravity=(3,),
    slow_accel=(3,),
    sway_mps2=float,  # the recent peak of growth in lateral force
    is_held=bool,
)


@compiled
def sense(senses: Record, tick: Array, dt_s: float, rotor_vibration_mps2: float) -> None:
    accel = vector(tick)
    senses.ticks += 1
    newcomer = 1 / senses.ticks  # until a mean has filled, it weighs what it has seen evenly
    follow(senses.gravity, accel, max(dt_s / GRAVITY_S, newcomer))
    follow(senses.smooth, tick, max(dt_s / SMOOTHING_S, newcomer))

    has_moved = (
        distance(vector(senses.smooth), vector(senses.still_mean)) > STILL_ACCEL_MPS2
        or distance(vector(senses.smooth, 3), vector(senses.still_mean, 3)) > STILL_GYRO_RADPS
        or norm(vector(senses.smooth, 3)) > MAX_GYRO_BIAS_RADPS
    )
    senses.still_s = dt_s if has_moved else senses.still_s + dt_s
    follow(senses.still_mean, senses.smooth, dt_s / min(senses.still_s, STILL_MEMORY_S))

    change = add(accel, vector(senses.last_accel), -1.0)
    jolt = distance(change, vector(senses.last_change)) if senses.ticks > 2 else 0.0
    store(senses.last_accel, accel)
    store(senses.last_change, change)
    senses.jolt_mps2 = jolt
    senses.bump = jolt > IMPACT_VIBRATIONS * senses.usual_vibration_mps2
    senses.impact = jolt > IMPACT_MPS2 + IMPACT_VIBRATIONS * senses.usual_vibration_mps2
    senses.shaking += ((jolt > rotor_vibration_mps2) - senses.shaking) * dt_s / VIBRATION_S
    # Clipped, so that one bump does not pass for vibration long after it.
    jolt = min(jolt, 3 * senses.usual_vibration_mps2 + rotor_vibration_mps2)
    senses.vibration_mps2 += (jolt - senses.vibration_mps2) * max(dt_s / VIBRATION_S, newcomer)
    senses.usual_vibration_mps2 += (jolt - senses.usual_vibration_mps2) * max(dt_s / USUAL_VIBRATION_S, newcomer)


@compiled
def sense_holding(senses: Record, thrust_axis: Vector, dt_s: float, rotor_vibration_mps2: float) -> None:
    """A hand lifts and shakes a vehicle too, but sways it. In a free climb, lateral force does not grow."""
    follow(senses.slow_accel, senses.smooth, max(dt_s / SWAY_S, 1 / senses.ticks))
    sway_mps2 = norm(cross(vector(senses.smooth), thrust_axis)) - norm(cross(vector(senses.slow_accel), thrust_axis))
    senses.sway_mps2 = max(sway_mps2, senses.sway_mps2 * (1 - dt_s / SWAY_MEMORY_S))
    senses.is_held = senses.sway_mps2 > max(MAX_SWAY_MPS2, rotor_vibration_mps2)


@compiled
def rotors_turn(senses: Record) -> bool:
    return senses.shaking > 0.5


@compiled
def gravity_is_wrong(senses: Record, thrust_axis: Vector) -> bool:
    """A multirotor feels about 1 g along its thrust axis on average. Anything else is a wrong unit or mounting."""
    gravity = vector(senses.gravity)
    size = norm(gravity)
    return not 0.3 < size / GRAVITY_MPS2 < 4 or dot(gravity, thrust_axis) < 0.8 * size
