"""`dinsio train`, `calibrate` and `export`."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..onboard.errors import DinsioError, needs_extra
from .display import printable
from .log_options import log_options
from .progress import stages

if TYPE_CHECKING:
    from ..firmware_bridge.logs import LogOptions

LOG = click.Path(exists=True, path_type=Path)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = (
        click.argument("logs", nargs=-1, required=True, type=LOG, metavar="LOG..."),
        click.option("--out", required=True, type=Path, metavar="DIR", help="A new folder, or one to resume."),
        click.option("--val", multiple=True, type=LOG, help="Validate on this.  [default: held out from LOG...]"),
        click.option(
            "--trim", type=click.Choice(["auto", "start", "off"]), default="auto", help="As `run` would need for LOG."
        ),
        click.option(
            "--steps", type=click.IntRange(1, 10**6), help="At most.  [default: 800 to 10000, by flight time]"
        ),
        click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0),
        log_options,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@training_options
@click.option("--no-labels", is_flag=True, help="Ignore every reference, and learn from the IMU alone.")
def train(no_labels: bool, **options: Any) -> None:
    """Train a model for your airframe, with or without motion capture.

    A LOG may also be a folder of logs. After an interruption, the same command resumes.

    \b
    dinsio train runs/* --out my-drone
    dinsio run /dev/ttyTHS1 --model my-drone/model.onnx
    """
    _build(use_labels=not no_labels, **options)


@click.command()
@click.argument("model")
@training_options
def calibrate(model: str, **options: Any) -> None:
    """Adapt MODEL to a few labelled flights with LoRA.

    MODEL is a bundled name, or a folder or checkpoint that `train` wrote. If calibration does not lower the held-out
    error, the result is MODEL unchanged.
    """
    _build(base=model, **options)


@click.command("export")
@click.argument("checkpoint")
@click.option("--out", required=True, type=Path, metavar="FILE", help="A new .onnx file.")
def export_command(checkpoint: str, out: Path) -> None:
    """Write CHECKPOINT (a file, a training folder or a bundled name) as one verified streaming ONNX model."""
    if out.exists():
        raise DinsioError(f"{out} exists, and nothing is overwritten: choose a new --out")
    with needs_extra("train", "export"):
        from ..export import export
        from ..training.checkpoint import Checkpoint

    loaded = Checkpoint.load(checkpoint)
    out.parent.mkdir(parents=True, exist_ok=True)
    click.echo(f"Wrote {printable(str(out))}. onnxruntime agrees with torch to {export(loaded, out):.0e} m/s.")


def _build(logs: tuple[Path, ...], val: tuple[Path, ...], out: Path, log_options: LogOptions, **options: Any) -> None:
    with needs_extra("train", "training"):
        from ..benchmarks.model_building import MODEL_FILE, Job, build_model
    from ..firmware_bridge.logs import logs_in, read_log

    job = Job(logs_in(logs), logs_in(val), read=partial(read_log, options=log_options), **options)
    with stages(quiet=os.environ.get("RANK", "0") != "0") as on_progress:
        report = build_model(job, out, on_progress)
    if report is not None:
        for line in (*report.splitlines(), f"{'Model':12} {out / MODEL_FILE}"):
            click.echo(printable(line))
