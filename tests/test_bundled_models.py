import json
import subprocess
import sys

import numpy as np
import pytest
from dinsio.benchmarks import cruise
from dinsio.benchmarks.metrics import score
from dinsio.benchmarks.trust import simulated_airframe
from dinsio.firmware_bridge.fetch import flights
from dinsio.firmware_bridge.logs import read_log
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import DinsioError, Odometry, Trajectory
from dinsio.onboard.bundled import BUNDLED, model_path
from scipy.spatial.transform import Rotation

CONTENT = model_path("crazyflie").read_bytes()


@pytest.fixture(scope="module")
def nanobench_test(data):
    logs = [(read_log(flight.path(data)), flight.usable_s) for flight in flights("nanobench", "test")]
    return [(log.imu[log.imu[:, 0] - log.imu[0, 0] < usable_s], log.reference) for log, usable_s in logs]


def described(**changes):
    """The bundled file with another description. It is padded to the same length, so the protobuf stays whole."""
    start = CONTENT.index(b'{"format_version"')
    fields, length = json.JSONDecoder().raw_decode(CONTENT[start:].decode("latin-1"))
    text = json.dumps(fields | {"training": {}} | changes, separators=(",", ":")).encode()
    assert len(text) <= length
    return CONTENT[:start] + text.ljust(length) + CONTENT[start + length :]


def test_crazyflie_is_accurate_on_the_test_flights(nanobench_test):
    odometry = Odometry("crazyflie")
    scores = [score(Trajectory.from_rows(odometry.reset().step_many(imu)), truth) for imu, truth in nanobench_test]
    meets_velocity = np.mean([each.velocity_rmse_mps for each in scores]) <= 0.16
    meets_ate = np.mean([each.ate_rmse_m for each in scores]) <= 0.55
    assert len(scores) == 16 and meets_velocity and meets_ate


def test_crazyflie_reports_a_cruise_added_to_test_flights(nanobench_test):
    odometry = Odometry("crazyflie")
    drag_per_s = odometry.model.info.drag_per_s
    responses = [cruise.flight_responses(odometry.reset, *flight, drag_per_s) for flight in nanobench_test[::4]]
    passes = cruise.passes(np.nanmean(responses, axis=0))
    assert passes


@pytest.mark.parametrize("name", BUNDLED)
def test_each_reports_a_simulated_cruise(name):
    odometry = Odometry(name)
    responses = cruise.simulated_responses(odometry.reset, simulated_airframe(odometry.model.info))
    assert cruise.passes(responses), responses


@pytest.mark.parametrize("name", BUNDLED)
def test_each_describes_itself_and_never_saw_a_test_flight(name):
    info = Odometry(name).model.info
    seen = {*info.training["logs"], *info.training["validation_logs"]}
    held_back = {flight.name for dataset in ("nanobench", "idsia") for flight in flights(dataset, "test")}
    assert info.vehicle == name and set(info.scaling) == {"mean", "scale"}
    assert seen and not {log.partition(".")[0] for log in seen} & held_back


def test_flying_imports_no_training_library():
    script = "import sys; from dinsio.onboard import Odometry; Odometry(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in modules and not {"torch", "onnx", "safetensors"} & set(modules)


BROKEN = {
    "empty": (b"", "not an ONNX model"),
    "text": (b"t,ax,ay,az\n", "not an ONNX model"),
    "cut short": (CONTENT[: len(CONTENT) // 2], "not an ONNX model"),
    "foreign": (CONTENT.replace(b"dinsio", b"others"), "not a dinsio model"),
    "future": (described(format_version=3), "format version 3.*upgrade"),
    "past": (described(format_version=1), "format version 1.*train the model again"),
    "unknown field": (described(colour="red"), "description is missing or damaged"),
    "no lags": (described(lags=[]), "damaged"),
    "ragged lags": (described(lags=[[1, 2], [3]]), "damaged"),
    "negative lags": (described(lags=(-Odometry().model.lags).tolist()), "damaged"),
    "no rate": (described(rate_hz=0), "damaged"),
    "endless rate": (described(rate_hz=1e12), "damaged"),
    "flat mounting": (described(mounting=[[0, 0, 0]] * 3), "damaged"),
    "text for drag": (described(drag_per_s="0.4"), "damaged"),
    "short drag law": (described(drag_law=[0.4]), "damaged"),
    "no hover drag": (described(drag_law=[0, 0, 0, 0]), "damaged"),
    "too many offsets": (described(known_offsets_mps=[[0, 0]] * 65), "damaged"),
    "NaN in the filter": (described(filter={"velocity_walk_mps": float("nan")}), "damaged"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_model_is_refused_by_name(case, tmp_path):
    content, message = BROKEN[case]
    (path := tmp_path / "mine.onnx").write_bytes(content)
    with pytest.raises(DinsioError, match=rf"mine\.onnx .*{message}"):
        Odometry(path)


def test_a_folder_stands_for_its_model_and_a_wrong_name_lists_the_right_ones(tmp_path):
    (tmp_path / "model.onnx").write_bytes(described(vehicle="mine"))
    assert Odometry(tmp_path).model.info.vehicle == "mine"
    with pytest.raises(DinsioError, match="crazyflie-brushless"):
        Odometry("crazyfly")


@pytest.mark.parametrize("name", ["crazyflie", "crazyflie-brushless"])
def test_a_hover_that_spins_does_not_climb(name):
    imu = simulate(Plan("hover", 25), Airframe(offset_mps2=(0, 0, 0)), rate_hz=100).imu[:3000]
    turn = Rotation.from_euler("z", -1.7 * (imu[:, :1] - 8).clip(0))
    imu[:, 1:4], imu[:, 4:] = turn.apply(imu[:, 1:4]), turn.apply(imu[:, 4:])
    imu[imu[:, 0] > 8, 6] += 1.7
    assert abs(Odometry(name).step_many(imu)[1000:, 10].mean()) < 0.08
