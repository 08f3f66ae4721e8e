import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from dinsio.benchmarks.report import decimation
from dinsio.benchmarks.score_speed import _race
from dinsio.cli.main import dinsio as group
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.onboard import DinsioError, Status
from dinsio.onboard.estimate import ESTIMATE_COLUMNS
from dinsio.onboard.run_folder import LATENCY_COLUMNS, format_rows
from dinsio.onboard.trajectory import TRAJECTORY_COLUMNS
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

TRUTH = simulate(Plan(duration_s=5), rate_hz=100).truth.rows()
MARKUP = "[bold]<img src=x onerror=document.body.remove()>$plotly\x1b[2J"


def write_csv(path, columns, rows):
    path.write_bytes(",".join(columns).encode() + b"\n" + format_rows(rows))


def make_run(folder, truth=TRUTH, drift_mps=0.02, **summary):
    """A live run whose estimate drifts along x, with one saturated sample."""
    t = truth[:, 0]
    status = np.where(truth[:, 3] > 0.01, Status.FLIGHT | Status.TRIMMED, Status.REST)
    status[len(t) // 2] |= Status.SATURATED
    rows = np.column_stack([truth, np.outer(0.03 * t, [1, 1, 1]), np.full((len(t), 3), 0.05), status])
    rows[:, 1] += drift_mps * t
    rows[:, 8] += drift_mps
    folder.mkdir()
    write_csv(folder / "estimate.csv", ESTIMATE_COLUMNS, rows)
    write_csv(folder / "reference.csv", TRAJECTORY_COLUMNS, truth)
    write_csv(
        folder / "latency.csv", LATENCY_COLUMNS, np.array([[s, 0.1, 0.3, 0.9, 100, 0] for s in range(int(t[-1]))])
    )
    summary = {"format_version": 1, "source": "simulator", "simulated": True, "live": True} | summary
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder


@pytest.fixture
def score(capsys):
    """The command, without the cost of a process."""

    def run(*arguments):
        group(["score", *map(str, arguments)], standalone_mode=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run


@pytest.fixture
def files(tmp_path):
    np.savetxt(tmp_path / "reference.tum", TRUTH[:, :8])
    np.savetxt(tmp_path / "estimate.tum", TRUTH[:, :8] + [0, 3, 0, 4, 0, 0, 0, 0])
    return tmp_path / "estimate.tum", tmp_path / "reference.tum"


def test_a_run_folder_gets_a_table_with_its_protocol_and_a_report(dinsio, tmp_path):
    printed = dinsio("score", make_run(tmp_path / "run")).stdout
    assert re.search(r"RPE \(m\) +0\.100 +\d\.\d{3} +RMSE; all [\d,]+ pairs 5 s apart", printed)
    assert all(text in printed for text in ("Never moves", "se3", "(simulated)"))
    assert ">Simulated<" in (tmp_path / "run/report.html").read_text()


def test_the_command_agrees_with_evos_commands(tmp_path):
    assert _race(1.0, tmp_path).difference_m < 1e-6


def test_two_files_give_json_and_leave_nothing_behind(score, files):
    result = score(*files, "--align", "none", "--delta", "10f", "--json")
    assert (result["ate_rmse_m"], result["rpe_rmse_m"]) == pytest.approx((5, 0), abs=1e-9)
    assert (result["delta"], result["delta_unit"], result["differenced"]) == (10, "frames", ["estimate", "reference"])
    assert result["never_moves"]["rpe_rmse_m"] > 0.01
    assert set(files[0].parent.iterdir()) == set(files)
    assert score(*files, "--delta", "99", "--json")["rpe_rmse_m"] is None


def test_an_offset_joins_two_clocks(score, files):
    np.savetxt(files[1], TRUTH[:, :8] + [100, 0, 0, 0, 0, 0, 0, 0])
    with pytest.raises(DinsioError, match=r"estimate\.tum against .*reference\.tum: the clocks .*--offset"):
        score(*files)
    assert score(*files, "--offset", "-100", "--json")["ate_rmse_m"] < 1e-9


def test_several_runs_share_one_table(score, tmp_path, files):
    runs = [make_run(tmp_path / name, drift_mps=drift) for name, drift in (("good", 0.02), ("bad", 0.06))]
    assert re.search(r"good.* 0\.100 .*\n.*bad.* 0\.300 .*\n.*\nMean.* 0\.200 .*\nNever moves", score(*runs))
    result = score(*runs, *files, "--json")
    assert [each["rpe_rmse_m"] for each in result["runs"]] == pytest.approx([0.1, 0.3, 0])
    assert result["rpe_rmse_m"] == pytest.approx(0.4 / 3)


def test_a_run_that_cannot_be_scored_does_not_hide_the_others(dinsio, tmp_path):
    runs = [make_run(tmp_path / name) for name in ("recorded", "flown")]
    (runs[0] / "estimate.csv").unlink()
    result = dinsio("score", *runs, ok=False)
    assert "flown" in result.stdout and "recorded holds no estimates" in result.stderr


def test_a_reference_with_other_body_axes_is_pointed_out(score, tmp_path):
    run, flipped = make_run(tmp_path / "run"), TRUTH.copy()
    flipped[:, 4:8] = (Rotation.from_quat(TRUTH[:, 4:8]) * Rotation.from_euler("z", np.pi)).as_quat()
    write_csv(tmp_path / "flipped.csv", TRAJECTORY_COLUMNS, flipped)
    assert score(run, "--json")["turns_agree"] and "differ in body axes" in score(run, tmp_path / "flipped.csv")


def test_a_run_with_help_from_outside_the_imu_is_labelled(score, tmp_path):
    run = make_run(tmp_path / "run", simulated=False, settings={"room_m": 2})
    assert score(run, "--json")["labels"] == ["room prior"]
    rows = np.loadtxt(run / "estimate.csv", delimiter=",", skiprows=1)
    rows[100, -1] += Status.AIDED
    write_csv(run / "estimate.csv", ESTIMATE_COLUMNS, rows)
    assert "(aided) (room prior)" in score(run)


@pytest.mark.parametrize("rows", [np.r_[:3], np.r_[:50], np.r_[:900, 1000, 1100:1500], np.r_[:1800:200]])
def test_a_short_broken_or_slow_position_only_reference_is_still_plotted(score, tmp_path, rows):
    write_csv(tmp_path / "truth.csv", ("t[s]", "px", "py", "pz"), TRUTH[rows, :4])
    assert score(make_run(tmp_path / "run"), tmp_path / "truth.csv", "--json")["poses"] == len(rows)
    assert "Velocity along world x" in (tmp_path / "run/report.html").read_text()


def test_a_run_cut_off_mid_line_still_scores(score, tmp_path):
    run = make_run(tmp_path / "run")
    for name in ("estimate.csv", "reference.csv", "latency.csv"):
        (run / name).write_bytes((run / name).read_bytes()[:-7])
    assert score(run, "--json")["poses"] == len(TRUTH) - 1


def test_a_run_without_a_reference_is_plotted_but_not_scored(score, tmp_path):
    run = make_run(tmp_path / "run")
    (run / "reference.csv").unlink()
    with pytest.raises(DinsioError, match="has no reference"):
        score(run)
    assert "nothing is scored" in (run / "report.html").read_text()


def test_a_report_replaces_only_a_report(score, files, tmp_path):
    for _ in range(2):
        score(*files, "--report", tmp_path / "plots.html")
    before = files[1].read_bytes()
    with pytest.raises(DinsioError, match="left alone"):
        score(*files, "--report", files[1])
    assert files[1].read_bytes() == before


def test_mistakes_name_their_cause(score, files, tmp_path):
    recorded = make_run(tmp_path / "recorded")
    (recorded / "estimate.csv").unlink()
    with (tmp_path / "huge.tum").open("wb") as huge:
        huge.truncate(5 * 10**9)
    np.savetxt(tmp_path / "ms.tum", TRUTH[:, :8] * [1000, 1, 1, 1, 1, 1, 1, 1])
    for arguments, cause in [
        ([tmp_path / "ms.tum"] * 2, "in seconds"),
        ([tmp_path / "huge.tum", files[1]], "over 4 GB"),
        ([files[0]], "needs a reference"),
        ([tmp_path / "absent"], "does not exist"),
        ([tmp_path], "not a run folder"),
        ([recorded], "holds no estimates"),
        ([make_run(tmp_path / "newer", format_version=2)], "format version 2"),
        ([*files, "--delta", "0"], "positive"),
        ([*files, "--delta", "5 furlongs"], "write 5s, 2m or 10f"),
    ]:
        with pytest.raises(DinsioError, match=cause):
            score(*arguments)


def test_real_tum_files_score_as_evo_does(score, data):
    folder = data / "formats/trajectories"
    result = score(folder / "freiburg1_xyz-rgbdslam.txt", folder / "freiburg1_xyz-groundtruth.txt", "--json")
    assert result["ate_rmse_m"] == pytest.approx(0.0135, abs=2e-4)  # evo takes the nearest pose, and gets 0.01347
    assert score(folder / "V102.txt", folder / "V102.txt", "--json")["unscored_poses"] == 4


@given(st.integers(0, 99_999), st.sampled_from([-9.0, 9.0]))
def test_thinning_keeps_a_one_sample_spike(row, height):
    t = np.arange(100_000) / 200
    values = np.sin(t)[:, None]
    values[row] = height
    thinned_t, thinned = decimation.thin(t, values)
    assert len(thinned) <= 2 * decimation.BUCKETS + 2
    assert thinned[thinned_t == t[row]].tolist() == [[height]]


def test_thinning_breaks_the_line_at_a_gap_and_keeps_a_one_sample_fault():
    t = np.r_[:50_000, 50_100:100_000] / 200
    thinned_t, _ = decimation.thin(t, t[:, None])
    (gap,) = np.flatnonzero(np.isnan(thinned_t))
    assert thinned_t[[gap - 1, gap + 1]].tolist() == t[[49_999, 50_000]].tolist()
    begins, ends = decimation.spans(t, np.isin(np.arange(len(t)), [7, 9, 80_000]))
    assert (begins.tolist(), ends.tolist()) == (t[[7, 80_000]].tolist(), t[[10, 80_001]].tolist())


def in_chromium(page, *options):
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no browser: install chromium")
    flags = "--headless --disable-gpu --enable-unsafe-swiftshader --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update --enable-logging=stderr"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [chromium, *flags.split(), offline, f"--user-data-dir={page.parent / 'profile'}", *options, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


def test_the_report_draws_offline_and_keeps_users_text_as_text(score, tmp_path):
    run = make_run(tmp_path / MARKUP, source=MARKUP, model="</script>")
    printed = score(run)
    assert "[bold]" in printed and "\x1b" not in printed
    browser = in_chromium(run / "report.html", "--virtual-time-budget=10000", "--dump-dom")
    page = re.sub(r"<script>.*?</script>", "", browser.stdout, flags=re.DOTALL)
    assert 'data-plots="3"' in page and "Uncaught" not in browser.stderr
    for drawn in ("95% interval", "Position error", "saturated", "Link latency", "<canvas", "&lt;img src=x"):
        assert drawn in page
    assert "<img" not in page and "WebGL is not supported" not in page
