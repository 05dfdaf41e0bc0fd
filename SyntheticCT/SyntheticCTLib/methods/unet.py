"""A residual U-Net that sees each slice with its neighbours, trained with a masked L1 loss.

It also learns where bone is, which it would otherwise find late, and how large its own error is.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from DoseReadyLib.images import AIR_HU
from DoseReadyLib.networks.optimisers import optimisers_for
from DoseReadyLib.networks.runtime import fast_precision, torch_device
from DoseReadyLib.networks.training import Lesson, descend
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.networks import ensembles
from SyntheticCTLib.networks.batches import draw_batch
from SyntheticCTLib.networks.residual_unet import ResidualUNet
from SyntheticCTLib.networks.tiles import as_slices, run_tiled
from SyntheticCTLib.networks.volumes import HU_PER_UNIT, network_input, training_volumes
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.patches import predicted_region
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings

SLICES, MIDDLE, PATCH_VOXELS = (-3, -1, 0, 1, 3), 2, 128
RATE, DECAY = 6e-3, 0.05
BONE_HU, TYPICAL_ERROR_HU = 200.0, 25.0
BONE_WEIGHT, ERROR_WEIGHT = 0.1, 0.003
VIEWS: tuple[tuple[tuple[int, ...], bool], ...] = (((), False), ((1, 2, 3), False), ((2,), True), ((1, 3), True))
"""The axes of [channel, z, y, x] to mirror, and whether to swap y and x. The predictions of all are averaged."""


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    working, device = ensembles.at_working_size(mr, fitted), torch_device()
    networks = ensembles.networks_of(fitted, len(mr.contrasts), _build, device)
    runs = [(networks[n % len(networks)], VIEWS[n % len(VIEWS)]) for n in range(max(len(networks), len(VIEWS)))]

    def averaged(tile: torch.Tensor) -> torch.Tensor:
        cts, errors = torch.stack([_viewed(tile, network, *view) for network, view in runs], dim=1)
        return torch.stack([cts.mean(dim=0), (errors.mean(dim=0).square() + cts.var(dim=0)).sqrt()])

    region = predicted_region(working)
    ct, error = run_tiled(averaged, network_input(working), region, (4, 320, 320), (0, 48, 48), device, max(SLICES))
    hu = np.where(region, np.maximum(ct * HU_PER_UNIT, AIR_HU), np.float32(AIR_HU))
    hu, error_hu = ensembles.on_grid_of(mr, working, [hu, region * error * HU_PER_UNIT])
    return Prediction(hu, (ensembles.UNSEEN_NOTE,), error_hu)


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    return ensembles.networks_are_sound(fitted, contrasts, _build)


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    def teach(network: ResidualUNet, _: int) -> Lesson:
        device, optimisers = network.head.weight.device, optimisers_for(network, RATE, DECAY)

        def step(random: np.random.Generator) -> None:
            batch = draw_batch(volumes, settings.network.batch, SLICES, PATCH_VOXELS, random, device)
            truth, known = batch.ct[:, 0, MIDDLE], batch.known[:, 0, MIDDLE]
            with fast_precision(device):
                ct, expected_error, bone = _outputs(network, batch.inputs.flatten(1, 2))
            error, is_bone = (ct - truth).abs(), (truth >= BONE_HU / HU_PER_UNIT).float()
            losses = (
                error
                + BONE_WEIGHT * functional.binary_cross_entropy_with_logits(bone, is_bone, reduction="none")
                + ERROR_WEIGHT * (error.detach() / expected_error + expected_error.log())
            )
            descend((losses * known).sum() / known.sum().clamp(min=1), *optimisers)

        return Lesson(network, optimisers, step)

    with training_volumes(pairs) as volumes:
        return ensembles.fit_networks(volumes, settings, settings.network.members, _build, teach)


def _build(contrasts: int, width: int) -> ResidualUNet:
    return ResidualUNet((contrasts + 1) * len(SLICES), 3, [width * times for times in (1, 2, 4, 6, 8)])


def _outputs(network: nn.Module, slices: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The CT, as a difference from a body of water; its expected error; and the log odds of bone."""
    change, log_error, bone = network(slices - 1).unbind(dim=1)
    water = slices[:, MIDDLE - len(SLICES)].clamp(max=1) - 1
    return water + change / 2, log_error.clamp(-3, 4).exp() * (TYPICAL_ERROR_HU / HU_PER_UNIT), bone


def _viewed(tile: torch.Tensor, network: nn.Module, mirrored: tuple[int, ...], swapped: bool) -> torch.Tensor:
    view = tile.flip(mirrored).mT if swapped else tile.flip(mirrored)
    found = torch.stack(_outputs(network, as_slices(view, SLICES))[:2])
    return (found.mT if swapped else found).flip(mirrored)
