"""Write a model only if streaming it in onnxruntime gives what torch gives on the whole sequence."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from ..firmware_bridge.simulator import Plan, simulate
from ..onboard import DinsioError
from ..onboard.features import features_of
from ..onboard.kernel.step import roll
from ..onboard.model import Model
from ..onboard.ticks import ticks_of
from ..training.checkpoint import Checkpoint, write_whole
from .graph import streaming_graph

TOLERANCE_MPS = 1e-4


def export(checkpoint: Checkpoint, path: Path) -> float:
    """Returns the largest difference between the two, in m/s."""
    content = streaming_graph(checkpoint).SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, "model.onnx")
        trial.write_bytes(content)
        difference_mps = _largest_difference_mps(checkpoint, Model(trial))
    if not difference_mps <= TOLERANCE_MPS:
        raise DinsioError(f"onnxruntime differs from torch by {difference_mps:.1e} m/s, so nothing was exported")
    write_whole(path, content)
    return difference_mps


def _largest_difference_mps(checkpoint: Checkpoint, model: Model) -> float:
    imu = ticks_of(simulate(Plan("wander", speed_mps=1.5, turn_deg=90)).imu, model.info.rate_hz)[:, 1:]
    features, streamed = features_of(imu[None], model.info), np.empty((len(imu), 6))
    for tick in range(len(imu)):
        model.features[0] = features[0, tick]
        model.run()
        streamed[tick] = model.velocity[0]
        roll(tick, model.lags, model.present, model.history, model.past)
    with torch.no_grad():
        whole = checkpoint.network(torch.from_numpy(features))[0].numpy()
    return float(np.abs(streamed - whole).max())
