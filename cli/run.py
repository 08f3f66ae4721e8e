"""`dinsio run`."""

from __future__ import annotations

import gc
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..onboard import DinsioError
from .display import Display, printable
from .link_options import link_options
from .log_options import log_options

if TYPE_CHECKING:
    from ..firmware_bridge.links import LinkOptions
    from ..firmware_bridge.logs import LogOptions
    from ..onboard import Odometry, Source
    from ..onboard.run_folder import Summary


def positive(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter(f"{value} is not a positive number")
    return value


out_option = click.option("--out", type=Path, metavar="DIR", help="A new or empty folder.  [default: runs/DATE_TIME]")
provider_option = click.option(
    "--provider", type=click.Choice(["cpu", "cuda", "tensorrt"]), default="cpu", help="Where onnxruntime runs."
)


@click.command()
@click.argument("address", metavar="SOURCE")
@click.option("--model", metavar="NAME|FILE", help="A bundled name or an .onnx file.  [default: the source's vehicle]")
@out_option
@click.option("--duration", "duration_s", type=float, metavar="S", callback=positive, help="Stop after this long.")
@click.option(
    "--trim",
    type=click.Choice(["auto", "start", "off"]),
    help="Find the in-flight accelerometer offset on a vertical take-off (auto), at the start of a log that begins at "
    "lift-off, or never.  [default: auto]",
)
@click.option(
    "--room", "room_m", type=float, metavar="M", callback=positive, help="It stays this near, above take-off."
)
@click.option(
    "--aid",
    "aid_hz",
    type=float,
    callback=lambda context, option, hz: hz and positive(context, option, hz),
    is_flag=False,
    flag_value=10.0,
    metavar="[HZ]",
    help="Give the estimator positions from the source's reference, at 10 Hz unless stated. 0 gives none.",
)
@click.option("--aid-until", "aid_until_s", type=float, metavar="S", callback=positive, help="Then cut them off.")
@click.option("--record-only", is_flag=True, help="Log the samples and the reference, with no model.")
@provider_option
@click.option("--quiet", is_flag=True, help="Show no live status.")
@link_options
@log_options
def run(
    address: str,
    model: str | None,
    out: Path | None,
    duration_s: float | None,
    aid_hz: float | None,
    aid_until_s: float | None,
    record_only: bool,
    quiet: bool,
    link: LinkOptions,
    log_options: LogOptions,
    **settings: str | float | None,
) -> None:
    """Estimate a trajectory from a log or a live vehicle, and write a run folder.

    SOURCE is a log file or folder, a Crazyflie URI or a serial port. A run folder replays with its own model and
    settings. Ctrl-C ends a live run.

    \b
    dinsio run flight.csv
    dinsio run radio://0/80/2M
    dinsio run /dev/ttyTHS1 --model my-drone.onnx
    """
    from ..firmware_bridge.sources import aiding_for, open_run
    from ..onboard import run_folder

    if record_only and (model or aid_hz or settings["trim"] or settings["room_m"]):
        raise click.UsageError("--record-only runs no model, so it takes no --model, --trim, --room or --aid")
    out = out or run_folder.new_folder()
    run_folder.require_unused(out)
    gc.disable()  # until the loop starts: collecting while numba loads takes a tenth of the start-up
    with Display(quiet) as display:
        source, odometry = open_run(address, model, link, log_options, record_only=record_only, **settings)
        aiding = aiding_for(source, aid_hz, aid_until_s or math.inf)
        if aid_until_s and aiding is None:
            source.batches.close()
            raise click.UsageError("--aid-until needs --aid")
        summary, stopped = run_until_signal(source, odometry, out, display, aiding=aiding, duration_s=duration_s)
    print_summary(summary, out)
    if stopped and not source.live:
        raise click.Abort
    if aid_hz and not summary.fixes:
        cause = "no reference position came on the IMU's clock" if odometry else "no model ran"
        raise DinsioError(f"the run was not aided: {cause}")


def run_until_signal(
    source: Source, odometry: Odometry | None, out: Path, display: Display, **options: Any
) -> tuple[Summary, bool]:
    """Run the loop, and say whether a signal ended it."""
    from ..onboard import loop

    gc.freeze()  # a full collection of numba's objects would pause the loop for many samples
    gc.enable()
    with _stop_on_signals() as stop:
        summary = loop.run(source, odometry, out, stop=stop, on_progress=display.update, **options)
    return summary, stop.is_set()


def print_summary(summary: Summary, out: Path) -> None:
    """Print what the run did, and fail if its folder is not whole."""
    if not summary.samples:
        raise DinsioError(f"{summary.source} gave no IMU samples, so nothing was written")
    lines = {
        "Source": summary.source,
        "Samples": f"{summary.samples:,} in {summary.duration_s:.1f} s at {summary.rate_hz:.1f} Hz, "
        f"{summary.lost:,} lost, {summary.dropped:,} dropped",
        "Model": summary.model or "none: recorded only",
    }
    if summary.model:
        faults = [f"{count:,} {name.replace('_', ' ')}" for name, count in summary.counts.items() if count]
        lines |= {"Faults": ", ".join(faults) or "none", "Trim": _trim(summary)}
    if summary.fixes:
        lines["Aiding"] = f"{summary.fixes:,} external fixes"
    if summary.latency_ms:
        lines["Latency"] = ", ".join(f"{name} {value:.2f} ms" for name, value in summary.latency_ms.items())
    for label, text in (lines | {"Run": str(out)}).items():
        click.echo(f"{label:8} {printable(text)}")
    if summary.dropped or summary.disk_error:
        cause = summary.disk_error or "the disk was too slow"
        raise DinsioError(f"writing to {out} failed ({cause}), and {summary.dropped:,} samples were dropped")
    if summary.counts.get("wrong_gravity", 0) > summary.samples / 2:
        raise DinsioError(
            "gravity does not read as the model expects, so the position was held: the units or axes are wrong "
            "(see --accel-unit, --axes and --mount), or the model is for an IMU that is mounted differently"
        )
    if summary.counts.get("invalid", 0) + summary.counts.get("bad_stamp", 0) > summary.samples / 2:
        raise DinsioError("most samples had a bad stamp or value and were skipped: `dinsio check` says why")


def _trim(summary: Summary) -> str:
    if not summary.flight_samples:
        return "none: no flight was seen"
    if summary.trimmed_samples:
        return f"known for {summary.trimmed_samples / summary.flight_samples:.0%} of the flight"
    if summary.settings["trim"] == "auto":
        return "none: no vertical take-off was seen, so expect drift. If the log begins at lift-off, use --trim start"
    return "none, so expect drift"


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    stop, first_s = threading.Event(), math.inf

    def on_signal(*_: object) -> None:
        nonlocal first_s
        first_s = min(first_s, time.monotonic())
        stop.set()
        if time.monotonic() - first_s > 2:  # `make` and `timeout` deliver one signal twice; a later one is impatience
            raise KeyboardInterrupt

    signals = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signals.append(signal.SIGHUP)
    previous = [signal.signal(number, on_signal) for number in signals]
    try:
        yield stop
    finally:
        for number, handler in zip(signals, previous, strict=True):
            signal.signal(number, handler)
