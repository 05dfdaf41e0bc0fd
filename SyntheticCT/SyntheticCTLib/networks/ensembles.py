"""A method's networks, from their first weights to a model and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.networks import runtime
from DoseReadyLib.networks.settings import BudgetSettings
from DoseReadyLib.networks.training import Lesson, train_network
from DoseReadyLib.networks.weights import weights_fit, weights_of, with_weights
from SyntheticCTLib.checksums import SEEN, checksum_of
from SyntheticCTLib.description import working_grid
from SyntheticCTLib.methods.protocol import Fitted
from SyntheticCTLib.model import load_model
from SyntheticCTLib.networks.volumes import TrainingVolumes
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings

Build = Callable[[int, int], nn.Module]
"""Makes a network from the number of contrasts and the width."""
Teach = Callable[[Any, int], Lesson]
"""Makes the lesson for a network and its number."""
MOST_NETWORKS, WIDEST = 10, 64
UNSEEN_NOTE = "A network knows only what its training patients showed. Look at the result and at its uncertainty."


def fit_networks(
    volumes: TrainingVolumes, settings: TrainingSettings, count: int, build: Build, teach: Teach
) -> Fitted:
    """Trains `count` networks in turn, each for its share of the time."""
    network_settings = settings.network
    device = runtime.torch_device(network_settings.budget.network_device)
    earlier = _earlier(settings, build(volumes.contrasts, network_settings.width), count)
    digest = volumes.digest + "".join(checksum_of(weights) for _, weights in sorted(earlier.arrays.items()))
    job = (settings.method, digest, replace(network_settings, budget=BudgetSettings()))
    arrays: dict[str, Any] = {}
    steps = []
    with runtime.process_group(device):
        for number in progress.each(range(count)):
            seed = int(np.random.SeedSequence([settings.seed, number]).generate_state(1)[0])
            torch.manual_seed(seed)
            network = build(volumes.contrasts, network_settings.width)
            if earlier.arrays:
                with_weights(network, earlier.arrays, f"{number}.")
            lesson = teach(on_device(network, device), number)
            steps.append(train_network(lesson, repr(job), network_settings.budget, seed, 1 / count))
            arrays |= weights_of(network, f"{number}.")
        details = {"width": network_settings.width, "steps": steps, "processes": runtime.process_count()}
    seen = sorted({*volumes.checksums, *earlier.details.get(SEEN, ())})
    return Fitted(arrays, details | {"spacing_zyx_mm": volumes.spacing_zyx_mm.tolist(), SEEN: seen})


def networks_of(fitted: Fitted, contrasts: int, build: Build, device: torch.device) -> list[nn.Module]:
    return [
        on_device(with_weights(build(contrasts, fitted.details["width"]), fitted.arrays, f"{number}."), device).eval()
        for number in range(len(fitted.details["steps"]))
    ]


def networks_are_sound(fitted: Fitted, contrasts: int, build: Build) -> bool:
    spacing, count = np.array(fitted.details["spacing_zyx_mm"], float), len(fitted.details["steps"])
    if not (spacing.shape == (3,) and ((spacing > 0.5) & (spacing < 50)).all()):
        return False
    if not (0 < count <= MOST_NETWORKS and 0 < fitted.details["width"] <= WIDEST and 0 < contrasts <= WIDEST):
        return False
    network = build(contrasts, fitted.details["width"])
    return all(weights_fit(network, fitted.arrays, f"{number}.") for number in range(count))


def on_device(network: nn.Module, device: torch.device) -> Any:
    """With channels last in memory, which is what makes convolutions fast."""
    is_3d = any(parameter.ndim == 5 for parameter in network.parameters())
    layout = torch.channels_last_3d if is_3d else torch.channels_last
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]


def at_working_size(mr: PreparedMr, fitted: Fitted) -> PreparedMr:
    return mr.on_grid(working_grid(mr, np.array(fitted.details["spacing_zyx_mm"])))


def on_grid_of(mr: PreparedMr, working: PreparedMr, maps: Sequence[FloatArray]) -> list[FloatArray]:
    return [images.regridded(values, working.grid, mr.grid) for values in maps]


def _earlier(settings: TrainingSettings, network: nn.Module, count: int) -> Fitted:
    if not (path := settings.network.start_from):
        return Fitted()
    model = load_model(path)
    arrays = model.fitted.arrays
    if model.method != settings.method or not all(weights_fit(network, arrays, f"{n}.") for n in range(count)):
        raise InputError(
            f'Model "{path}" cannot start this training: it needs the same method, contrasts, width and members.'
        )
    return model.fitted
