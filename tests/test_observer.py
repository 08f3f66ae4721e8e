from dataclasses import replace

import numpy as np
import pytest
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import Odometry
from dinsio.onboard.features import features_of
from dinsio.onboard.kernel.observer import GUESS, LEAN
from dinsio.onboard.ticks import ticks_of
from scipy.spatial.transform import Rotation

INFO = replace(Odometry().model.info, drag_law=[0.39, 0, 0, 0])
FLIGHT = simulate(Plan("wander", 40, 2.0, radius_m=2, turn_deg=90), Airframe(offset_mps2=(0, 0, 0)), rate_hz=100)
TICKS = ticks_of(FLIGHT.imu, INFO.rate_hz)
INTO_BODY = Rotation.from_quat(FLIGHT.truth.quaternion[2::2]).inv()
VELOCITY, UP = INTO_BODY.apply(FLIGHT.truth.velocity[2::2]), INTO_BODY.apply([0, 0, 1])
JUDGED = slice(1500, 2200)


def rms(values):
    return np.sqrt(np.mean(np.square(values[JUDGED])))


def test_it_finds_velocity_and_tilt():
    (features,) = features_of(TICKS[None, :, 1:], INFO)
    assert rms(features[:, GUESS : GUESS + 3] - VELOCITY) < 0.15 * rms(VELOCITY)
    assert rms(features[:, LEAN : LEAN + 2] - UP[:, :2]) < 0.1 * rms(UP[:, :2])


def seen_by_the_network(imu):
    odometry, seen = Odometry(), []
    run = odometry.model.run
    odometry.model.run = lambda: (seen.append(odometry.model.features[0].copy()), run())
    odometry.step_many(imu)
    return np.array(seen), odometry.model.info


def test_training_builds_the_features_that_fly():
    seen, info = seen_by_the_network(FLIGHT.imu[1000:3000])
    assert np.array_equal(features_of(seen[None, :, :6], info)[0], seen)


def test_being_thrown_about_before_a_flight_leaves_no_trace():
    flight = simulate(Plan("wander", 5, rest_s=10), rate_hz=100)
    thrown = flight.imu.copy()
    thrown[100:300, 1:] += np.random.default_rng(0).uniform(-10, 10, (200, 6))
    plain, shaken = (seen_by_the_network(imu)[0][500:800, GUESS : GUESS + 3] for imu in (flight.imu, thrown))
    assert np.abs(plain - shaken).max() < 0.1


def test_a_slope_is_not_taken_for_speed():
    t, force = np.arange(500) / 100, Rotation.from_euler("x", 10, degrees=True).apply([0, 0, 9.81])
    readings = np.r_[force, 0, 0, 0] + np.random.default_rng(0).normal(0, 0.002, (len(t), 6))
    assert (
        np.abs(seen_by_the_network(np.column_stack([t, readings]))[0][50:, GUESS : GUESS + 3]).max() < 0.5
    )  # as drag, 4.4


def test_the_offset_is_taken_out_before_the_network():
    flight = simulate(Plan("hover", 20), Airframe(offset_mps2=(0.13, -0.1, 0)), rate_hz=100)
    assert seen_by_the_network(flight.imu)[0][600:1200, :2].mean(axis=0) == pytest.approx([0, 0], abs=0.03)
