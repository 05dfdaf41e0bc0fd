"""ScatterNet (Hansen et al., 2018): a U-Net of six levels with 8 to 256 channels."""

from itertools import pairwise
from typing import Self

import torch
from torch import nn
from torch.nn import functional

CHANNELS = (8, 16, 32, 64, 128, 256)
SIDE_MULTIPLE = 2 ** (len(CHANNELS) - 1)


class ScatterNet(nn.Module):
    """It has no normalisation layers, as the level of its input is what it must respond to. Untrained, it gives 0."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        pairs = list(pairwise(CHANNELS))
        self.first = nn.Conv2d(inputs, CHANNELS[0], 1)
        self.encoders = nn.ModuleList(_Residual(channels) for channels in CHANNELS)
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairs)
        self.ups = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.decoders = nn.ModuleList(_Residual(fine) for fine, _ in pairs)
        self.last = nn.Conv2d(CHANNELS[0], outputs, 1, bias=False)
        nn.init.zeros_(self.last.weight)

    def placed_on(self, device: torch.device) -> Self:
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        features, skipped = self.first(frames.contiguous(memory_format=torch.channels_last)), []
        for encoder, down in zip(self.encoders, self.downs, strict=False):
            skipped.append(encoder(features))
            features = down(skipped[-1])
        features = self.encoders[-1](features)
        for up, decoder in zip(self.ups[::-1], self.decoders[::-1], strict=True):
            features = decoder(skipped.pop() + functional.interpolate(up(features), scale_factor=2, mode="bilinear"))
        return self.last(features).float()


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.inner, self.outer = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.outer(functional.leaky_relu(self.inner(features), 0.1))
