"""All training ticks in one table, and the augmented crops drawn from it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..onboard.settings import ModelInfo
from ..onboard.units import GRAVITY_MPS2
from .airframe import SMOOTHING_S, flights_in, offset_mps2, thrust
from .attitude import offline_attitude
from .stretches import RATE_HZ, Stretch

CROP_TICKS = 500
LEVELLING_S = 1.0
TURNED_SHARE = 0.5  # turning stops it memorising tracks; the rest teaches how this airframe is not symmetric
CRUISE_STD_MPS = 0.6
BIAS_STD = (0.0, 0.0, 0.04, 0.003, 0.003, 0.003)  # a lateral bias is the same thing as a cruise
NOISE_STD = (0.03, 0.03, 0.05, 0.01, 0.01, 0.01)
COLUMNS = {"imu": 6, "force": 3, "velocity": 3, "drag_velocity": 2, "attitude": 9, "cruise_force": 1, "flags": 3}


@dataclass(frozen=True)
class Batch:
    """(crops, ticks, ...) in the rotor frame. The network sees `imu`; `restore` takes its answer back."""

    imu: Tensor
    force: Tensor  # as measured
    velocity: Tensor  # labels, or NaN
    drag_velocity: Tensor  # lateral, from drag alone
    attitude: Tensor
    valid: Tensor  # false in the padding after a stretch, and in what is held out
    airborne: Tensor
    at_rest: Tensor
    turn: Tensor  # (crops, 3, 3) the augmentation's rotation or mirror
    cruise: Tensor  # the steady velocity that it added

    def restore(self, velocity: Tensor) -> Tensor:
        return velocity @ self.turn - self.cruise * self.airborne[..., None]


class Table:
    """About 19 MB for each hour of flight."""

    def __init__(self, stretches: list[Stretch], info: ModelInfo, device: torch.device) -> None:
        self.device = device
        self.lengths = np.array([len(stretch.t) for stretch in stretches])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.rows = np.empty((self.lengths.sum(), sum(COLUMNS.values())), np.float32)
        for start, stretch in zip(self.starts, stretches, strict=True):
            self.rows[start : start + len(stretch.t)] = _rows(stretch.turned(np.array(info.mounting)), info.drag_per_s)

    def draw(self, crops: int, random: np.random.Generator) -> Batch:
        """Random crops, turned, mirrored, biased and set cruising.

        The cruise matters most. Without it, a network learns that steady drag is never real, because the training
        flights stay in a room.
        """
        stretch = random.choice(len(self.lengths), crops, p=self.lengths / self.lengths.sum())
        first = random.integers(-CROP_TICKS // 4, np.maximum(self.lengths[stretch] - CROP_TICKS // 2, 1))
        ticks = first.clip(0)[:, None] + np.arange(CROP_TICKS)
        rows = self.rows[self.starts[stretch, None] + np.minimum(ticks, self.lengths[stretch, None] - 1)]
        imu, force, velocity, drag_velocity, attitude, cruise_force, flags = np.split(
            rows, np.cumsum(list(COLUMNS.values()))[:-1], axis=-1
        )

        cruise = random.normal(0, CRUISE_STD_MPS, (crops, 1, 3)) * random.uniform(0, 1.5, (crops, 1, 1)) * [1, 1, 0]
        is_turned = random.random((crops, 1)) < TURNED_SHARE
        mirror = np.where(is_turned[..., None], random.choice([-1, 1], (crops, 1, 1)), 1)
        turn = Rotation.from_rotvec(is_turned * random.uniform(0, 2 * np.pi, (crops, 1)) * [0, 0, 1]).as_matrix()
        turn[:, :, 1:2] *= mirror
        accel, gyro = imu[..., :3] + cruise_force * cruise, imu[..., 3:] * mirror  # a rate is a pseudovector
        # The cruise is level, so the part along the thrust axis follows the tilt, and the lean that the cruise adds.
        lean = -cruise_force * cruise[..., :2] / GRAVITY_MPS2
        along_thrust = lean * (drag_velocity + cruise[..., :2]) - attitude[..., 6:8] * cruise[..., :2]
        cruise = cruise + along_thrust.sum(axis=-1, keepdims=True) * [0, 0, 1]
        imu = np.concatenate([vectors @ turn.transpose(0, 2, 1) for vectors in (accel, gyro)], axis=-1)
        imu += random.standard_normal((crops, 1, 6)) * BIAS_STD
        imu += random.standard_normal(imu.shape, np.float32) * NOISE_STD * random.uniform(0, 1, (crops, 1, 1)) ** 2

        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, dtype=torch.bool if values.dtype == bool else torch.float32).to(self.device)

        valid = (ticks < self.lengths[stretch, None]) & (flags[..., 2] > 0)
        return Batch(
            *map(tensor, (imu, force, velocity, drag_velocity, attitude.reshape(crops, -1, 3, 3))),
            *map(tensor, (valid, valid & (flags[..., 0] > 0), valid & (flags[..., 1] > 0), turn, cruise)),
        )


def _rows(stretch: Stretch, drag_per_s: float) -> np.ndarray:
    imu, airborne = stretch.imu.clip([-40] * 3 + [-15] * 3, [40] * 3 + [15] * 3), stretch.airborne[:, None]
    load = thrust(imu)
    for flight in flights_in(stretch):
        imu[flight, :2] -= load[flight] * offset_mps2(stretch, flight, drag_per_s)
    drag = drag_per_s * np.sqrt(load)
    drag_velocity = gaussian_filter1d(-imu[:, :2] / drag * airborne, SMOOTHING_S * RATE_HZ, axis=0)
    attitude = offline_attitude(stretch.imu, 1 / RATE_HZ, LEVELLING_S, np.pad(drag_velocity, ((0, 0), (0, 1))))
    attitude = Rotation.from_quat(attitude).as_matrix().reshape(-1, 9)
    columns = imu, stretch.imu[:, :3], stretch.velocity, drag_velocity, attitude, -drag * airborne
    return np.column_stack([*columns, airborne, stretch.at_rest, stretch.scored])
