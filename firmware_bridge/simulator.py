"""A seeded quadrotor flight simulator. Its levels and timing follow real Crazyflie 2.1 flights.

The path is a smooth spline. With linear rotor drag the attitude follows from it (differential flatness), and the IMU
readings from both, so they integrate back to the truth.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ..onboard import Trajectory
from ..onboard.units import GRAVITY_MPS2, Array

Vector = tuple[float, float, float]

KNOT_S = 0.01
SPIN_UP_S, CLIMB_S, HOVER_S, DESCENT_S = 0.6, 2.4, 0.7, 2.4
DROP_S, DROP_MPS2 = 0.1, 7.0  # the motors are cut just above the ground, which gives the touchdown its jolt
WOBBLE_M, WOBBLE_S = 0.0006, 0.1  # what the position controller leaves: about 0.08 rad/s on the gyro
VIBRATION = np.array([0.05, 0.05, 0.07, 0.02, 0.02, 0.008])  # in flight, m/s² and rad/s
RATTLE = np.array([0.15, 0.15, 0.4, 0.15, 0.15, 0.04])  # legs on the ground with the rotors turning
NOISE = np.array([0.01, 0.01, 0.01, 0.002, 0.002, 0.002])  # the sensor's own


@dataclass(frozen=True)
class Plan:
    """One flight: rest, spin-up, climb, hover, the path, descent, touchdown, rest."""

    path: Literal["figure", "wander", "cruise", "hover"] = "figure"
    duration_s: float = 20.0  # on the path at full speed; the rest of the flight adds about 13 s
    speed_mps: float = 0.7  # exact for a cruise, typical otherwise
    course_deg: float = 0.0  # of a cruise and of a sideways take-off, from x towards y
    radius_m: float = 1.0  # how far a figure or a wander reaches along x and y
    height_m: float = 1.05
    turn_deg: float = 0.0  # how far the heading wanders
    sideways_takeoff_mps: float = 0.0
    rest_s: float = 2.0  # before and after


@dataclass(frozen=True)
class Airframe:
    drag_per_s: float = 0.39  # lateral specific force over body velocity
    offset_mps2: Vector = (0.08, -0.05, 0.0)  # on the accelerometer, only while the rotors turn
    offset_spread_mps2: float = 0.0  # how its x and y change from flight to flight, one standard deviation
    gyro_bias_rps: Vector = (0.0006, -0.0004, 0.0005)
    mounting_deg: Vector = (0.0, 0.0, 0.0)  # roll, pitch and yaw of the IMU on the airframe
    noise: float = 1.0  # scales sensor noise and vibration


@dataclass(frozen=True)
class Timeline:
    """When each part of one flight happens, in seconds of the log."""

    spin_up_s: float
    liftoff_s: float
    path_start_s: float  # at full speed from here...
    path_end_s: float  # ...to here
    touchdown_s: float


@dataclass(frozen=True)
class Flight:
    imu: Array  # (n, 7) IMU_COLUMNS
    truth: Trajectory  # of the IMU's frame, at the same stamps
    timelines: tuple[Timeline, ...]  # one for each plan


def simulate(
    plan: Plan | Sequence[Plan] = Plan(),
    airframe: Airframe = Airframe(),
    *,
    rate_hz: float = 200.0,
    jitter: float = 0.0,
    seed: int = 0,
) -> Flight:
    """Fly one plan, or several in one log. `jitter` moves each sample by up to that share of a period (under 0.5).

    A seed gives the same flight at every rate.
    """
    random = np.random.default_rng(seed)
    poses, disturbances, timelines = [np.zeros((1, 4))], [np.zeros((1, 6))], []
    for each in [plan] if isinstance(plan, Plan) else plan:
        t, timeline = _schedule(each, sum(map(len, poses)) * KNOT_S)
        poses.append(poses[-1][-1] + _poses(t, each, timeline, random))
        disturbances.append(_disturbances(t, airframe, timeline, random))
        timelines.append(timeline)
    pose, disturbance = _spline(np.concatenate(poses), 5), _spline(np.concatenate(disturbances), 3)

    count = round(sum(map(len, poses[1:])) * KNOT_S * rate_hz)
    t = np.abs(np.arange(count) + random.uniform(-jitter, jitter, count)) / rate_hz
    imu, truth = np.empty((count, 7)), np.empty((count, 11))
    for start in range(0, count, 1 << 15):  # in pieces, so that hours of flight need little more than their result
        piece = slice(start, start + (1 << 15))
        readings, truth[piece] = _sense(t[piece], pose, disturbance, airframe)
        readings += airframe.noise * NOISE * random.standard_normal(readings.shape)
        imu[piece] = np.column_stack([t[piece], readings])
    return Flight(imu, Trajectory.from_rows(truth), tuple(timelines))


def _schedule(plan: Plan, start_s: float) -> tuple[Array, Timeline]:
    spin_up_s = start_s + plan.rest_s
    path_start_s = spin_up_s + SPIN_UP_S + CLIMB_S + HOVER_S + _ramp_s(plan)
    path_end_s = path_start_s + plan.duration_s
    touchdown_s = path_end_s + _ramp_s(plan) + DESCENT_S + DROP_S
    t = start_s + KNOT_S * np.arange(round((touchdown_s + plan.rest_s - start_s) / KNOT_S), dtype=np.float64)
    return t, Timeline(spin_up_s, spin_up_s + SPIN_UP_S, path_start_s, path_end_s, touchdown_s)


def _ramp_s(plan: Plan) -> float:
    return max(1.5, plan.speed_mps)


def _poses(t: Array, plan: Plan, timeline: Timeline, random: np.random.Generator) -> Array:
    """x, y, z and heading, relative to where this flight starts."""
    liftoff_s, cut_s, ramp_s = timeline.liftoff_s, timeline.touchdown_s - DROP_S, _ramp_s(plan)
    moving_off_s = timeline.path_start_s - ramp_s
    path_clock_s = KNOT_S * np.cumsum(_ease(t, moving_off_s, ramp_s) - _ease(t, timeline.path_end_s, ramp_s))
    course = np.array([np.cos(np.radians(plan.course_deg)), np.sin(np.radians(plan.course_deg)), 0.0])

    position = _path(path_clock_s, plan, course, random)
    sideways_s = KNOT_S * np.cumsum(_ease(t, liftoff_s, 0.8) - _ease(t, moving_off_s, ramp_s))
    position += np.outer(plan.sideways_takeoff_mps * sideways_s, course)
    wobble = gaussian_filter1d(random.standard_normal(position.shape), WOBBLE_S / KNOT_S, axis=0, truncate=6)
    position += WOBBLE_M * wobble / wobble.std() * (_ease(t, liftoff_s, 0.5) - _ease(t, cut_s - 0.6, 0.5))[:, None]

    climbed, descended = _ease(t, liftoff_s, CLIMB_S), _ease(t, cut_s - DESCENT_S, DESCENT_S)
    drop_m = DROP_MPS2 / 2 * (DROP_S**2 - np.clip(t - cut_s, 0, DROP_S) ** 2)
    position[:, 2] = (climbed - descended) * (plan.height_m + position[:, 2]) + descended * drop_m
    return np.column_stack([position, np.radians(plan.turn_deg) * _wander(path_clock_s, 3.0, 1, random)])


def _path(clock_s: Array, plan: Plan, course: Array, random: np.random.Generator) -> Array:
    reach_m = np.array([plan.radius_m, plan.radius_m, plan.height_m / 2])
    match plan.path:
        case "figure":
            angle = clock_s * plan.speed_mps / plan.radius_m
            return np.sin(np.outer(angle, [1, 2, 1.5])) * reach_m * [1, 0.5, 0.3]
        case "wander":
            return _wander(clock_s, 0.8 * plan.radius_m / plan.speed_mps, 3, random) * reach_m
        case "cruise":
            return np.outer(plan.speed_mps * clock_s, course)
        case "hover":
            return np.zeros((len(clock_s), 3))


def _wander(clock_s: Array, leg_s: float, axes: int, random: np.random.Generator) -> Array:
    """A smooth random curve within ±1 that starts and ends at zero."""
    legs = int(np.ceil(clock_s[-1] / leg_s))
    corners = np.pad(random.uniform(-1, 1, (max(legs - 4, 0), axes)), ((4, 4), (0, 0)))
    knots = (np.arange(len(corners) + 5) - 4) * clock_s[-1] / (len(corners) - 4)
    return BSpline(knots, corners, 4)(clock_s)


def _disturbances(t: Array, airframe: Airframe, timeline: Timeline, random: np.random.Generator) -> Array:
    """What the rotors and the ground add to the six readings, in the airframe's axes."""
    rotors = _ease(t, timeline.spin_up_s, 0.1) - _ease(t, timeline.touchdown_s - DROP_S, 0.2)
    rattling = _ease(t, timeline.spin_up_s, 0.1) - _ease(t, timeline.liftoff_s, 0.3)
    rattling += 4 * (t > timeline.touchdown_s) * (1 - _ease(t, timeline.touchdown_s - 0.3, 0.8))
    level = airframe.noise * (np.outer(rotors, VIBRATION) + np.outer(rattling, RATTLE))
    offset = np.concatenate([airframe.offset_mps2, np.zeros(3)])
    offset[:2] += airframe.offset_spread_mps2 * random.standard_normal(2)
    return np.outer(rotors, offset) + level * random.standard_normal(level.shape)


def _sense(t: Array, pose: BSpline, disturbance: BSpline, airframe: Airframe) -> tuple[Array, Array]:
    """The six readings before sensor noise, and the rows of the truth."""

    def attitude(t: Array) -> Rotation:
        # Drag is -k v plus a part along the thrust axis, so that axis points along a + g + k v.
        x, y, z = (pose(t, 2)[:, :3] + [0, 0, GRAVITY_MPS2] + airframe.drag_per_s * pose(t, 1)[:, :3]).T
        w = z + np.sqrt(x * x + y * y + z * z)
        sin, cos = np.sin(half_heading := pose(t)[:, 3] / 2), np.cos(half_heading)
        return Rotation.from_quat(np.column_stack([x * sin - y * cos, x * cos + y * sin, w * sin, w * cos]))

    step_s = 1e-4
    rotation = attitude(t)
    force = rotation.apply(pose(t, 2)[:, :3] + [0, 0, GRAVITY_MPS2], inverse=True)
    rate = (rotation.inv() * attitude(t + step_s)).as_rotvec() / step_s
    mounting = Rotation.from_euler("xyz", airframe.mounting_deg, degrees=True)
    readings = (np.column_stack([force, rate]) + disturbance(t)).reshape(-1, 3) @ mounting.as_matrix()
    truth = np.column_stack([t, pose(t)[:, :3], (rotation * mounting).as_quat(), pose(t, 1)[:, :3]])
    return readings.reshape(-1, 6) + np.concatenate([np.zeros(3), airframe.gyro_bias_rps]), truth


def _ease(t: Array, start_s: float, duration_s: float) -> Array:
    """From 0 to 1 with minimum jerk."""
    x = np.clip((t - start_s) / duration_s, 0, 1)
    return x**3 * (10 - 15 * x + 6 * x * x)


def _spline(values: Array, degree: int) -> BSpline:
    """Smooth values that lie KNOT_S apart from t = 0. Unlike an interpolating spline, it does not ring."""
    padded = np.pad(values, ((degree, degree), (0, 0)), mode="edge")
    return BSpline((np.arange(len(padded) + degree + 1) - degree - (degree + 1) / 2) * KNOT_S, padded, degree)
