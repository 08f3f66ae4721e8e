"""`dinsio score`."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..benchmarks.alignment import ALIGNMENTS
from ..benchmarks.intervals import Interval
from ..onboard import DinsioError
from .display import printable

if TYPE_CHECKING:
    from ..benchmarks.runs import Run
    from ..benchmarks.scorecard import Scorecard
    from ..onboard import Trajectory


@click.command()
@click.argument("paths", metavar="RUN_OR_TRAJECTORY... [REFERENCE]", nargs=-1, required=True, type=Path)
@click.option("--align", type=click.Choice(list(ALIGNMENTS), case_sensitive=False), default="se3", help="For ATE.")
@click.option("--delta", metavar="S", default="5", help="RPE interval: seconds, or as 2m or 10f for metres or frames.")
@click.option("--offset", "offset_s", metavar="S", default=0.0, help="Seconds to add to the reference's stamps.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the report here.  [default: report.html in a run folder, none for a file]",
)
def score(paths: tuple[Path, ...], align: str, delta: str, offset_s: float, as_json: bool, report: Path | None) -> None:
    """Score a run or a trajectory: ATE, RPE, velocity error and drift, beside "never moves".

    The last path is the reference, unless all are run folders, which carry their own.

    \b
    dinsio score runs/flight
    dinsio score estimate.tum mocap.csv --align yaw --delta 2m
    dinsio score runs/*
    """
    from ..firmware_bridge.logs.folders import is_run_folder

    interval, reference = Interval.parse(delta), None
    if not math.isfinite(offset_s):
        raise click.UsageError("--offset takes a number of seconds")
    if len(paths) > 1 and not all(map(is_run_folder, paths)):
        paths, reference = paths[:-1], paths[-1]
    if report and len(paths) > 1:
        raise click.UsageError("--report takes one run at a time")
    shared = (_reference(reference, offset_s), str(reference)) if reference else None
    cards, refusals = [], []
    for path in paths:
        try:
            cards.append(_scorecard(path, shared, align, interval, offset_s, report))
        except DinsioError as error:  # runs/* often holds some that only recorded
            refusals.append(error)
    if cards:
        _present(cards, as_json, report)
    if refusals:
        others = f". Nor could {len(refusals) - 1} more be scored" if refusals[1:] else ""
        raise DinsioError(f"{refusals[0]}{others}")


def score_run(folder: Path) -> None:
    """Score a run folder against its own reference, print the table and write its report."""
    _present([_scorecard(folder, None, "se3", Interval(5), 0.0, None)], False, None)


def _scorecard(
    path: Path,
    reference: tuple[Trajectory, str] | None,
    align: str,
    interval: Interval,
    offset_s: float,
    report: Path | None,
) -> Scorecard:
    from ..benchmarks.runs import read_run
    from ..benchmarks.scorecard import Scorecard
    from ..firmware_bridge.logs.folders import reference_file

    if reference is None and path.is_file():
        raise DinsioError(f"{path} is not a run folder, so it needs a reference: dinsio score ESTIMATE REFERENCE")
    run = read_run(path)
    if reference is None:
        if (own := reference_file(path)) is None:
            written = _write_report(run, None, report)
            raise DinsioError(f"{path} has no reference: give one after it to score it. Its plots are in {written}")
        reference = _reference(own, offset_s), str(own)
    return Scorecard.of(run, *reference, align, interval)


def _reference(path: Path, offset_s: float) -> Trajectory:
    from ..firmware_bridge.logs import read_trajectory

    reference = read_trajectory(path)
    return replace(reference, t=reference.t + offset_s)


def _present(cards: list[Scorecard], as_json: bool, report: Path | None) -> None:
    from .score_tables import print_json, print_table

    (print_json if as_json else print_table)(cards)
    for card in cards:
        if report or card.run.path.is_dir():
            click.echo(f"Report: {printable(str(_write_report(card.run, card, report)))}", err=as_json)


def _write_report(run: Run, card: Scorecard | None, path: Path | None) -> Path:
    from ..benchmarks.report import write_report

    path = path or run.path / "report.html"
    write_report(path, run, card)
    return path
