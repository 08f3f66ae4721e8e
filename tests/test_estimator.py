import numba
import numpy as np
import pytest
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import DinsioError, Estimate, Fix, Odometry, Status
from dinsio.onboard.kernel import kalman, step
from dinsio.onboard.kernel.algebra import compose, exp, levelling, rotate
from flights import POSITION, POSITION_STD, VELOCITY, between, estimate, has, velocity_error_mps
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

PLAN = Plan("wander", duration_s=10, turn_deg=60)
FLIGHT = simulate(PLAN, jitter=0.2)
SHORT = simulate(Plan(duration_s=1, rest_s=1), rate_hz=130, jitter=0.3).imu[:700]
VECTORS = st.tuples(*[st.floats(-10, 10)] * 3)


def phases_of(rows):
    phases = rows[:, -1].astype(int) & 15
    return [Status(int(phase)) for phase in phases[np.diff(phases, prepend=0) != 0]]


@pytest.mark.parametrize("rate_hz", [50, 73, 100, 200, 505, 1000])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_any_rate_gives_one_good_estimate_a_sample(rate_hz, jitter):
    flight, odometry = simulate(PLAN, rate_hz=rate_hz, jitter=jitter), Odometry()
    rows = odometry.step_many(flight.imu)
    assert np.array_equal(rows[:, 0], flight.imu[:, 0])
    assert velocity_error_mps(rows, flight) < 0.15
    assert not any(odometry.counts.values())
    assert odometry.network_calls == pytest.approx(flight.imu[-1, 0] * odometry.model.info.rate_hz, abs=2)


def test_the_origin_of_device_time_does_not_matter():
    later = FLIGHT.imu + np.array([1.7e9, 0, 0, 0, 0, 0, 0])
    assert estimate(later)[:, POSITION] == pytest.approx(estimate(FLIGHT.imu)[:, POSITION], abs=0.02)


def test_stepping_equals_step_many():
    odometry = Odometry()
    rows = [odometry.step(sample[0], sample[1:4], sample[4:]).row for sample in FLIGHT.imu]
    assert np.array_equal(rows, estimate(FLIGHT.imu))


@settings(max_examples=20)
@given(st.lists(st.integers(0, len(SHORT)), max_size=12))
def test_chunking_changes_nothing(cuts):
    imu, odometry = SHORT.copy(), Odometry()
    imu[300, 2], imu[400, 0] = np.nan, 0
    rows = np.concatenate([odometry.step_many(chunk) for chunk in np.split(imu, sorted(cuts))])
    assert np.array_equal(rows, odometry.reset().step_many(imu))


def test_an_estimate_owes_nothing_to_later_samples():
    imu = FLIGHT.imu.copy()
    imu[2001:, 1:] += 0.5
    plain, changed = estimate(FLIGHT.imu), estimate(imu)
    assert np.array_equal(plain[:2001], changed[:2001])
    assert not np.array_equal(plain[2001], changed[2001])


def test_a_reset_forgets_everything():
    odometry = Odometry()
    odometry.step_many(SHORT)
    odometry.aid(Fix(SHORT[-1, 0], position=(5, 5, 5)))
    assert np.array_equal(odometry.reset().step_many(FLIGHT.imu), estimate(FLIGHT.imu))


def test_an_interrupted_call_leaves_the_estimator_usable():
    odometry = Odometry()
    run = odometry.model.run

    def interrupt():
        if odometry.network_calls == 5:
            raise KeyboardInterrupt
        run()

    odometry.model.run = interrupt
    with pytest.raises(KeyboardInterrupt):
        odometry.step_many(FLIGHT.imu[:100])
    odometry.model.run = run
    assert np.array_equal(odometry.step_many(FLIGHT.imu[100:200])[-100:, 0], FLIGHT.imu[100:200, 0])


def test_nothing_compiles_after_the_constructor():
    odometry = Odometry(trim="start", room_m=3)
    assert len(step.advance.signatures) == len(step.aid.signatures) == 1
    frozen = SHORT[300:400].copy()
    frozen.flags.writeable = False
    odometry.step(0, [0, 0, 10], np.zeros(3, np.float32))
    for imu in SHORT[:100].astype(np.float32), np.asfortranarray(SHORT[100:200]), SHORT[200:300:2], frozen, SHORT[:0]:
        odometry.step_many(imu)
    assert odometry.aid(Fix(int(SHORT[399, 0]), [0, 0, 1], np.zeros(3, np.float32), 1, 1))
    assert len(step.advance.signatures) == len(step.aid.signatures) == 1


def test_a_rotation_is_orthonormal_after_ten_million_steps():
    @numba.njit
    def tumble(filters, rates):
        for index in range(10_000_000):
            kalman.propagate(filters[0], (0.0, 0.0, 9.81), rates[index % len(rates)], 0.005)

    filters, row = np.zeros(1, kalman.FILTER), np.zeros(18)
    filters["attitude"][0, 3] = 1
    tumble(filters, np.random.default_rng(0).normal(0, 5, (1009, 3)))
    row[4:8] = filters["attitude"][0]
    rotation = Estimate(row).rotation
    assert np.abs(rotation @ rotation.T - np.eye(3)).max() < 1e-9
    assert np.linalg.det(rotation) == pytest.approx(1, abs=1e-9)


@numba.njit
def _turned_and_levelled(first, second, vector):
    return rotate(compose(exp(second), exp(first)), vector), rotate(levelling(vector), vector)


@given(VECTORS, VECTORS, VECTORS | st.just((0.0, 0.0, -1.0)))
def test_rotations_agree_with_scipy(first, second, vector):
    turned, levelled = _turned_and_levelled(first, second, vector)
    assert turned == pytest.approx((Rotation.from_rotvec(second) * Rotation.from_rotvec(first)).apply(vector), abs=1e-9)
    assert levelled == pytest.approx([0, 0, np.linalg.norm(vector)], abs=1e-7)


def test_at_rest_it_finds_tilt_and_gyro_bias_and_does_not_drift():
    tilt, t = Rotation.from_euler("xy", [12, -7], degrees=True), np.arange(30_000) / 100
    readings = np.r_[tilt.inv().apply([0, 0, 9.9]), 0.02, -0.03, 0.04]
    noise = np.random.default_rng(0).normal(0, [0.01] * 3 + [0.002] * 3, (len(t), 6))
    rows = estimate(np.column_stack([t, readings + noise]))
    assert phases_of(rows) == [Status.REST]
    assert not rows[:, POSITION].any() and not rows[:, VELOCITY].any() and rows[:, POSITION_STD].max() < 0.05
    settled, last = Rotation.from_quat(rows[[500, -1], 4:8])
    assert (last * tilt.inv()).apply([0, 0, 1]) == pytest.approx([0, 0, 1], abs=0.005)
    assert np.degrees((last * settled.inv()).magnitude()) < 2  # the bias alone would turn it twice round


def test_each_flight_of_a_log_goes_through_the_phases():
    plans = [Plan(duration_s=4), Plan("hover", 10), Plan("cruise", 3, course_deg=100, rest_s=5)]
    flight = simulate(plans, Airframe(offset_spread_mps2=0.05, gyro_bias_rps=(0.02, -0.01, 0.03)))
    rows = estimate(flight.imu)
    each = [Status.TAKEOFF, Status.FLIGHT, Status.LANDING, Status.REST]
    assert phases_of(rows) == [Status.REST, *each * 3]
    assert velocity_error_mps(rows, flight) < 0.15
    for times in flight.timelines:
        assert has(between(rows, times.liftoff_s - 2, times.liftoff_s), Status.REST).all()
        assert has(between(rows, times.liftoff_s + 0.8, times.liftoff_s + 2), Status.TAKEOFF).all()
        assert has(between(rows, times.path_start_s, times.touchdown_s - 0.3), Status.FLIGHT).all()
        landed = between(rows, times.touchdown_s + 1.5, times.touchdown_s + 2)
        assert not landed[:, VELOCITY].any() and not np.ptp(landed[:, POSITION], axis=0).any()


@pytest.mark.parametrize("seed", range(4))
def test_being_picked_up_by_hand_is_no_takeoff(seed):
    t, random = np.arange(450) / 100, np.random.default_rng(seed)
    held_s = (t - 3).clip(0)
    tilt = Rotation.from_rotvec(np.outer(0.06 * np.sin(7 * held_s), [np.cos(seed), np.sin(seed), 0]))
    force = tilt.inv().apply(np.outer(9.81 + np.sin(4 * held_s), [0, 0, 1]))
    readings = np.column_stack([force, np.gradient(tilt.as_rotvec(), t, axis=0)])
    tremor = np.outer(np.where(held_s > 0, 10, 1), [0.01] * 3 + [0.001] * 3)
    assert phases_of(estimate(np.column_stack([t, readings + random.normal(0, tremor)]))) == [Status.REST]


def test_a_soft_touchdown_is_noticed_while_the_rotors_still_shake():
    flight = simulate(Plan("hover", 3, rest_s=3), rate_hz=100)
    imu, touchdown_s = flight.imu.copy(), flight.timelines[0].touchdown_s
    landed = imu[:, 0] > touchdown_s - 0.2
    imu[landed, 1:] = np.random.default_rng(0).normal(
        [0, 0, 9.81, 0, 0, 0], [0.05] * 3 + [0.003] * 3, (landed.sum(), 6)
    )
    imu[np.flatnonzero(landed)[4:6], 3] += 1.2
    rows = estimate(imu)
    assert not has(rows, Status.LANDING).any() and has(between(rows, touchdown_s + 0.8), Status.REST).all()


def test_a_climb_that_the_network_keeps_reporting_is_taken_for_its_bias():
    flight, odometry = simulate(Plan("hover", 600), rate_hz=100), Odometry()
    run = odometry.model.run

    def biased():
        run()
        odometry.model.velocity[0, 2] += 0.05

    odometry.model.run = biased
    heights_m = between(odometry.step_many(flight.imu), 20, 600)[:, 3]
    assert abs(heights_m[-1] - heights_m[0]) < 0.05 * 580 / 3


def test_the_estimate_is_in_the_world_frame_and_the_body_velocity_is_not():
    flight = simulate(Plan("cruise", 20, 1.0, course_deg=90, turn_deg=170), seed=2)
    turns = Rotation.from_quat(flight.truth.quaternion)
    rows = estimate(flight.imu[: turns.magnitude().argmax() + 1])
    now, turn = Estimate(rows[-1]), turns[len(rows) - 1]
    assert np.degrees(turn.magnitude()) > 30
    assert now.velocity == pytest.approx([0, 1, 0], abs=0.25)
    assert now.body_velocity == pytest.approx(turn.inv().apply([0, 1, 0]), abs=0.25)
    assert now.position[:2] == pytest.approx(flight.truth.position[len(rows) - 1, :2], abs=2)
    assert np.all(now.position_std > rows[len(rows) // 2, POSITION_STD])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Odometry(trim="yes"), "unknown trim"),
        (lambda: Odometry(room_m=0), "room must be"),
        (lambda: Odometry(room_m=np.nan), "room must be"),
        (lambda: Odometry(provider="abacus"), "unknown provider"),
        (lambda: Odometry().step_many(SHORT[:, 1:]), "rows of t, ax"),
        (lambda: Odometry().step(0, 9.81, 0), "three accelerometer"),
        (lambda: Odometry().step(0, [9.81], [0, 0, 0]), "three accelerometer"),
        (lambda: Odometry().reset(trim="yes"), "unknown trim"),
    ],
)
def test_a_wrong_argument_is_named(attempt, message):
    with pytest.raises(DinsioError, match=message):
        attempt()
