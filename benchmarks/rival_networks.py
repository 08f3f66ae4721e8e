"""The networks that our step is timed against, with random weights: their shape alone sets their cost.

Each gets what helps it in onnxruntime: fixed shapes, float32, fused GELU, folded BatchNorm and bound buffers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

from ..onboard.errors import needs_extra

with needs_extra("bench", "Timing the rival networks"):
    from onnx import ModelProto, TensorProto, helper, numpy_helper


def plain_tcn() -> ModelProto:
    """Linear 6 to 256, four residual blocks of dilated Conv1d, GELU and GroupNorm(8), Linear to 3, on 31 samples."""
    graph = _Graph()
    x = graph.conv("imu", 6, 256)
    for dilation in (1, 2, 4, 8):
        y = graph.op("Gelu", graph.conv(x, 256, 256, 3, dilations=[dilation], pads=[dilation] * 2))
        y = graph.op("InstanceNormalization", graph.reshape(y, 1, 8, -1), graph.weights(8), graph.weights(8))
        y = graph.op("Mul", graph.reshape(y, 1, 256, 31), graph.weights(256, 1))
        x = graph.op("Add", x, graph.op("Add", y, graph.weights(256, 1)))
    return graph.model({"imu": (1, 6, 31)}, [graph.conv(x, 256, 3)])


def airio() -> ModelProto:
    """AirIO's layers: two strided encoders, two bidirectional GRUs and two heads, on 1000 samples."""
    graph, encoded = _Graph(), []
    for x, channels in (("imu", 6), ("attitude", 3)):
        for inputs, outputs in ((channels, 32), (32, 64)):
            x = graph.op("Gelu", graph.conv(x, inputs, outputs, 7, strides=[3], pads=[3, 3]))
        encoded.append(x)
    x = graph.op("Gelu", graph.conv(graph.op("Concat", *encoded, axis=1), 128, 64))
    x = graph.op("Transpose", x, perm=[2, 0, 1])
    for width in (64, 128):
        weights = [graph.weights(2, 3 * width, width), graph.weights(2, 3 * width, width), graph.weights(2, 6 * width)]
        x = graph.op("GRU", x, *weights, hidden_size=width, direction="bidirectional", linear_before_reset=1)
        x = graph.reshape(x, 112, 1, 2 * width)
    x = graph.reshape(x, 112, 256)
    heads = [graph.linear(graph.op("Gelu", graph.linear(x, 256, 128)), 128, 3) for _ in ("velocity", "variance")]
    return graph.model({"imu": (1, 6, 1000), "attitude": (1, 3, 1000)}, heads)


def one_update(model: ModelProto) -> Callable[[], None]:
    """A warmed-up call that runs the network once, on one CPU thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    binding, random = session.io_binding(), np.random.default_rng(0)
    for port in session.get_inputs():
        binding.bind_cpu_input(port.name, random.standard_normal(port.shape, np.float32))
    for port in session.get_outputs():
        binding.bind_output(port.name)
    update = partial(session.run_with_iobinding, binding)
    for _ in range(5):
        update()
    return update


class _Graph:
    def __init__(self) -> None:
        self._nodes, self._constants, self._random = [], [], np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(kind, inputs, [name := f"{kind}{len(self._nodes)}"], **attributes))
        return name

    def conv(self, x: str, inputs: int, outputs: int, kernel: int = 1, **attributes: Any) -> str:
        return self.op("Conv", x, self.weights(outputs, inputs, kernel), self.weights(outputs), **attributes)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.op("Gemm", x, self.weights(inputs, outputs), self.weights(outputs))

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self._constant(np.array(shape, np.int64)))

    def weights(self, *shape: int) -> str:
        return self._constant(0.05 * self._random.standard_normal(shape, np.float32))

    def model(self, inputs: dict[str, tuple[int, ...]], outputs: list[str]) -> ModelProto:
        ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "rival", ports, results, self._constants)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])

    def _constant(self, values: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(values, name := f"constant{len(self._constants)}"))
        return name
