import numpy as np
import pytest
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard.units import GRAVITY_MPS2
from dinsio.training.blending import blend
from scipy.spatial.transform import Rotation

RATE_HZ, DRAG_PER_S = 100, 0.4
CROP = slice(800, 1600)


def root_thrust(imu):
    return np.sqrt(imu[..., 2:3] / GRAVITY_MPS2)


def crop(seed):
    airframe = Airframe(DRAG_PER_S, offset_mps2=(0, 0, 0), gyro_bias_rps=(0, 0, 0), noise=0)
    flight = simulate(Plan("wander", 12, speed_mps=1.5, radius_m=1.5), airframe, rate_hz=RATE_HZ, seed=seed)
    into_body = Rotation.from_quat(flight.truth.quaternion[CROP]).inv()
    imu = flight.imu[CROP, 1:]
    imu[:, :2] *= root_thrust(imu)  # as real drag does, and the simulator's does not
    return imu, into_body.apply(flight.truth.velocity[CROP]), into_body.apply([0, 0, 1])


IMU, VELOCITY, UP = map(np.array, zip(*map(crop, range(4)), strict=True))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("seed", range(3))
def test_a_blend_is_a_new_flight_that_obeys_drag_and_inertia(seed, monkeypatch):
    monkeypatch.setattr("dinsio.training.blending.GAIN_RANGE", (1, 1))  # what is not linear grows with the gain
    imu, velocity = blend(IMU, VELOCITY, UP, np.random.default_rng(seed))
    assert rms(velocity - VELOCITY) > 0.5 * rms(VELOCITY)
    assert imu[..., :2] == pytest.approx(-DRAG_PER_S * root_thrust(imu) * velocity[..., :2], abs=1e-6)

    # What is left of the body-frame equation of motion must be gravity.
    gravity = imu[..., :3] - np.gradient(velocity, 1 / RATE_HZ, axis=1) - np.cross(imu[..., 3:], velocity)
    assert rms(np.linalg.norm(gravity, axis=-1) - GRAVITY_MPS2) < 0.25 * rms(imu[..., 2] - GRAVITY_MPS2)


def test_an_unlabelled_crop_spoils_only_the_labels_that_use_it():
    velocity = VELOCITY.copy()
    velocity[1] = np.nan
    imu, velocity = blend(IMU, velocity, UP, np.random.default_rng(0))
    assert np.isfinite(imu).all()
    assert np.isfinite(velocity).all(axis=(1, 2)).tolist() == [True, False, False, True]
