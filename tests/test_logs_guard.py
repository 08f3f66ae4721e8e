"""Wrong units or axes never pass for a flight."""

import json

import numpy as np
import pytest
from dinsio.firmware_bridge.logs import open_log, read_log
from dinsio.firmware_bridge.logs.guard import Guard, guarded
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import Batch, DinsioError, Source, loop
from dinsio.onboard.run_folder import HEADERS, format_rows, read_summary

IMU = simulate(Plan(rest_s=20), rate_hz=100).imu
MISTAKES = {
    "time-unit ms": [1e3, 1, 1, 1, 1, 1, 1],
    "time-unit us": [1e6, 1, 1, 1, 1, 1, 1],
    "time-unit ns": [1e9, 1, 1, 1, 1, 1, 1],
    "rate is 10 Hz": [10, 1, 1, 1, 1, 1, 1],
    "rate is 2000 Hz": [0.05, 1, 1, 1, 1, 1, 1],
    "time does not advance": [-1, 1, 1, 1, 1, 1, 1],
    "accel-unit g": [1, *[1 / 9.81] * 3, 1, 1, 1],
    "accel-unit mg": [1, *[1000 / 9.81] * 3, 1, 1, 1],
    "accel-unit m/s2": [1, *[9.81] * 3, 1, 1, 1],
    "gravity left in": [1, 1, 1, 0, 1, 1, 1],
    "gyro-unit deg/s": [1, 1, 1, 1, *[57.3] * 3],
    "probably in rad/s": [1, 1, 1, 1, *[1 / 57.3] * 3],
    "z points down": [1, 1, -1, -1, 1, -1, -1],
    "y moves against the gyro": [1, 1, 1, 1, -1, 1, 1],
    "moves against the gyro": [1, 1, -1, 1, 1, -1, 1],
}


def inspect(imu, batch_rows=1000):
    guard = Guard("log")
    for start in range(0, len(imu), batch_rows):
        guard.inspect(imu[start : start + batch_rows])
    guard.inspect(imu[:0], is_last=True)
    return guard


def save(path, imu):
    path.write_bytes(HEADERS["imu.csv"] + format_rows(imu))
    return path


@pytest.mark.parametrize("batch_rows", [3, 10_000])
@pytest.mark.parametrize("advice", MISTAKES)
def test_a_mistake_is_refused_with_its_fix(advice, batch_rows):
    with pytest.raises(DinsioError, match=advice):
        inspect(IMU * MISTAKES[advice], batch_rows)


@pytest.mark.parametrize("rate_hz", [47, 200, 1000])
@pytest.mark.parametrize("path", ["wander", "hover"])
def test_right_units_pass_in_other_mountings(rate_hz, path):
    airframe = Airframe(drag_per_s=0.15, mounting_deg=(0, -110, 30), gyro_bias_rps=(0, 0.02, 0.08), noise=3)
    assert inspect(simulate(Plan(path=path), airframe, rate_hz=rate_hz, jitter=0.2).imu).has_started


@pytest.mark.parametrize("columns", [[0, 2, 1, 3, 4, 5, 6], [0, 1, 2, 3, 5, 4, 6]])
def test_x_and_y_swapped_in_one_sensor_are_refused(columns):
    with pytest.raises(DinsioError, match="swapped"):
        inspect(IMU[:, columns])


def test_a_live_run_that_was_refused_is_refused_again(tmp_path):
    source = open_log(save(tmp_path / "log.csv", IMU * MISTAKES["gyro-unit deg/s"]), guard=False)
    batches = (Batch(part) for batch in source.batches for part in np.array_split(batch.imu, 40))
    with pytest.raises(DinsioError):
        loop.run(Source("link", guarded(batches, "link"), live=True), None, tmp_path / "run")
    assert "--gyro-unit deg/s" in read_summary(tmp_path / "run").error
    save(tmp_path / "run" / "imu.csv", IMU * MISTAKES["gyro-unit deg/s"])
    with pytest.raises(DinsioError, match="--gyro-unit deg/s"):
        read_log(tmp_path / "run")


def test_a_file_yields_no_sample_before_it_is_refused(tmp_path):
    source = open_log(save(tmp_path / "log.csv", IMU * MISTAKES["accel-unit g"]))
    with pytest.raises(DinsioError, match=r"log\.csv: the accelerometer"):
        next(source.batches)


def test_a_live_recording_always_replays(tmp_path):
    imu = IMU * MISTAKES["z points down"]
    save(tmp_path / "imu.csv", imu)
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 1, "live": True}))
    np.testing.assert_array_equal(read_log(tmp_path).imu, imu)


def test_the_run_command_fails_until_told_the_units(dinsio, tmp_path):
    log = save(tmp_path / "log.csv", IMU[1900:3000] * MISTAKES["gyro-unit deg/s"])
    result = dinsio("run", log, "--record-only", "--out", tmp_path / "wrong", ok=False)
    assert "--gyro-unit deg/s" in result.stderr
    dinsio("run", log, "--record-only", "--gyro-unit", "deg/s", "--out", tmp_path / "right")
    np.testing.assert_allclose(read_log(tmp_path / "right").imu, IMU[1900:3000], rtol=1e-3)
