"""What a model file says about itself, and the filter settings that travel with it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from .errors import DinsioError

MODEL_FORMAT_VERSION = 2


def require_format(version: float, readable: int, name: str) -> None:
    """For a model's files: its description and its checkpoint."""
    if version != readable:
        remedy = "upgrade it" if version > readable else "train the model again"
        raise DinsioError(f"{name} has format version {version:g}, which this dinsio cannot read: {remedy}")


@dataclass(frozen=True)
class FilterSettings:
    """Noise is a standard deviation; a `walk` is how far it grows in one second."""

    velocity_walk_mps: float = 0.05
    velocity_walk_per_jolt: float = 0.01  # per m/s² of sudden change, which sampling catches badly
    attitude_walk_rad: float = 0.0012
    attitude_walk_per_rate: float = 0.007  # per rad/s of rotation: scale error and stamp jitter
    blind_accel_walk: float = 7.0  # m/s per second without a fresh sample
    blind_gyro_walk: float = 7.0  # rad, likewise
    gyro_bias_std_radps: float = 0.002
    gyro_bias_walk_radps: float = 0.0001
    accel_bias_std_mps2: float = 0.025
    resting_bias_std_mps2: float = 0.08  # lateral, and there at rest, so it passes for tilt
    shaken_bias_std_mps2: float = 0.1  # lateral, and only there while the rotors turn
    accel_bias_walk_mps2: float = 0.003

    # The network's error is a slow part plus a white part, both in units of the deviation that it reports.
    lateral_slow_error: float = 1.0
    lateral_white_error: float = 2.0
    lateral_error_time_s: float = 0.55
    vertical_slow_error: float = 1.2
    vertical_white_error: float = 2.0
    vertical_error_time_s: float = 0.4

    # A steady climb cannot be sensed, so one that the network keeps reporting is its own bias.
    climb_bias_std_mps: float = 0.03
    height_walk_m: float = 0.4

    # The in-flight accelerometer offset, as the false velocity that it causes.
    offset_std_mps: float = 0.25
    offset_walk_mps: float = 0.003
    trim_std_mps: float = 0.05
    max_takeoff_drift_mps: float = 0.28  # between what a vertical climb shows and what 0.5 m/s sideways does

    rotor_vibration_mps2: float = 0.05  # above this, the rotors are turning
    velocity_std_scale: float = 1.0
    position_std_scale: float = 1.0


@dataclass(frozen=True)
class ModelInfo:
    vehicle: str
    rate_hz: float
    # Rows: two rotor-plane axes and the thrust axis, in IMU coordinates. The network works in that frame.
    mounting: list[list[float]]
    drag_per_s: float  # on average
    drag_law: list[float]  # in hover, and its growth for each m/s of speed, of climb and of descent
    gyro_bias_radps: list[float]  # used until the vehicle has been seen at rest
    # The offsets that repeated in the training flights, and what a take-off adds to them on average.
    known_offsets_mps: list[list[float]] = field(default_factory=list)
    takeoff_bias_mps: list[float] = field(default_factory=lambda: [0.0, 0.0])
    filter: FilterSettings = FilterSettings()
    lags: list[list[int]] = field(default_factory=list)  # for each block, the past ticks that it reads
    scaling: dict[str, list[float]] = field(default_factory=dict)  # for the record: it is folded into the weights
    training: dict[str, Any] = field(default_factory=dict)  # the flights, labels and options that made it

    def to_json(self) -> str:
        return json.dumps({"format_version": MODEL_FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str, name: str) -> ModelInfo:
        try:
            fields = json.loads(text)
            require_format(fields.pop("format_version"), MODEL_FORMAT_VERSION, name)
            return cls(**{**fields, "filter": FilterSettings(**fields["filter"])})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DinsioError(f"{name} is not a dinsio model: its description is missing or damaged") from error
