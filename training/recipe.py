"""From stretches of flight to a trained network and its description."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..onboard.settings import ModelInfo
from .airframe import describe_airframe, require_mounting
from .batches import BRISK, GENTLE, Table
from .checkpoint import Checkpoint
from .fit import OnStep, fit
from .known_offsets import with_known_offsets
from .lora import add_adapters, shrink_adapters
from .network import Network, Shape
from .stretches import Stretch

STEPS_PER_FLIGHT_S, STEPS_PER_ROOT_FLIGHT_S = 6.0, 135.0  # whichever gives fewer
STEP_RANGE = (800, 10_000)
SIMILAR_DRAG = 1.25  # within this factor, a base model is taken to know this kind of airframe
BASE_FLIGHT_WORTH = 0.04  # of a second of the labelled flights that calibrate it


@dataclass(frozen=True)
class Recipe:
    vehicle: str
    seed: int = 0
    steps: int | None = None  # by default, more for more flight
    base: Checkpoint | None = None  # calibrate this with LoRA, instead of starting from nothing


def train(
    training: list[Stretch],
    validation: list[Stretch],
    recipe: Recipe,
    resume_file: Path,
    device: torch.device,
    on_step: OnStep,
) -> Checkpoint:
    info, drag_correlation = describe_airframe(training, recipe.vehicle)
    require_mounting(validation, np.array(info.mounting[2]))
    flight_s = sum(stretch.flight_s for stretch in training)
    info, base_share = (info, 0.0) if recipe.base is None else _shared_with(recipe.base.info, info, flight_s)
    info = with_known_offsets(info, training, recipe.base and recipe.base.info)
    usual_steps = min(STEPS_PER_FLIGHT_S * flight_s, STEPS_PER_ROOT_FLIGHT_S * flight_s**0.5)
    steps = recipe.steps or int(np.clip(usual_steps, *STEP_RANGE))
    torch.manual_seed(recipe.seed)
    network, info = (Network(Shape()), info) if recipe.base is None else _adapted(recipe.base, info)

    digest = hashlib.sha256(repr((recipe.seed, steps, len(training))).encode())
    for stretch in training + validation:
        digest.update(stretch.imu.round(6).tobytes() + bytes([stretch.is_labelled]))
    digest.update(network.stem.weight.detach().numpy().tobytes())
    cruising = GENTLE if recipe.base is None else BRISK  # a base keeps its own drag at the speeds that it is not shown
    tables = Table(training, info, device, cruising), Table(validation, info, device, cruising)
    progress = fit(network, *tables, steps, recipe.seed, resume_file, digest.hexdigest(), on_step)
    shrink_adapters(network, 1 - base_share)

    record = {
        "logs": _names(training),
        "validation_logs": _names(validation),
        "flight_s": round(flight_s, 1),
        "labelled_flight_s": round(sum(stretch.flight_s for stretch in training if stretch.is_labelled), 1),
        "drag_correlation": round(drag_correlation, 3),
        "seed": recipe.seed,
        "steps": progress.step,
        "best_step": progress.best_step,
        "validation_loss": progress.best_loss,
    }
    if recipe.base is not None:
        record["calibrated_from"] = recipe.base.info.training
    return Checkpoint(network, replace(info, training=record))


def _shared_with(base: ModelInfo, info: ModelInfo, flight_s: float) -> tuple[ModelInfo, float]:
    """A few flights miss speeds that the base has seen, so it keeps a share in the drag and in the weights."""
    if not 1 / SIMILAR_DRAG < info.drag_per_s / base.drag_per_s < SIMILAR_DRAG:
        return info, 0.0
    base_s = BASE_FLIGHT_WORTH * _learned_s(base.training)
    share = base_s / (base_s + flight_s)
    gentlest_mps2 = min(base.filter.rotor_vibration_mps2, info.filter.rotor_vibration_mps2)
    drags = [[each.drag_per_s, *each.drag_law] for each in (base, info)]
    drag_per_s, *law = np.average(drags, axis=0, weights=[share, 1 - share]).tolist()
    settings = replace(info.filter, rotor_vibration_mps2=gentlest_mps2)
    return replace(info, drag_per_s=drag_per_s, drag_law=law, filter=settings), share


def _learned_s(record: dict[str, Any]) -> float:
    return record.get("flight_s", 0.0) + _learned_s(record.get("calibrated_from", {})) if record else 0.0


def _adapted(base: Checkpoint, info: ModelInfo) -> tuple[Network, ModelInfo]:
    network = Network(base.network.shape)
    network.load_state_dict(base.merged_weights())
    network.scale[:2] *= info.drag_per_s / base.info.drag_per_s  # so that the new drag starts out reading as the old
    add_adapters(network)
    measured = {name: getattr(info.filter, name) for name in ("rotor_vibration_mps2", "trim_std_mps", "offset_std_mps")}
    return network, replace(info, filter=replace(base.info.filter, **measured))


def _names(stretches: list[Stretch]) -> list[str]:
    return sorted({Path(stretch.name).name for stretch in stretches})
