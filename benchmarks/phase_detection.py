"""Score detected take-offs and touchdowns against time ranges derived from motor commands and mocap.

The ranges are model-labelled: they come from the rules below, which were set on NanoBench's train and val flights.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import find_peaks

from ..firmware_bridge.health import spans
from ..firmware_bridge.logs.table import Table
from ..onboard import DinsioError, Status
from ..onboard.estimate import ESTIMATE_COLUMNS
from ..onboard.units import Array

Kind = Literal["take-off", "touchdown"]

NANOBENCH_COLUMNS = ("t", "pz", "motor_motor_m1", "motor_motor_m2", "motor_motor_m3", "motor_motor_m4")
TURNING_PWM = 5000  # of 65535
LIFTING_SHARE = 0.85  # of the command that hovers
CLEAR_M = 0.2  # above this the vehicle is plainly flying, unless it only skims the ground
CONTACT_M = 0.05  # below this a leg or a rotor guard can touch
BOUNCE_M = 0.01
FALL_S = 1.0  # the motors are cut in the air
SETTLING_S = 0.5
SLACK_S = 0.15  # the clocks of IMU and mocap differ by up to this


@dataclass(frozen=True)
class Boundary:
    kind: Kind
    earliest_s: float
    latest_s: float
    optional: bool = False  # finding it earns nothing, and missing it costs nothing


@dataclass(frozen=True)
class Tally:
    found: int = 0
    false: int = 0
    missed: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.found + other.found, self.false + other.false, self.missed + other.missed)

    @property
    def f1(self) -> float:
        total = 2 * self.found + self.false + self.missed
        return 2 * self.found / total if total else math.nan


def nanobench_boundaries(path: Path, usable_s: float = math.inf) -> list[Boundary]:
    table = Table(path)
    if (columns := table.find(NANOBENCH_COLUMNS)) is None:
        raise DinsioError(f"{path} is not a NanoBench flight: it lacks some of {', '.join(NANOBENCH_COLUMNS)}")
    rows = table.read(columns)
    rows = rows[rows[:, 0] - rows[0, 0] <= usable_s]
    return boundaries(rows[:, 0], rows[:, 1], rows[:, 2:].mean(axis=1))


def boundaries(t: Array, height_m: Array, motor_pwm: Array) -> list[Boundary]:
    """For a log that starts on the ground. What the log ends too early to show whole is optional."""
    found: list[Boundary] = []
    for start, stop in spans(motor_pwm > TURNING_PWM):
        rows = slice(start, np.searchsorted(t, t[stop - 1] + FALL_S))
        found += _one_flight(t[rows], height_m[rows] - height_m[start], motor_pwm[start:stop])
    return [
        Boundary(each.kind, each.earliest_s - SLACK_S, each.latest_s + SLACK_S, each.optional or each.latest_s > t[-1])
        for each in found
    ]


def detections(estimates: Array) -> list[tuple[Kind, float]]:
    """From rows of ESTIMATE_COLUMNS: a take-off leaves rest, and a touchdown leaves the air."""
    t, status = estimates[1:, 0], estimates[:, ESTIMATE_COLUMNS.index("status")].astype(int)
    resting, flying = status & Status.REST > 0, status & (Status.TAKEOFF | Status.FLIGHT) > 0
    phases: dict[Kind, np.ndarray] = {"take-off": resting, "touchdown": flying}
    return [(kind, t_s) for kind, phase in phases.items() for t_s in t[phase[:-1] & ~phase[1:]].tolist()]


def match(detected: Iterable[tuple[Kind, float]], expected: Sequence[Boundary]) -> Tally:
    """One to one, with as many required boundaries as can be found, and then as many optional ones."""
    fits = [[each.kind == kind and each.earliest_s <= t <= each.latest_s for each in expected] for kind, t in detected]
    required = np.array([not each.optional for each in expected], dtype=bool)
    worth = np.reshape(fits, (len(fits), len(expected))) * (1 + required * len(expected))
    matched = worth[linear_sum_assignment(worth, maximize=True)]
    found = int(np.sum(matched > 1))
    return Tally(found, len(fits) - int(np.sum(matched > 0)), int(required.sum()) - found)


def _one_flight(t: Array, height_m: Array, motor_pwm: Array) -> list[Boundary]:
    """From spin-up on. The commands end at the motor cut, and the heights go on through the fall."""
    on_s, cut_s, peak_m = float(t[0]), float(t[len(motor_pwm) - 1]), height_m[: len(motor_pwm)].max()
    if peak_m < CONTACT_M:
        return _there_and_back(on_s, cut_s + SETTLING_S)
    flying = np.flatnonzero(height_m[: len(motor_pwm)] > min(CLEAR_M, peak_m / 2))
    lifting = (motor_pwm > LIFTING_SHARE * np.median(motor_pwm[flying])) | (height_m[: len(motor_pwm)] > BOUNCE_M)
    lifting_s = float(t[lifting.argmax()])
    found = [*_there_and_back(on_s, lifting_s), Boundary("take-off", lifting_s, float(t[flying[0]]))]
    for bounce_s in t[find_peaks(-height_m, height=-CONTACT_M, prominence=BOUNCE_M)[0]].tolist():
        found += _there_and_back(bounce_s, bounce_s + SETTLING_S)
    for contact_s in t[flying[-1] :][height_m[flying[-1] :] < CONTACT_M][:1].tolist():  # none if it ends in the air
        found.append(Boundary("touchdown", contact_s, max(contact_s, cut_s) + SETTLING_S))
    return found


def _there_and_back(earliest_s: float, latest_s: float) -> list[Boundary]:
    """A spin-up or a bounce may be reported as a brief flight."""
    up = Boundary("take-off", earliest_s, latest_s, optional=True)
    return [up, replace(up, kind="touchdown")]
