"""Rest and flight, from the IMU alone and for any mounting."""

import numpy as np

from ...onboard.units import GRAVITY_MPS2, Array
from .samples import ACCEL, GYRO, rows_of, usable
from .series import Mask, Spans, durations_s, mask_of, period_s, smoothed, spans

STILL_WINDOW_S = 0.3
STILL_GYRO_RADPS = 0.02  # a Crazyflie's gyro varies by 0.004 on the floor and by 0.03 or more in a hover
STILL_ACCEL_MPS2 = 0.25
MIN_REST_S = 0.5
MIN_FLIGHT_S = 2.0  # anything shorter is a knock, or a hand
LIFT_OFF_MPS = 0.1  # of climb gained within a second
TOUCHDOWN_WINDOW_S = 2.5  # a drone comes to rest within this long of first touching the ground


def at_rest(imu: Array) -> Mask:
    """Which usable samples were taken standing still."""
    keep = usable(imu)
    keep[keep.copy()] = stillness(rows_of(imu, keep))
    return keep


def airborne(imu: Array) -> Mask:
    """Which usable samples lie between a lift-off and its touchdown. Being carried for long looks like flight."""
    keep = usable(imu)
    rows = rows_of(imu, keep)
    keep[keep.copy()] = mask_of(find_flights(rows, stillness(rows)), len(rows))
    return keep


def find_flights(rows: Array, still: Mask) -> Spans:
    """From lift-off to touchdown, in rows that are all usable."""
    t, accel, step_s = rows[:, 0], rows[:, ACCEL], period_s(rows[:, 0])
    # Thrust never reverses, so a drone that lies on its back after a crash is not flying, however it shakes.
    thrust = np.median(accel[np.flatnonzero(~still)[::10]], axis=0) if not still.all() else np.zeros(3)
    flights = spans(~still & (smoothed(accel @ thrust, 1.0, step_s) > 0))
    resting = round(STILL_WINDOW_S / step_s) + 1
    for flight in flights:
        start, stop = flight
        if start > 0:
            flight[0] += _lift_off(accel[start:stop], accel[max(0, start - resting) : start], step_s)
        if stop < len(rows):  # a soft landing is a lift-off backward
            soft = stop - _lift_off(accel[start:stop][::-1], accel[stop : stop + resting], step_s)
            last = max(start, stop - round(TOUCHDOWN_WINDOW_S / step_s))
            flight[1] = min(soft, last + _before_jolt(accel[last:stop], step_s))
    flights = flights[flights[:, 0] < flights[:, 1]]
    return flights[durations_s(t, flights) >= MIN_FLIGHT_S]


def stillness(rows: Array) -> Mask:
    """Where rows that are all usable hardly vary."""
    t, step_s = rows[:, 0], period_s(rows[:, 0])
    still = np.ones(len(rows), dtype=bool)
    for sensor, limit in (ACCEL, STILL_ACCEL_MPS2), (GYRO, STILL_GYRO_RADPS):
        variance = np.zeros(len(rows))
        for axis in rows[:, sensor].T:
            axis = smoothed(axis, 0.01, step_s)  # a faster sensor is noisier per sample
            variance += smoothed(axis**2, STILL_WINDOW_S, step_s) - smoothed(axis, STILL_WINDOW_S, step_s) ** 2
        still &= variance < limit**2
    rests = spans(still)
    at_an_end = (rests[:, 0] == 0) | (rests[:, 1] == len(rows))
    return mask_of(rests[durations_s(t, rests) >= np.where(at_an_end, STILL_WINDOW_S, MIN_REST_S)], len(rows))


def _lift_off(accel: Array, resting: Array, step_s: float) -> int:
    """The rotors shake the frame before they lift it, so wait for it to gain speed along the vertical."""
    up = resting.mean(axis=0)
    speed = np.cumsum((accel - up) @ up) * step_s / max(np.linalg.norm(up), 1e-9)
    second = max(1, round(1 / step_s))
    speed[second:] -= speed[:-second].copy()
    climbing = np.abs(speed) > LIFT_OFF_MPS
    return int(climbing.argmax()) if climbing.any() else len(accel)


def _before_jolt(accel: Array, step_s: float) -> int:
    jolts = np.linalg.norm(accel - smoothed(accel, 0.1, step_s), axis=1) > GRAVITY_MPS2 / 2
    return max(0, int(jolts.argmax() if jolts.any() else len(accel)) - round(0.1 / step_s))
