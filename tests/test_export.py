import json
import pickle

import numpy as np
import pytest
from dinsio.onboard import DinsioError, Odometry
from dinsio.onboard.bundled import BUNDLED, model_path
from dinsio.onboard.kernel.observer import FEATURES

pytest.importorskip("torch")
import onnx
import torch
from dinsio.export import export, verify
from dinsio.training.checkpoint import Checkpoint, read_tensors
from dinsio.training.lora import add_adapters
from dinsio.training.network import Network, Shape
from safetensors.torch import save

PATH = model_path("crazyflie", ".safetensors")
TENSORS, DESCRIPTION = read_tensors(PATH)


def described(tensors=TENSORS, **changes):
    return save(tensors, {"dinsio": json.dumps({"format_version": 2, **DESCRIPTION, **changes})})


def weights(path):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("name", BUNDLED)
def test_each_bundled_model_is_its_checkpoint_exported(name, tmp_path):
    assert export(Checkpoint.load(name), tmp_path / "model.onnx") <= 1e-4
    assert Odometry(tmp_path).model.info == Odometry(name).model.info
    again, bundled = weights(tmp_path / "model.onnx"), weights(model_path(name))
    assert again.keys() == bundled.keys() and all(np.allclose(again[key], bundled[key], atol=1e-5) for key in again)


def test_the_network_reads_only_the_past():
    network, imu = Checkpoint.load("crazyflie").network, torch.randn(1, 400, FEATURES, generator=torch.manual_seed(0))
    changed = imu.clone()
    changed[:, 300:] += 1
    assert torch.equal(network(imu)[:, :300], network(changed)[:, :300])
    assert not torch.equal(network(imu)[:, 300], network(changed)[:, 300])


def test_another_shape_streams_too(tmp_path):
    torch.manual_seed(0)
    network = Network(Shape(width=5, hidden=7, kernel=2, dilations=(1, 3, 20)))
    assert export(Checkpoint(network, Checkpoint.load("crazyflie").info), tmp_path / "model.onnx") <= 1e-4
    assert Odometry(tmp_path).model.info.lags == [[1], [3], [20]]


def test_adapters_are_merged_so_the_graph_does_not_grow(tmp_path):
    checkpoint = Checkpoint.load("crazyflie")
    torch.manual_seed(0)
    add_adapters(checkpoint.network)
    for parameter in checkpoint.network.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.05)
    checkpoint.save(tmp_path / "model.safetensors")
    assert export(Checkpoint.load(tmp_path), tmp_path / "model.onnx") <= 1e-4
    assert onnx.load(tmp_path / "model.onnx").graph.node == onnx.load(model_path("crazyflie")).graph.node
    merged, plain = weights(tmp_path / "model.onnx"), weights(model_path("crazyflie"))
    unchanged = [key for key in plain if key.endswith(".weight") and np.allclose(merged[key], plain[key])]
    assert unchanged == ["guess.weight"]


@pytest.mark.parametrize("error_mps", [3e-4, np.nan])
def test_a_graph_that_differs_from_torch_is_not_written(error_mps, tmp_path, monkeypatch):
    wrong = Checkpoint.load("crazyflie")
    wrong.network.head.bias.data[0] += error_mps
    graph = verify.streaming_graph(wrong)
    monkeypatch.setattr(verify, "streaming_graph", lambda _: graph)
    with pytest.raises(DinsioError, match="nothing was exported"):
        export(Checkpoint.load("crazyflie"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


BROKEN = {
    "empty": (b"", "not a dinsio checkpoint"),
    "cut short": (PATH.read_bytes()[:-100], "not a dinsio checkpoint"),
    "foreign": (save(TENSORS), "not a dinsio checkpoint"),
    "no description": (save(TENSORS, {"dinsio": "1"}), "not a dinsio checkpoint"),
    "future": (described(format_version=3), "format version 3.*upgrade it"),
    "past": (described(format_version=1), "format version 1.*train the model again"),
    "missing weights": (described({"scale": TENSORS["scale"]}), "no finished dinsio network"),
    "huge shape": (described(shape={"width": 10**7}), "no finished dinsio network"),
    "no model": (described(model=None), "description is missing"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_checkpoint_is_refused_by_name(case, tmp_path):
    content, message = BROKEN[case]
    (path := tmp_path / "mine.safetensors").write_bytes(content)
    with pytest.raises(DinsioError, match=rf"mine\.safetensors .*{message}"):
        Checkpoint.load(path)


def test_a_pickle_is_never_loaded(dinsio, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "model.pt").write_bytes(pickle.dumps(Marker()))
    result = dinsio("export", "model.pt", "--out", "model.onnx", ok=False, cwd=tmp_path)
    assert result.stderr == "dinsio: model.pt is not a dinsio checkpoint\n"
    assert [path.name for path in tmp_path.iterdir()] == ["model.pt"]


def test_export_overwrites_nothing(dinsio, tmp_path):
    (path := tmp_path / "model.onnx").write_text("mine")
    assert "nothing is overwritten" in dinsio("export", "crazyflie", "--out", path, ok=False).stderr
    assert path.read_text() == "mine"
