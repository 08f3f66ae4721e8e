"""Conventions: SI units, body frame forward-left-up, world z up, quaternions x, y, z, w from body to world."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

GRAVITY_MPS2 = 9.81
IMU_COLUMNS = ("t", "ax", "ay", "az", "gx", "gy", "gz")
