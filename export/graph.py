"""The network as an ONNX graph that computes one tick. It is written by hand because every node costs latency."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from ..onboard.kernel.observer import FEATURES
from ..onboard.model import METADATA_KEY
from ..training.checkpoint import Checkpoint
from ..training.network import OUTPUT_ROWS, Block

OPSET, IR_VERSION = 17, 8  # well inside what onnxruntime 1.23.2 loads


def streaming_graph(checkpoint: Checkpoint) -> onnx.ModelProto:
    """`features` and each block's `past` inputs give `velocity`, and its `present` input for the caller to keep."""
    network, shape = checkpoint.network, checkpoint.network.shape
    nodes, weights = [], []

    def constant(name: str, value: Tensor) -> str:
        weights.append(numpy_helper.from_array(np.ascontiguousarray(value.detach().numpy()), name))
        return name

    def node(operator: str, inputs: list[str], output: str, **attributes: int) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))  # pyright: ignore[reportArgumentType]
        return output

    def linear(source: str, weight: Tensor, addend: Tensor | str, output: str) -> str:
        addend = addend if isinstance(addend, str) else constant(f"{output}.bias", addend)
        return node("Gemm", [source, constant(f"{output}.weight", weight.T), addend], output)

    blocks = [block for block in network.blocks if isinstance(block, Block)]
    pasts, presents = [f"past{index}" for index in range(len(blocks))], []
    nodes.append(helper.make_node("Split", ["past"], pasts, axis=0))
    stem = network.stem.weight / network.scale
    now = linear("features", stem, network.stem.bias - stem @ network.mean, "stem")
    for index, (block, past) in enumerate(zip(blocks, pasts, strict=True)):
        presents.append(now)
        taps = node("Concat", [now, past], f"taps{index}", axis=1)
        halves = zip(block.expand.weight.chunk(2), block.expand.bias.chunk(2), ("gate", "value"), strict=True)
        gate, value = (linear(taps, weight, bias, f"{name}{index}") for weight, bias, name in halves)
        hidden = node("Mul", [node("Tanh", [gate], f"tanh{index}"), value], f"hidden{index}")
        now = linear(hidden, block.project.weight, now, f"block{index}")
    guess = linear("features", network.shortcut, network.head.bias[OUTPUT_ROWS], "guess")
    linear(now, network.head.weight[OUTPUT_ROWS], guess, "velocity")
    node("Concat", presents, "present", axis=0)

    def ports(**shapes: list[int]) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, size) for name, size in shapes.items()]

    inputs = ports(features=[1, FEATURES], past=[len(blocks), (shape.kernel - 1) * shape.width])
    outputs = ports(velocity=[1, 6], present=[len(blocks), shape.width])
    model = helper.make_model(
        helper.make_graph(nodes, "dinsio", inputs, outputs, weights),
        producer_name="dinsio",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    scaling = {"mean": network.mean.tolist(), "scale": network.scale.tolist()}
    helper.set_model_props(model, {METADATA_KEY: replace(checkpoint.info, lags=shape.lags, scaling=scaling).to_json()})
    onnx.checker.check_model(model, full_check=True)
    return model
