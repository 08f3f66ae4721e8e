import numpy as np
import pytest
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import DinsioError, Fix, Odometry, Status
from flights import POSITION, POSITION_STD, VELOCITY, between, estimate, has
from scipy.spatial.transform import Rotation

OFFSET = Airframe(offset_mps2=(0.13, -0.1, 0.0))  # untrimmed, it reads as 0.42 m/s
FLIGHT = simulate(Plan(duration_s=30), OFFSET, rate_hz=100)
CUT_S = 25.0


def truth_in(heading_deg=0, origin=(0, 0, 0)):
    turn = Rotation.from_euler("z", heading_deg, degrees=True)
    return turn.apply(FLIGHT.truth.position) + origin, turn.apply(FLIGHT.truth.velocity)


def aided(position=None, velocity=None, start_s=0.0, late=0):
    """Fixes at 10 Hz until the cut, each `late` samples old. Only they can reveal the offset."""
    odometry, rows = Odometry(trim="off"), []
    for stop in range(10, len(FLIGHT.imu), 10):
        rows.append(odometry.step_many(FLIGHT.imu[stop - 10 : stop]))
        at = max(stop - 1 - late, 0)
        if start_s <= (t := FLIGHT.imu[at, 0]) < CUT_S:
            assert odometry.aid(Fix(t, *(None if part is None else part[at] for part in (position, velocity))))
    return np.concatenate(rows)


def worst(rows, columns, truth, start_s, end_s):
    span = slice(round(100 * start_s), round(100 * end_s))
    return np.linalg.norm(rows[span, columns] - truth[span], axis=1).max()


@pytest.mark.parametrize("start_s", [0, 10])
@pytest.mark.parametrize(
    ("heading_deg", "origin"), [(0, (0, 0, 0)), (90, (3, -2, 1)), (180, (0, 0, 0)), (-130, (5e5, 4e6, 300))]
)
def test_it_takes_on_the_external_frame_and_carries_on_after_a_cut(heading_deg, origin, start_s):
    position, velocity = truth_in(heading_deg, origin)
    rows = aided(position, start_s=start_s)
    assert worst(rows, POSITION, position, 18, CUT_S) < 0.08
    assert worst(rows, VELOCITY, velocity, 18, CUT_S) < 0.15
    assert worst(rows, POSITION, position, CUT_S, CUT_S + 10) < 1  # the offset alone would give 4 m
    assert has(between(rows, 11, CUT_S), Status.AIDED).all() and not has(between(rows, CUT_S + 1.1), Status.AIDED).any()
    assert np.all(rows[3500, POSITION_STD] > 3 * rows[2490, POSITION_STD])


def test_velocity_alone_teaches_heading_and_offset():
    _, velocity = truth_in(120)
    rows = aided(velocity=velocity)
    assert worst(rows, VELOCITY, velocity, 18, CUT_S) < 0.12
    assert worst(rows, VELOCITY, velocity, CUT_S, CUT_S + 10) < 0.25


def test_a_late_fix_is_carried_forward():
    position, _ = truth_in(40)
    assert worst(aided(position, late=20), POSITION, position, 18, CUT_S) < 0.1  # in 0.2 s it moves up to 0.2 m


@pytest.mark.parametrize("at", [9, 609, 1999], ids=["first", "before the heading is known", "later"])
@pytest.mark.parametrize("part", [0, 1], ids=["position", "velocity"])
def test_one_wild_fix_does_no_lasting_harm(at, part):
    position, velocity = truth_in(70)
    given = [position.copy(), velocity.copy()]
    given[part][at] += [80, -50, 20]
    rows = aided(*given)
    assert worst(rows, POSITION, position, 15, CUT_S) < 0.08
    assert worst(rows, POSITION, position, CUT_S, CUT_S + 10) < 1


def test_an_origin_that_moves_for_good_is_followed():
    position, _ = truth_in()
    position[1500:] += [10, 0, 0]
    assert worst(aided(position), POSITION, position, 17, CUT_S) < 0.08


def test_an_empty_or_untimely_fix_changes_nothing():
    odometry = Odometry()
    assert not odometry.aid(Fix(0.0, (1, 1, 1)))
    odometry.step_many(FLIGHT.imu[:1000])
    for fix in Fix(10), Fix(10, (np.nan, 0, 0)), Fix(9, (1, 1, 1)), Fix(11, (1, 1, 1)), Fix(np.nan, (1, 1, 1)):
        assert not odometry.aid(fix)
    assert np.array_equal(odometry.step_many(FLIGHT.imu[1000:]), estimate(FLIGHT.imu)[1000:])


def test_truth_and_malformed_fixes_are_refused():
    odometry = Odometry()
    with pytest.raises(TypeError, match="takes a Fix, not a Trajectory"):
        odometry.aid(FLIGHT.truth)
    with pytest.raises(DinsioError, match="three values"):
        odometry.aid(Fix(0, (1, 2)))
    with pytest.raises(DinsioError, match="must be positive"):
        odometry.aid(Fix(0, (1, 2, 3), position_std_m=0))


def test_a_room_keeps_a_long_untrimmed_flight_bounded():
    flight = simulate(Plan("wander", duration_s=700, radius_m=1.5), OFFSET, rate_hz=50)
    assert np.linalg.norm(estimate(flight.imu, trim="off")[:, POSITION], axis=1).max() > 6
    rows = estimate(flight.imu, trim="off", room_m=2)
    assert np.linalg.norm(rows[:, POSITION], axis=1).max() < 6
    assert np.linalg.norm(between(rows, 500)[:, POSITION], axis=1).max() < 4


def test_a_large_room_does_not_lift_a_low_hover():
    flight = simulate(Plan("hover", 600), rate_hz=50)
    assert abs(between(estimate(flight.imu, room_m=20), 500, 600)[:, 3].mean() - 1.05) < 2


def test_a_hover_teaches_the_offset_only_as_far_as_its_fixes_are_good():
    def deviation_mps(std_m):
        flight, odometry = simulate(Plan("hover", 12), OFFSET, rate_hz=100), Odometry(trim="off")
        for stop in range(10, 1600, 10):
            rows = odometry.step_many(flight.imu[stop - 10 : stop])
            odometry.aid(Fix(rows[-1, 0], flight.truth.position[stop - 1], position_std_m=std_m))
        return odometry.step_many(flight.imu[1590:1750])[-1, 14]

    assert deviation_mps(0.02) < 0.8 * deviation_mps(3.0)


@pytest.mark.parametrize("heading_deg", [0, 120])
def test_a_crawl_is_enough_to_find_the_heading(heading_deg):
    flight, odometry = simulate(Plan("cruise", 30, speed_mps=0.1), rate_hz=100), Odometry()
    position = Rotation.from_euler("z", heading_deg, degrees=True).apply(flight.truth.position)
    for stop in range(10, 2510, 10):
        odometry.step_many(flight.imu[stop - 10 : stop])
        odometry.aid(Fix(flight.imu[stop - 1, 0], position[stop - 1]))
    assert np.linalg.norm(odometry.step_many(flight.imu[2500:3500])[-1, POSITION] - position[3499]) < 0.5  # of 1 m


@pytest.mark.parametrize("std_m", [0.02, 0.1, 0.5])
def test_the_noise_of_fixes_gives_a_hover_no_heading(std_m):
    flight, odometry = simulate(Plan("hover", 90), rate_hz=50), Odometry()
    noisy = np.random.default_rng(0).normal(flight.truth.position, std_m)
    for stop in range(5, 4500, 5):
        rows = odometry.step_many(flight.imu[stop - 5 : stop])
        odometry.aid(Fix(rows[-1, 0], noisy[stop - 1], position_std_m=std_m))
    assert abs(Rotation.from_quat(rows[-1, 4:8]).as_rotvec(degrees=True)[2]) < 3
