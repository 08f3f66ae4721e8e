import math
from dataclasses import replace

import numpy as np
import pytest
from dinsio.benchmarks.alignment import ALIGNMENTS
from dinsio.benchmarks.intervals import Interval
from dinsio.benchmarks.metrics import never_moves, score
from dinsio.firmware_bridge.logs import read_trajectory
from dinsio.onboard import DinsioError, Trajectory
from evo.core import metrics as evo_metrics
from evo.core.trajectory import PoseTrajectory3D
from evo.core.units import Unit
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.transform import Rotation

T = np.arange(2000) / 100
ONE_FRAME = Interval(1, "frames")
TILTED = Rotation.from_rotvec([0.4, -0.3, 1.2])


def flight(t=T):
    rates = np.array([0.9, 0.6, 0.4])
    angles = np.outer(t, rates)
    attitude = Rotation.from_euler("xyz", np.column_stack([0.2 * np.sin(t), 0.2 * np.cos(1.3 * t), 0.5 * t]))
    return Trajectory(t, 2 * np.sin(angles), attitude.as_quat(canonical=True), 2 * rates * np.cos(angles))


def moved(trajectory, rotation=TILTED, shift=(3.0, -2.0, 1.0), scale=1.0):
    attitude = rotation * Rotation.from_quat(trajectory.quaternion)
    position, velocity = (scale * rotation.apply(part) for part in (trajectory.position, trajectory.velocity))
    return Trajectory(trajectory.t, position + shift, attitude.as_quat(), velocity)


def drifting(trajectory):
    walk = np.cumsum(np.random.default_rng(0).normal(0, 0.01, (len(trajectory.t), 6)), axis=0)
    attitude = Rotation.from_quat(trajectory.quaternion) * Rotation.from_rotvec(0.1 * walk[:, 3:])
    return moved(replace(trajectory, position=trajectory.position + walk[:, :3], quaternion=attitude.as_quat()))


def only(trajectory, rows):
    return Trajectory.from_rows(trajectory.rows()[rows])


def for_evo(trajectory):
    return PoseTrajectory3D(trajectory.position, np.roll(trajectory.quaternion, 1, axis=1), trajectory.t)


def evo_rmse(metric, estimate, reference):
    metric.process_data((reference, estimate))
    return metric.get_statistic(evo_metrics.StatisticsType.rmse)


@pytest.mark.parametrize("align", ["se3", "sim3", "origin", "none"])
@pytest.mark.parametrize(
    ("interval", "delta", "unit"),
    [(ONE_FRAME, 1, Unit.frames), (Interval(2), 200, Unit.frames), (Interval(1.5, "m"), 1.5, Unit.meters)],
)
def test_agrees_with_evo(align, interval, delta, unit):
    reference = flight(T[:600])
    reference.position[200:260] = reference.position[200]  # standing still ties the distances
    estimate = moved(drifting(reference), scale=1.1)
    ours = score(estimate, reference, align, interval)

    estimate, reference = for_evo(estimate), for_evo(reference)
    if align == "origin":
        estimate.align_origin(reference)
    elif align != "none":
        estimate.align(reference, correct_scale=align == "sim3")
    rpe = evo_metrics.RPE(delta=delta, delta_unit=unit, all_pairs=True, pairs_from_reference=True)
    assert ours.ate_rmse_m == approx(evo_rmse(evo_metrics.APE(), estimate, reference), abs=1e-9)
    assert ours.rpe_rmse_m == approx(evo_rmse(rpe, estimate, reference), abs=1e-9)
    assert ours.rpe_pairs == len(rpe.error)
    assert ours.path_length_m == approx(reference.path_length, abs=1e-9)


@given(st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(-1e3, 1e3)] * 3))
def test_only_unaligned_ate_sees_a_rigid_offset(turn, shift):
    reference = flight(T[::5])
    estimate = moved(reference, Rotation.from_rotvec(turn), shift)
    for align in ("se3", "origin"):
        result = score(estimate, reference, align)
        assert max(result.ate_rmse_m, result.rpe_rmse_m, result.velocity_rmse_mps, result.drift_percent) < 1e-8
    unaligned = score(estimate, reference, "none")
    assert unaligned.ate_rmse_m == approx(math.sqrt(3 * np.mean((estimate.position - reference.position) ** 2)))
    assert unaligned.rpe_rmse_m < 1e-8


def test_jitter_gives_rpe_root_two_times_ate():
    reference = flight()
    estimate = replace(reference, position=reference.position + np.random.default_rng(0).normal(0, 0.05, (len(T), 3)))
    result = score(estimate, reference, delta=ONE_FRAME)
    assert result.rpe_rmse_m / result.ate_rmse_m == approx(math.sqrt(2), rel=0.03)


def test_ate_sees_a_scale_error_that_one_frame_rpe_barely_does():
    estimate = moved(flight(), scale=1.02)
    result = score(estimate, flight(), delta=ONE_FRAME)
    assert result.ate_rmse_m == approx(0.02 * score(never_moves(flight()), flight()).ate_rmse_m)
    assert result.rpe_rmse_m < result.ate_rmse_m / 100
    similar = score(estimate, flight(), "sim3")
    assert (similar.scale, similar.ate_rmse_m, similar.velocity_rmse_mps) == approx((1 / 1.02, 0, 0), abs=1e-9)


@pytest.mark.parametrize("align", ["yaw", "origin-yaw"])
def test_yaw_alignment_removes_heading_but_not_tilt_even_with_x_up(align):
    x_up = Rotation.from_quat(flight().quaternion) * Rotation.from_euler("y", -90, degrees=True)
    reference = replace(flight(), quaternion=x_up.as_quat())
    assert score(moved(reference, Rotation.from_euler("z", 2.5)), reference, align).ate_rmse_m < 1e-9
    assert score(moved(reference), reference, align).ate_rmse_m > 0.5


def test_a_mirror_image_does_not_fit():
    assert score(replace(flight(), position=flight().position * [1, -1, 1]), flight()).ate_rmse_m > 1


def test_velocity_is_compared_in_each_sides_body_frame():
    reference = flight()
    bias = Rotation.from_quat(reference.quaternion).apply([0.3, 0, -0.4])
    result = score(moved(replace(reference, velocity=reference.velocity + bias)), reference)
    assert (*result.velocity_axis_rmse_mps, result.velocity_rmse_mps) == approx((0.3, 0, 0.4, 0.5), abs=1e-9)


def test_drift_is_the_final_error_over_the_path():
    estimate = replace(flight(), position=flight().position + np.outer(T / T[-1], [0, 0.6, 0.8]))
    result = score(estimate, flight())
    assert result.drift_percent == approx(100 / result.path_length_m)


@pytest.mark.parametrize("align", ALIGNMENTS)
def test_never_moves_scores_the_references_own_motion(align):
    reference = flight()
    centre = reference.position.mean(axis=0) if align in ("se3", "sim3", "yaw") else reference.position[0]
    result = score(never_moves(reference), reference, align)
    expected = (reference.position - centre, reference.position[500:] - reference.position[:-500], reference.velocity)
    assert [result.ate_rmse_m, result.rpe_rmse_m, result.velocity_rmse_mps] == approx(
        [math.sqrt(3 * np.mean(vectors**2)) for vectors in expected]
    )


@pytest.mark.parametrize("placeholder", [None, [0, 0, 0, 1.0], [0, 0, 0, 0.0], [np.nan] * 4])
def test_position_only_truth_inflates_nothing(placeholder):
    reference = Trajectory(T, flight().position, placeholder and np.tile(placeholder, (len(T), 1)))
    result = score(moved(flight()), reference)
    assert (result.frame, result.differenced) == ("world", ("reference",))
    assert result.rpe_rmse_m < 1e-9 and result.velocity_rmse_mps < 0.003
    with pytest.raises(DinsioError, match="reference has no attitude"):
        score(flight(), reference, "origin")


def test_differencing_does_not_turn_mocap_jitter_into_velocity():
    position = flight().position + np.random.default_rng(0).normal(0, 0.0005, (len(T), 3))
    assert score(flight(), replace(flight(), position=position, velocity=None)).velocity_rmse_mps < 0.015


@pytest.mark.parametrize("reference_hz", [1, 10, 360])
def test_a_reference_on_other_stamps_is_interpolated(reference_hz):
    reference = flight(np.arange(0.0031, 20, 1 / reference_hz))
    result = score(moved(replace(flight(), t=T + 1.7e9)), replace(reference, t=reference.t + 1.7e9))
    assert max(result.ate_rmse_m, result.rpe_rmse_m, result.velocity_rmse_mps) < 0.003
    assert result.rpe_pairs > 10


@pytest.mark.parametrize("as_nan", [False, True])
def test_a_gap_in_the_reference_is_not_bridged(as_nan):
    rows, lost = replace(flight(), velocity=None).rows(), slice(500, 800)
    rows[lost, 1:] = np.nan
    result = score(flight(), Trajectory.from_rows(rows if as_nan else np.delete(rows, lost, axis=0)))
    assert (result.poses, result.unscored_poses) == (1700, 300)
    assert max(result.ate_rmse_m, result.rpe_rmse_m) < 1e-9 and result.velocity_rmse_mps < 0.004


def test_repeated_stamps_are_dropped_but_a_second_run_is_refused():
    assert score(only(flight(), np.r_[:900, 899, 897, 900:2000]), flight()).unscored_poses == 2
    with pytest.raises(DinsioError, match=r"estimate's time runs back from 19\.990 to 0\.000"):
        score(only(flight(), np.r_[:2000, :5]), flight())


@pytest.mark.parametrize("offset_s", [19.95, 12, 1.7e9])
def test_clocks_that_barely_overlap_are_refused(offset_s):
    with pytest.raises(DinsioError, match="clocks overlap for only"):
        score(flight(), replace(flight(), t=T + offset_s))


@pytest.mark.parametrize("diverged", [np.nan, np.inf, 1e200])
def test_a_diverged_or_empty_estimate_is_refused(diverged):
    estimate = flight()
    estimate.position[1500:] = diverged
    with pytest.raises(DinsioError, match=r"no usable position at 15\.000 s"):
        score(estimate, flight())
    with pytest.raises(DinsioError, match="0 usable poses"):
        score(only(flight(), slice(0)), flight())


@pytest.mark.parametrize("text", ["21", "500m", "2000f"])
def test_an_interval_longer_than_the_flight_gives_no_rpe(text):
    result = score(flight(), flight(), delta=Interval.parse(text))
    assert math.isnan(result.rpe_rmse_m) and result.rpe_pairs == 0


@given(st.text("0123456789.-e smf", max_size=6))
def test_an_interval_is_refused_or_reads_back(text):
    try:
        interval = Interval.parse(text)
    except DinsioError:
        return
    assert Interval.parse(str(interval)) == interval


def test_never_moves_on_nanobench_gives_the_known_figure(data):
    references = map(read_trajectory, (data / "nanobench/test").iterdir())
    assert np.mean([score(never_moves(each), each).ate_rmse_m for each in references]) == approx(0.857, abs=1e-3)
