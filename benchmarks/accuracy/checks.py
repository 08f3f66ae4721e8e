"""Tables of what makes the accuracy usable: cruise, uncertainty, outages and phases."""

import numpy as np

from ...onboard.units import Array
from .. import cruise
from ..phase_detection import Tally
from ..trust import simulated_airframe
from .measurement import TIMES_S, Measurement, airframe, estimator, mean
from .outage import HORIZONS_S, METHODS
from .suites import Suite
from .tables import Cell, Range, Table, at_most, verdict, within

COVERAGE_PERCENT = (90, 99)
LEAST_F1 = 0.95


def cruise_check(suite: Suite, model: str, flights: list[Measurement]) -> Table:
    info = airframe(suite, model)
    responses = {
        "Real flights": mean([flight.cruise_responses for flight in flights]),
        "Simulator": cruise.simulated_responses(estimator(model, "auto").reset, simulated_airframe(info)),
    }
    rows = [
        [f"{name}, {speed_mps:g} m/s", *headings.tolist(), within(range_of(headings), cruise.LOWEST, cruise.HIGHEST)]
        for name, speeds in responses.items()
        for speed_mps, headings in zip(cruise.SPEEDS_MPS, speeds, strict=True)
    ]
    long_enough = sum(np.isfinite(flight.cruise_responses).all() for flight in flights)
    note = f"{long_enough} of {len(flights)} flights are long enough. The drag k is {info.drag_per_s:.3f} /s."
    columns = ("Cruise", *(f"{heading}°" for heading in cruise.HEADINGS_DEG), "Must")
    return Table("Cruise check: the share of a steady velocity that is reported", columns, rows, note)


def range_of(values: Array) -> Range:
    return Range(float(np.min(values)), float(np.max(values)))


def velocity_coverage(suite: Suite, flights: list[Measurement]) -> Table:
    percents = 100 * mean([flight.coverage for flight in flights])
    rows = [
        [f"`--trim {trim}`", *(f"{value:.1f}" for value in percent), within(range_of(percent), *COVERAGE_PERCENT)]
        for trim, percent in zip((suite.trim, "off"), percents, strict=True)
    ]
    return Table("Velocity errors inside the 95% interval", ("Trim", "Whole files (%)", "Airborne (%)", "Must"), rows)


def position_uncertainty(flights: list[Measurement]) -> Table:
    positions_m = np.array([flight.position_m for flight in flights])
    counts, rms_m = np.isfinite(positions_m[..., 0]).sum(axis=0).tolist(), np.sqrt(mean(positions_m**2)).tolist()
    rows = [
        [time_s, count, error_m, std_m, error_m / std_m]
        for time_s, count, (error_m, std_m) in zip(TIMES_S, counts, rms_m, strict=True)
        if count
    ]
    columns = ("After lift-off (s)", "Flights", "Error (m)", "Reported deviation (m)", "Ratio")
    return Table("Position error against its uncertainty", columns, rows, "RMS over flights, aligned by `origin-yaw`.")


def outage(suite: Suite, flights: list[Measurement]) -> Table:
    cuts = [flight.outage_m for flight in flights if len(flight.outage_m)]
    cuts = cuts or [np.full((1, len(METHODS), len(HORIZONS_S)), np.nan)]
    errors_m = mean([mean(each) for each in cuts]).tolist()
    rows: list[list[Cell]] = [[method, *errors] for method, errors in zip(METHODS, errors_m, strict=True)]
    limits = {"Must": suite.outage_must_m, "Goal": suite.outage_goal_m}
    rows[1:1] = [[name, None, at_most(errors_m[0][-1], limit_m)] for name, limit_m in limits.items() if limit_m]
    rows.append(["Cuts", *np.isfinite(np.concatenate(cuts)[:, 0]).sum(axis=0).tolist()])
    columns = ("Method", *(f"{horizon_s:g} s after the cut (m)" for horizon_s in HORIZONS_S))
    return Table("Bridging an outage: mean unaligned 3-D error", columns, rows)


def phases(flights: list[Measurement]) -> Table:
    tally = sum((flight.phases for flight in flights), Tally())
    row = [tally.found, tally.false, tally.missed, tally.f1, f"{LEAST_F1}: {verdict(tally.f1 >= LEAST_F1)}"]
    return Table("Take-offs and touchdowns", ("Found", "False", "Missed", "F1", "Must"), [row])
