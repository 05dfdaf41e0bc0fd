"""A network's weights as plain arrays, which safetensors stores."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

Arrays = Mapping[str, NDArray[Any]]
Network = TypeVar("Network", bound=nn.Module)


def weights_of(network: nn.Module, prefix: str = "") -> dict[str, NDArray[Any]]:
    return {prefix + name: tensor.cpu().numpy().copy(order="C") for name, tensor in network.state_dict().items()}


def with_weights(network: Network, arrays: Arrays, prefix: str = "") -> Network:
    network.load_state_dict({name: torch.tensor(arrays[prefix + name]) for name in network.state_dict()})
    return network


def weights_fit(network: nn.Module, arrays: Arrays, prefix: str = "") -> bool:
    """Whether the arrays hold a finite value for each of the network's weights."""
    return all(
        prefix + name in arrays
        and arrays[prefix + name].shape == tensor.shape
        and np.isfinite(arrays[prefix + name]).all()
        for name, tensor in network.state_dict().items()
    )
