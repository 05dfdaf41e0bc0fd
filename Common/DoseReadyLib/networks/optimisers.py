"""Muon for the hidden convolutions and AdamW for the rest: on a short budget, that learns far more than AdamW alone."""

from typing import Any

import torch
from torch import nn

HIDDEN_CHANNELS = 16
"""A convolution with fewer inputs or outputs is a network's first or last, which Muon does not suit."""


def optimisers_for(network: nn.Module, rate: float, decay: float) -> list[torch.optim.Optimizer]:
    hidden = [p for p in network.parameters() if p.ndim > 2 and min(p.shape[:2]) >= HIDDEN_CHANNELS]
    others = [p for p in network.parameters() if not any(p is kernel for kernel in hidden)]
    return [_KernelMuon(hidden, rate, decay), torch.optim.AdamW(others, rate, weight_decay=0.0, fused=True)]


class _KernelMuon(torch.optim.Optimizer):
    """torch's Muon takes matrices only, so it is given each kernel's memory as one row an output channel."""

    def __init__(self, kernels: list[nn.Parameter], rate: float, decay: float) -> None:
        super().__init__(kernels, {"lr": rate})
        self._matrices = [_rows(kernel.detach()) for kernel in kernels]
        self._muon = torch.optim.Muon(self._matrices, rate, decay, adjust_lr_fn="match_rms_adamw")

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for kernel, matrix in zip(group["params"], self._matrices, strict=True):
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            matrix.grad, self._muon.state[matrix]["momentum_buffer"] = _rows(kernel.grad), _rows(momentum)
        self._muon.param_groups[0]["lr"] = group["lr"]
        self._muon.step()


def _rows(kernel: torch.Tensor) -> torch.Tensor:
    return kernel.as_strided((len(kernel), kernel[0].numel()), (kernel[0].numel(), 1))
