"""How far the estimate strays once position fixes stop."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...firmware_bridge.logs import Log
from ...onboard import Batch, Odometry
from ...onboard.aiding import Aiding
from ...onboard.settings import FilterSettings
from ...onboard.units import Array
from ..cruise import airborne_s
from ..pairing import clean, interpolate, is_covered, lengths

METHODS = ("dinsio", "Inertial coasting", "Holding the last position")
HORIZONS_S = (5.0, 10.0)
FIX_HZ = 10.0
AIDED_FLIGHT_S = 10.0
CUT_EVERY_S = 5.0
DEAF = 1e6  # a white error so large that the filter no longer hears the network


def outage_errors(odometry: Odometry, log: Log, settings: FilterSettings | None = None) -> Array:
    """Unaligned 3-D errors in metres, as (cuts, METHODS, HORIZONS_S). NaN where a horizon ends after the landing.

    It resets `odometry`, with `settings` if they are given. Every method starts from the same state at the cut.
    """
    assert log.reference is not None
    imu, reference = log.imu[np.isfinite(log.imu[:, 0])], clean(log.reference, "reference")
    liftoff_s, landing_s = airborne_s(reference)
    cuts_s = np.arange(liftoff_s + AIDED_FLIGHT_S, landing_s - min(HORIZONS_S), CUT_EVERY_S)
    errors = np.full((len(cuts_s), len(METHODS), len(HORIZONS_S)), math.nan)
    aiding, start = Aiding(FIX_HZ), 0
    odometry.reset(settings)
    for cut_errors, cut_s in zip(errors, cuts_s, strict=True):
        cut, end = imu[:, 0].searchsorted([cut_s, cut_s + max(HORIZONS_S)], "right")
        _, fixes = aiding.step_many(odometry, Batch(imu[start:cut], None if start else reference), start, live=False)
        start = cut
        if not len(fixes) or cut == end:
            continue
        t = cut_s + np.array(HORIZONS_S)
        with _branch(odometry):
            ours = odometry.step_many(imu[cut:end])
        with _branch(odometry) as filter_settings:
            filter_settings["lateral_white_error"] = filter_settings["vertical_white_error"] = DEAF
            coasting = odometry.step_many(imu[cut:end])
        positions = *(interpolate(t, rows[:, 0], rows[:, 1:4]) for rows in (ours, coasting)), fixes[-1, 2:5]
        truth = interpolate(t, reference.t, reference.position)
        is_scored = (t <= landing_s) & is_covered(reference.t, t)
        cut_errors[:, is_scored] = np.array([lengths(position - truth) for position in positions])[:, is_scored]
    return errors


@contextmanager
def _branch(odometry: Odometry) -> Iterator[np.ndarray]:
    """Gives the filter's live settings, and afterwards puts the estimator back as it was."""
    memory = odometry._state, odometry.model.history, odometry.model.past
    saved = [part.copy() for part in memory]
    yield odometry._state["settings"]
    for part, before in zip(memory, saved, strict=True):
        part[:] = before
