"""What flights say about the airframe: its thrust axis, rotor drag, vibration and a flight's offset."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ..firmware_bridge.health import spans
from ..onboard import DinsioError
from ..onboard.kernel.phases import TAKEOFF_S
from ..onboard.kernel.trim import SETTLE_S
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
TAKEOFF = slice(round(SETTLE_S * RATE_HZ), round(TAKEOFF_S * RATE_HZ))


def describe_airframe(stretches: list[Stretch], vehicle: str) -> tuple[ModelInfo, float]:
    """A model's description, with default filter noise, and the correlation of lateral force with velocity."""
    mounting = _mounting(stretches)
    level = [stretch.turned(mounting) for stretch in stretches]
    labelled = [stretch for stretch in level if stretch.is_labelled] if has_ample_labels(level) else []
    drag_per_s, correlation = _fit_line([_against_labels(s) for s in labelled] or [_against_gyro(s) for s in level])
    if not (correlation > MIN_DRAG_CORRELATION and DRAG_RANGE_PER_S[0] < drag_per_s < DRAG_RANGE_PER_S[1]):
        raise DinsioError(
            f"these flights show no rotor drag (correlation {correlation:.2f}), which is what the network learns: "
            "fly sideways at changing speeds, and run `dinsio check` on the logs"
        )
    biases = [stretch.gyro_bias_radps for stretch in stretches if stretch.gyro_bias_radps is not None]
    gyro_bias = np.median(biases or [np.zeros(3)], axis=0)
    gentlest_mps2 = np.percentile([vibration_mps2(stretch.imu[stretch.airborne]) for stretch in stretches], 10)
    settings = FilterSettings(rotor_vibration_mps2=float(0.6 * gentlest_mps2))
    info = ModelInfo(vehicle, RATE_HZ, mounting.tolist(), drag_per_s, gyro_bias.tolist(), filter=settings)
    return info, correlation


def thrust(imu: Array) -> Array:
    """(n, 1) in g, in the rotor frame."""
    return np.clip(_smooth(imu[:, 2:3]) / GRAVITY_MPS2, 0.1, 4.0)


def offset_mps2(stretch: Stretch, flight: slice, drag_per_s: float) -> Array:
    """The lateral specific force, at a thrust of 1 g, that is not drag."""
    force, velocity, load = stretch.imu[flight, :2], stretch.velocity[flight, :2], thrust(stretch.imu[flight])
    known = np.isfinite(velocity).all(axis=1)
    if known.any():
        return (force + drag_per_s * np.sqrt(load) * velocity)[known].mean(axis=0) / load[known].mean()
    # Without labels, a take-off is taken as vertical; failing that, the flight as going nowhere.
    return force[TAKEOFF if took_off(stretch, flight) else slice(None)].mean(axis=0)


def flights_in(stretch: Stretch) -> list[slice]:
    return [slice(start, stop) for start, stop in spans(stretch.airborne)]


def took_off(stretch: Stretch, flight: slice) -> bool:
    was_on_ground = stretch.begins_at_liftoff or bool(stretch.at_rest[: flight.start].any())
    return was_on_ground and flight.stop - flight.start > TAKEOFF.stop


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
    """Velocity and lateral force, less what turning explains: a lever arm, or a stamp that is a little late."""
    known = stretch.airborne & np.isfinite(stretch.velocity).all(axis=1)
    load, rate = thrust(stretch.imu), _smooth(stretch.imu[:, 3:5])
    turning = np.column_stack([load * rate, np.gradient(rate, axis=0), np.ones_like(load)])[known]
    both = _smooth(np.column_stack([np.sqrt(load) * stretch.velocity[:, :2], stretch.imu[:, :2]])[known])
    both -= turning @ np.linalg.lstsq(turning, both, rcond=None)[0]
    return both[:, :2], both[:, 2:]


def _against_gyro(stretch: Stretch) -> tuple[Array, Array]:
    """The parts of velocity and of lateral force that a short window of strapdown integration can see."""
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
    return -still[..., :2].reshape(-1, 2).numpy(), (moving - still)[..., :2].reshape(-1, 2).numpy()


def _fit_line(pairs: list[tuple[Array, Array]]) -> tuple[float, float]:
    """Force = -drag * velocity. Nearly all the scatter is the force's, so this is plain least squares."""
    velocity, force = (np.concatenate(side).ravel() for side in zip(*pairs, strict=True))
    spread_velocity, spread_force = np.linalg.norm(velocity) + 1e-9, np.linalg.norm(force) + 1e-9
    correlation = float(-velocity @ force / spread_velocity / spread_force)
    return float(spread_force / spread_velocity) * correlation, correlation
