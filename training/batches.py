"""All training ticks in one table, and the augmented crops drawn from it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..onboard.features import features_of
from ..onboard.kernel.network import MAX_INPUT
from ..onboard.kernel.observer import drag_per_s
from ..onboard.settings import ModelInfo
from ..onboard.units import GRAVITY_MPS2, Array
from .airframe import SMOOTHING_S, drag_mps2, flights_in, offset_mps2, thrust
from .attitude import offline_attitude
from .blending import blend
from .stretches import RATE_HZ, Stretch

CROP_TICKS = 500
LEVELLING_S = 1.0
TURNED_SHARE = 0.5  # turning stops it memorising tracks; the rest teaches how this airframe is not symmetric
SPUN_SHARE, SPIN_STD_RADPS = 0.2, 1.3  # many training flights never yaw, and the next one may
BLENDED_FLIGHT_S, MAX_BLENDED_SHARE = 350.0, 0.9  # the less flight there is, the more of it is blended
MIN_BLENDED_LABELS = 0.25  # of a crop's ticks
BIAS_STD = (0.0, 0.0, 0.04, 0.003, 0.003, 0.003)  # a lateral bias is the same thing as a cruise
NOISE_STD = (0.03, 0.03, 0.05, 0.01, 0.01, 0.01)
INPUT_LIMITS = np.repeat(MAX_INPUT, 3)
COLUMNS = {"imu": 6, "force": 3, "velocity": 3, "drag_velocity": 2, "attitude": 9, "flags": 3}


@dataclass(frozen=True)
class Cruising:
    """How fast the crops are set cruising."""

    most_std_mps: float
    rarity: int  # the higher, the fewer crops come near it


GENTLE, BRISK = Cruising(1.1, 3), Cruising(1.4, 1)


@dataclass(frozen=True)
class Batch:
    """(crops, ticks, ...) in the rotor frame. The network sees `features`; `restore` takes its answer back."""

    features: Tensor
    force: Tensor  # as measured
    velocity: Tensor  # labels, or NaN
    drag_velocity: Tensor  # lateral, from drag alone
    attitude: Tensor
    valid: Tensor  # false in the padding after a stretch, and in what is held out
    airborne: Tensor
    at_rest: Tensor
    turn: Tensor  # (crops, ticks, 3, 3) the augmentation's rotation or mirror
    cruise: Tensor  # the steady velocity that it added

    def restore(self, velocity: Tensor) -> Tensor:
        return (velocity[..., None] * self.turn).sum(-2) - self.cruise * self.airborne[..., None]


class Table:
    """About 19 MB for each hour of flight."""

    def __init__(
        self, stretches: list[Stretch], info: ModelInfo, device: torch.device, cruising: Cruising = GENTLE
    ) -> None:
        self.device, self.info, self.cruising = device, info, cruising
        self.lengths = np.array([len(stretch.t) for stretch in stretches])
        self.blended_share = min(BLENDED_FLIGHT_S / sum(stretch.flight_s for stretch in stretches), MAX_BLENDED_SHARE)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.rows: np.ndarray = np.empty((self.lengths.sum(), sum(COLUMNS.values())), np.float32)
        for start, stretch in zip(self.starts, stretches, strict=True):
            self.rows[start : start + len(stretch.t)] = _rows(stretch.turned(np.array(info.mounting)), info)

    def draw(self, crops: int, random: np.random.Generator, may_blend: bool = True) -> Batch:
        """Random crops, blended with one another, set cruising, turned and biased."""
        stretch = random.choice(len(self.lengths), crops, p=self.lengths / self.lengths.sum())
        first = random.integers(-CROP_TICKS // 4, np.maximum(self.lengths[stretch] - CROP_TICKS // 2, 1))
        ticks = first.clip(0)[:, None] + np.arange(CROP_TICKS)
        rows = self.rows[self.starts[stretch, None] + np.minimum(ticks, self.lengths[stretch, None] - 1)]
        imu, force, velocity, drag_velocity, attitude, flags = np.split(
            rows, np.cumsum(list(COLUMNS.values()))[:-1], axis=-1
        )
        valid = (ticks < self.lengths[stretch, None]) & (flags[..., 2] > 0)
        airborne, at_rest = valid & (flags[..., 0] > 0), valid & (flags[..., 1] > 0)
        attitude, law = attitude.reshape(crops, -1, 3, 3), self.info.drag_law
        up = attitude[..., 2, :].copy()

        # Only labelled crops, since the loss of the others needs the readings as they were.
        if may_blend and np.isfinite(velocity).any():
            blended = blend(imu, np.where(airborne[..., None], velocity, np.nan), attitude, law, random)
            is_labelled = np.isfinite(blended[1]).mean(axis=(1, 2)) > MIN_BLENDED_LABELS
            chosen = is_labelled & (random.random(crops) < self.blended_share)
            imu[chosen], velocity[chosen], up[chosen] = (part[chosen] for part in blended)

        rough = np.where(np.isnan(velocity), np.pad(drag_velocity, ((0, 0), (0, 0), (0, 1))), velocity)
        cruise, added_force = _cruise(rough, up, imu[..., 2:3] / GRAVITY_MPS2, law, self.cruising, random)
        imu[..., :2] += added_force * airborne[..., None]
        fixed, (spin, spin_radps) = _turns(crops, random), _spins(airborne, random)
        turn = spin @ fixed[:, None]
        gyro = imu[..., 3:] * np.linalg.det(fixed)[:, None, None]  # a rate is a pseudovector
        imu = np.concatenate([np.einsum("ctij,ctj->cti", turn, part) for part in (imu[..., :3], gyro)], axis=-1)
        imu[..., 5] += spin_radps

        imu += random.standard_normal((crops, 1, 6)) * BIAS_STD
        imu += random.standard_normal(imu.shape, np.float32) * NOISE_STD * random.uniform(0, 1, (crops, 1, 1)) ** 2
        features = features_of(imu.clip(-INPUT_LIMITS, INPUT_LIMITS), self.info)
        parts = features, force, velocity, drag_velocity, attitude, valid, airborne, at_rest
        return Batch(*map(self._tensor, (*parts, turn, cruise)))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.bool if values.dtype == bool else torch.float32).to(self.device)


def _cruise(
    velocity: Array, up: Array, thrust_g: Array, law: list[float], cruising: Cruising, random: np.random.Generator
) -> tuple[Array, Array]:
    """A steady level velocity for each crop, and the drag that it adds.

    Without it, a network learns that steady drag is never real, because the training flights stay in a room.
    """
    lateral = random.normal(0, cruising.most_std_mps, (len(up), 1, 2))
    lateral *= random.random((len(up), 1, 1)) ** cruising.rarity
    lean = law[0] * lateral / GRAVITY_MPS2
    along_thrust = (lean * (velocity[..., :2] + lateral) - up[..., :2] * lateral).sum(axis=-1, keepdims=True)
    cruise = np.concatenate([np.broadcast_to(lateral, (*up.shape[:2], 2)), along_thrust], axis=-1)
    return cruise, drag_mps2(law, thrust_g, velocity + cruise) - drag_mps2(law, thrust_g, velocity)


def _turns(crops: int, random: np.random.Generator) -> Array:
    """Rotations about the thrust axis, half of them mirrored."""
    is_turned = random.random((crops, 1)) < TURNED_SHARE
    turn = Rotation.from_rotvec(is_turned * random.uniform(0, 2 * np.pi, (crops, 1)) * [0, 0, 1]).as_matrix()
    turn[:, :, 1] *= np.where(is_turned, random.choice([-1, 1], (crops, 1)), 1)
    return turn


def _spins(airborne: np.ndarray, random: np.random.Generator) -> tuple[Array, Array]:
    """Each tick's rotation into a body that also yaws steadily in the air, and that rate."""
    shape = len(airborne), 1
    rate_radps = airborne * random.normal(0, SPIN_STD_RADPS, shape) * (random.random(shape) < SPUN_SHARE)
    yaw = (rate_radps.cumsum(axis=1) - rate_radps / 2) / RATE_HZ
    return Rotation.from_rotvec(np.outer(-yaw, [0, 0, 1])).as_matrix().reshape(*yaw.shape, 3, 3), rate_radps


def _rows(stretch: Stretch, info: ModelInfo) -> np.ndarray:
    imu, airborne = stretch.imu.clip(-INPUT_LIMITS, INPUT_LIMITS), stretch.airborne[:, None]
    load = thrust(imu)
    for flight in flights_in(stretch):
        imu[flight, :2] -= load[flight] * offset_mps2(stretch, flight, info.drag_law)
    drag, drag_velocity = info.drag_per_s, np.zeros((len(imu), 2))
    for _ in range(3):  # drag grows with the speed that it implies
        drag_velocity = gaussian_filter1d(-imu[:, :2] / drag * airborne, SMOOTHING_S * RATE_HZ, axis=0)
        drag = drag_per_s(info.drag_law, load, np.linalg.norm(drag_velocity, axis=1, keepdims=True), 0.0)
    attitude = offline_attitude(stretch.imu, 1 / RATE_HZ, LEVELLING_S, np.pad(drag_velocity, ((0, 0), (0, 1))))
    attitude = Rotation.from_quat(attitude).as_matrix().reshape(-1, 9)
    columns = imu, stretch.imu[:, :3], stretch.velocity, drag_velocity, attitude
    return np.column_stack([*columns, airborne, stretch.at_rest, stretch.scored])
