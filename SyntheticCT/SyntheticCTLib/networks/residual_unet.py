"""A residual U-Net on slices. Little is done at full resolution, where a processor spends its time moving memory."""

import itertools
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional


class ResidualUNet(nn.Module):
    """Each of `widths` after the first works at half the resolution of the one before."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.stem = nn.Sequential(nn.Conv2d(inputs, widths[0], 3, padding=1), nn.ReLU(inplace=True))
        self.down = nn.ModuleList(nn.Sequential(_unit(fine, coarse, 2), _Block(coarse)) for fine, coarse in steps)
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1, bias=False) for fine, coarse in steps)
        top = nn.Sequential(nn.Conv2d(widths[0], widths[0], 3, padding=1), nn.ReLU(inplace=True))
        self.up = nn.ModuleList([top, *(_unit(width, width) for width in widths[1:-1])])
        self.head = nn.Conv2d(widths[0], outputs, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(slices.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for narrow, up in zip(reversed(self.narrow), reversed(self.up), strict=True):
            features = up(levels.pop() + functional.interpolate(narrow(features), scale_factor=2))
        # bfloat16 would round the CT numbers of bone to steps of 8 HU.
        with torch.autocast(slices.device.type, enabled=False):
            # As a convolution, this would first reorder the features in memory.
            weight = self.head.weight.flatten(1)
            return functional.linear(features.movedim(1, -1).float(), weight, self.head.bias).movedim(-1, 1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(_unit(width, width), _unit(width, width)[:2])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.change(features) + features)


def _unit(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
