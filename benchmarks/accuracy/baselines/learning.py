"""What the trained baselines share: our flights and split, one training loop, and dead reckoning."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from ....onboard import Trajectory
from ....onboard.units import Array
from ....training.checkpoint import read_tensors, write_tensors
from ....training.holdout import split
from ....training.stretches import Stretch, stretches_of
from ...model_building import CHECKPOINT_FILE, Job
from ...pairing import resample
from .strapdown import integrate

CHECKS = 15
VALIDATION_BATCHES = 16

Loss = Callable[[np.random.Generator], Tensor]  # of a batch that it draws


def split_stretches(job: Job) -> tuple[list[Stretch], list[Stretch]]:
    """Training and validation, as our own model gets them. Each is named by its path."""

    def read(paths: Sequence[Path]) -> list[Stretch]:
        return [each for path in sorted(paths) for each in stretches_of(replace(job.read(path), name=str(path)))]

    return (read(job.logs), read(job.validation_logs)) if job.validation_logs else split(read(job.logs))


def fit(network: nn.Module, training: Loss, validation: Loss, steps: int, rate: float, seed: int, out: Path) -> None:
    """Save the weights that did best on `validation`."""
    optimiser, random = torch.optim.AdamW(network.parameters(), rate, fused=True), np.random.default_rng(seed)
    best, best_loss = network.state_dict(), math.inf
    for step in range(1, steps + 1):
        optimiser.param_groups[0]["lr"] = rate * min(20 * step / steps, 1.01 - step / steps)
        optimiser.zero_grad()
        network.train()
        training(random).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        if step == steps or step % max(steps // CHECKS, 50) == 0:
            network.eval()
            with torch.no_grad():
                loss = sum(validation(np.random.default_rng(batch)).item() for batch in range(VALIDATION_BATCHES))
            if loss < best_loss:
                best, best_loss = copy.deepcopy(network.state_dict()), loss
    write_tensors(out / CHECKPOINT_FILE, best, {"steps": steps})


def load(network: nn.Module, folder: Path) -> nn.Module:
    network.load_state_dict(read_tensors(folder / CHECKPOINT_FILE)[0])
    return network.eval()


def attitude_at(estimate_rows: Array, t: Array) -> Rotation:
    quaternion = resample(Trajectory.from_rows(estimate_rows), t).quaternion
    assert quaternion is not None
    return Rotation.from_quat(quaternion)


def dead_reckoned(t: Array, attitude: Rotation, world_velocity: Array) -> Array:
    return Trajectory(t, integrate(t, world_velocity), attitude.as_quat(), world_velocity).rows()
