"""The entry point. Commands import what is heavy inside their functions, so that `--help` is instant."""

import sys

import click

from ..onboard import DinsioError
from .bench_accuracy import bench_accuracy
from .bench_latency import bench_latency
from .bench_link import bench_link
from .bench_run import bench_run
from .bench_score import bench_score
from .check import check
from .demo import demo
from .emulate import emulate
from .fetch import fetch
from .run import run
from .score import score
from .train import calibrate, export_command, train


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="dinsio")
def dinsio() -> None:
    """IMU-only odometry that runs on drones. Start with `dinsio demo`."""


@dinsio.group()
def bench() -> None:
    """Measure latency, live links or accuracy."""


dinsio.add_command(emulate)
dinsio.add_command(demo)
dinsio.add_command(check)
dinsio.add_command(fetch)
dinsio.add_command(run)
dinsio.add_command(score)
dinsio.add_command(train)
dinsio.add_command(calibrate)
dinsio.add_command(export_command)
bench.add_command(bench_accuracy)
bench.add_command(bench_latency)
bench.add_command(bench_link)
bench.add_command(bench_run)
bench.add_command(bench_score)


def main() -> None:
    try:
        sys.exit(dinsio(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (DinsioError, OSError) as error:
        _fail(str(error), 1)
    except click.Abort:
        _fail("interrupted", 130)


def _fail(message: str, exit_code: int) -> None:
    click.echo(f"dinsio: {' '.join(message.split())}", err=True)
    sys.exit(exit_code)
