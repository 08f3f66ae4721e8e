"""The estimator. Live flight, replay and benchmarks all step this one class."""

from __future__ import annotations

import math
from dataclasses import astuple
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import DinsioError
from .estimate import ESTIMATE_COLUMNS, Estimate, Status
from .fix import Fix
from .kernel.fusion import STATE
from .kernel.step import advance, aid
from .kernel.trim import AUTO, OFF, START
from .model import Model
from .settings import FilterSettings
from .units import IMU_COLUMNS, Array

TRIM_MODES = {"auto": AUTO, "start": START, "off": OFF}
FAULTS = (Status.INVALID, Status.BAD_STAMP, Status.SATURATED, Status.GAP, Status.DEAD_IMU, Status.WRONG_GRAVITY)


class Odometry:
    """IMU samples in, one estimate out for each. Use one instance from one thread.

    `model` is a bundled name or an .onnx path. `trim` is "auto" to use a vertical take-off when one is seen,
    "start" if the samples begin at lift-off, or "off". `room_m` says that the vehicle stays that near its start,
    and above it.
    """

    def __init__(
        self, model: str | Path = "crazyflie", trim: str = "auto", room_m: float | None = None, provider: str = "cpu"
    ) -> None:
        if room_m is not None and not 0 < room_m < math.inf:
            raise DinsioError(f"the room must be a positive number of metres, not {room_m}")
        self.settings: dict[str, Any] = {"trim": trim, "room_m": room_m}
        self.model = network = Model(model, provider)
        self._buffers = (
            network.features,
            network.past,
            network.velocity,
            network.present,
            network.history,
            network.lags,
        )
        self._state = np.zeros(1, STATE)
        self._sample = np.zeros((1, len(IMU_COLUMNS)))
        self._accel, self._gyro = self._sample[0, 1:4], self._sample[0, 4:7]
        self._rows = np.zeros((1, len(ESTIMATE_COLUMNS)))
        self._row = self._rows[0]
        try:
            self._warm_up()
        except (EOFError, UnpicklingError):  # numba does not sync its cache, so a pulled battery can truncate it
            advance.recompile()
            aid.recompile()
            self._warm_up()

    def step(self, t: float, accel: ArrayLike, gyro: ArrayLike) -> Estimate:
        """Device time in s, specific force in m/s² and rate in rad/s. A skipped sample repeats the last estimate."""
        try:
            if len(accel) != 3 or len(gyro) != 3:  # type: ignore
                raise ValueError("numpy would repeat a single value")
            self._sample[0, 0], self._accel[:], self._gyro[:] = t, accel, gyro
        except (TypeError, ValueError) as error:
            raise DinsioError("a sample is a time, three accelerometer values and three gyro values") from error
        if self._advance(self._sample, self._rows):
            return Estimate(self._row.copy())
        row = self._row.copy()
        row[-1] = int(row[-1]) | self._state["intake"]["skipped"][0]
        return Estimate(row)

    def step_many(self, imu: ArrayLike) -> Array:
        """Step through rows of IMU_COLUMNS. Returns a row of ESTIMATE_COLUMNS for each accepted sample."""
        samples = np.require(imu, np.float64, ("C", "W", "A"))
        if samples.ndim != 2 or samples.shape[1] != len(IMU_COLUMNS):
            raise DinsioError(f"samples must be rows of {', '.join(IMU_COLUMNS)}, not of shape {samples.shape}")
        rows = np.empty((len(samples), len(ESTIMATE_COLUMNS)))
        rows = rows[: self._advance(samples, rows)]
        if len(rows):
            self._row[:] = rows[-1]
        return rows

    def aid(self, fix: Fix) -> bool:
        """Use an external position or velocity. Returns False for one that is empty or over 0.5 s from now."""
        if not isinstance(fix, Fix):
            raise TypeError(f"the estimator takes a Fix, not a {type(fix).__name__}")
        row = fix.row()
        return not np.isnan(row[1:7]).all() and aid(self._state, row)

    def reset(self, filter_settings: FilterSettings | None = None, trim: str | None = None) -> Odometry:
        """Forget every sample. Until the next reset, what is given replaces the model's or the constructor's."""
        info, state, trim = self.model.info, self._state, trim or self.settings["trim"]
        if trim not in TRIM_MODES:
            raise DinsioError(f"unknown trim {trim!r}: choose from {', '.join(TRIM_MODES)}")
        state[:] = np.zeros(1, STATE)
        state["settings"] = astuple(filter_settings or info.filter)
        state["mounting"] = info.mounting
        state["drag_law"] = info.drag_law
        state["rest_gyro_bias"] = info.gyro_bias_radps
        state["intake"]["tick_s"] = 1 / info.rate_hz
        state["trim"]["mode"] = TRIM_MODES[trim]
        state["trim"]["drag_per_s"] = info.drag_per_s
        state["trim"]["takeoff_bias"] = info.takeoff_bias_mps
        state["trim"]["known_count"] = len(info.known_offsets_mps)
        state["trim"]["known_offsets"][0, : len(info.known_offsets_mps)] = np.reshape(info.known_offsets_mps, (-1, 2))
        state["aiding"]["room_m"] = self.settings["room_m"] or 0.0
        state["aiding"]["since_fix_s"] = state["phases"]["since_descent_s"] = math.inf
        self.model.history[:] = self.model.past[:] = 0
        self._row[:] = 0
        self._row[ESTIMATE_COLUMNS.index("qw")] = 1
        self._row[-1] = Status.REST
        return self

    @property
    def counts(self) -> dict[str, int]:
        """How many samples had each fault."""
        return {str(fault): int(self._state["fault_counts"][0, fault.bit_length() - 1]) for fault in FAULTS}

    @property
    def network_calls(self) -> int:
        return int(self._state["ticks"][0])

    def _advance(self, samples: Array, rows: Array) -> int:
        written = advance(self._state, samples, rows, True, *self._buffers)
        while written < 0:
            self.model.run()
            written = advance(self._state, samples, rows, False, *self._buffers)
        return written

    def _warm_up(self) -> None:
        """Compile, and let onnxruntime plan its memory, before the first real sample."""
        self.reset()
        for tick in range(5):
            self.step(tick / self.model.info.rate_hz, (0.0, 0.0, 9.8), (0.0, 0.0, 0.0))
        self.aid(Fix(0.0, position=(0.0, 0.0, 0.0)))
        self.reset()
