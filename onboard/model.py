"""A streaming ONNX model, bound to fixed buffers so that a call allocates nothing."""

from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from .bundled import model_path
from .errors import DinsioError
from .kernel.observer import FEATURES
from .kernel.trim import MAX_KNOWN_OFFSETS
from .settings import ModelInfo

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
METADATA_KEY = "dinsio"
MAX_MODEL_BYTES = 100_000_000
MAX_LAG_TICKS = 100_000
RATE_RANGE_HZ = (10, 1000)
MIN_DRAG_PER_S = 0.01


class Model:
    """`run()` reads `features` and `past`, and writes `velocity` and `present`. The caller keeps `history`."""

    def __init__(self, model: str | Path, provider: str = "cpu") -> None:
        self.path = model_path(model)
        self._session = _open_session(self.path, provider)
        description = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "")
        self.info = ModelInfo.from_json(description, str(self.path))
        require_sound(self.info, self.path)

        shapes = {port.name: port.shape for port in (*self._session.get_inputs(), *self._session.get_outputs())}
        self.lags = np.array(self.info.lags, np.int64, ndmin=2)
        blocks, taps = self.lags.shape
        width = (shapes.get("present") or [0])[-1]
        expected = {
            "features": [1, FEATURES],
            "past": [blocks, taps * width],
            "velocity": [1, 6],
            "present": [blocks, width],
        }
        if shapes != expected:
            raise DinsioError(f"{self.path} is damaged: its graph does not match its description")
        self.features, self.past, self.velocity, self.present = buffers = [
            np.zeros(shape, np.float32) for shape in expected.values()
        ]
        self.history = np.zeros((blocks, self.lags.max(), width), np.float32)

        binding = self._session.io_binding()
        binders = (binding.bind_input, binding.bind_input, binding.bind_output, binding.bind_output)
        self._binders = [
            partial(bind, name, "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
            for bind, name, buffer in zip(binders, expected, buffers, strict=True)
        ]
        self._bind()
        self._run_bound = partial(self._session.run_with_iobinding, binding)
        self.run = self._run_bound if provider == "cpu" else self._upload_and_run

    def _bind(self) -> None:
        for bind in self._binders:
            bind()

    def _upload_and_run(self) -> None:
        # onnxruntime copies an input to a GPU when it is bound, not when it runs.
        self._bind()
        self._run_bound()


def require_sound(info: ModelInfo, path: Path) -> None:
    """The compiled step checks neither its indices nor its numbers, so they are checked here."""
    if not _is_sound(info):
        raise DinsioError(f"{path} is damaged: its description holds impossible values")


def _is_sound(info: ModelInfo) -> bool:
    try:
        lags, mounting = np.array(info.lags), np.array(info.mounting)
        offsets = np.array([info.takeoff_bias_mps, *info.known_offsets_mps])
        settings = np.array(astuple(info.filter))
        return bool(
            (lags.ndim, mounting.shape, offsets.shape[1:], np.shape(info.gyro_bias_radps)) == (2, (3, 3), (2,), (3,))
            and 1 <= lags.min() <= lags.max() <= MAX_LAG_TICKS
            and RATE_RANGE_HZ[0] <= info.rate_hz <= RATE_RANGE_HZ[1]
            and np.allclose(mounting @ mounting.T, np.eye(3), atol=1e-3)
            and len(info.known_offsets_mps) <= MAX_KNOWN_OFFSETS
            and np.isfinite([info.drag_per_s, *info.drag_law, *info.gyro_bias_radps, *offsets.flat, *settings]).all()
            and len(info.drag_law) == 4
            and min(info.drag_per_s, info.drag_law[0]) > MIN_DRAG_PER_S
        )
    except (TypeError, ValueError):
        return False


def _open_session(path: Path, provider: str) -> onnxruntime.InferenceSession:
    if provider not in PROVIDERS:
        raise DinsioError(f"unknown provider {provider!r}: choose from {', '.join(PROVIDERS)}")
    missing = DinsioError(f"onnxruntime has no working {provider} provider here: install onnxruntime-gpu, or use cpu")
    if PROVIDERS[provider] not in onnxruntime.get_available_providers():
        raise missing
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise DinsioError(f"{path} is too large for a model: the limit is {MAX_MODEL_BYTES // 10**6} MB")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            path.read_bytes(), options, providers=[PROVIDERS[provider]], enable_fallback=False
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise DinsioError(f"{path} is not an ONNX model that loads; `dinsio export` makes one ({error})") from error
    if PROVIDERS[provider] not in session.get_providers():
        raise missing
    return session
