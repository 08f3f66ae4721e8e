"""Every real file is read, and judged rightly."""

import numpy as np
import pytest
from dinsio.firmware_bridge import health
from dinsio.firmware_bridge.logs import read_log, read_trajectory
from dinsio.onboard import DinsioError

DEFECTS = {
    "nanobench/damaged/B5_helix_medium_rep2.csv.gz": "extrapolated along a straight line from 41.0",
    "nanobench/damaged/B6_linear_ramp_rep4.csv.gz": "only up to 23.1 s",
    "nanobench/damaged/B7_oval_slow_rep1.csv.gz": "never takes off",
    "nanobench/damaged/B9_trefoil_fast_rep10.csv.gz": "only up to 19.2 s",
    "nanobench/test/B9_trefoil_medium_rep13.csv.gz": "only up to 38.0 s",
    "nanobench/train/B2_circle_medium_rep1.csv.gz": "only up to 25.0 s",
    "idsia/damaged/melon_20251017_run2.parquet": "frozen in flight from 56.7",
    "idsia/damaged/square_20251017_run1.parquet": "readings are frozen",
}
# Rate, reference (p: position, q: attitude, v: velocity), and the topics of its faults.
FORMATS = {
    "crazyflie_usd/jana00": (507, "pq", []),
    "crazyflie_usd/jana01": (507, "pq", []),
    "crazyflie_usd/eckart00": (506, "pq", []),
    "crazyflie_usd/lighthouse_log01": (101, "p", []),
    "csv/crazyflie_suite_hover.csv": (100, "p", []),
    "idsia/square_20251017_run2.csv": (100, "pqv", []),
    "px4/quadrotor_local.ulg": (219, "", []),
    "px4/sitl_position.ulg": (203, "pqv", []),
    "px4/sample_log_small.ulg": (205, "", ["flights"]),
    "ardupilot/log171.bin": (50, "pqv", []),
    "ardupilot/test.BIN": (45, "pqv", ["flights"]),
    "ardupilot/vtol.tlog": (4, "", ["rate"]),
    "ros/ardrone_imu.bag": (49, "", []),
    "ros/rosbag2_dummy_values": (25, "", ["rate", "units", "stream"]),
    "tumvi_room4": (199, "pq", []),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_check_names_the_defect(data, name):
    assert any(DEFECTS[name] in fault.message for fault in health.check(read_log(data / name)).faults)


@pytest.mark.parametrize(
    ("dataset", "vehicle", "drag_per_s"),
    [("nanobench", "crazyflie", 0.39), ("idsia", "crazyflie-brushless", 0.45), ("euroc", "EuRoC", 0.19)],
)
def test_every_good_flight_passes(data, dataset, vehicle, drag_per_s):
    coefficients = []
    for path in data.glob(f"{dataset}/*/*"):
        if path.relative_to(data).as_posix() not in DEFECTS:
            log = read_log(path)
            checkup = health.check(log)
            values = {finding.topic: finding.values for finding in checkup.findings}
            assert checkup.is_fit, checkup
            assert vehicle in log.vehicle
            assert abs(values["clock"]["offset_s"]) < (0.1 if dataset == "nanobench" else 0.01)
            assert values["mounting"]["angle_deg"] < (7 if dataset == "nanobench" else 1)
            assert dataset == "euroc" or len(values["flights"]["times_s"]) == 1
            coefficients.append(values["drag"]["coefficient_per_s"])
    assert np.median(coefficients) == pytest.approx(drag_per_s, abs=0.03)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(data, name):
    rate_hz, parts, faults = FORMATS[name]
    log = read_log(data / "formats" / name, guard="rate" not in faults)
    checkup = health.check(log)
    assert checkup.findings[0].values["rate_hz"] == pytest.approx(rate_hz, rel=0.03)
    assert [fault.topic for fault in checkup.faults] == faults
    assert "units" in faults or 8 < np.median(log.imu[:, 3]) < 11
    found = [log.reference.position, log.reference.quaternion, log.reference.velocity] if log.reference else []
    assert "".join(letter for letter, part in zip("pqv", found, strict=False) if part is not None) == parts


@pytest.mark.parametrize(
    ("name", "cause"), [("csv/cflib_acc_only_10hz.csv", "no gyro"), ("ardupilot/vtol.tlog", "needs 50 to 1000 Hz")]
)
def test_unusable_logs_are_refused_with_the_reason(data, name, cause):
    with pytest.raises(DinsioError, match=cause):
        read_log(data / "formats" / name)


def test_tum_files_read_as_numpy_reads_them(data):
    for path in [*data.glob("formats/trajectories/*"), data / "euroc/train/MH_03_medium/groundtruth_tum.txt"]:
        np.testing.assert_array_equal(read_trajectory(path).rows()[:, :8], np.loadtxt(path))


@pytest.mark.parametrize("name", ["crazyflie_usd/jana00", "px4/sitl_position.ulg", "ardupilot/log171.bin"])
def test_a_truncated_file_gives_its_beginning(data, tmp_path, name):
    content = (data / "formats" / name).read_bytes()
    (tmp_path / "cut").write_bytes(content[: len(content) // 2])
    whole, cut = read_log(data / "formats" / name).imu, read_log(tmp_path / "cut").imu
    assert len(cut) > len(whole) / 3
    np.testing.assert_array_equal(cut, whole[: len(cut)])
