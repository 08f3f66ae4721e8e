"""The INS consistency loss of DINS-IO: predicted velocity must agree with integrating the accelerometer."""

import torch
from torch import Tensor

from ..onboard.units import GRAVITY_MPS2

RIDGE = 1e-4


def consistency(
    velocity: Tensor, attitude: Tensor, force: Tensor, weight: Tensor, dt_s: float, ridge: float = RIDGE
) -> tuple[Tensor, Tensor]:
    """Fit each window's start velocity and accelerometer bias. Returns the residual in the world frame, and the bias.

    Over a window, R[k] v[k] = v0 + sum(R f + g) dt - (sum R dt) b, which is linear in v0 and b. `velocity` (..., n, 3)
    is in the body frame at the end of each tick, and so is `attitude` (..., n, 3, 3). `force` (..., n, 3) is the mean
    over the tick. `weight` (..., n) says which ticks count. `ridge` is the prior that the bias is small, in s².
    """
    midway = (attitude + torch.cat([attitude[..., :1, :, :], attitude[..., :-1, :, :]], dim=-3)) / 2
    acceleration = _turn(midway, force) - force.new_tensor([0.0, 0.0, GRAVITY_MPS2])
    mismatch = _turn(attitude, velocity) - acceleration.cumsum(-2) * dt_s
    bias_effect = -midway.cumsum(-3) * dt_s

    # Centring eliminates v0, and leaves a 3 x 3 system that the ridge keeps positive definite.
    share = weight / weight.sum(-1, keepdim=True).clamp(min=1e-9)
    mismatch = mismatch - (share[..., None] * mismatch).sum(-2, keepdim=True)
    bias_effect = bias_effect - (share[..., None, None] * bias_effect).sum(-3, keepdim=True)
    design, weighted = bias_effect.flatten(-3, -2), (share[..., None, None] * bias_effect).flatten(-3, -2).mT
    normal = weighted @ design + ridge * torch.eye(3, dtype=force.dtype, device=force.device)
    bias = torch.linalg.solve(normal, weighted @ mismatch.flatten(-2)[..., None])
    return mismatch - (design @ bias).reshape(mismatch.shape), bias[..., 0]


def _turn(rotation: Tensor, vector: Tensor) -> Tensor:
    return (rotation * vector[..., None, :]).sum(-1)
