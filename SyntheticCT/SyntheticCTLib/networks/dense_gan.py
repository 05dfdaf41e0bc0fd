"""The 3D generator with dense blocks, and the discriminator that judges its patches."""

import torch
from torch import nn
from torch.nn import functional

IN_PLANE = (1, 3, 3), (1, 2, 2), (0, 1, 1)
"""The kernel, stride and padding that halve a slice. Slices are thick already, and are not halved."""
BLOCKS, LAYERS = 2, 3


class DenseGenerator(nn.Module):
    """Two halvings, dense blocks, and two doublings, each joined to the layer of its size on the way down."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv3d(inputs, width, (1, 3, 3), padding=(0, 1, 1)), nn.ReLU(inplace=True))
        self.down = nn.ModuleList([_unit(width, 2 * width, *IN_PLANE), _unit(2 * width, 3 * width, *IN_PLANE)])
        self.blocks = nn.Sequential(*(_DenseBlock(3 * width, width) for _ in range(BLOCKS)))
        self.narrow = nn.ModuleList([nn.Conv3d(3 * width, 2 * width, 1), nn.Conv3d(2 * width, width, 1)])
        self.up = nn.ModuleList(_unit(n * width, n * width, (1, 3, 3), 1, (0, 1, 1)) for n in (2, 1))
        self.last = nn.Conv3d(width, outputs, 1)
        nn.init.zeros_(self.last.weight)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        levels = [self.first(patches.contiguous(memory_format=torch.channels_last_3d))]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = self.blocks(levels.pop())
        for narrow, up in zip(self.narrow, self.up, strict=True):
            features = up(levels.pop() + functional.interpolate(narrow(features), scale_factor=(1, 2, 2)))
        # No tanh: it would clip bone. Single precision, as bfloat16 would round it.
        with torch.autocast(patches.device.type, enabled=False):
            return self.last(features.float())


class _DenseBlock(nn.Module):
    """Each layer sees all before it, and reaches twice as far in plane."""

    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        reaches = [(1, 2**n, 2**n) for n in range(LAYERS)]
        self.layers = nn.ModuleList(_unit(width + n * growth, growth, 3, 1, r, r) for n, r in enumerate(reaches))
        self.transition = _unit(width + LAYERS * growth, width, 1, 1, 0)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], dim=1)
        return self.transition(features)


def discriminator(inputs: int, width: int) -> nn.Sequential:
    """Gives each part of a patch a score, which is trained to be 1 for a real image and 0 for a made one."""
    return nn.Sequential(
        nn.Conv3d(inputs, width, *IN_PLANE),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv3d(width, 2 * width, 3, 2, 1),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv3d(2 * width, 4 * width, 3, 2, 1),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv3d(4 * width, 1, 1),
    )


def _unit(inputs: int, outputs: int, *shape: int | tuple[int, int, int]) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, *shape, bias=False)  # type: ignore[arg-type, misc]
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))
