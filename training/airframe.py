"""What flights say about the airframe: its thrust axis, rotor drag, vibration and a flight's offset."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ..firmware_bridge.health import spans
from ..onboard import DinsioError
from ..onboard.kernel.observer import drag_per_s
from ..onboard.kernel.phases import TAKEOFF_S
from ..onboard.kernel.trim import takeoff_weight
from ..onboard.settings import FilterSettings, ModelInfo
from ..onboard.units import GRAVITY_MPS2, Array
from .attitude import offline_attitude
from .consistency import consistency
from .stretches import RATE_HZ, Stretch, has_ample_labels, vibration_mps2

SQUARE_MOUNT_DEG = 4.0  # this near a sensor axis, the difference is taken for the offset
MIXED_MOUNT_DEG = 20.0
SMOOTHING_S = 0.1
DRAG_WINDOW_S = 3.0
DRAG_RANGE_PER_S = (0.03, 3.0)
MIN_DRAG_CORRELATION = 0.3
OUTLIER_MISSES = 6.0  # times the usual one
REWEIGHTED_TERMS = (1, 1, 1, 1, 4, 4)  # the plain law first, since its growth would absorb a glitch in the labels
KNOCK_MISSES = 3.0  # a tick that misses the drag law by this many times the usual counts half
LAW_RIDGE = 30.0  # in ticks of unit terms: until flights show that drag grows, it is taken not to
TAKEOFF_TICKS = round(TAKEOFF_S * RATE_HZ)


def describe_airframe(stretches: list[Stretch], vehicle: str) -> tuple[ModelInfo, float]:
    """A model's description, with default filter noise, and the correlation of lateral force with velocity."""
    mounting = _mounting(stretches)
    level = [stretch.turned(mounting) for stretch in stretches]
    labelled = [stretch for stretch in level if stretch.is_labelled] if has_ample_labels(level) else []
    pairs = [_against_labels(stretch) for stretch in labelled] or [_against_gyro(stretch) for stretch in level]
    terms, force = (np.concatenate(side) for side in zip(*pairs, strict=True))
    correlation = terms[:, 0] @ force / (np.linalg.norm(terms[:, 0]) * np.linalg.norm(force) + 1e-9)
    mean_drag_per_s = float(terms[:, 0] @ force / (terms[:, 0] @ terms[:, 0] + 1e-9))
    if not (correlation > MIN_DRAG_CORRELATION and DRAG_RANGE_PER_S[0] < mean_drag_per_s < DRAG_RANGE_PER_S[1]):
        raise DinsioError(
            f"these flights show no rotor drag (correlation {correlation:.2f}), which is what the network learns: "
            "fly sideways at changing speeds, and run `dinsio check` on the logs"
        )
    biases = [stretch.gyro_bias_radps for stretch in stretches if stretch.gyro_bias_radps is not None]
    gyro_bias = np.median(biases or [np.zeros(3)], axis=0)
    gentlest_mps2 = np.percentile([vibration_mps2(stretch.imu[stretch.airborne]) for stretch in stretches], 10)
    settings = FilterSettings(rotor_vibration_mps2=float(0.6 * gentlest_mps2))
    law = _fit_law(terms, force, mean_drag_per_s)
    info = ModelInfo(vehicle, RATE_HZ, mounting.tolist(), mean_drag_per_s, law, gyro_bias.tolist(), filter=settings)
    return info, float(correlation)


def drag_mps2(law: Sequence[float], thrust_g: Array, velocity: Array) -> Array:
    """(..., 2) from (..., 1) and (..., 3), in the rotor frame."""
    lateral = velocity[..., :2]
    return -drag_per_s(law, thrust_g, np.hypot(lateral[..., :1], lateral[..., 1:]), velocity[..., 2:]) * lateral


def thrust(imu: Array) -> Array:
    """(n, 1) in g, in the rotor frame."""
    return np.clip(_smooth(imu[:, 2:3]) / GRAVITY_MPS2, 0.1, 4.0)


def offset_mps2(stretch: Stretch, flight: slice, law: Sequence[float]) -> Array:
    """The lateral specific force, at a thrust of 1 g, that is not drag."""
    if len(offsets := labelled_offsets_mps2(stretch, flight, law)):
        return offsets.mean(axis=0)
    # Without labels, a take-off is taken as vertical; failing that, the flight as going nowhere.
    imu = stretch.imu[flight]
    return takeoff_mps2(imu) if took_off(stretch, flight) else imu[:, :2].mean(axis=0)


def takeoff_mps2(imu: Array) -> Array:
    """The lateral specific force of a flight's climb, as the estimator's trim sees it."""
    climb = imu[:TAKEOFF_TICKS]
    weights = takeoff_weight((1 + np.arange(len(climb))) / RATE_HZ, climb[:, 3], climb[:, 4])
    return np.average(climb[:, :2], axis=0, weights=weights)


def labelled_offsets_mps2(stretch: Stretch, flight: slice, law: Sequence[float]) -> Array:
    """The offset that each labelled tick shows, but for those in which the ground or a crash pushes."""
    velocity, load = stretch.velocity[flight], thrust(stretch.imu[flight])
    if not (known := np.isfinite(velocity).all(axis=1)).any():
        return np.empty((0, 2))
    offsets = _smooth((stretch.imu[flight, :2] - drag_mps2(law, load, velocity))[known]) / load[known].mean()
    miss = np.linalg.norm(offsets - np.median(offsets, axis=0), axis=1)
    return offsets[miss <= OUTLIER_MISSES * np.median(miss)]


def flights_in(stretch: Stretch) -> list[slice]:
    return [slice(start, stop) for start, stop in spans(stretch.airborne)]


def took_off(stretch: Stretch, flight: slice) -> bool:
    was_on_ground = stretch.begins_at_liftoff or bool(stretch.at_rest[: flight.start].any())
    return was_on_ground and flight.stop - flight.start > TAKEOFF_TICKS


def require_mounting(stretches: list[Stretch], thrust_axis: Array) -> None:
    forces = np.array([stretch.mean_force_mps2 for stretch in stretches])
    tilts_deg = np.degrees(np.arccos(np.clip(forces @ thrust_axis / np.linalg.norm(forces, axis=1), -1, 1)))
    if not tilts_deg.max() <= MIXED_MOUNT_DEG:
        odd = stretches[int(tilts_deg.argmax())].name
        raise DinsioError(f"{odd} has its IMU mounted {tilts_deg.max():.0f}° from the others: train one model for each")


def _mounting(stretches: list[Stretch]) -> Array:
    axis = np.median([stretch.mean_force_mps2 for stretch in stretches], axis=0)
    axis /= np.linalg.norm(axis)
    require_mounting(stretches, axis)
    if np.abs(axis).max() > np.cos(np.radians(SQUARE_MOUNT_DEG)):
        axis = np.round(axis)
    return Rotation.align_vectors([[0, 0, 1]], [axis])[0].as_matrix()


def _smooth(values: Array) -> Array:
    return gaussian_filter1d(values, SMOOTHING_S * RATE_HZ, axis=0)


def _against_labels(stretch: Stretch) -> tuple[Array, Array]:
    """The drag law's terms and lateral force, less what turning explains: a lever arm, or a stamp that is late."""
    known = stretch.airborne & np.isfinite(stretch.velocity).all(axis=1)
    load, rate = thrust(stretch.imu), _smooth(stretch.imu[:, 3:5])
    turning = np.column_stack([load * rate, np.gradient(rate, axis=0), np.ones_like(load)])[known]
    columns = [drag_mps2(unit, load, stretch.velocity) for unit in np.eye(4).tolist()] + [stretch.imu[:, :2]]
    both = _smooth(np.stack(columns, axis=-1)[known]).reshape(known.sum(), -1)

    def weighted(trust: Array) -> list[Array]:
        rest = _unexplained(trust * both, trust * turning)
        return np.split(rest.reshape(-1, len(columns)), [-1], axis=1)

    terms, force = weighted(trust := np.ones((len(both), 1)))
    for count in REWEIGHTED_TERMS:  # by Cauchy's weights, or one crash would add a tenth to the drag
        miss = np.linalg.norm(_unexplained(force, terms[:, :count]).reshape(-1, 2) / trust, axis=1, keepdims=True)
        terms, force = weighted(trust := 1 / np.hypot(1, miss / (KNOCK_MISSES * np.median(miss) + 1e-9)))
    return terms, force[:, 0]


def _unexplained(values: Array, terms: Array) -> Array:
    return values - terms @ np.linalg.lstsq(terms, values, rcond=None)[0]


def _against_gyro(stretch: Stretch) -> tuple[Array, Array]:
    """Likewise for the first term alone, as far as a short window of strapdown integration can see it."""
    attitude = Rotation.from_quat(offline_attitude(stretch.imu, 1 / RATE_HZ, 4 * DRAG_WINDOW_S)).as_matrix()
    size = round(DRAG_WINDOW_S * RATE_HZ)
    windows = np.arange(0, len(stretch.t) - size + 1, size // 2)[:, None] + np.arange(size)
    windows = windows[stretch.airborne[windows].all(axis=1)]
    force = _smooth(stretch.imu[:, :3])
    lateral = (force - force[stretch.airborne].mean(axis=0)) * [1, 1, 0]
    turn, force, lateral = (torch.from_numpy(values[windows]) for values in (attitude, force, lateral))
    still, moving = (
        consistency(v, turn, force, torch.ones(windows.shape), 1 / RATE_HZ)[0] for v in (0 * force, lateral)
    )
    return np.outer(still[..., :2].numpy(), np.eye(4)[0]), (moving - still)[..., :2].numpy().ravel()


def _fit_law(terms: Array, force: Array, mean_drag_per_s: float) -> list[float]:
    plain = np.array([mean_drag_per_s, 0, 0, 0])
    law = plain + np.linalg.solve(terms.T @ terms + LAW_RIDGE * np.eye(4), terms.T @ (force - terms @ plain))
    return (law if law[0] > mean_drag_per_s / 2 else plain).tolist()
