"""The optimisation loop: resumable, stopping early, on one device or several."""

import copy
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from ..onboard import DinsioError
from .batches import Table
from .checkpoint import read_tensors, write_tensors
from .lora import has_adapters
from .losses import loss
from .network import Network

CROPS = 16  # in one step, over all processes
VALIDATION_CROPS = 64
CHECK_STEPS = 100
PATIENCE_CHECKS = 10
WARM_UP_STEPS = 50
LEARNING_RATE = 4e-3
ADAPTER_PACE = 2.5  # a product of two small matrices moves slowly
WEIGHT_DECAY = 0.05
AVERAGING = 0.99

OnStep = Callable[[int, int], None]  # steps done, steps planned
Optimisers = dict[str, torch.optim.Optimizer]


@dataclass
class Progress:
    fingerprint: str  # of the flights and options, so that only the same training is resumed
    step: int = 0
    best_step: int = 0
    best_loss: float = math.inf


@contextmanager
def process_group() -> Iterator[torch.device]:
    """Join the other processes if torchrun started this one, and choose its device."""
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    is_distributed = distributed.is_torchelastic_launched()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if is_distributed:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        if is_distributed:
            distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def fit(
    network: Network,
    training: Table,
    validation: Table,
    steps: int,
    seed: int,
    resume_file: Path,
    fingerprint: str,
    on_step: OnStep,
) -> Progress:
    """Leave `network` with the running average of its weights that did best on `validation`."""
    network.to(training.device)
    average, best = copy.deepcopy(network), copy.deepcopy(network)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimisers = _optimisers(network)
    networks = torch.nn.ModuleDict({"network": network, "average": average, "best": best})
    progress = _resume(resume_file, fingerprint, networks, optimisers)
    processes = distributed.get_world_size() if distributed.is_initialized() else 1
    shared = DistributedDataParallel(network) if processes > 1 else network
    adapter_pace = ADAPTER_PACE if has_adapters(network) else 1
    held_out = validation.draw(VALIDATION_CROPS, np.random.default_rng(seed), may_blend=False)

    while progress.step < steps and progress.step - progress.best_step < PATIENCE_CHECKS * CHECK_STEPS:
        # Each step has its own seed, so a resumed training draws what an unbroken one would.
        batch = training.draw(math.ceil(CROPS / processes), np.random.default_rng([seed, progress.step, rank()]))
        progress.step += 1
        pace = min(progress.step / WARM_UP_STEPS, 1, 1.6 * (1.01 - progress.step / steps))
        network.zero_grad()
        loss(shared(batch.features), batch)[0].backward()
        torch.nn.utils.clip_grad_norm_(parameters, 0.1)
        for optimiser in optimisers.values():
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * pace * adapter_pace
            optimiser.step()
        with torch.no_grad():
            for mean, value in zip(average.parameters(), network.parameters(), strict=True):
                mean.lerp_(value, max(1 - AVERAGING, 9 / (progress.step + 8)))
            if progress.step % CHECK_STEPS == 0 or progress.step == steps:
                (held_out_loss,) = _from_first_process(loss(average(held_out.features), held_out)[1].item())
                if held_out_loss < progress.best_loss:
                    progress.best_loss, progress.best_step = held_out_loss, progress.step
                    best.load_state_dict(average.state_dict())
                if rank() == 0:
                    _save(resume_file, progress, networks, optimisers)
        on_step(progress.step, steps)
    if not progress.best_step:
        raise DinsioError("the validation loss was never finite, so there is no model: run `dinsio check` on the logs")
    network.load_state_dict(best.state_dict())
    network.cpu().eval()
    return progress


def _optimisers(network: Network) -> Optimisers:
    """Muon gets further in as many steps, but is only for the blocks' full matrices."""
    learned = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    matrices = [learned.pop(name) for name in list(learned) if name.startswith("blocks.") and name.endswith(".weight")]
    optimisers: Optimisers = {"adam": torch.optim.AdamW(learned.values(), weight_decay=WEIGHT_DECAY, fused=True)}
    if matrices:
        optimisers["muon"] = torch.optim.Muon(matrices, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    return optimisers


def _from_first_process(*values: object) -> list:
    """Every process must take the same decisions, and only the first has the files."""
    shared = list(values)
    if distributed.is_initialized():
        distributed.broadcast_object_list(shared)
    return shared


def _save(path: Path, progress: Progress, networks: torch.nn.Module, optimisers: Optimisers) -> None:
    tensors = {
        f"{kind}.{index}.{name}": value
        for kind, optimiser in optimisers.items()
        for index, moments in optimiser.state_dict()["state"].items()
        for name, value in moments.items()
    }
    write_tensors(path, networks.state_dict() | tensors, vars(progress))


def _resume(path: Path, fingerprint: str, networks: torch.nn.Module, optimisers: Optimisers) -> Progress:
    unusable = DinsioError(f"{path} is damaged, or from another version of dinsio: choose a new --out")
    try:
        (saved,) = _from_first_process(read_tensors(path) if rank() == 0 and path.exists() else None)
    except DinsioError as error:
        raise unusable from error
    if saved is None:
        return Progress(fingerprint)
    tensors, description = saved
    if description.get("fingerprint") != fingerprint:
        raise DinsioError(f"{path.parent} holds a training with other flights or options: choose a new --out")
    try:
        for kind, optimiser in optimisers.items():
            state = optimiser.state_dict()
            for key in [key for key in tensors if key.startswith(f"{kind}.")]:
                _, index, name = key.split(".")
                state["state"].setdefault(int(index), {})[name] = tensors.pop(key)
            optimiser.load_state_dict(state)
        networks.load_state_dict(tensors)
        return Progress(**description)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise unusable from error
