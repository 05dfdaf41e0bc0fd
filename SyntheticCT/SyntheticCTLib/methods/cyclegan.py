"""A 3D cycle GAN with dense blocks, trained on aligned pairs with lp and gradient losses.

Without the way back from CT to MR it is a plain GAN, and without discriminators a plain CNN.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from DoseReadyLib.images import AIR_HU
from DoseReadyLib.networks.optimisers import optimisers_for
from DoseReadyLib.networks.runtime import fast_precision, torch_device
from DoseReadyLib.networks.training import Lesson, descend
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.networks import ensembles
from SyntheticCTLib.networks.batches import draw_batch
from SyntheticCTLib.networks.dense_gan import DenseGenerator, discriminator
from SyntheticCTLib.networks.tiles import run_tiled
from SyntheticCTLib.networks.volumes import HU_PER_UNIT, network_input, training_volumes
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.patches import predicted_region
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import TrainingSettings

SLICES, PATCH_VOXELS = (-2, -1, 0, 1, 2), 64
NORM = 1.5
PATCHES_PER_CYCLE = 6
"""Only one in so many goes round the cycle and to the discriminators, which cost most and teach least."""
GRADIENT_WEIGHT, CYCLE_WEIGHT, ADVERSARY_WEIGHT = 0.5, 0.1, 0.001
MR_PER_UNIT = 5.0
"""Brings an MR's errors to about the size of a CT's."""
RATE, DECAY, JUDGE_RATE = 8e-3, 0.05, 5e-4


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    working, device = ensembles.at_working_size(mr, fitted), torch_device()
    (generator,) = ensembles.networks_of(fitted, len(mr.contrasts), _build, device)

    def made(tile: torch.Tensor) -> torch.Tensor:
        return _ct(generator, tile[None, :-1], tile[None, -1:])[0]

    # Tiles as thick as the training patches: the generator has learned where their ends are.
    tile_zyx, region = (len(SLICES), 320, 320), predicted_region(working)
    (ct,) = run_tiled(made, network_input(working), region, tile_zyx, (3, 48, 48), device)
    hu = np.where(region, np.maximum(ct * HU_PER_UNIT, AIR_HU), np.float32(AIR_HU))
    return Prediction(ensembles.on_grid_of(mr, working, [hu])[0], (ensembles.UNSEEN_NOTE,))


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    return len(fitted.details["steps"]) == 1 and ensembles.networks_are_sound(fitted, contrasts, _build)


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    adversary, width = settings.network.adversary, settings.network.width

    def teach(to_ct: DenseGenerator, _: int) -> Lesson:
        device = to_ct.last.weight.device
        to_mr = ensembles.on_device(DenseGenerator(2, volumes.contrasts, width), device)
        generators = nn.ModuleList([to_ct, to_mr] if adversary == "cycle" else [to_ct])
        judged = {"cycle": (1, volumes.contrasts), "gan": (1,), "none": ()}[adversary]
        judges = nn.ModuleList(ensembles.on_device(discriminator(channels, width), device) for channels in judged)
        optimisers = optimisers_for(generators, RATE, DECAY)
        judge_optimisers = [torch.optim.Adam(judge.parameters(), JUDGE_RATE, (0.5, 0.999)) for judge in judges]

        def step(random: np.random.Generator) -> None:
            inputs, ct, known = draw_batch(volumes, settings.network.batch, SLICES, PATCH_VOXELS, random, device)
            mr, depth = inputs[:, :-1], inputs[:, -1:]
            with fast_precision(device):
                made_ct = _ct(to_ct, mr, depth)
                loss = _distance(ct, made_ct, known)
                mr, depth, ct, made_ct, known = (one[::PATCHES_PER_CYCLE] for one in (mr, depth, ct, made_ct, known))
                real_and_made = [(ct, made_ct)]
                if adversary == "cycle":
                    # One pass for both inputs, so that normalisation sees the same mixture in every step.
                    made_mr, cycled_mr = to_mr(
                        torch.cat([torch.cat([ct, made_ct]), depth.repeat(2, 1, 1, 1, 1)], 1)
                    ).chunk(2)
                    cycled_ct = _ct(to_ct, made_mr * MR_PER_UNIT, depth)
                    real_and_made.append((mr / MR_PER_UNIT, made_mr))
                    cycles = _distance(ct, cycled_ct, known) + _distance(mr / MR_PER_UNIT, cycled_mr, known)
                    loss = loss + CYCLE_WEIGHT * cycles + _distance(mr / MR_PER_UNIT, made_mr, known)
                judge_losses = []
                for judge, (real, made) in zip(judges, real_and_made, strict=False):
                    loss = loss + ADVERSARY_WEIGHT * (judge(made * known).float() - 1).square().mean()
                    of_real, of_made = judge(torch.cat([real * known, made.detach() * known])).float().chunk(2)
                    judge_losses.append((of_real - 1).square().mean() + of_made.square().mean())
            descend(loss, *optimisers)
            for judge_loss, optimiser in zip(judge_losses, judge_optimisers, strict=True):
                descend(judge_loss, optimiser)

        return Lesson(nn.ModuleList([generators, judges]), [*optimisers, *judge_optimisers], step)

    with training_volumes(pairs) as volumes:
        return ensembles.fit_networks(volumes, settings, 1, _build, teach)


def _build(contrasts: int, width: int) -> DenseGenerator:
    return DenseGenerator(contrasts + 1, 1, width)


def _ct(generator: nn.Module, mr: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
    """The generator gives the difference from a body of water."""
    return generator(torch.cat([mr, depth], dim=1) - 1) + depth.clamp(max=1) - 1


def _distance(real: torch.Tensor, made: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    """The lp distance, and the squared difference of gradients along each axis, which keeps borders sharp."""
    error = (made - real) * known
    gradients = sum(
        (error.diff(dim=axis) * known.narrow(axis, 1, known.shape[axis] - 1)).square().mean() for axis in (2, 3, 4)
    )
    return (error.abs() * (error.abs() + 1e-6).pow(NORM - 1)).mean() + GRADIENT_WEIGHT * gradients
