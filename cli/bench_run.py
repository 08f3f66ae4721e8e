"""`dinsio bench run`."""

import json
from dataclasses import asdict

import click

from .run import positive


@click.command("run")
@click.option(
    "--minutes",
    type=click.FloatRange(0.5, 600),
    default=60.0,
    callback=positive,
    help="Length of the long log. An hour needs 0.6 GB of temporary files.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def bench_run(minutes: float, as_json: bool) -> None:
    """Time the start-up of `dinsio run` and its replay of a long log, and measure its memory."""
    from ..benchmarks.run_speed import measure

    click.echo("Timing whole commands for a minute or more. Keep the machine otherwise idle.", err=True)
    speed = measure(60 * minutes)
    if as_json:
        click.echo(json.dumps(asdict(speed)))
        return
    starts = {
        "import numpy, onnxruntime": speed.import_s,
        "dinsio --help": speed.help_s,
        "Run 1 s of samples, warm": speed.warm_start_s,
        "Run 1 s of samples, cold": speed.cold_start_s,
    }
    for name, time_s in starts.items():
        click.echo(f"{name:28}{time_s:7.2f} s {time_s / speed.import_s:6.1f}x the import")
    for replay in (speed.short, speed.long):
        sample_us = 1e6 * replay.time_s / replay.samples
        name = f"Replay {replay.samples:,} samples"
        ratio = f", {speed.plain_tcn_us / sample_us:.1f}x as fast as the plain TCN" if speed.plain_tcn_us else ""
        click.echo(f"{name:28}{replay.time_s:7.2f} s {replay.peak_mb:5.0f} MB, {sample_us:.1f} µs a sample{ratio}")
    click.echo(f"Ten times the log took {speed.long.time_s / speed.short.time_s:.1f}x the time.")
    if speed.plain_tcn_us:
        click.echo(f"The plain TCN took {speed.plain_tcn_us:.0f} µs a sample.")
    else:
        click.echo('Skipped the plain TCN, which needs onnx: in the dinsio checkout, pip install ".[bench]"')
    click.echo("Resident in a live run: " + ", ".join(f"{link} {mb:.0f} MB" for link, mb in speed.live_mb.items()))
