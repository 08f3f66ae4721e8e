import json
import os
import pty
import re
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from dinsio.cli.display import status_lines
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.firmware_bridge.sources import aiding_for, odometry_for, open_run
from dinsio.onboard import DinsioError, Estimate, Source, Status, loop
from dinsio.onboard.bundled import BUNDLED, model_path
from dinsio.onboard.run_folder import HEADERS, format_rows, read_summary

FLIGHT = simulate(Plan(duration_s=3))

# The command itself, with a paced simulated flight in place of a link.
LIVE = """
from dinsio.cli.main import main
from dinsio.firmware_bridge import playback, simulator, sources
from dinsio.onboard import Source
flight = simulator.simulate(simulator.Plan(rest_s=0.3))
sources.open_source = lambda name, *_: Source(name, playback.paced(flight.imu, flight.truth), "crazyflie", live=True)
main()
"""


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "flight.csv").write_bytes(HEADERS["imu.csv"] + format_rows(FLIGHT.imu))
    return path


@pytest.fixture
def fly(tmp_path):
    """Start a live run, and return once that many samples are in its folder."""

    def start(samples, *arguments, stderr=subprocess.PIPE, **options):
        command = [sys.executable, "-c", LIVE, "run", "drone", "--out", tmp_path / "live", *arguments]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, **options))
        imu = tmp_path / "live" / "imu.csv"
        while samples and not (imu.exists() and imu.read_bytes().count(b"\n") > samples):
            assert process.poll() is None, process.communicate()
            time.sleep(0.05)
        return process

    started = []
    yield start
    for process in started:
        process.kill()
        process.wait()


def replay(folder, out):
    source, odometry = open_run(folder)
    loop.run(source, odometry, out, aiding=aiding_for(source))
    return (out / "estimate.csv").read_bytes()


def source_from(vehicle, live=False):
    return Source("somewhere", (batch for batch in ()), vehicle, live)


def test_a_plain_csv_runs_into_a_new_folder_and_says_what_it_assumed(dinsio, log, tmp_path):
    result = dinsio("run", log, cwd=tmp_path)
    (folder,) = (tmp_path / "runs").iterdir()
    assert "Assuming a Crazyflie 2.1" in result.stderr
    assert re.search(rf"{len(FLIGHT.imu):,} in .*Faults +none.*Trim +known.*{folder.name}", result.stdout, re.S)
    before = (folder / "estimate.csv").read_bytes()
    assert "never overwritten" in dinsio("run", log, "--out", folder, ok=False).stderr
    assert (folder / "estimate.csv").read_bytes() == before


def test_a_real_flight_replays_with_its_own_model_settings_and_fixes(dinsio, data, tmp_path):
    (model := tmp_path / "mine.onnx").write_bytes(model_path("crazyflie").read_bytes())
    options = ["--model", model, "--trim", "off", "--room", 3, "--aid", "--aid-until", 10, "--duration", 20]
    dinsio("run", min((data / "nanobench" / "val").iterdir()), *options, "--out", tmp_path / "first")
    model.unlink()
    assert replay(tmp_path / "first", tmp_path / "again") == (tmp_path / "first" / "estimate.csv").read_bytes()
    summary = read_summary(tmp_path / "again")
    assert summary.settings == {"trim": "off", "room_m": 3}
    assert (summary.fixes, summary.duration_s) == (pytest.approx(100, abs=2), pytest.approx(20, abs=0.05))
    assert open_run(tmp_path / "first", trim="start")[1].settings == {"trim": "start", "room_m": 3}


@pytest.mark.parametrize("vehicle", BUNDLED)
def test_a_known_vehicle_gets_its_own_model(vehicle, caplog):
    assert odometry_for(source_from(vehicle)).model.path == model_path(vehicle)
    assert not caplog.text


def test_another_vehicle_never_gets_a_bundled_model_unasked(tmp_path, log, caplog):
    assert odometry_for(source_from("PX4", live=True)) is None
    assert re.search("Recording only.*PX4.*--model.*dinsio train", caplog.text)
    loop.run(Source("port", open_run(log, record_only=True)[0].batches, "PX4", live=True), None, tmp_path / "recorded")
    with pytest.raises(DinsioError, match=r"PX4.*--model.*dinsio train"):
        open_run(tmp_path / "recorded")
    assert open_run(tmp_path / "recorded", "crazyflie")[1] is not None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--duration", "nan"], "not a positive number"),
        (["--model", "nothing"], "no model 'nothing'"),
        (["--record-only", "--trim", "off"], "runs no model"),
        (["--mount", "0,0,90"], "are for links"),
        (["--accel-unit", "g"], "unit"),
    ],
)
def test_a_refused_run_says_why_and_leaves_no_folder(dinsio, log, tmp_path, arguments, cause):
    (line,) = dinsio("run", log, "--out", tmp_path / "run", *arguments, ok=False).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "run").exists()


def test_aiding_that_never_came_is_a_failure(dinsio, log, tmp_path):
    assert "not aided" in dinsio("run", log, "--aid", "--out", tmp_path / "run", ok=False).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_the_log_cleanly(fly, tmp_path, number):
    process = fly(50)
    process.send_signal(number)
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    assert b"Latency" in output
    assert b"\x1b" not in errors
    summary = read_summary(tmp_path / "live")
    assert summary.complete
    assert summary.samples == len(np.loadtxt(tmp_path / "live" / "trajectory.tum"))


def test_after_a_kill_and_a_torn_line_the_folder_still_replays_and_scores(fly, dinsio, tmp_path):
    process, folder = fly(500), tmp_path / "live"
    process.kill()
    process.wait()
    assert not json.loads((folder / "summary.json").read_text())["complete"]
    live = (folder / "estimate.csv").read_bytes()
    for name in ("imu.csv", "estimate.csv", "reference.csv"):  # as a power cut leaves them
        (folder / name).write_bytes((folder / name).read_bytes()[:-4] + bytes(300))

    replayed = replay(folder, tmp_path / "again")
    assert replayed.count(b"\n") >= 500
    assert replayed[: len(live)] == live[: len(replayed)]
    assert json.loads(dinsio("score", folder, "--delta", 1, "--json").stdout)["ate_rmse_m"] < 0.3


def test_a_live_run_outlasts_a_full_disk_and_then_fails(fly, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (33_000, 33_000))

    process = fly(0, "--record-only", "--duration", "2", preexec_fn=limit_files)
    errors = process.communicate(timeout=60)[1].decode()
    summary = read_summary(tmp_path / "live")
    assert process.returncode == 1
    assert f"{summary.dropped} samples were dropped" in errors.splitlines()[-1]
    kept = np.loadtxt(tmp_path / "live" / "imu.csv", delimiter=",", skiprows=1)
    assert 0 < len(kept) == summary.samples - summary.dropped


def test_a_terminal_is_redrawn_in_place_and_may_vanish(fly, tmp_path):
    screen, terminal = pty.openpty()
    process, shown = fly(1, stderr=terminal, env=os.environ | {"TERM": "xterm"}), b""
    os.close(terminal)
    while not re.search(rb"\x1b\[2F.*Hz.*\n.*velocity", shown):
        shown += os.read(screen, 1000)
    os.close(screen)
    size = (tmp_path / "live" / "imu.csv").stat().st_size
    while (tmp_path / "live" / "imu.csv").stat().st_size < size + 10_000:
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGHUP)
    process.wait(60)
    assert read_summary(tmp_path / "live").complete


def test_the_status_shows_link_and_estimate():
    row = np.array([1, 1, 2, 3, 0, 0, 0, 1, 0.5, -0.25, 0, *[0] * 6, Status.FLIGHT | Status.STALE])
    lines = status_lines(loop.Progress(Estimate(row), True, 400, 2.0, 199.8, 3, 0, {"p99": 0.21}))
    assert " ".join(" ".join(lines).split()) == (
        "2.0 s 200 Hz lost 3 latency p99 0.21 ms flight stale "
        "velocity +0.50 -0.25 +0.00 m/s position +1.00 +2.00 +3.00 m"
    )


def test_a_file_name_cannot_steer_the_terminal(dinsio, log, tmp_path):
    log = log.rename(tmp_path / "\x1b[31m[bold]\udcff.csv")
    result = dinsio("run", log, "--duration", 1, "--out", tmp_path / "run")
    assert r"\x1b[31m[bold]" in result.stdout
    assert r"\x1b[31m[bold]" in result.stderr


def test_a_compile_cache_that_a_power_cut_emptied_is_rebuilt(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    start = [sys.executable, "-c", "from dinsio.onboard import Odometry; Odometry()"]
    subprocess.run(start, env=os.environ | cache, check=True)
    compiled = list(tmp_path.rglob("*.nbc"))
    for path in compiled:
        path.write_bytes(b"")
    subprocess.run(start, env=os.environ | cache, check=True)
    assert compiled and any(path.stat().st_size for path in tmp_path.rglob("*.nbc"))
