from dataclasses import replace

import numpy as np
import pytest
from dinsio.benchmarks.idsia import PUBLISHED_NAIVE_SUMS, States, naive_errors, odometry_errors, read_melon
from dinsio.firmware_bridge.fetch import flights
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.onboard import Trajectory
from scipy.spatial.transform import Rotation

FLIGHT = simulate(Plan(duration_s=2, turn_deg=60), rate_hz=100)
TRUTH, GYRO = FLIGHT.truth, FLIGHT.imu[:, 4:]
STATES = States(TRUTH.t, TRUTH.position, TRUTH.velocity, Rotation.from_quat(TRUTH.quaternion), GYRO, GYRO)


def test_the_raw_flights_give_the_published_naive_sums(data):
    errors = naive_errors([read_melon(flight.path(data)) for flight in flights("idsia", "test")])
    assert errors.sum(axis=0) == pytest.approx(PUBLISHED_NAIVE_SUMS, rel=0.01)


def test_perfect_odometry_in_a_frame_of_its_own_has_no_error():
    frame = Rotation.from_rotvec([0.3, 0.2, 2.0])
    attitude = (frame * STATES.attitude).as_quat()
    estimate = Trajectory(TRUTH.t, frame.apply(TRUTH.position) + 5, attitude, frame.apply(TRUTH.velocity))
    assert odometry_errors([STATES], [estimate]).max() < 1e-9


def test_odometry_that_never_moves_is_the_naive_model():
    still = np.zeros_like(TRUTH.position)
    estimate = Trajectory(TRUTH.t, still, np.tile([0, 0, 0, 1.0], (len(still), 1)), still)
    assert odometry_errors([STATES], [estimate])[:, :3] == pytest.approx(naive_errors([STATES])[:, :3])


def test_a_velocity_bias_costs_position_in_proportion_to_the_horizon():
    estimate = replace(TRUTH, position=TRUTH.position + np.outer(TRUTH.t, [0.1, 0, 0]))
    assert odometry_errors([STATES], [estimate])[:, 0] == pytest.approx(0.001 * np.arange(1, 51))
