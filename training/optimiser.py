"""Muon (Jordan et al. 2024) for the hidden convolutions, and AdamW for the rest.

`torch.optim.Muon` takes only matrices and works in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
ADAM_SHARE = 0.3  # AdamW's learning rate over Muon's


def orthogonalise(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near one."""
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalise(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
                weight.sub_(update.view(weight.shape), alpha=group["lr"])


def optimisers(network: nn.Module, kind: str, learning_rate: float) -> list[torch.optim.Optimizer]:
    weights = dict(network.named_parameters())
    hidden = {name for name, w in weights.items() if name.startswith("unet") and w.ndim == 4}
    if kind == "adamw" or not hidden:
        return [torch.optim.AdamW(network.parameters(), learning_rate, fused=True)]
    rest = [weight for name, weight in weights.items() if name not in hidden]
    return [
        Muon([weights[name] for name in sorted(hidden)], learning_rate),
        torch.optim.AdamW(
            rest, ADAM_SHARE * learning_rate, (0.9, 0.98), weight_decay=0, fused=True
        ),
    ]
