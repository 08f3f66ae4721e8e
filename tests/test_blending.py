import numpy as np
import pytest
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard.units import GRAVITY_MPS2
from scipy.spatial.transform import Rotation

pytest.importorskip("torch")
from dinsio.training.airframe import drag_mps2
from dinsio.training.blending import blend
from dinsio.training.stretches import RATE_HZ

LAW = [0.36, 0.03, 0.0, 0.1]
CROP, INNER = slice(400, 800), slice(10, -10)


def drag(imu, velocity):
    return drag_mps2(LAW, imu[..., 2:3] / GRAVITY_MPS2, velocity)


def crop(seed):
    airframe = Airframe(0.4, offset_mps2=(0, 0, 0), gyro_bias_rps=(0, 0, 0), noise=0)
    flight = simulate(Plan("wander", 12, 1.5, radius_m=1.5, turn_deg=90), airframe, rate_hz=RATE_HZ, seed=seed)
    attitude = Rotation.from_quat(flight.truth.quaternion[CROP])
    imu, velocity = flight.imu[CROP, 1:], attitude.inv().apply(flight.truth.velocity[CROP])
    imu[:, :2] = drag(imu, velocity)  # the simulator's own is linear
    return imu, velocity, attitude.as_matrix()


IMU, VELOCITY, ATTITUDE = map(np.array, zip(*map(crop, range(4)), strict=True))


def rms(values):
    return np.sqrt(np.mean(np.square(values[:, INNER])))


def rate_of(values):
    return np.gradient(values, 1 / RATE_HZ, axis=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_blend_is_a_new_flight_that_obeys_drag_inertia_and_its_gyro(seed):
    imu, velocity, up = blend(IMU, VELOCITY, ATTITUDE, LAW, np.random.default_rng(seed))
    force, rate = imu[..., :3], imu[..., 3:]
    assert rms(velocity - VELOCITY) > 0.5 * rms(VELOCITY)
    assert rms(force[..., :2] - drag(imu, velocity)) < 0.03 * rms(force[..., :2])
    acceleration = rate_of(velocity) + np.cross(rate, velocity)
    assert rms(force - GRAVITY_MPS2 * up - acceleration) < 0.1 * rms(acceleration)
    assert rms(rate_of(up) - np.cross(up, rate)) < 0.4 * rms(rate_of(up))  # the wobble is in the gyro alone


def test_an_unlabelled_crop_spoils_only_the_labels_that_use_it():
    velocity = VELOCITY.copy()
    velocity[1] = np.nan
    imu, velocity, _ = blend(IMU, velocity, ATTITUDE, LAW, np.random.default_rng(0))
    assert np.isfinite(imu).all()
    assert np.isfinite(velocity).all(axis=(1, 2)).tolist() == [True, False, False, True]
