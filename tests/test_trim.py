import numpy as np
import pytest
from dinsio.benchmarks.uncertainty import coverage
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import Status
from flights import VELOCITY_STD, between, estimate, has, velocity_error_mps

OFFSETS_MPS2 = [(0.0, 0.0, 0.0), (0.08, -0.05, 0.0), (-0.15, 0.1, 0.0), (0.0, 0.2, 0.0)]
FLIGHT = simulate(Plan(duration_s=15), Airframe(offset_mps2=(0.13, -0.1, 0.0)), rate_hz=100)  # reads as 0.42 m/s
(TIMES,) = FLIGHT.timelines


def on_the_path(rows, times=TIMES):
    return between(rows, times.path_start_s, times.path_end_s)


def trimmed_errors_mps(flight):
    """One for each flight that was trimmed. Rattling on the ground can make a vertical take-off look doubtful."""
    rows = estimate(flight.imu)
    paths = [on_the_path(rows, times) for times in flight.timelines]
    return {n: velocity_error_mps(path, flight) for n, path in enumerate(paths) if has(path, Status.TRIMMED).any()}


def test_most_vertical_takeoffs_give_the_offset():
    airframes = [Airframe(offset_mps2=offset) for offset in OFFSETS_MPS2 * 4]
    flown = [simulate(Plan(duration_s=5), each, rate_hz=100, seed=seed) for seed, each in enumerate(airframes)]
    errors_mps = [error for flight in flown for error in trimmed_errors_mps(flight).values()]
    assert len(errors_mps) >= 2 / 3 * len(flown) and max(errors_mps) < 0.2


def test_without_trim_the_error_and_the_uncertainty_are_both_wider():
    trimmed, untrimmed = (estimate(FLIGHT.imu, trim=trim) for trim in ("auto", "off"))
    assert not has(untrimmed, Status.TRIMMED).any()
    trimmed, untrimmed = on_the_path(trimmed), on_the_path(untrimmed)
    assert velocity_error_mps(trimmed, FLIGHT) < velocity_error_mps(untrimmed, FLIGHT)
    assert np.all(untrimmed[:, VELOCITY_STD][:, :2] > trimmed[:, VELOCITY_STD][:, :2])
    assert coverage(trimmed, FLIGHT.truth) > 0.85


@pytest.mark.parametrize("offset", OFFSETS_MPS2)
@pytest.mark.parametrize("speed_mps", [0.5, 0.7, 1.5])
def test_a_sideways_takeoff_gets_no_trim(offset, speed_mps):
    def is_trimmed(course_deg):
        plan = Plan("hover", 1, course_deg=course_deg, sideways_takeoff_mps=speed_mps)
        rows = estimate(simulate(plan, Airframe(offset_mps2=offset), rate_hz=100, seed=course_deg).imu[:800])
        assert has(rows, Status.FLIGHT)[-1]
        return has(rows, Status.TRIMMED).any()

    assert [course_deg for course_deg in range(0, 360, 45) if is_trimmed(course_deg)] == []


@pytest.mark.parametrize("path", ["figure", "cruise", "hover"])
def test_a_log_that_starts_in_mid_air_flies_untrimmed(path):
    flight = simulate(Plan(path, duration_s=14), rate_hz=100)
    for start_s in np.arange(3.5, 14, 0.7):
        rows = estimate(between(flight.imu, start_s, start_s + 7))
        assert not has(rows, Status.TRIMMED).any(), start_s
        assert has(between(rows, start_s + 4), Status.FLIGHT).all(), start_s


def test_trim_start_serves_a_log_that_begins_at_liftoff():
    imu = between(FLIGHT.imu, TIMES.liftoff_s)
    told, untold = estimate(imu, trim="start"), estimate(imu)
    assert has(told, Status.TAKEOFF)[0] and has(on_the_path(told), Status.TRIMMED).all()
    assert not has(untold, Status.TRIMMED).any()
    assert velocity_error_mps(told, FLIGHT) < 0.18 < velocity_error_mps(untold, FLIGHT)


def test_a_gap_in_the_climb_gives_no_trim():
    t = FLIGHT.imu[:, 0] - TIMES.liftoff_s
    assert not has(estimate(FLIGHT.imu[(t < 1) | (t > 1.6)]), Status.TRIMMED).any()


def test_each_flight_is_trimmed_on_its_own_takeoff():
    plans = [Plan(duration_s=4, sideways_takeoff_mps=0.8 * (number == 3)) for number in range(8)]
    errors_mps = trimmed_errors_mps(simulate(plans, Airframe(offset_spread_mps2=0.06), rate_hz=100))
    assert 3 not in errors_mps and len(errors_mps) >= 4 and max(errors_mps.values()) < 0.2


@pytest.mark.parametrize(("touch_s", "is_trimmed"), [(1.0, False), (2.1, True)])
def test_a_touch_of_the_floor_ends_the_trim_with_what_it_has_seen(touch_s, is_trimmed):
    imu = simulate(Plan("hover", 8), rate_hz=100).imu
    touch = imu[:, 0].searchsorted(TIMES.liftoff_s + touch_s)
    imu[touch - 10 : touch, 3] -= 12
    imu[touch : touch + 2, 3] += 40
    rows = estimate(imu)
    assert has(rows, Status.LANDING)[touch + 10]
    assert has(rows, Status.TRIMMED)[touch + 600] == is_trimmed


def test_a_departure_just_before_the_climb_ends_hardly_spoils_the_trim():
    imu, ticks = simulate(Plan("hover", 8), rate_hz=100).imu, np.arange(30)
    leaving = imu.copy()
    start = imu[:, 0].searchsorted(TIMES.liftoff_s + 2.15)
    leaving[start + ticks, 1] -= 0.3  # a lever arm and the first of the drag
    leaving[start + ticks, 5] += np.where(ticks < 15, 1.0, -1.0)
    calm, hasty = (estimate(each)[start + 500] for each in (imu, leaving))
    assert int(hasty[-1]) & Status.TRIMMED and abs(hasty[8] - calm[8]) < 0.05
