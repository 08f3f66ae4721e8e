import time

import numpy as np
import pytest
from dinsio.firmware_bridge.playback import paced
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

IDEAL = {"offset_mps2": (0, 0, 0), "gyro_bias_rps": (0, 0, 0), "noise": 0}


def between(flight, start_s, end_s):
    return (flight.truth.t > start_s) & (flight.truth.t < end_s)


def body_velocity(flight):
    return Rotation.from_quat(flight.truth.quaternion).inv().apply(flight.truth.velocity)


@pytest.mark.parametrize("path", ["figure", "wander", "cruise", "hover"])
def test_ideal_readings_integrate_to_the_truth(path):
    plan = Plan(path, duration_s=6, turn_deg=90, sideways_takeoff_mps=0.5)
    flight = simulate(plan, Airframe(mounting_deg=(170, 20, 90), **IDEAL), rate_hz=1000, jitter=0.3)
    t, rotation = flight.truth.t, Rotation.from_quat(flight.truth.quaternion)
    velocity = cumulative_trapezoid(rotation.apply(flight.imu[:, 1:4]) - [0, 0, 9.81], t, axis=0, initial=0)
    assert np.abs(velocity - flight.truth.velocity).max() < 0.005
    assert np.abs(cumulative_trapezoid(velocity, t, axis=0, initial=0) - flight.truth.position).max() < 0.01
    turns = (rotation[:-1].inv() * rotation[1:]).as_rotvec() / np.diff(t)[:, None]
    assert np.abs(turns - (flight.imu[:-1, 4:] + flight.imu[1:, 4:]) / 2).max() < 0.01


def test_lateral_force_is_drag_plus_an_offset_that_needs_the_rotors():
    flight = simulate(airframe=Airframe(drag_per_s=0.5, offset_mps2=(0.2, -0.1, 0)))
    (timeline,) = flight.timelines
    residual = flight.imu[:, 1:3] + 0.5 * body_velocity(flight)[:, :2]
    flying, resting = between(flight, timeline.liftoff_s, timeline.path_end_s), between(flight, 0, timeline.spin_up_s)
    assert residual[flying].mean(axis=0) == pytest.approx([0.2, -0.1], abs=0.005)
    assert residual[resting].mean(axis=0) == pytest.approx([0, 0], abs=0.005)
    assert residual[flying].std(axis=0).min() > 3 * residual[resting].std(axis=0).max()
    assert flight.imu[between(flight, timeline.touchdown_s - 0.1, timeline.touchdown_s + 0.1), 3].max() > 30


def test_cruise_and_sideways_takeoff_have_the_speeds_asked_for():
    flight = simulate(Plan("cruise", 60, speed_mps=1, course_deg=90, sideways_takeoff_mps=0.5), rate_hz=50)
    (timeline,) = flight.timelines
    cruise = flight.truth.velocity[between(flight, timeline.path_start_s, timeline.path_end_s)]
    climb = flight.truth.velocity[between(flight, timeline.liftoff_s + 1, timeline.liftoff_s + 3)]
    assert np.abs(cruise - [0, 1, 0]).max() < 0.03
    assert np.abs(climb[:, :2] - [0, 0.5]).max() < 0.03


def test_several_wanders_stay_in_the_room_and_rest_on_the_floor():
    flight = simulate([Plan("wander", 60, radius_m=2)] * 3, rate_hz=50)
    assert 1 < np.abs(flight.truth.position[:, :2]).max() < 2.01
    assert flight.truth.position[:, 2].min() > -1e-9
    for timeline in flight.timelines:
        resting = between(flight, timeline.touchdown_s + 0.1, timeline.touchdown_s + 2)
        assert np.abs(flight.truth.velocity[resting]).max() < 1e-9


def test_a_seed_gives_the_same_flight_at_every_rate():
    slow, fast = (simulate(Plan("wander"), rate_hz=rate_hz, seed=3) for rate_hz in (100, 500))
    assert np.allclose(slow.truth.position, fast.truth.position[::5])
    assert np.array_equal(slow.imu, simulate(Plan("wander"), rate_hz=100, seed=3).imu)
    assert not np.allclose(slow.truth.position, simulate(Plan("wander"), rate_hz=100, seed=4).truth.position)


def test_paced_playback_gives_every_sample_and_none_early():
    imu = simulate().imu[[*range(20), *range(50, 60)]]
    start_s = time.perf_counter()
    batches = list(paced(imu))
    assert np.array_equal(np.concatenate([batch.imu for batch in batches]), imu)
    assert all((batch.imu[:, 0] <= batch.received_s - start_s).all() for batch in batches)
