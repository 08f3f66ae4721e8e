"""The causal TCN: ticks of IMU readings in, body velocity and its uncertainty out."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..onboard.units import GRAVITY_MPS2

INPUT_MEAN = (0.0, 0.0, GRAVITY_MPS2, 0.0, 0.0, 0.0)
INPUT_SCALE = (0.4, 0.4, 1.5, 0.6, 0.6, 0.6)
OUTPUT_ROWS = [0, 1, 2, 3, 3, 4]  # both lateral axes share one deviation, so it does not depend on heading


@dataclass(frozen=True)
class Shape:
    width: int = 32
    hidden: int = 64
    kernel: int = 4
    dilations: tuple[int, ...] = (1, 4, 16, 64)

    @property
    def lags(self) -> list[list[int]]:
        return [[dilation * tap for tap in range(1, self.kernel)] for dilation in self.dilations]


class Block(nn.Module):
    """A dilated convolution written as one matrix product over the present and a few past ticks."""

    def __init__(self, shape: Shape, lags: list[int]) -> None:
        super().__init__()
        self.lags = lags
        self.expand = nn.Linear(shape.kernel * shape.width, shape.hidden)
        self.project = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, now: Tensor) -> Tensor:
        ticks, depth = now.shape[1], max(self.lags)
        padded = functional.pad(now, (0, 0, depth, 0))
        taps = [padded[:, depth - lag : depth - lag + ticks] for lag in self.lags]
        return now + self.project(torch.relu(self.expand(torch.cat([now, *taps], dim=-1))))


class Network(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("mean", torch.tensor(INPUT_MEAN))
        self.register_buffer("scale", torch.tensor(INPUT_SCALE))
        self.stem = nn.Linear(6, shape.width)
        self.blocks = nn.Sequential(*(Block(shape, lags) for lags in shape.lags))
        self.head = nn.Linear(shape.width, max(OUTPUT_ROWS) + 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias.copy_(torch.tensor([0.0, 0.0, 0.0, -2.0, -2.0]))

    def forward(self, imu: Tensor) -> Tensor:
        """(batch, ticks, 6) in the rotor frame to (batch, ticks, 6): m/s, then the logarithm of its deviation."""
        return self.head(self.blocks(self.stem((imu - self.mean) / self.scale)))[..., OUTPUT_ROWS]
