"""CSV files, TUM files and run folders."""

import gzip
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from dinsio.firmware_bridge.logs import Conventions, LogOptions, open_log, read_log, read_trajectory, table
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.onboard import DinsioError
from dinsio.onboard.run_folder import HEADERS, format_rows
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

FLIGHT = simulate(Plan(duration_s=4), rate_hz=100)
IMU, POSES = FLIGHT.imu[500:560].round(6), FLIGHT.truth.rows()[800:860].round(6)
HEADER = "t,ax,ay,az,gx,gy,gz"
DEGREES = 180 / np.pi


def text_of(rows, header=HEADER, separator=","):
    lines = [separator.join(map(repr, row)) for row in rows.tolist()]
    return "\n".join([header, *lines] if header else lines) + "\n"


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def run_folder(folder, imu, poses=None, **summary):
    folder.mkdir(exist_ok=True)
    (folder / "summary.json").write_text(json.dumps({"format_version": 1, **summary}))
    (folder / "imu.csv").write_bytes(HEADERS["imu.csv"] + format_rows(imu))
    if poses is not None:
        (folder / "reference.csv").write_bytes(HEADERS["reference.csv"] + format_rows(poses))
    return folder


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "log"

    return save


CLEAN = text_of(IMU)
SAME_TABLE = {
    "clean": lambda text: text,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": lambda text: text.upper(),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "title": lambda text: "Flight 3, flown 12 05 2026, in the big hall, by hand\n\n" + text,
    "windows-1252 title": lambda text: "Flug bei 20 °C\n".encode("cp1252") + text.encode(),
    "units row": lambda text: text.replace("\n", "\ns,m/s2,m/s2,m/s2,rad/s,rad/s,rad/s\n", 1),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,,\n"),
    "comments": lambda text: text.replace("\n", "\n# 1,2,3,4,5,6,7\n"),
    "trailing separator": each_line(lambda line: line + ","),
    "text column": each_line(lambda line: '"a, b",' + line),
    "reordered": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "no last newline": lambda text: text.rstrip(),
    "torn last line": lambda text: text + "5.6,0.01,0.0",
    "nuls": lambda text: text + "5.6,0.0" + "\0" * 600_000,
    "spreadsheet notes": lambda text: text + ",,,,,,\n5.59,,,,,,\nStep: 0.01 = 1/100,,,,,,\n",
}


@pytest.mark.parametrize("change", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_csv_as_users_save_it_reads_like_a_clean_one(saved, change):
    np.testing.assert_array_equal(read_log(saved(change(CLEAN))).imu, IMU)


def with_line(number, line):
    lines = CLEAN.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:], ""])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows of numbers"),
        (HEADER + "\n", "no IMU samples"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN.encode())[:-200], "damaged"),
        (with_line(9, "5.07,0,0,about 9,0,0,0"), "line 9: 'about 9'"),
        (with_line(9, "5.07,0,0,true,0,0,0"), "line 9: 'true'"),
        (with_line(2, "#DIV/0!,0,0,9,0,0,0"), "line 2: '#DIV/0!'"),
        (with_line(9, '"1,975",0,0,9,0,0,0'), "line 9: '1,975'"),
        (with_line(9, "5.07,0,9,0,0,0\n5.08,0,0,9,81,0,0,0"), "line 9: 6 cells"),
        (CLEAN.replace("gz", "gx,gz,gy", 1), "more than one column named g"),
        (CLEAN.replace("\n", "\n7,")[:-2], "no header with as many names"),
        (text_of(IMU, None), "--columns"),
        (text_of(IMU[:, :4], "t,ax,ay,az"), "no gyro"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_bad_csv_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(DinsioError, match=cause):
        read_log(saved(content))


def test_an_error_names_its_line_in_any_chunk(saved, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CHARS", 200)
    with pytest.raises(DinsioError, match="line 50:"):
        read_log(saved(with_line(50, "5.48,0,0,x,0,0,0")))


def test_a_heading_cannot_drive_the_terminal(saved):
    with pytest.raises(DinsioError) as error:
        read_log(saved(text_of(IMU, "\x1bcreset,b,c,d,e,f,h")))
    assert "\x1b" not in str(error.value)


def test_nan_and_bad_stamps_reach_the_estimator(saved):
    imu = IMU.copy()
    imu[30, 2], imu[35, 0], imu[40, 0], imu[45, 6] = np.nan, imu[34, 0], 1.0, np.inf
    np.testing.assert_array_equal(read_log(saved(text_of(imu).replace("nan", ""))).imu, imu)


@pytest.mark.parametrize(
    ("header", "scale", "options"),
    [
        ("Timestamp,acc.x,acc.y,acc.z,gyro.x,gyro.y,gyro.z", [1e3, *[1 / 9.81] * 3, *[DEGREES] * 3], {}),
        ("time [us],ax (g),ay (g),az (g),gx [°/s],gy [°/s],gz [°/s]", [1e6, *[1 / 9.81] * 3, *[DEGREES] * 3], {}),
        ("time,accX,accY,accZ,gyroX,gyroY,gyroZ", 1, {}),
        ("timeTick,accX,accY,accZ,gyroX,gyroY,gyroZ", [1e3, *[1 / 9.81] * 3, *[DEGREES] * 3], {}),
        ("t,ax_body,ay_body,az_body,wx,wy,wz", 1, {}),
        (HEADER, [1, 1, -1, -1, 1, -1, -1], {"axes": "frd"}),
        (
            "T,X,Y,Z,P,Q,R",
            [1e9, *[1000 / 9.81] * 3, 1, 1, 1],
            {"columns": (*"txyzpqr",), "time_unit": "ns", "accel_unit": "mg"},
        ),
        (None, 1, {"columns": (*"1234567",)}),
    ],
)
def test_columns_units_and_axes_are_converted(saved, header, scale, options):
    log = read_log(saved(text_of(IMU * scale, header)), LogOptions(**options))
    np.testing.assert_allclose(log.imu, IMU, atol=1e-12)
    assert log.reference is None


@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3))
def test_axes_are_a_rotation_or_refused(order, negated):
    axes = "".join(("fb", "lr", "ud")[axis][sign] for axis, sign in zip(order, negated, strict=True))
    in_sensor = np.eye(3)[:, order] * np.where(negated, -1, 1)  # forward, left and up, as the sensor reads them
    if np.linalg.det(in_sensor) < 0:
        with pytest.raises(DinsioError, match="right-handed"):
            Conventions(axes=axes)
    else:
        imu = Conventions(axes=axes).to_si(np.column_stack([np.zeros(3), in_sensor, in_sensor]))
        np.testing.assert_array_equal(imu[:, 1:], np.tile(np.eye(3), 2))


@given(arrays(float, st.tuples(st.integers(1, 30), st.just(7))), st.integers(180, 900))
def test_a_run_folder_reads_exactly_what_was_written(tmp_path_factory, imu, chunk_chars):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "CHUNK_CHARS", chunk_chars)
        log = read_log(run_folder(tmp_path_factory.mktemp("run"), imu, live=True))
    np.testing.assert_array_equal(log.imu, imu)


@given(st.integers(0, 1500), st.sampled_from([0, 4096]))
def test_a_run_folder_survives_a_power_cut_at_any_byte(tmp_path_factory, lost, nuls):
    folder = run_folder(tmp_path_factory.mktemp("run"), IMU, POSES, live=True, vehicle="crazyflie")
    whole = {}
    for file in folder / "imu.csv", folder / "reference.csv":
        content = file.read_bytes()[: -lost or None]
        file.write_bytes(content + bytes(nuls))
        whole[file.stem] = content.count(b"\n") - 1
    log = read_log(folder)
    np.testing.assert_array_equal(log.imu, IMU[: whole["imu"]])
    np.testing.assert_array_equal(log.reference.rows(), POSES[: whole["reference"]])
    assert log.vehicle == "crazyflie"


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.text('0.,;e-"#[]{}\n\0 \tn', max_size=4)), max_size=6))
def test_any_damage_gives_rows_or_a_message(tmp_path_factory, edits):
    text = CLEAN
    for at, junk in edits:
        text = text[:at] + junk + text[at + 1 :]
    path = tmp_path_factory.mktemp("log") / "log.csv"
    path.write_text(text)
    try:
        imu = read_log(path).imu
    except DinsioError as error:
        assert str(path) in str(error)
    else:
        assert np.isin(imu, IMU).all(axis=1).sum() >= len(IMU) - 2 * len(edits)


def test_streaming_keeps_memory_flat_and_the_reference_in_step(tmp_path):
    imu, poses = np.tile(FLIGHT.imu[:100], (1000, 1)), np.tile(POSES[:50], (1000, 1))
    imu[:, 0], poses[:, 0] = np.arange(len(imu)) / 100, np.arange(len(poses)) / 50
    source = open_log(run_folder(tmp_path, imu, poses))
    tracemalloc.start()
    reached = -1
    for batch in source.batches:
        reached = batch.reference.t[-1] if batch.reference else reached
        assert not len(batch.imu) or -0.02 < reached - batch.imu[-1, 0] < 100
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "imu.csv").stat().st_size * 0.7


def test_a_plain_csv_needs_no_heavy_library(saved):
    script = "import sys; from dinsio.firmware_bridge.logs import read_log; read_log(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, saved(CLEAN)], text=True).split()
    assert "orjson" in modules
    assert not {"pandas", "scipy", "pyarrow"} & set(modules)


W_FIRST = [0, 1, 2, 3, 7, 4, 5, 6]


@pytest.mark.parametrize(
    "content",
    [
        text_of(POSES[:, :8], None, " "),
        text_of(
            POSES[:, :8], "# ground truth of one flight, as the tracker saw it\n# timestamp tx ty tz qx qy qz qw", " "
        ),
        text_of(POSES[:, :8], "# stamp [s] x [m] y [m] z [m] q_x q_y q_z q_w", " "),
        text_of(POSES[:, W_FIRST], "# time x y z qw qx qy qz", " "),
        text_of(POSES[:, W_FIRST] * [1e9, *[1] * 7], "#time(ns),px,py,pz,qw,qx,qy,qz"),
        text_of(POSES[:, :8] * [1, 1e3, 1e3, 1e3, 1, 1, 1, 1], "t,x [mm],y [mm],z [mm],qx,qy,qz,qw"),
    ],
    ids=range(6),
)
def test_trajectories_agree_in_every_layout(saved, content):
    trajectory = read_trajectory(saved(content))
    np.testing.assert_allclose(trajectory.rows()[:, :8], POSES[:, :8], atol=1e-12)
    assert trajectory.velocity is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN, "no trajectory"),
        (text_of(np.column_stack([IMU, IMU[:, 3]]), None), "unit quaternions"),
        (text_of(POSES[:, W_FIRST], "a,b,c,d,rot_w,rot_x,rot_y,rot_z"), "no trajectory"),
        (text_of(POSES[:, :8] * [1e9, *[1] * 7], None, " "), "not in seconds"),
        ("", "no valid positions"),
    ],
    ids=range(5),
)
def test_what_is_no_trajectory_is_refused(saved, content, cause):
    with pytest.raises(DinsioError, match=cause):
        read_trajectory(saved(content))


def test_missing_and_foreign_paths_are_named(tmp_path):
    with pytest.raises(DinsioError, match="does not exist"):
        open_log(tmp_path / "nothing")
    with pytest.raises(DinsioError, match=r"no imu\.csv"):
        open_log(tmp_path)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("frame,px,py,pz,qx,qy,qz,qw", "Its columns are frame"),
        ("time,pos_x,pos_y,pos_z,q0,q1,q2,q3", "Its columns are time"),
        ("t,px [ft],py [ft],pz [ft],qx,qy,qz,qw", "in 'ft'"),
    ],
)
def test_a_header_that_leaves_doubt_is_refused(saved, header, cause):
    with pytest.raises(DinsioError, match=cause):
        read_trajectory(saved(text_of(POSES[:, :8], header)))


def test_a_reference_in_milliseconds_never_passes_for_seconds(tmp_path):
    (tmp_path / "imu.csv").write_text(text_of(IMU * [1e3, 1, 1, 1, 1, 1, 1]))
    (tmp_path / "reference.csv").write_text(text_of(POSES[:, :4] * [1e3, 1, 1, 1], "t,px,py,pz"))
    with pytest.raises(DinsioError, match=r"t\[ms\]"):
        read_log(tmp_path, LogOptions(time_unit="ms"))
