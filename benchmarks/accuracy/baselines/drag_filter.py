"""The rotor-drag filter: our estimator and trim, with the drag law in place of the observer and the network."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ....export import export
from ....firmware_bridge.logs import Log
from ....onboard import Odometry
from ....onboard.settings import ModelInfo
from ....training.airframe import describe_airframe
from ....training.checkpoint import Checkpoint
from ....training.known_offsets import with_known_offsets
from ....training.network import Network, Shape
from ....training.stretches import Stretch, aligned_reference
from ...model_building import MODEL_FILE, REPLAYED_S, Job
from .learning import split_stretches
from .tuning import tune_filter


def build(job: Job, out: Path) -> None:
    training, validation = split_stretches(job)
    info = with_known_offsets(describe_airframe(training, "rotor drag")[0], training)
    labelled = [stretch for stretch in training if stretch.is_labelled]
    checkpoint = Checkpoint(drag_network(info.drag_per_s, *_deviations_mps(labelled, info)), info)
    with tempfile.TemporaryDirectory() as folder:
        export(checkpoint, Path(folder, MODEL_FILE))
        odometry = Odometry(folder, job.trim)
    spread_out = [labelled[index] for index in np.random.default_rng(job.seed).permutation(len(labelled))]
    settings = tune_filter(odometry, _first_flights(job, validation + spread_out))
    export(replace(checkpoint, info=replace(info, filter=settings)), out / MODEL_FILE)


@torch.no_grad()
def drag_network(drag_per_s: float, lateral_std_mps: float, vertical_std_mps: float) -> Network:
    """Weights that compute -f / k laterally and zero along the thrust axis, with constant deviations."""
    network = Network(Shape(dilations=(1,)))
    for parameter in (*network.parameters(), network.shortcut):
        parameter.zero_()
    network.stem.weight[:2, :2] = torch.eye(2)
    network.head.weight[:2, :2] = torch.diag(-network.scale[:2] / drag_per_s)
    network.head.bias[3:] = torch.tensor([lateral_std_mps, vertical_std_mps]).log()
    return network.eval()


def _deviations_mps(labelled: list[Stretch], info: ModelInfo) -> tuple[float, float]:
    """The law's own errors in flight, without each flight's offset."""
    errors = []
    for stretch in (each.turned(np.array(info.mounting)) for each in labelled):
        error = (stretch.velocity + stretch.imu[:, :3] * [1, 1, 0] / info.drag_per_s)[stretch.airborne]
        errors.append(error - np.nanmean(error, axis=0))
    spread = np.nanstd(np.concatenate(errors), axis=0)
    return float(spread[:2].mean()), float(spread[2])


def _first_flights(job: Job, stretches: list[Stretch]) -> list[Log]:
    count = 1 + np.searchsorted(np.cumsum([stretch.flight_s for stretch in stretches]), REPLAYED_S)
    names = dict.fromkeys(stretch.name for stretch in stretches[:count] if stretch.is_labelled)
    return [replace(log, reference=aligned_reference(log)) for log in map(job.read, map(Path, names))]
