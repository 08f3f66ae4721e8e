"""The measurements that training shares, and the check built on them, against a simulator that knows the answers."""

import json
from dataclasses import replace

import numpy as np
import pytest
from dinsio.firmware_bridge import health
from dinsio.firmware_bridge.logs import Log
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import Trajectory
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

FLIGHT = simulate(Plan(path="wander", turn_deg=40), rate_hz=100)
IMU, TRUTH = FLIGHT.imu, FLIGHT.truth


def changed(rows, columns, values):
    imu = IMU.copy()
    imu[rows, columns] = values
    return imu


def findings(imu, reference=None):
    return {finding.topic: finding for finding in health.check(Log("log", imu, reference)).findings}


EXTRAPOLATED = changed(
    slice(2000, None), slice(1, 7), IMU[2000, 1:] + np.outer(IMU[2000:, 0] - 20, [1, 2, 3, 40, 5, 6])
)
FROZEN = changed(slice(1000, 1200), slice(1, 7), IMU[1000, 1:])


def test_usable_leaves_out_what_was_not_measured_and_keeps_short_dropouts():
    imu = FROZEN.copy()
    imu[2000:], imu[500:510, 1:] = EXTRAPOLATED[2000:], np.linspace(IMU[500, 1:], IMU[509, 1:], 10)
    imu[600, 3], imu[700, 0], imu[800, 0] = np.nan, imu[699, 0], 1e9
    imu[1500:, 0] += 1
    spans = health.spans(~health.usable(imu)).tolist()
    assert spans == [[600, 601], [700, 701], [800, 801], [1002, 1200], [1499, 1501], [2002, len(imu)]]


@pytest.mark.parametrize(("rate_hz", "mounting_deg"), [(50, (0, 0, 0)), (200, (20, -110, 40)), (1000, (0, 0, 90))])
def test_flights_are_found_in_any_mounting(rate_hz, mounting_deg):
    plans = [Plan(duration_s=5), Plan(path="hover", duration_s=10)]
    flight = simulate(plans, Airframe(mounting_deg=mounting_deg), rate_hz=rate_hz)
    found = flight.imu[health.spans(health.airborne(flight.imu)), 0]
    np.testing.assert_allclose(found, [[each.liftoff_s, each.touchdown_s] for each in flight.timelines], atol=0.5)
    resting = health.at_rest(flight.imu)
    assert resting.sum() > 6 * rate_hz
    assert np.abs(flight.truth.velocity[resting]).max() < 0.01


def test_a_crash_ends_the_flight_though_the_rotors_still_turn():
    on_its_back = changed(slice(2500, None), slice(1, 7), IMU[1200 : len(IMU) - 1300, 1:] * [1, -1, -1, 1, -1, -1])
    [(_, stop)] = health.spans(health.airborne(on_its_back))
    assert stop == pytest.approx(2500, abs=30)


@settings(max_examples=12)
@given(st.floats(-0.4, 0.4), st.sampled_from([0, 7.3, 1.7e9]), arrays(float, 3, elements=st.floats(-1.8, 1.8)))
def test_a_planted_clock_offset_and_mounting_are_recovered(offset_s, epoch_s, turn):
    mounting = Rotation.from_rotvec(turn)
    attitude = Rotation.from_quat(TRUTH.quaternion) * mounting.inv()
    reference = Trajectory(TRUTH.t + epoch_s - offset_s, TRUTH.position, attitude.as_quat())
    alignment = health.align(IMU, reference)
    assert alignment.matches
    assert alignment.clock_offset_s + epoch_s == pytest.approx(offset_s, abs=0.003)
    assert np.degrees((Rotation.from_matrix(alignment.mounting) * mounting.inv()).magnitude()) < 0.5
    true_velocity = Rotation.from_quat(TRUTH.quaternion).apply(TRUTH.velocity, inverse=True)
    error = health.body_velocity(alignment.apply(reference), IMU[:, 0]) - true_velocity
    assert np.abs(error[health.airborne(IMU)]).max() < 0.03


@pytest.mark.parametrize("offset_s", [-0.083, 12.5])
def test_positions_alone_give_the_clock(offset_s):
    alignment = health.align(IMU, Trajectory(TRUTH.t[::3] - offset_s, TRUTH.position[::3]))
    assert alignment.clock_offset_s == pytest.approx(offset_s, abs=0.005)
    assert alignment.mounting is None


def test_a_reference_is_not_bridged_across_its_gaps():
    gapped = Trajectory.from_rows(np.delete(TRUTH.rows(), slice(1001, 1100), axis=0))
    unknown = np.isnan(health.sample_at(gapped, IMU[:-1, 0] + 0.001).position[:, 0])
    assert health.spans(unknown).tolist() == [[1000, 1100]]


@pytest.mark.parametrize("mounting_deg", [(0, 0, 0), (0, 90, 0), (25, -110, 0)])
def test_drag_is_fitted_in_any_mounting(mounting_deg):
    flight = simulate([Plan(), Plan(path="wander")], Airframe(drag_per_s=0.25, mounting_deg=mounting_deg), rate_hz=100)
    drag = health.fit_drag(flight.imu, flight.truth)
    assert drag.coefficient_per_s == pytest.approx(0.25, rel=0.05)
    assert drag.correlation > 0.95
    assert len(drag.offsets_mps2) == 2
    if not any(mounting_deg):
        np.testing.assert_allclose(drag.offsets_mps2, [Airframe().offset_mps2] * 2, atol=0.01)


def test_a_good_flight_has_nothing_to_report():
    found = findings(IMU, TRUTH)
    assert {finding.level for finding in found.values()} == {"ok"}
    assert {"rate", "gaps", "stream", "clipping", "units", "gravity", "vibration", "flights", "drag"} < set(found)


def shaken(size_mps2):
    return IMU + np.outer(size_mps2 * np.sin(230 * IMU[:, 0]) * (TRUTH.position[:, 2] > 0.1), [0, 0, 0, 1, 0, 0, 0])


@pytest.mark.parametrize(
    ("imu", "topic", "level", "words"),
    [
        (EXTRAPOLATED, "stream", "fault", "only up to 20.0 s"),
        (FROZEN, "stream", "fault", "frozen from 10.0 to 12.0 s"),
        (np.column_stack([np.arange(2 * len(IMU)) / 200, IMU[:, 1:].repeat(2, axis=0)]), "stream", "warning", "50%"),
        (IMU[:190], "flights", "fault", "never takes off"),
        (IMU[1000:], "flights", "warning", "--trim start"),
        (IMU[::10], "rate", "fault", "10 Hz"),
        (np.delete(IMU, slice(1500, 1600), axis=0), "gaps", "warning", "15.0 to 16.0 s"),
        (np.delete(IMU, slice(1000, 2200), axis=0), "gaps", "fault", "Motion during a gap is lost"),
        (np.vstack([IMU, IMU]), "samples", "fault", "one run in a file"),
        (changed(900, 2, np.nan), "samples", "warning", "1 row with NaN"),
        (IMU[:3], "samples", "fault", "only 3 samples"),
        (IMU * [1, 1, 1, 1, 57.3, 57.3, 57.3], "units", "fault", "--gyro-unit deg/s"),
        (IMU * [1, 1, -1, -1, 1, -1, -1], "gravity", "fault", "--axes"),
        (IMU * [1, 1.1, 1.1, 1.1, 1, 1, 1], "gravity", "warning", "Calibrate"),
        (shaken(6), "vibration", "warning", "Balance"),
        (np.column_stack([IMU[:, 0], shaken(12)[:, 1:].clip(-19.6, 19.6)]), "clipping", "fault", "az at 19.6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_planted_defect_is_named(imu, topic, level, words):
    finding = findings(imu)[topic]
    assert finding.level == level
    assert words in finding.message


TO_Y_UP = Rotation.from_euler("x", -90, degrees=True)
Y_UP = Trajectory(TRUTH.t, TO_Y_UP.apply(TRUTH.position), (TO_Y_UP * Rotation.from_quat(TRUTH.quaternion)).as_quat())
LOST = np.where((TRUTH.t > 15)[:, None] & (TRUTH.t < 18)[:, None], TRUTH.position[1500], TRUTH.position)


@pytest.mark.parametrize(
    ("reference", "topic", "level", "words"),
    [
        (replace(TRUTH, position=LOST), "reference", "fault", "frozen in flight from 15.0 to 18.0 s"),
        (Trajectory.from_rows(TRUTH.rows()[:2000]), "reference", "warning", "covers 6"),
        (Y_UP, "mounting", "warning", "z is not up"),
        (replace(TRUTH, t=TRUTH.t + 3), "clock", "warning", "--offset -3.00"),
        (simulate(Plan(path="wander"), seed=5).truth, "clock", "fault", "does not move as the IMU"),
        (Trajectory(TRUTH.t, TRUTH.position * 1000), "clock", "fault", "Check"),
        (replace(TRUTH, quaternion=TRUTH.quaternion[:, [3, 0, 1, 2]]), "mounting|clock", "warning|fault", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_reference_is_named(reference, topic, level, words):
    found = findings(IMU, reference)
    assert any(each.topic in topic and each.level in level and words in each.message for each in found.values()), found


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 700), st.integers(0, 3000), st.lists(st.tuples(st.integers(0), st.floats()), max_size=8))
def test_any_log_gets_a_verdict(length, start, edits):
    rows = np.hstack([IMU, TRUTH.rows()])[start : start + length].copy()
    for at, value in edits if rows.size else []:
        rows.flat[at % rows.size] = value
    checkup = health.check(Log("log", rows[:, :7], Trajectory.from_rows(rows[:, 7:])))
    assert checkup.findings
    assert not checkup.is_fit or len(rows) > 200


def test_the_command_speaks_plainly_and_in_json(dinsio, tmp_path):
    log, poses = tmp_path / "[red]log\x1b.csv", tmp_path / "poses.tum"
    np.savetxt(log, IMU * [1000, 1, 1, 1, 1, 1, 1], delimiter=",", header="t,ax,ay,az,gx,gy,gz")
    np.savetxt(poses, TRUTH.rows()[:, :8])
    output = dinsio("check", log, ok=False).stdout
    assert "--time-unit ms" in " ".join(output.split())
    assert "[red]log\\x1b.csv is not fit to use" in output
    result = json.loads(dinsio("check", log, "--time-unit", "ms", "--reference", poses, "--json").stdout)
    assert result["fit"]
    assert result["findings"][-1]["values"]["coefficient_per_s"] == pytest.approx(0.39, abs=0.02)
