"""Which pairs of poses the relative pose error compares."""

import math
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..onboard import DinsioError
from ..onboard.units import Array
from .pairing import usual_step

Indices = NDArray[np.intp]

DISTANCE_TOLERANCE = 0.1  # evo's default
TIME_TOLERANCE = 0.01


@dataclass(frozen=True)
class Interval:
    size: float
    unit: Literal["s", "m", "frames"] = "s"

    def __post_init__(self) -> None:
        if not 0 < self.size < math.inf or (self.unit == "frames" and self.size % 1):
            raise DinsioError(f"an RPE interval is a positive time, distance or whole number of frames, not {self}")

    @classmethod
    def parse(cls, text: str) -> "Interval":
        """`5` or `5s`, `2m`, `10f` or `10 frames`."""
        if not (match := re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *(s?|m|f|frames?)", text.strip().lower())):
            raise DinsioError(f"cannot read {text!r} as an RPE interval: write 5s, 2m or 10f")
        return cls(float(match[1]), "m" if match[2] == "m" else "frames" if match[2].startswith("f") else "s")

    def __str__(self) -> str:
        return "1 frame" if (self.size, self.unit) == (1, "frames") else f"{self.size:g} {self.unit}"

    def pairs(self, t: Array, distance_m: Array) -> tuple[Indices, Indices]:
        """Every pose, with the one that lies this interval later. `distance_m` is the path flown so far."""
        if self.unit == "frames":
            frames = int(min(self.size, len(t)))
            return np.arange(len(t) - frames), np.arange(frames, len(t))
        if self.unit == "m":
            return _nearest_later(distance_m, self.size, DISTANCE_TOLERANCE * self.size)
        half_step_s = usual_step(t) / 2
        first, second = _nearest_later(t, self.size, max(1.01 * half_step_s, TIME_TOLERANCE * self.size))
        whole = t[first] + self.size <= t[-1] + half_step_s
        return first[whole], second[whole]


def _nearest_later(progress: Array, size: float, tolerance: float) -> tuple[Indices, Indices]:
    target = progress + size
    above = np.searchsorted(progress, target).clip(1, len(progress) - 1)
    nearest = np.where(target - progress[above - 1] <= progress[above] - target, above - 1, above)
    second = np.searchsorted(progress, progress[nearest])  # the earliest, where the vehicle stood still
    first = np.flatnonzero((np.abs(progress[second] - target) <= tolerance) & (second > np.arange(len(progress))))
    return first, second[first]
