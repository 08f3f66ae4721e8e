import errno
import json
import os
import threading
import time

import numpy as np
import pytest
from dinsio.firmware_bridge.playback import paced
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.onboard import Batch, DinsioError, Fix, Odometry, Source, Status, loop, run_files, run_writer
from dinsio.onboard.aiding import Aiding
from dinsio.onboard.meters import LatencyHistogram
from dinsio.onboard.run_folder import format_rows, new_folder, read_summary
from hypothesis import given
from hypothesis.extra.numpy import arrays

FLIGHT = simulate(Plan(duration_s=3))
IMU = FLIGHT.imu


def in_chunks(imu, rows, **options):
    batches = (Batch(imu[at : at + rows], received_s=time.perf_counter()) for at in range(0, len(imu), rows))
    return Source("chunks", batches, **options)


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


@pytest.fixture
def disk(monkeypatch):
    """Writes pass while `working` is set. Otherwise they stall, or with `full` stop halfway and fail."""

    class Disk:
        working, refused, full = threading.Event(), threading.Event(), False

    def write(file, text):
        if str(file.name).endswith(".csv") and not Disk.working.is_set():
            Disk.refused.set()
            if Disk.full:
                real(file, text[: len(text) // 2])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            Disk.working.wait()
        real(file, text)

    real = run_files._write_all
    monkeypatch.setattr(run_files, "_write_all", write)
    monkeypatch.setattr(run_writer, "RETRY_S", 0.01)
    Disk.working.set()
    yield Disk
    Disk.working.set()


@given(arrays(np.float64, (3, 4)))
def test_rows_read_back_exactly(rows):
    lines = format_rows(rows).decode().splitlines()
    assert np.array_equal([[float(cell) for cell in line.split(",")] for line in lines], rows, equal_nan=True)


def test_the_folder_holds_every_sample_and_the_estimates_of_stepping(tmp_path):
    imu = IMU.copy()
    imu[900, 2], imu[950, 5], imu[1000, 0], imu[1100, 0] = np.nan, -np.inf, 1.0, np.nan
    summary = loop.run(in_chunks(imu, 333), Odometry(), tmp_path)

    odometry = Odometry()
    stepped = [odometry.step(row[0], row[1:4], row[4:]).row for row in imu]
    expected = np.delete(stepped, [900, 950, 1000, 1100], axis=0)
    assert np.array_equal(table(tmp_path / "imu.csv"), imu, equal_nan=True)
    assert np.array_equal(table(tmp_path / "estimate.csv"), expected)
    assert np.array_equal(np.loadtxt(tmp_path / "trajectory.tum"), expected[:, :8])
    assert (tmp_path / "estimate.csv").read_text().splitlines()[1].endswith(f",{int(expected[0, -1])}")
    assert (tmp_path / "model.onnx").read_bytes() == odometry.model.path.read_bytes()
    assert read_summary(tmp_path) == summary
    assert (summary.complete, summary.samples, summary.dropped) == (True, len(imu), 0)
    assert summary.rate_hz == pytest.approx(200)
    assert summary.counts == odometry.counts
    assert len(list(tmp_path.iterdir())) == 5


def test_a_live_run_logs_its_reference_and_latency(tmp_path):
    summary = loop.run(Source("live", paced(IMU, FLIGHT.truth), live=True), None, tmp_path, duration_s=1.5)
    reference = table(tmp_path / "reference.csv")
    assert np.array_equal(reference, FLIGHT.truth.rows()[: len(reference)])
    assert len(reference) >= summary.samples == sum(count for _, count in summary.latency_histogram)
    assert 0 < summary.latency_ms["p50"] <= summary.latency_ms["p99"] <= summary.latency_ms["max"]
    assert table(tmp_path / "latency.csv").shape == (1, 6)


def test_fixes_follow_their_samples_however_these_are_batched(tmp_path):
    imu = IMU.copy()
    imu[1234, 0] = 1e9
    for rows in (7, 1000):
        reference = Batch(IMU[:0], FLIGHT.truth)
        source = Source("file", (batch for batch in [reference, *in_chunks(imu, rows).batches]))
        summary = loop.run(source, Odometry(), tmp_path / str(rows), aiding=Aiding(reference_hz=10, until_s=9.95))
        assert summary.fixes == 100
    for name in ("aiding.csv", "estimate.csv"):
        assert (tmp_path / "7" / name).read_bytes() == (tmp_path / "1000" / name).read_bytes()
    fixes = table(tmp_path / "7" / "aiding.csv")
    assert np.array_equal(IMU[fixes[:, 0].astype(int) - 1, 0], fixes[:, 1])


def test_a_live_run_takes_fixes_that_are_late_or_early_but_not_stale(tmp_path):
    def add_fixes(progress):
        if progress.samples == 400:
            for age_s in (1.5, 0.2, -0.2, -100):
                aiding.add(Fix(progress.estimate.t - age_s, velocity=(0, 0, 0)))

    aiding = Aiding()
    loop.run(in_chunks(IMU[:600], 1, live=True), Odometry(), tmp_path, aiding=aiding, on_progress=add_fixes)
    assert table(tmp_path / "aiding.csv")[:, 0] == pytest.approx([401, 440], abs=1)


def test_duration_is_device_time_whatever_one_stamp_says(tmp_path):
    imu = IMU.copy()
    imu[50, 0] = 1e9
    assert loop.run(in_chunks(IMU, 1000), None, tmp_path / "clean", duration_s=2).samples == 400
    assert loop.run(in_chunks(imu, 1000), None, tmp_path / "wild", duration_s=2).samples == 402


def test_silence_turns_the_status_stale_and_samples_clear_it(tmp_path):
    def batches():
        yield Batch(IMU[:100], lost=3)
        time.sleep(0.075)  # the last yield of a silent link before 100 ms
        yield Batch(IMU[:0])
        yield Batch(IMU[115:120], lost=15)

    seen = []
    summary = loop.run(Source("live", batches(), live=True), Odometry(), tmp_path, on_progress=seen.append)
    assert Status.STALE in seen[1].estimate.status
    assert seen[1].estimate.t == IMU[99, 0]
    assert Status.STALE not in seen[2].estimate.status
    assert not (table(tmp_path / "estimate.csv")[:, -1].astype(int) & Status.STALE).any()
    assert summary.lost == 18


def test_a_silent_link_still_ends_and_leaves_no_folder(tmp_path):
    def silence():
        while True:
            time.sleep(0.01)
            yield Batch(IMU[:0])

    assert loop.run(Source("silent", silence(), live=True), None, tmp_path / "run", duration_s=0.1).samples == 0
    assert not (tmp_path / "run").exists()


def test_a_source_that_fails_is_closed_and_what_came_survives(tmp_path):
    def batches():
        yield Batch(IMU[:100])
        raise DinsioError("wrong units")

    with pytest.raises(DinsioError, match="wrong units"):
        loop.run(Source("live", batches(), live=True), None, tmp_path)
    assert read_summary(tmp_path).samples == len(table(tmp_path / "imu.csv")) == 100


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "imu.csv").write_text("mine")
    for out in (tmp_path, tmp_path / "imu.csv"):
        with pytest.raises(DinsioError, match="never overwritten"):
            loop.run(in_chunks(IMU, 1000), None, out)
    assert (tmp_path / "imu.csv").read_text() == "mine"
    (first := new_folder(tmp_path)).mkdir()
    assert new_folder(tmp_path) != first


def test_another_format_version_is_refused(tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(DinsioError, match="format version 2"):
        read_summary(tmp_path)


def test_a_live_run_syncs_as_it_goes(tmp_path, monkeypatch):
    synced_sizes, stop = set(), threading.Event()

    def fsync(descriptor):
        if os.path.samestat(stat := os.fstat(descriptor), (tmp_path / "imu.csv").stat()):
            synced_sizes.add(stat.st_size)
        if len(synced_sizes) == 3:
            stop.set()

    monkeypatch.setattr(os, "fsync", fsync)
    summary = loop.run(Source("live", paced(IMU), live=True), None, tmp_path, stop=stop)
    assert summary.samples < len(IMU)
    assert max(synced_sizes) == (tmp_path / "imu.csv").stat().st_size


def test_a_replay_waits_for_a_stalled_disk(tmp_path, disk):
    def stall(progress):
        if progress.samples == 100:
            disk.working.clear()
            threading.Timer(0.2, disk.working.set).start()
        assert disk.working.is_set() or progress.samples < 200

    assert loop.run(in_chunks(IMU, 10), None, tmp_path, on_progress=stall).dropped == 0
    assert np.array_equal(table(tmp_path / "imu.csv"), IMU)


def test_a_full_disk_fails_a_replay_and_leaves_whole_lines(tmp_path, disk):
    disk.full = True
    with pytest.raises(DinsioError, match="No space left"):
        loop.run(in_chunks(IMU, 10), None, tmp_path, on_progress=lambda now: now.samples < 500 or disk.working.clear())
    kept = table(tmp_path / "imu.csv")
    assert np.array_equal(kept, IMU[: len(kept)])
    assert read_summary(tmp_path).samples - read_summary(tmp_path).dropped == len(kept)


@pytest.mark.parametrize("full", [False, True], ids=["stalled", "full"])
@pytest.mark.parametrize("outage_blocks", [500, 700])
def test_a_live_run_buffers_a_minute_then_drops_and_counts(tmp_path, disk, monkeypatch, full, outage_blocks):
    class Clock:  # each sample takes one block's time, so 600 make a minute
        now_s = 0.0
        monotonic = staticmethod(lambda: Clock.now_s)

    def tick(progress):
        Clock.now_s += 1.01 * run_writer.BLOCK_S
        if progress.samples == 1:
            disk.working.clear()
        if progress.samples == 2:
            assert disk.refused.wait(30)
        if progress.samples == outage_blocks:
            disk.working.set()

    disk.full = full
    monkeypatch.setattr(run_writer, "time", Clock)
    summary = loop.run(in_chunks(IMU[:outage_blocks], 1, live=True), None, tmp_path, on_progress=tick)
    kept = table(tmp_path / "imu.csv")
    assert np.array_equal(kept, IMU[: len(kept)])
    assert summary.dropped == outage_blocks - len(kept) == max(outage_blocks - 602, 0)
    assert read_summary(tmp_path).dropped == summary.dropped


def test_a_live_run_ends_although_the_disk_never_returns(tmp_path, disk, monkeypatch):
    monkeypatch.setattr(run_writer, "PATIENCE_S", 0.1)
    source = in_chunks(IMU[:100], 100, live=True)
    monkeypatch.setattr(run_writer, "BLOCK_S", 10)
    summary = loop.run(source, None, tmp_path, on_progress=lambda _: disk.working.clear())
    assert (summary.dropped, summary.disk_error) == (100, "the disk has stalled")


def test_latency_percentiles_err_upward_by_little():
    latencies_ms, histogram = np.random.default_rng(0).lognormal(-2, 1, 5000), LatencyHistogram()
    for latency_ms in latencies_ms:
        histogram.add(latency_ms / 1e3)
    exact = np.percentile(latencies_ms, [50, 99, 100], method="inverted_cdf")
    ratios = list(histogram.percentiles_ms().values()) / exact
    assert ((ratios > 0.9999) & (ratios < 1.025)).all()
