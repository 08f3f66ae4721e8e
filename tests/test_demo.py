import json


def test_the_demo_flies_in_real_time_and_beats_never_moving(dinsio, tmp_path):
    result = dinsio("demo", "--out", tmp_path)
    assert "SIMULATED" in result.stdout
    assert "flight trimmed" in result.stderr
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["simulated"], summary["live"], summary["rate_hz"], summary["dropped"]) == (True, True, 200, 0)
    assert (tmp_path / "report.html").is_file()
    (ate_line,) = (line for line in result.stdout.splitlines() if line.startswith("ATE"))
    ours_m, never_moves_m = map(float, ate_line.split()[2:4])
    assert ours_m < never_moves_m / 2
