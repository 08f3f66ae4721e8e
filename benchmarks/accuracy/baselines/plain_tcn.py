"""DINS-IO in the form in which it circulates: a two-sided TCN, and a consistency loss without gravity."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ....firmware_bridge import health
from ....onboard import Odometry
from ....onboard.ticks import ticks_of
from ....onboard.units import GRAVITY_MPS2, Array
from ....training.consistency import consistency
from ...model_building import Job
from .learning import Loss, attitude_at, dead_reckoned, fit, load
from .strapdown import integrate_gyro

RATE_HZ = 100.0
WINDOW_TICKS = 200
WIDTH, DILATIONS, GROUPS = 256, (1, 2, 4, 8), 8
STEPS, BATCH, LEARNING_RATE = 550, 4, 1e-3
RIDGE = 1e-4


class PlainOdometry:
    """It reads whole windows, future included. `odometry` gives it attitude, and nothing else."""

    def __init__(self, folder: Path, odometry: Odometry) -> None:
        self._network, self._odometry = load(_Network(), folder), odometry

    @torch.no_grad()
    def step_many(self, imu: Array) -> Array:
        ticks = ticks_of(imu, RATE_HZ)
        windows = torch.tensor(ticks[None, :, 1:], dtype=torch.float32).split(WINDOW_TICKS, dim=1)
        velocity = torch.cat([self._network(window)[0] for window in windows]).double().numpy()
        attitude = attitude_at(self._odometry.reset().step_many(imu), ticks[:, 0])
        return dead_reckoned(ticks[:, 0], attitude, attitude.apply(velocity))


def build(job: Job, out: Path) -> None:
    torch.manual_seed(job.seed)
    network = _Network()
    training, validation = (_loss(network, job, paths) for paths in (job.logs, job.validation_logs))
    fit(network, training, validation, job.steps or STEPS, LEARNING_RATE, job.seed, out)


def residual_without_gravity(velocity: Tensor, attitude: Tensor, force: Tensor) -> Tensor:
    """Ours, given a velocity that is falling freely: that cancels its gravity term exactly."""
    fall_mps = GRAVITY_MPS2 * torch.arange(1, velocity.shape[-2] + 1)[:, None] / RATE_HZ
    falling = velocity - fall_mps * attitude[..., 2, :]
    return consistency(falling, attitude, force, torch.ones(velocity.shape[:-1]), 1 / RATE_HZ, RIDGE)[0]


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.head = nn.Linear(6, WIDTH), nn.Linear(WIDTH, 3)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(WIDTH, WIDTH, 3, padding=step, dilation=step), nn.GELU(), nn.GroupNorm(GROUPS, WIDTH)
            )
            for step in DILATIONS
        )

    def forward(self, imu: Tensor) -> Tensor:
        features = self.stem(imu).mT
        for block in self.blocks:
            features = features + block(features)
        return self.head(features.mT)


def _loss(network: nn.Module, job: Job, paths: Sequence[Path]) -> Loss:
    logs = (job.read(path).imu for path in paths)
    stretches = [ticks_of(imu[start:stop], RATE_HZ) for imu in logs for start, stop in health.spans(health.usable(imu))]
    stretches = [ticks for ticks in stretches if len(ticks) >= WINDOW_TICKS]
    attitudes = [integrate_gyro(ticks[:, 0], ticks[:, 4:]).as_matrix() for ticks in stretches]
    starts = np.array([len(ticks) - WINDOW_TICKS + 1 for ticks in stretches])

    def loss(random: np.random.Generator) -> Tensor:
        picks = random.choice(len(starts), BATCH, p=starts / starts.sum())
        windows = list(zip(picks, random.integers(starts[picks])[:, None] + np.arange(WINDOW_TICKS), strict=True))
        imu = torch.tensor(np.array([stretches[pick][ticks, 1:] for pick, ticks in windows]), dtype=torch.float32)
        attitude = torch.tensor(np.array([attitudes[pick][ticks] for pick, ticks in windows]), dtype=torch.float32)
        return residual_without_gravity(network(imu), attitude, imu[..., :3]).square().mean()

    return loss
