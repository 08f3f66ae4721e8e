from dataclasses import replace

import numpy as np
import pytest
from dinsio.benchmarks import cruise
from dinsio.firmware_bridge.logs import read_trajectory
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import Trajectory
from dinsio.onboard.units import GRAVITY_MPS2
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

DRAG_PER_S = 0.39
IDEAL = Airframe(DRAG_PER_S, offset_mps2=(0, 0, 0), gyro_bias_rps=(0, 0, 0), noise=0)


class DragOnly:
    """Reads velocity from lateral force. With a short memory, it takes a steady force for an offset."""

    def __init__(self, memory_s=np.inf):
        self.memory_s = memory_s

    def step_many(self, imu):
        share = (imu[1, 0] - imu[0, 0]) / self.memory_s
        force = imu[:, 1:3] - lfilter([share], [1, share - 1], imu[:, 1:3], axis=0)
        rows = np.zeros((len(imu), 18))
        rows[:, 0], rows[:, 7], rows[:, 8:10] = imu[:, 0], 1, -force / DRAG_PER_S
        return rows


def strapdown(imu, quaternion):
    """The world velocity that the readings integrate to."""
    step_s, attitudes = imu[1, 0] - imu[0, 0], [Rotation.from_quat(quaternion).as_matrix()]
    for turn in Rotation.from_rotvec((imu[1:, 4:] + imu[:-1, 4:]) / 2 * step_s).as_matrix():
        attitudes.append(attitudes[-1] @ turn)
    return np.cumsum(np.einsum("nij,nj->ni", attitudes, imu[:, 1:4]) - [0, 0, GRAVITY_MPS2], axis=0) * step_s


@pytest.mark.parametrize("mounting_deg", [(0, 0, 0), (0, -90, 40)])
def test_the_added_readings_integrate_to_the_cruise(mounting_deg):
    flight = simulate(Plan(duration_s=10, speed_mps=0.4, turn_deg=90), replace(IDEAL, mounting_deg=mounting_deg))
    velocity = np.array([0.6, -0.8, 0])
    cruising = cruise.with_cruise(flight.imu, flight.truth, 8.0, velocity, DRAG_PER_S)
    change = strapdown(cruising, flight.truth.quaternion[0]) - strapdown(flight.imu, flight.truth.quaternion[0])
    assert not change[: 8 * 200].any()
    assert np.abs(change[10 * 200 : 16 * 200, :2] - velocity[:2]).max() < 0.03


def test_an_honest_estimator_passes_and_one_that_assumes_the_room_fails():
    flight = simulate(Plan(duration_s=15, turn_deg=90), rate_hz=50)
    honest = cruise.flight_responses(DragOnly, flight.imu, flight.truth, DRAG_PER_S)
    assert honest == pytest.approx(np.ones((2, 4)), abs=0.02) and cruise.passes(honest)
    assert cruise.flight_responses(lambda: DragOnly(5), flight.imu, flight.truth, DRAG_PER_S).max() < 0.3


def test_the_simulated_cruise_tells_them_apart_too():
    assert cruise.simulated_responses(DragOnly, IDEAL) == pytest.approx(np.ones((2, 4)), abs=0.02)
    assert not cruise.passes(cruise.simulated_responses(lambda: DragOnly(60), IDEAL))


def test_a_short_flight_gives_no_response_and_does_not_pass():
    flight = simulate(Plan(duration_s=1), rate_hz=50)
    responses = cruise.flight_responses(DragOnly, flight.imu, flight.truth, DRAG_PER_S)
    assert np.isnan(responses).all() and not cruise.passes(responses)


def test_the_longest_flight_is_found_through_a_still_hover_and_to_the_end_of_a_cut_log():
    flight = simulate([Plan(duration_s=1), Plan("hover", duration_s=10)], rate_hz=50)
    timeline = flight.timelines[1]
    assert cruise.airborne_s(flight.truth) == pytest.approx((timeline.liftoff_s, timeline.touchdown_s), abs=0.7)
    assert cruise.airborne_s(Trajectory.from_rows(flight.truth.rows()[:401]))[1] == 8


def test_being_waved_by_hand_is_not_the_flight(data):
    reference = read_trajectory(data / "euroc/train/MH_01_easy")
    assert np.subtract(cruise.airborne_s(reference), reference.t[0]) == pytest.approx((44, 180), abs=1)
