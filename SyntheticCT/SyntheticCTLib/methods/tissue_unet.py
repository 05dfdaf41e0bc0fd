"""A U-Net for each of air, lung, fat, soft tissue and bone. The likeliest tissue gives a voxel one of five levels."""

from collections.abc import Sequence

import numpy as np
import torch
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

LIMITS_HU = (-np.inf, -900.0, -400.0, -10.0, 150.0, np.inf)
"""Between air, lung, fat, soft tissue and bone."""
TYPICAL_HU = (AIR_HU, -750.0, -100.0, 40.0, 700.0)
"""For a tissue that no training patient has."""
EXCESS_LOG_ODDS = (0.0, 0.0, 0.0, 0.0, 1.5)
"""Most training patches are drawn round bone, so its network expects more of it than a patient has."""
PATCH_VOXELS, RATE, DECAY = 96, 8e-3, 0.05


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    working, device = ensembles.at_working_size(mr, fitted), torch_device()
    networks = ensembles.networks_of(fitted, len(mr.contrasts), _build, device)

    def odds(tile: torch.Tensor) -> torch.Tensor:
        slices = as_slices(tile, (0,)) - 1
        found = [network(slices)[:, 0] - excess for network, excess in zip(networks, EXCESS_LOG_ODDS, strict=True)]
        return torch.stack(found).sigmoid()

    found = run_tiled(odds, network_input(working), predicted_region(working), (4, 320, 320), (0, 48, 48), device)
    shares, levels_hu = np.array(ensembles.on_grid_of(mr, working, list(found))), fitted.arrays["levels_hu"]
    hu = levels_hu[shares.argmax(axis=0)]
    doubt_hu = sum(share * np.abs(hu - level) for share, level in zip(shares, levels_hu, strict=True))
    region = predicted_region(mr)
    note = f"The CT has five levels only: {', '.join(f'{level:.0f}' for level in levels_hu)} HU."
    return Prediction(
        np.where(region, hu, np.float32(AIR_HU)),
        (note, ensembles.UNSEEN_NOTE),
        region * doubt_hu / np.maximum(shares.sum(axis=0), 1e-6),
    )


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    levels_hu = fitted.arrays["levels_hu"]
    has_five = levels_hu.shape == (len(fitted.details["steps"]),) == (len(TYPICAL_HU),)
    return has_five and bool(np.isfinite(levels_hu).all()) and ensembles.networks_are_sound(fitted, contrasts, _build)


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    taught: list[ResidualUNet] = []

    def teach(network: ResidualUNet, tissue: int) -> Lesson:
        # What one tissue's network has learned to see serves the next, so bone, the hardest, comes last.
        if taught and not settings.network.start_from:
            features = {name: value for name, value in taught[-1].state_dict().items() if not name.startswith("head.")}
            network.load_state_dict(features, strict=False)
        taught.append(network)
        device, optimisers = network.head.weight.device, optimisers_for(network, RATE, DECAY)

        def step(random: np.random.Generator) -> None:
            batch = draw_batch(volumes, settings.network.batch, (0,), PATCH_VOXELS, random, device)
            hu, known = batch.ct[:, 0, 0] * HU_PER_UNIT, batch.known[:, 0, 0]
            truth = ((hu >= LIMITS_HU[tissue]) & (hu < LIMITS_HU[tissue + 1])) * known
            with fast_precision(device):
                logits = network(batch.inputs[:, :, 0] - 1)[:, 0]
            found = logits.sigmoid() * known
            dice = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
            descend(functional.binary_cross_entropy_with_logits(logits, truth, known) + 0.2 * (1 - dice), *optimisers)

        return Lesson(network, optimisers, step)

    with training_volumes(pairs) as volumes:
        fitted = ensembles.fit_networks(volumes, settings, len(TYPICAL_HU), _build, teach)
    return Fitted(fitted.arrays | {"levels_hu": _mean_levels_hu(pairs)}, fitted.details)


def _build(contrasts: int, width: int) -> ResidualUNet:
    return ResidualUNet(contrasts + 1, 1, (width, 2 * width, 3 * width, 4 * width))


def _mean_levels_hu(pairs: Sequence[TrainingPair]) -> np.ndarray:
    """Means, not medians: a proton's range depends on the sum along its path."""
    sums, counts = np.array(TYPICAL_HU), np.ones(len(TYPICAL_HU))
    for pair in pairs:
        hu = pair.hu[pair.mask]
        tissues = np.digitize(hu, LIMITS_HU[1:-1])
        sums, counts = sums + np.bincount(tissues, hu, len(sums)), counts + np.bincount(tissues, None, len(sums))
    return np.array([AIR_HU, *(sums / counts)[1:]], np.float32)
