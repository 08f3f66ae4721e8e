"""What training minimises: labels where a crop has them, and physics where it has none."""

import torch
from torch import Tensor
from torch.nn import functional

from .batches import Batch
from .consistency import consistency
from .stretches import RATE_HZ

HUBER_MPS = 0.15
WINDOW_TICKS = 100
DRIFT_TICKS = 250
DRIFT_WEIGHT = 1.0
UNCERTAINTY_WEIGHT = 0.003
BIAS_RIDGE_S2 = 0.03
IMPACT_MPS2 = 4.0  # lateral, which rotors cannot cause
LEVEL_WEIGHT = 0.1
UNSEEN_ERROR_MPS = 0.08


def loss(output: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The whole loss, and its velocity part, which is what validation compares."""
    velocity, log_std = batch.restore(output[..., :3]), output[..., 3:]
    # On the ground, lateral force is not drag. The estimator does not ask then, so the network need not know.
    asked = torch.stack([batch.airborne, batch.airborne, batch.valid], dim=-1)
    known = asked & batch.velocity.isfinite()
    is_labelled = known.flatten(1).any(1)
    error = torch.where(known, velocity - batch.velocity.nan_to_num(), 0)
    fit = _huber(error).mean() + DRIFT_WEIGHT * _huber(_means(error, DRIFT_TICKS)).mean()
    squared = error.detach() ** 2
    if not is_labelled.all():
        physics, physics_squared = _without_labels(velocity * asked, batch)
        fit = fit + (physics * ~is_labelled).mean()
        squared = torch.where(is_labelled[:, None, None], squared, physics_squared)
        known = torch.where(is_labelled[:, None, None], known, asked)
    surprise = (log_std + squared / 2 * torch.exp(-2 * log_std.clamp(min=-5))) * known
    return fit + UNCERTAINTY_WEIGHT * surprise.mean(), fit.detach()


def _without_labels(velocity: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each crop's loss, and a stand-in for each tick's squared error.

    The consistency loss cannot see an offset or a ramp within its window. Laterally, rotor drag fills in that slow
    part. Vertically, gravity's size is known well enough for a long window, and rest gives the zero.
    """
    before_impact = (batch.force[..., :2].norm(dim=-1) > IMPACT_MPS2 + 3 * batch.force[..., :2].std()).cumsum(1) == 0
    has_landed = (batch.airborne.cumsum(1) > 0) & ~batch.airborne
    weight = (batch.valid & before_impact & (has_landed.cumsum(1) == 0)).float()

    def residual(ticks: int) -> Tensor:
        windows = (values.unflatten(1, (-1, ticks)) for values in (velocity, batch.attitude, batch.force, weight))
        return consistency(*windows, 1 / RATE_HZ, BIAS_RIDGE_S2)[0].flatten(1, 2) * weight[..., None]  # type: ignore

    short, long = residual(WINDOW_TICKS)[..., :2], residual(velocity.shape[1])[..., 2:]
    slip = (velocity[..., :2] - batch.drag_velocity) * batch.airborne[..., None]
    climb = (batch.attitude[..., 2, :] * velocity).sum(-1, keepdim=True) * batch.airborne[..., None]
    terms = (
        _huber(torch.cat([short, long], dim=-1)),
        _huber(_means(slip, WINDOW_TICKS // 2)),
        _huber(velocity * batch.at_rest[..., None]),
        LEVEL_WEIGHT * _huber(_means(climb, velocity.shape[1])),
    )
    squared = torch.cat([short**2 + slip**2, long**2], dim=-1).detach() + UNSEEN_ERROR_MPS**2
    return torch.stack([term.mean((1, 2)) for term in terms]).sum(0), squared


def _huber(error: Tensor) -> Tensor:
    return functional.huber_loss(error, torch.zeros_like(error), reduction="none", delta=HUBER_MPS)


def _means(values: Tensor, ticks: int) -> Tensor:
    return values.unflatten(1, (-1, ticks)).mean(2)
