"""Low-rank adapters. A layer's `weight` reads as the merged matrix, so export needs to know nothing of them."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

RANK = 8


class Adapter(nn.Module):
    def __init__(self, outputs: int, inputs: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(RANK, inputs) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(outputs, RANK))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down


def add_adapters(network: nn.Module) -> None:
    """Freeze the network and give each layer an adapter that starts out changing nothing."""
    for layer in [module for module in network.modules() if isinstance(module, nn.Linear)]:
        layer.requires_grad_(False)
        parametrize.register_parametrization(layer, "weight", Adapter(layer.out_features, layer.in_features))


def shrink_adapters(network: nn.Module, kept: float) -> None:
    for module in network.modules():
        if isinstance(module, Adapter):
            module.up.data *= kept


def has_adapters(network: nn.Module) -> bool:
    return any(isinstance(module, Adapter) for module in network.modules())
