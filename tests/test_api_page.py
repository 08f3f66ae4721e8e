import re
from pathlib import Path

from devices import EMULATORS, steady
from dinsio.firmware_bridge.simulator import Plan, simulate
from dinsio.onboard import Status
from flights import has, save

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(flight := simulate(Plan(duration_s=8)), tmp_path / "flight.csv", labelled=True)
    *offline, live = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec("\n".join(offline), names := {})
    with EMULATORS["mavlink"](steady()) as device:
        exec(live.replace("/dev/ttyTHS1", device.address), names)

    assert names["estimate"].status.phase == Status.REST
    assert has(names["coasted"], Status.AIDED)[[0, -1]].tolist() == [True, False]
    assert names["result"].velocity_rmse_mps < 0.2
    assert names["summary"].samples == len(flight.imu)
    assert names["tracker"].error is None and names["tracker"].summary.samples
