"""The causal TCN: ticks of features in, body velocity and its uncertainty out."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..onboard.kernel.observer import FEATURES, GUESS
from ..onboard.units import GRAVITY_MPS2

INPUT_MEAN = (0.0, 0.0, GRAVITY_MPS2) + (0.0,) * (FEATURES - 3)
INPUT_SCALE = (0.4, 0.4, 1.5, 0.6, 0.6, 0.6, 1.0, 1.0, 0.5, 0.15, 0.15, 1.5, 0.5)
OUTPUT_ROWS = [0, 1, 2, 3, 3, 4]  # both lateral axes share one deviation, so it does not depend on heading


@dataclass(frozen=True)
class Shape:
    width: int = 32
    hidden: int = 48
    kernel: int = 4
    dilations: tuple[int, ...] = (1, 4, 16, 64)

    @property
    def lags(self) -> list[list[int]]:
        return [[dilation * tap for tap in range(1, self.kernel)] for dilation in self.dilations]


class Block(nn.Module):
    """A gated, dilated convolution. Its weights are one matrix over the present and a few past ticks, as it streams.

    The gate makes products, such as tilt times velocity, which a rectifier only fits where training has been.
    """

    def __init__(self, shape: Shape, lags: list[int]) -> None:
        super().__init__()
        self.lags = lags
        self.expand = nn.Linear(shape.kernel * shape.width, 2 * shape.hidden)
        self.project = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, now: Tensor) -> Tensor:
        # As a one-row image with its channels last, this trains twice as fast as matrix products or conv1d do.
        image = functional.pad(now, (0, 0, self.lags[-1], 0)).mT[:, :, None]
        taps = self.expand.weight.unflatten(1, (len(self.lags) + 1, -1)).flip(1).mT[:, :, None]
        gate, value = functional.conv2d(image, taps, self.expand.bias, dilation=(1, self.lags[0])).chunk(2, dim=1)
        return now + functional.conv2d(gate.tanh() * value, self.project.weight[..., None, None])[:, :, 0].mT


class Network(nn.Module):
    mean: Tensor
    scale: Tensor
    shortcut: Tensor  # carries the observer's guess to the output, so that the rest learns only its error

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("mean", torch.tensor(INPUT_MEAN))
        self.register_buffer("scale", torch.tensor(INPUT_SCALE))
        self.register_buffer("shortcut", torch.zeros(len(OUTPUT_ROWS), FEATURES))
        self.shortcut[:3, GUESS : GUESS + 3] = torch.eye(3)
        self.stem = nn.Linear(FEATURES, shape.width)
        self.blocks = nn.Sequential(*(Block(shape, lags) for lags in shape.lags))
        self.head = nn.Linear(shape.width, max(OUTPUT_ROWS) + 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias.copy_(torch.tensor([0.0, 0.0, 0.0, -2.0, -2.0]))

    def forward(self, features: Tensor) -> Tensor:
        """(batch, ticks, FEATURES) to (batch, ticks, 6): m/s in the rotor frame, then the log of its deviation."""
        correction = self.head(self.blocks(self.stem((features - self.mean) / self.scale)))
        return correction[..., OUTPUT_ROWS] + features @ self.shortcut.T
