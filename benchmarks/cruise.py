"""The cruise check: does an estimator report a steady velocity, or explain it away as an offset?

Flights in a small room average to no motion, so a model that assumes as much scores well on them and is wrong.
A response is the estimated share of a steady velocity. Responses come as arrays of SPEEDS_MPS by HEADINGS_DEG.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.spatial.transform import Rotation

from ..firmware_bridge.health import spans
from ..firmware_bridge.simulator import Airframe, Plan, simulate
from ..onboard import DinsioError, Trajectory
from ..onboard.units import GRAVITY_MPS2, Array
from .pairing import clean, resample, usual_step

SPEEDS_MPS = (0.5, 1.0)
HEADINGS_DEG = (0, 90, 180, 270)
LOWEST, HIGHEST = 0.85, 1.15

WAIT_S, RAMP_S, SETTLE_S = 5.0, 2.0, 5.0
SIMULATED_S, SCORED_S = 60.0, 10.0
STILL_M, STILL_S = 0.01, 1.0
LIFTED_M, LANDED_M = 0.02, 0.1


class Estimator(Protocol):
    def step_many(self, imu: Array) -> Array: ...


def passes(responses: Array) -> bool:
    return bool(np.all((responses >= LOWEST) & (responses <= HIGHEST)))


def flight_responses(build: Callable[[], Estimator], imu: Array, reference: Trajectory, drag_per_s: float) -> Array:
    """Add each cruise to a real flight. All NaN if it is too short, so average flights with `np.nanmean`."""
    reference = clean(reference, "reference")
    liftoff_s, landing_s = airborne_s(reference)
    imu = imu[imu[:, 0] <= landing_s]
    t = imu[imu[:, 0] >= liftoff_s + WAIT_S + RAMP_S + SETTLE_S, 0]
    if not len(t):
        return _each_cruise(lambda speed_mps, heading_deg: np.nan)
    plain = _estimate(build, imu, t)
    into_estimate = _attitude(plain, t) * _attitude(reference, t).inv()

    def response(speed_mps: float, heading_deg: float) -> float:
        direction = _direction(heading_deg)
        cruising = with_cruise(imu, reference, liftoff_s + WAIT_S, speed_mps * direction, drag_per_s)
        change = _velocity(_estimate(build, cruising, t)) - _velocity(plain)
        return float(np.sum(change * into_estimate.apply(direction)) / len(t) / speed_mps)

    return _each_cruise(response)


def simulated_responses(build: Callable[[], Estimator], airframe: Airframe) -> Array:
    """Take off from rest in the simulator, fly straight for a minute, and score the last ten seconds."""

    def response(speed_mps: float, heading_deg: float) -> float:
        flight = simulate(Plan("cruise", SIMULATED_S, speed_mps, course_deg=heading_deg), airframe)
        end_s = flight.timelines[0].path_end_s
        imu = flight.imu[flight.imu[:, 0] <= end_s]
        t = imu[imu[:, 0] >= end_s - SCORED_S, 0]
        estimate = _estimate(build, imu, t)
        into_estimate = _attitude(estimate, t) * _attitude(flight.truth, t).inv()
        return float(np.sum(_velocity(estimate) * into_estimate.apply(_direction(heading_deg))) / len(t) / speed_mps)

    return _each_cruise(response)


def with_cruise(imu: Array, reference: Trajectory, start_s: float, velocity: Array, drag_per_s: float) -> Array:
    """What the IMU would have read with a horizontal `velocity` (world frame) ramped in from `start_s`."""
    imu = imu.copy()
    rows = imu[:, 0] >= start_s
    into_body = _attitude(reference, imu[rows, 0]).inv()
    thrust_axis = np.nanmean(imu[rows, 1:4], axis=0)
    thrust_axis /= np.linalg.norm(thrust_axis)

    ramp = np.minimum((imu[rows, :1] - start_s) / RAMP_S, 1)
    share = ramp**3 * (10 - 15 * ramp + 6 * ramp**2)  # minimum jerk, so that the gyro has no step
    share_per_s = 30 * ramp**2 * (1 - ramp) ** 2 / RAMP_S
    share_per_s2 = 60 * ramp * (1 - ramp) * (1 - 2 * ramp) / RAMP_S**2

    drag = drag_per_s * into_body.apply(share * velocity)
    imu[rows, 1:4] -= drag - np.outer(drag @ thrust_axis, thrust_axis)
    leaning = (share_per_s2 + drag_per_s * share_per_s) * velocity / GRAVITY_MPS2
    imu[rows, 4:7] += into_body.apply(np.cross([0, 0, 1], leaning))
    return imu


def airborne_s(reference: Trajectory) -> tuple[float, float]:
    """Lift-off and landing of the longest flight. EuRoC's drone is waved by hand and put down before it flies."""
    t, height = reference.t, reference.position[:, 2]
    window = max(2, round(STILL_S / usual_step(t)))
    highest, lowest = (extreme(reference.position, window, axis=0) for extreme in (maximum_filter1d, minimum_filter1d))
    is_still = np.max(highest - lowest, axis=1) < STILL_M
    ground = max(height[0], height[-1]) if is_still[-1] else height[0]
    moving = spans(~is_still | (height > ground + LANDED_M))  # a good hover is still too
    if not len(moving):
        return float(t[-1]), float(t[-1])
    flight = slice(*moving[np.diff(moving).argmax()])
    t, height = t[flight], height[flight]
    lifted, landed = np.argmax(height > height[0] + LIFTED_M), np.argmax(height[::-1] > height[-1] + LANDED_M)
    ends_in_the_air = t[-1] == reference.t[-1] and height[-1] > height[0] + LANDED_M
    return float(t[lifted]), float(t[-1] if ends_in_the_air else t[-1 - landed])


def _each_cruise(response: Callable[[float, float], float]) -> Array:
    return np.array([[response(speed_mps, heading_deg) for heading_deg in HEADINGS_DEG] for speed_mps in SPEEDS_MPS])


def _estimate(build: Callable[[], Estimator], imu: Array, t: Array) -> Trajectory:
    return resample(Trajectory.from_rows(build().step_many(imu)), t)


def _attitude(trajectory: Trajectory, t: Array) -> Rotation:
    if (quaternion := resample(trajectory, t).quaternion) is None:
        raise DinsioError("the cruise check needs a reference with attitude")
    return Rotation.from_quat(quaternion)


def _velocity(estimate: Trajectory) -> Array:
    assert estimate.velocity is not None
    return estimate.velocity


def _direction(heading_deg: float) -> Array:
    return np.array([np.cos(np.radians(heading_deg)), np.sin(np.radians(heading_deg)), 0.0])
