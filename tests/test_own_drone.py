"""Runs the commands of docs/own-drone.md, with a simulated log in place of the serial port, and fewer steps."""

import os
import re
import shlex
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from dinsio.benchmarks.metrics import never_moves, score
from dinsio.cli.main import dinsio
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import Odometry, Status
from flights import estimate, has, save, velocity_error_mps

pytest.importorskip("torch")

PAGE = (Path(__file__).parents[1] / "docs" / "own-drone.md").read_text()
RECORD, CHECK, TRAIN, CALIBRATE, REPLAY, SCORE, FLY, EXPORT, TORCHRUN = (
    line for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL) for line in block.splitlines()
)
PORT = "/dev/ttyTHS1"
AIRFRAME = Airframe(drag_per_s=0.6, offset_mps2=(-0.06, 0.04, 0.0), mounting_deg=(20, -70, 45))


def fly(seed, duration_s=20):
    return simulate(Plan("wander", duration_s, 1.2, radius_m=1.5, turn_deg=90), AIRFRAME, rate_hz=250, seed=seed)


def run(line):
    """In this process, which saves importing torch again for each command."""
    result = CliRunner().invoke(dinsio, shlex.split(line)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_page_gives_a_model_for_a_new_airframe():
    for number in "123":
        save(fly(int(number)), Path("port.csv"))
        run(RECORD.replace(PORT, "port.csv").replace("flights/1", f"flights/{number}"))
    save(fly(4, duration_s=12), Path("mocap/1.csv"), labelled=True)
    save(new := fly(5), Path("new-flight.csv"), labelled=True)
    still_mps = score(never_moves(new.truth), new.truth).velocity_rmse_mps
    assert has(estimate(new.imu, "crazyflie"), Status.WRONG_GRAVITY).mean() > 0.9

    assert "is fit to use" in run(CHECK)
    trained = run(TRAIN + " --steps 150")
    assert "0 s of it labelled" in trained and "little flight to learn from" in trained
    assert Odometry("my-drone").model.info.drag_per_s == pytest.approx(AIRFRAME.drag_per_s, rel=0.15)
    assert velocity_error_mps(estimate(new.imu, "my-drone"), new) < 0.4 * still_mps

    calibrated = run(CALIBRATE + " --steps 60")
    assert "Before" in calibrated and "After" in calibrated
    assert velocity_error_mps(rows := estimate(new.imu, "my-drone-calibrated"), new) < 0.4 * still_mps
    for line in (trained + calibrated).splitlines():
        assert line[:12].strip() in ("Model", "Result") or f"`{line[:12].strip()}`" in PAGE

    run(REPLAY)
    assert "ATE" in run(SCORE)
    assert "my-drone-calibrated" in run(FLY.replace(PORT, "port.csv"))
    run(EXPORT)
    assert np.array_equal(estimate(new.imu, "my-drone.onnx"), rows)


def test_two_processes_train_one_model_under_torchrun(command):
    save(fly(1), Path("flights/1.csv"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        loopback = f"torchrun --master-addr 127.0.0.1 --master-port {free.getsockname()[1]}"
    line = TORCHRUN.replace("torchrun", loopback) + " --steps 6"
    environment = os.environ | {"PATH": f"{command.parent}:{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(shlex.split(line), capture_output=True, text=True, env=environment, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Verdict") == 1
    assert {path.name for path in Path("my-drone-ddp").iterdir()} == {"model.onnx", "model.safetensors", "report.txt"}
    assert Odometry("my-drone-ddp").model.info.training["steps"] == 6
