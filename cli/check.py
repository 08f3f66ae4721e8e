"""`dinsio check`."""

from __future__ import annotations

import shutil
import textwrap
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..firmware_bridge.logs import LogOptions, read_log, read_trajectory
from .display import printable
from .log_options import log_options

if TYPE_CHECKING:
    from ..firmware_bridge.health import Checkup

COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}
INDENT = 20


@click.command()
@click.argument("path", metavar="LOG", type=click.Path(path_type=Path))
@click.option("--reference", type=click.Path(path_type=Path), help="A TUM file, CSV or log with the true poses.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@log_options
def check(path: Path, reference: Path | None, as_json: bool, log_options: LogOptions) -> None:
    """Say whether a log is fit to use, and what to do if not.

    The exit status is 1 if it is not.

    \b
    dinsio check flight.ulg
    dinsio check imu.csv --reference mocap.tum
    dinsio check any.csv --columns time,x,y,z,p,q,r --time-unit ms --accel-unit g --axes frd
    """
    log = read_log(path, log_options, guard=False)
    if reference:
        log = replace(log, reference=read_trajectory(reference))

    import orjson

    from ..firmware_bridge import health

    checkup = health.check(log)
    if as_json:
        findings = [asdict(finding) for finding in checkup.findings]
        result = {"log": click.format_filename(path), "fit": checkup.is_fit, "findings": findings}
        click.echo(orjson.dumps(result, option=orjson.OPT_INDENT_2))
    else:
        _print(checkup)
    click.get_current_context().exit(0 if checkup.is_fit else 1)


def _print(checkup: Checkup) -> None:
    width = max(40, min(shutil.get_terminal_size((120, 0)).columns, 120) - INDENT)
    for finding in checkup.findings:
        level = click.style(f"{finding.level:9}", fg=COLOURS[finding.level])
        lines = textwrap.wrap(finding.message, width, break_on_hyphens=False)
        click.echo(f"{level}{finding.topic:{INDENT - 9}}" + f"\n{'':{INDENT}}".join(lines))
    faults = ", ".join(finding.topic for finding in checkup.faults)
    name = printable(checkup.name)
    click.secho(f"\n{name} is {f'not fit to use: see {faults}' if faults else 'fit to use'}.", bold=True)
