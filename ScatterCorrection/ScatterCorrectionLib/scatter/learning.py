"""ScatterNet learns from pairs: squared error, mixup, mirrored frames, and early stopping on patients kept aside."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from DoseReadyLib.errors import InputError
from DoseReadyLib.networks import runtime
from DoseReadyLib.networks.optimisers import optimisers_for
from DoseReadyLib.networks.training import Lesson, descend, train_network
from DoseReadyLib.networks.weights import weights_of
from ScatterCorrectionLib.scatter.forms import FORMS, Examples
from ScatterCorrectionLib.scatter.network import outputs_of
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.scatter.unet import ScatterNet

LEARNING_RATE, WEIGHT_DECAY = 2e-3, 0.1
LEAST_STEPS_PER_VALIDATION = 100
"""Otherwise there is one after every pass through the training frames."""


@dataclass(frozen=True, eq=False)
class Learned:
    weights: dict[str, NDArray[Any]]
    validation_loss: float
    steps: int


class _NoLongerImprovingError(Exception):
    pass


class _State(nn.Module):
    """All that a checkpoint must hold."""

    steps: torch.Tensor
    stale_validations: torch.Tensor
    best_loss: torch.Tensor

    def __init__(self, inputs: int, outputs: int, device: torch.device) -> None:
        super().__init__()
        self.network, self.best = (ScatterNet(inputs, outputs).placed_on(device) for _ in range(2))
        self.register_buffer("steps", torch.tensor(0, device=device))
        self.register_buffer("stale_validations", torch.tensor(0, device=device))
        self.register_buffer("best_loss", torch.tensor(math.inf, device=device))


def learn(
    training: Sequence[Examples], validation: Sequence[Examples], job: str, settings: ScatterTrainingSettings
) -> Learned:
    form, device = FORMS[settings.network_form], runtime.torch_device(settings.budget.network_device)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        state = _State(form.inputs, form.outputs, device)
    optimisers = optimisers_for(state.network, LEARNING_RATE, WEIGHT_DECAY)
    frames = sum(len(examples.inputs) for examples in training)

    def validate() -> None:
        loss = runtime.of_first_process(mean_loss(state.network, validation), device)
        state.stale_validations += 1
        if loss < state.best_loss:
            state.best.load_state_dict(state.network.state_dict())
            state.best_loss.fill_(loss)
            state.stale_validations.zero_()

    def step(random: np.random.Generator) -> None:
        batch = mixed_batch(training, form.batch, settings.mixup_alpha, random)
        inputs, targets, leverages = (torch.from_numpy(values).to(device) for values in vars(batch).values())
        with runtime.fast_precision(device):
            outputs = state.network(inputs)
        descend((leverages * (outputs - targets)).square().sum(1).mean(), *optimisers)
        state.steps += 1
        if state.steps % max(frames // (form.batch * runtime.process_count()), LEAST_STEPS_PER_VALIDATION) == 0:
            validate()
            if state.stale_validations >= settings.patience:
                raise _NoLongerImprovingError

    with runtime.process_group(device):
        with contextlib.suppress(_NoLongerImprovingError):
            train_network(Lesson(state, optimisers, step), job, settings.budget, settings.seed)
            validate()
        if runtime.rank():
            raise SystemExit(0)  # Of torchrun's processes, the first writes the model.
    if not state.best_loss.isfinite():
        raise InputError("The network's training diverged. Check the training scans, or try another seed.")
    return Learned(weights_of(state.best), float(state.best_loss), int(state.steps))


def mean_loss(network: ScatterNet, patients: Sequence[Examples]) -> float:
    errors = (p.leverages * (outputs_of(network, p.inputs) - p.targets) for p in patients)
    return float(np.mean([np.square(error).sum(axis=1).mean() for error in errors]))


def mixed_batch(patients: Sequence[Examples], count: int, alpha: float, random: np.random.Generator) -> Examples:
    """Each example is a blend of two frames, drawn apart and each mirrored at random (mixup: Zhang et al., 2018)."""

    def drawn() -> list[NDArray[np.float32]]:
        patient = patients[int(random.integers(len(patients)))]
        frame, (down, across) = random.integers(len(patient.inputs)), random.choice([1, -1], 2)
        return [values[frame, :, ::down, ::across].astype(np.float32) for values in vars(patient).values()]

    shares = random.beta(alpha, alpha, count).tolist() if alpha else [1.0] * count
    blends = [[share * a + (1 - share) * b for a, b in zip(drawn(), drawn(), strict=True)] for share in shares]
    return Examples(*(np.stack(parts) for parts in zip(*blends, strict=True)))
