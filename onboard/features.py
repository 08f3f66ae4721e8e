"""The network's input for whole sequences, exactly as the estimator builds it in flight."""

import numpy as np

from .kernel.observer import FEATURES, OBSERVER
from .kernel.step import complete
from .settings import ModelInfo


def features_of(imu: np.ndarray, info: ModelInfo) -> np.ndarray:
    """From (sequences, ticks, 6) readings in the rotor frame, without the offset."""
    features = np.empty((*imu.shape[:2], FEATURES), np.float32)
    features[..., :6] = imu
    complete(np.zeros(1, OBSERVER), np.array(info.drag_law, np.float64), features, 1 / info.rate_hz)
    return features
