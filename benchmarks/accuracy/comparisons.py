"""Tables that set dinsio beside baselines and published figures."""

from pathlib import Path

import numpy as np

from ...firmware_bridge.logs import logs_in, read_log
from ...onboard import Trajectory
from ...onboard.bundled import BUNDLED
from .. import idsia
from ..metrics import never_moves
from .measurement import (
    DRAG_FILTER,
    NEVER_MOVES,
    OURS,
    RESNET,
    STRAPDOWN,
    Measurement,
    errors,
    estimator,
    mean,
    reference_of,
)
from .suites import Suite, read_flight
from .tables import Cell, Range, Several, Table, at_most

ERRORS = ("Velocity RMSE (m/s)", "ATE (m)", "5 s RPE (m)")
COMPARED = (OURS, NEVER_MOVES, STRAPDOWN, DRAG_FILTER, RESNET)
INTENSITIES = ("Low", "Medium", "High")
SHOWN_HORIZONS = (1, 10, 50)
NAIVE_TOLERANCE_PERCENT = 1.0
PUBLISHED_IDSIA = {  # at SHOWN_HORIZONS and summed, for each quantity
    "Physics": (
        (0.0013, 0.0126, 0.1269, 2.3223),
        (0.0080, 0.0570, 0.5781, 10.6232),
        (0.0011, 0.0205, 0.2544, 5.1013),
        (0.0796, 0.3596, 0.8837, 29.0866),
    ),
    "Physics + residual": (
        (0.0016, 0.0166, 0.1119, 2.3625),
        (0.0092, 0.0613, 0.5556, 10.4033),
        (0.0027, 0.0376, 0.2306, 6.1534),
        (0.0912, 0.4880, 0.5979, 28.9873),
    ),
}


def means(suite: Suite, flights: list[Measurement], title: str) -> Table:
    figures = {name: _mean_errors(flights, name) for name in flights[0].errors}
    ours = figures.pop(OURS)
    rows: list[list[Cell]] = [
        [f"**{OURS}**", *ours, f"IMU only, `--trim {suite.trim}`"],
        ["Must", *map(at_most, ours, suite.must), None],
        ["Goal", *map(at_most, ours, suite.goal), None],
        *([name, *values, None] for name, values in figures.items()),
        *([f"{each.method}, published", *each.figures, each.protocol] for each in suite.published),
    ]
    trimmed = sum(flight.is_trimmed for flight in flights)
    note = f"Means over {len(flights)} whole flights, {trimmed} of them trimmed. ATE is aligned by `{suite.align}`."
    return Table(title, ("Estimator", *ERRORS, "Protocol"), rows, note)


def by_intensity(flights: list[Measurement]) -> Table:
    rows = [
        [intensity, len(group), Range(group[0].speed_mps, group[-1].speed_mps), *_side_by_side(group)]
        for intensity, group in _by_intensity(flights).items()
    ]
    columns = ("Intensity", "Flights", "RMS speed (m/s)", *_compared(flights))
    return Table("By motion intensity: velocity RMSE (m/s) / ATE (m) / 5 s RPE (m)", columns, rows)


def by_flight(flights: list[Measurement]) -> Table:
    rows = [
        [f"`{flight.name}`", intensity, "yes" if flight.is_trimmed else "no", *_side_by_side([flight])]
        for intensity, group in _by_intensity(flights).items()
        for flight in group
    ]
    columns = ("Flight", "Intensity", "Trimmed", *_compared(flights))
    return Table("By flight: velocity RMSE (m/s) / ATE (m) / 5 s RPE (m)", columns, rows)


def idsia_horizons(suite: Suite, model: str) -> Table:
    runs, odometry = [idsia.read_melon(path) for path in suite.test], estimator(model, suite.trim)
    estimates = [Trajectory.from_rows(odometry.reset().step_many(read_flight(path).imu)) for path in suite.test]
    naive, ours = idsia.naive_errors(runs), idsia.odometry_errors(runs, estimates)
    shown = np.subtract(SHOWN_HORIZONS, 1)
    figures = {
        "Naive, rebuilt": np.vstack([naive[shown], naive.sum(axis=0)]).T,
        **{f"{name}, published": values for name, values in PUBLISHED_IDSIA.items()},
        f"{OURS}, not ranked": np.vstack([ours[shown], ours.sum(axis=0)]).T,
    }
    rows: list[list[Cell]] = [
        [name, *(Several(list(map(float, quantity)), 4) for quantity in values)] for name, values in figures.items()
    ]
    misses = 100 * np.abs(naive.sum(axis=0) / idsia.PUBLISHED_NAIVE_SUMS - 1)
    check = [f"{miss:.2f}, must be under {at_most(miss, NAIVE_TOLERANCE_PERCENT)}" for miss in misses]
    rows.insert(1, ["Its sum's distance from the published one (%)", *check])
    note = "dinsio reads the IMU during the horizon, so it is not ranked with the benchmark's motor-driven models."
    return Table("The benchmark's own metric at horizon 1 / 10 / 50 / summed", ("Model", *idsia.QUANTITIES), rows, note)


def other_labs(folder: Path) -> Table:
    rows = []
    for path in logs_in([folder]):
        log = read_log(path)
        reference = reference_of(log)
        estimates = [Trajectory.from_rows(estimator(model, "auto").reset().step_many(log.imu)) for model in BUNDLED]
        cells = [Several(errors(estimate, reference).tolist()) for estimate in (*estimates, never_moves(reference))]
        rows.append([f"`{path.name}`", round(log.imu[-1, 0] - log.imu[0, 0]), *cells])
    columns = ("Flight", "Length (s)", *(f"`{model}`" for model in BUNDLED), NEVER_MOVES)
    return Table("Other labs' flights: velocity RMSE (m/s) / ATE (m) / 5 s RPE (m)", columns, rows)


def _by_intensity(flights: list[Measurement]) -> dict[str, list[Measurement]]:
    """Thirds, by RMS speed."""
    ordered = sorted(flights, key=lambda flight: flight.speed_mps)
    thirds = zip(INTENSITIES, np.array_split(np.arange(len(ordered)), len(INTENSITIES)), strict=True)
    return {intensity: [ordered[index] for index in third] for intensity, third in thirds if len(third)}


def _compared(flights: list[Measurement]) -> list[str]:
    return [name for name in COMPARED if name in flights[0].errors]


def _side_by_side(flights: list[Measurement]) -> list[Cell]:
    return [Several(_mean_errors(flights, name)) for name in _compared(flights)]


def _mean_errors(flights: list[Measurement], name: str) -> list[float]:
    return mean([flight.errors[name] for flight in flights]).tolist()
