"""A 1-D ResNet in the style of RoNIN and TLIO: a trailing second of levelled IMU in, world velocity out."""

from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from ....onboard import Odometry
from ....onboard.ticks import ticks_of
from ....onboard.units import GRAVITY_MPS2, Array
from ....training.stretches import RATE_HZ, Stretch
from ...model_building import Job
from .learning import Loss, attitude_at, dead_reckoned, fit, load, split_stretches

WINDOW_TICKS = round(RATE_HZ)
WIDTHS = (16, 32, 64, 128)
STEPS, BATCH, LEARNING_RATE = 2300, 64, 3e-3
BIAS_STD = (0.05, 0.05, 0.05, 0.005, 0.005, 0.005)
HUBER_MPS = 0.3


class ResNetOdometry:
    """`odometry` gives it attitude, and nothing else."""

    def __init__(self, folder: Path, odometry: Odometry) -> None:
        self._network, self._odometry = load(_network(), folder), odometry

    @torch.no_grad()
    def step_many(self, imu: Array) -> Array:
        t, attitude, levelled = _levelled(self._odometry, imu)
        windows = torch.tensor(sliding_window_view(levelled, WINDOW_TICKS, axis=0), dtype=torch.float32)
        return dead_reckoned(t, attitude, torch.cat([self._network(part) for part in windows.split(512)]).numpy())


def build(job: Job, out: Path) -> None:
    """`job.base` is the model that gives the attitude."""
    assert job.base is not None
    torch.manual_seed(job.seed)
    network, odometry = _network(), Odometry(job.base, job.trim)
    training, validation = (_loss(network, job, odometry, stretches) for stretches in split_stretches(job))
    fit(network, training, validation, job.steps or STEPS, LEARNING_RATE, job.seed, out)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(), _convolution(outputs, outputs, 3)
        )
        self.skip = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.body(features) + self.skip(features))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm1d(outputs))


def _network() -> nn.Module:
    """The layout of ResNet-18, at a quarter of its width."""
    widths = [width for width in WIDTHS for _ in range(2)]
    blocks = [_Block(inputs, outputs) for inputs, outputs in zip([WIDTHS[0], *widths], widths, strict=False)]
    features = WIDTHS[-1] * -(-WINDOW_TICKS // 2 ** len(WIDTHS))
    head = nn.Flatten(), nn.Linear(features, WIDTHS[-1]), nn.ReLU(), nn.Linear(WIDTHS[-1], 3)
    return nn.Sequential(_convolution(6, WIDTHS[0], 7, 2), nn.ReLU(), *blocks, *head)


def _levelled(odometry: Odometry, imu: Array) -> tuple[Array, Rotation, Array]:
    """Stamps, attitude, and readings in the world frame without gravity, padded so that each tick ends a window."""
    ticks = ticks_of(imu, RATE_HZ)
    attitude = attitude_at(odometry.reset().step_many(imu), ticks[:, 0])
    acceleration = attitude.apply(ticks[:, 1:4]) - [0, 0, GRAVITY_MPS2]
    rate = attitude.apply(ticks[:, 4:7] - odometry.model.info.gyro_bias_radps)
    return ticks[:, 0], attitude, np.pad(np.hstack([acceleration, rate]).clip(-20, 20), ((WINDOW_TICKS - 1, 0), (0, 0)))


def _loss(network: nn.Module, job: Job, odometry: Odometry, stretches: list[Stretch]) -> Loss:
    readings, starts, labels, size = [], [], [], 0
    for stretch in (each for each in stretches if each.is_labelled):
        t, attitude, levelled = _levelled(odometry, job.read(Path(stretch.name)).imu)
        known = stretch.scored & np.isfinite(stretch.velocity).all(axis=1)
        ticks = t.searchsorted(stretch.t[known] - 0.5 / RATE_HZ).clip(max=len(t) - 1)
        readings.append(levelled)
        starts.append(size + ticks)
        labels.append(Rotation.from_quat(attitude.as_quat()[ticks]).apply(stretch.velocity[known]))
        size += len(levelled)
    readings, starts, labels = map(np.concatenate, (readings, starts, labels))

    def loss(random: np.random.Generator) -> Tensor:
        picks = random.integers(len(starts), size=BATCH)
        turn = Rotation.from_rotvec(random.uniform(0, 2 * np.pi, (BATCH, 1)) * [0, 0, 1]).as_matrix()
        windows = readings[starts[picks, None] + np.arange(WINDOW_TICKS)] + random.normal(0, BIAS_STD, (BATCH, 1, 6))
        windows = (windows.reshape(BATCH, -1, 3) @ turn).reshape(BATCH, WINDOW_TICKS, 6)
        velocity = torch.tensor((labels[picks, None] @ turn)[:, 0], dtype=torch.float32)
        return functional.huber_loss(network(torch.tensor(windows, dtype=torch.float32).mT), velocity, delta=HUBER_MPS)

    return loss
