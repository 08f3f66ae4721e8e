import numpy as np
import pytest
from dinsio.firmware_bridge.logs import read_log
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.onboard import Fix, Odometry, Status
from flights import POSITION, POSITION_STD, VELOCITY, between, estimate, has, velocity_error_mps
from hypothesis import given
from hypothesis import strategies as st

FLIGHT = simulate(Plan(duration_s=16), rate_hz=100)
AT = 1000  # the sample at 10 s, in full flight


@pytest.fixture
def imu():
    return FLIGHT.imu.copy()


def assert_recovers(rows, by_s):
    assert np.isfinite(rows).all()
    assert velocity_error_mps(between(rows[AT + 5 :], by_s), FLIGHT) < 0.2
    assert np.abs(rows[:, POSITION]).max() < 5
    assert has(rows, Status.REST)[-1]


@pytest.mark.parametrize(
    ("column", "value", "fault"),
    [
        (0, np.nan, Status.INVALID),
        (2, np.nan, Status.INVALID),
        (6, -np.inf, Status.INVALID),
        (0, FLIGHT.imu[AT - 1, 0], Status.BAD_STAMP),
        (0, 9.9, Status.BAD_STAMP),
        (0, -1e300, Status.BAD_STAMP),
        (0, 4e9, Status.BAD_STAMP),
    ],
)
def test_a_bad_sample_is_skipped_counted_and_shown(imu, column, value, fault):
    imu[AT, column] = value
    odometry = Odometry()
    rows = odometry.step_many(imu)
    assert np.array_equal(rows[:, :-1], estimate(np.delete(imu, AT, axis=0))[:, :-1])
    assert np.flatnonzero(has(rows, fault)).tolist() == [AT]
    assert {name: count for name, count in odometry.counts.items() if count} == {str(fault): 1}


def test_a_skipped_step_repeats_the_last_estimate_and_says_why():
    odometry = Odometry()
    assert odometry.step(0, [np.nan] * 3, [0, 0, 0]).status == Status.REST | Status.INVALID
    last = odometry.step_many(FLIGHT.imu[:AT])[-1]
    repeated = odometry.step(last[0], [0, 0, 9.8], [0, 0, 0])
    assert np.array_equal(repeated.row[:-1], last[:-1])
    assert Status.BAD_STAMP in repeated.status


@pytest.mark.parametrize("ahead_s", [0.03, 0.1, 1, 30])
def test_one_stamp_from_the_near_future_costs_only_a_few_samples(imu, ahead_s):
    imu[AT, 0] += ahead_s
    rows = estimate(imu)
    assert len(rows) >= len(imu) - 12
    assert rows[-1, POSITION_STD].max() < 10 + 2 * ahead_s
    assert_recovers(rows, 14)


@pytest.mark.parametrize("shift_s", [-10, 1e6])
def test_a_restarted_clock_is_followed(imu, shift_s):
    imu[AT:, 0] += shift_s
    odometry = Odometry()
    rows = odometry.step_many(imu)
    assert (odometry.counts["bad_stamp"], odometry.counts["gap"]) == (len(imu) - len(rows), 1)
    assert len(rows) >= len(imu) - 3
    rows[AT:, 0] -= shift_s
    assert_recovers(rows, 14)


def test_a_wild_first_stamp_does_not_lock_out_the_rest(imu):
    imu[0, 0] = 4e9
    assert_recovers(estimate(imu), 10)


@pytest.mark.parametrize(("column", "value"), [(1, 157.0), (3, -1e300), (5, 35.0)])
def test_saturation_is_counted_and_leaves_little_trace(imu, column, value):
    imu[AT : AT + 3, column] = value
    odometry = Odometry()
    rows = odometry.step_many(imu)
    assert odometry.counts["saturated"] == has(rows, Status.SATURATED).sum() == 3
    assert_recovers(rows, 10)


@pytest.mark.parametrize("missing", [5, 30, 100, 500])
def test_a_gap_is_counted_and_widens_the_uncertainty(missing):
    odometry = Odometry()
    rows = odometry.step_many(np.delete(FLIGHT.imu, slice(AT, AT + missing), axis=0))
    assert odometry.counts["gap"] == 1 and has(rows, Status.GAP)[AT]
    unbroken = estimate(FLIGHT.imu)[AT + missing + 50]
    assert np.linalg.norm(rows[AT + 50, POSITION_STD]) > np.linalg.norm(unbroken[POSITION_STD])
    assert_recovers(rows, 14 + missing / 100)


@pytest.mark.parametrize("slope", [0.0, 0.003])
def test_frozen_or_extrapolated_readings_hold_the_position(imu, slope):
    imu[AT : AT + 300, 1:] = imu[AT, 1:] + slope * np.arange(300)[:, None]
    rows = estimate(imu)
    dead = between(rows, 10.5, 12.99)
    assert has(dead, Status.DEAD_IMU).all()
    assert not dead[:, VELOCITY].any() and not np.ptp(dead[:, POSITION], axis=0).any()
    assert not has(between(rows, 13.1), Status.DEAD_IMU).any()
    assert_recovers(rows, 17)


def test_real_flights_whose_telemetry_died_stay_in_the_room(data):
    dead = 0
    for path in sorted((data / "nanobench" / "damaged").iterdir()):
        rows = estimate(read_log(path, guard=False).imu)
        assert np.isfinite(rows).all() and np.abs(rows[:, POSITION]).max() < 10
        dead += has(rows, Status.DEAD_IMU).any()
    assert dead == 3


@pytest.mark.parametrize("channels", [slice(1, 4), slice(1, 7)], ids=["accelerometer", "both sensors"])
def test_zeros_before_the_first_packet_do_no_harm(channels):
    flight = simulate(Plan(duration_s=5, rest_s=4), rate_hz=100)
    flight.imu[:60, channels] = 0
    rows = estimate(flight.imu)
    assert np.isfinite(rows).all()
    assert velocity_error_mps(rows, flight) < 0.2


@pytest.mark.parametrize("scale", [[1 / 9.81] * 3, [9.81] * 3, [1, -1, -1]], ids=["in g", "too large", "z down"])
def test_wrong_gravity_is_shown_and_gives_no_motion(imu, scale):
    imu[:, 1:4] *= scale
    odometry = Odometry()
    rows = odometry.step_many(imu)
    assert has(between(rows, 1.1), Status.WRONG_GRAVITY).all()
    assert odometry.counts["wrong_gravity"] > 0.9 * len(imu)
    assert np.abs(rows[:, POSITION]).max() < 1 and not between(rows, 1.1)[:, VELOCITY].any()


def test_sparse_garbage_cannot_make_the_filter_diverge():
    odometry, t = Odometry(), 7 + 0.39 * np.arange(1, 60)  # the longest steps that are still integrated
    for seed in range(20):
        random = np.random.default_rng(seed)
        garbage = random.normal(0, [40] * 3 + [4] * 3) + random.normal(0, 1, (len(t), 6))
        rows = odometry.reset().step_many(np.concatenate([FLIGHT.imu[:700], np.column_stack([t, garbage])]))
        assert np.isfinite(rows).all() and np.abs(rows[:, VELOCITY]).max() < 1000, seed


READING = st.floats() | st.floats(-150, 150) | st.floats(-30, 30) | st.just(0.0)
STEP_S = st.sampled_from([0.001, 0.02, 0.39]) | st.floats(-1, 1) | st.floats()
BURST = st.tuples(STEP_S, st.tuples(*[READING] * 6), st.sampled_from([0, 1e-3, 1, 20]), st.integers(1, 80))
FIX = st.tuples(*[st.none() | st.tuples(READING, READING, READING)] * 2, *[st.floats(5e-324, 1e308)] * 2)


@given(st.sampled_from([0, 100, 330, AT]), st.lists(st.tuples(BURST, FIX), min_size=1, max_size=6))
def test_garbage_never_gives_an_estimate_that_is_not_finite(start, rounds):
    odometry, random = Odometry(room_m=5), np.random.default_rng(0)
    t, results = FLIGHT.imu[start, 0], [odometry.step_many(FLIGHT.imu[:start])]
    for (step_s, readings, noise, count), fix in rounds:
        with np.errstate(all="ignore"):
            stamps = t + step_s * np.arange(1, count + 1)
        results.append(odometry.step_many(np.column_stack([stamps, readings + random.normal(0, noise, (count, 6))])))
        t = results[-1][-1, 0] if len(results[-1]) else t
        odometry.aid(Fix(t, *fix))
    rows = np.concatenate([*results, odometry.step_many(FLIGHT.imu[:400] + np.array([1e5, 0, 0, 0, 0, 0, 0]))])
    assert np.isfinite(rows).all()
    assert np.allclose(np.linalg.norm(rows[:, 4:8], axis=1), 1)


def test_an_interpolated_gap_is_noticed_though_it_was_rounded():
    imu = simulate(Plan(duration_s=8), rate_hz=100).imu
    imu[800:830, 1:] = np.linspace(imu[800, 1:], imu[829, 1:], 30)
    exact, rounded = (estimate(each)[828, 14] for each in (imu, imu.round(4)))
    assert rounded == pytest.approx(exact, rel=0.1)
