"""From an address to a Source, and from a Source to the estimator that fits its vehicle."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..onboard import DinsioError, Source
from ..onboard.aiding import Aiding
from ..onboard.bundled import BUNDLED
from ..onboard.run_folder import AIDING_COLUMNS, AIDING_FILE, MODEL_FILE, SUMMARY_FILE, read_summary
from .links import is_link, open_link
from .links.options import DEFAULT_LINK, LinkOptions
from .logs import open_log
from .logs.conventions import NO_OPTIONS, LogOptions
from .logs.folders import is_run_folder
from .logs.table import Table

if TYPE_CHECKING:
    from ..onboard import Odometry

ASSUMED_MODEL = "crazyflie"
HOW_TO_GET_A_MODEL = "Name one with --model FILE, or train one on recorded flights with `dinsio train LOG... --out DIR`"

log = logging.getLogger(__name__)


def open_source(address: str | Path, link: LinkOptions = DEFAULT_LINK, log_options: LogOptions = NO_OPTIONS) -> Source:
    """Open a log file or folder, a Crazyflie URI or a serial port."""
    if is_link(str(address)):
        return open_link(str(address), link, log_options)
    if link != DEFAULT_LINK and Path(address).exists():
        raise DinsioError(f"{address} is a log, and --protocol, --baud, --rate, --message and --mount are for links")
    return open_log(address, log_options)


def open_run(
    address: str | Path,
    model: str | Path | None = None,
    link: LinkOptions = DEFAULT_LINK,
    log_options: LogOptions = NO_OPTIONS,
    *,
    record_only: bool = False,
    **settings: Any,
) -> tuple[Source, Odometry | None]:
    """What the loop needs: `open_source`, then `odometry_for`."""
    if is_link(str(address)) and not record_only:
        # The vehicle chooses the model, but compiling and any complaint about the options come before we connect.
        _build(model or ASSUMED_MODEL, {}, settings)
    source = open_source(address, link, log_options)
    try:
        return source, None if record_only else odometry_for(source, model, **settings)
    except BaseException:
        source.batches.close()
        raise


def odometry_for(source: Source, model: str | Path | None = None, **settings: Any) -> Odometry | None:
    """The estimator for this source, or None for a live vehicle that no bundled model fits.

    `settings` are keyword arguments of Odometry. Any that is None is the run folder's, or else the default.
    """
    folder, stored = Path(source.name), {}
    if not source.live and is_run_folder(folder):
        summary = read_summary(folder)
        stored = summary.settings
        if model is None and summary.model is not None:
            model = folder / MODEL_FILE
    if model is None and (model := _model_for_vehicle(source)) is None:
        return None
    if model in BUNDLED and source.vehicle not in (None, model):
        log.warning("Using %s for %s. On another airframe than its own, a model gives nonsense", model, source.vehicle)
    try:
        return _build(model, stored, settings)
    except TypeError as error:
        if not stored:
            raise
        raise DinsioError(f"the settings in {folder / SUMMARY_FILE} are damaged ({error})") from error


def aiding_for(source: Source, reference_hz: float | None = None, until_s: float = math.inf) -> Aiding | None:
    """Fixes from the source's reference at that rate. With no rate named, those that a run folder stored."""
    if reference_hz is not None:
        return Aiding(reference_hz, until_s) if reference_hz else None
    file = Path(source.name) / AIDING_FILE
    if source.live or not is_run_folder(file.parent) or not file.is_file() or not (table := Table(file)).width:
        return None
    columns = table.find(AIDING_COLUMNS)
    if columns is None or not (np.diff((stored := table.read(columns))[:, 0], prepend=1) >= 0).all():
        raise DinsioError(f"{file} is damaged. To replay without its fixes, give --aid 0")
    return Aiding(until_s=until_s, stored=stored)


def _model_for_vehicle(source: Source) -> str | None:
    """A model on the wrong airframe gives confident nonsense, so a known stranger never gets a bundled one."""
    if source.vehicle in BUNDLED:
        return source.vehicle
    if source.vehicle is None:
        log.warning("Assuming a Crazyflie 2.1, as %s does not name its vehicle. For another, give --model", source.name)
        return ASSUMED_MODEL
    if source.live:
        log.warning("Recording only: no bundled model fits %s. %s", source.vehicle, HOW_TO_GET_A_MODEL)
        return None
    raise DinsioError(f"no bundled model fits the vehicle in {source.name} ({source.vehicle}). {HOW_TO_GET_A_MODEL}")


def _build(model: str | Path, stored: dict[str, Any], given: dict[str, Any]) -> Odometry:
    from ..onboard import Odometry

    return Odometry(model, **stored | {name: value for name, value in given.items() if value is not None})
