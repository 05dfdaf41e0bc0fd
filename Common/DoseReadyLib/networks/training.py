"""The training loop: to a time or a number of steps, with checkpoints, in one process or in several."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.networks import runtime
from DoseReadyLib.networks.settings import BudgetSettings
from DoseReadyLib.outputs import new_output

CHECKPOINT_SECONDS = 60.0
WARM_UP = 0.02
"""The share of the budget over which the learning rate rises. It then falls linearly to nothing."""
SETTLED = 0.7
"""From here on a network learns with the normalisation that it will predict with, which removes a bias of some HU."""


@dataclass(frozen=True)
class Lesson:
    networks: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    step: Callable[[np.random.Generator], None]
    """Draws a batch and calls `descend`."""


def descend(loss: torch.Tensor, *optimisers: torch.optim.Optimizer) -> None:
    parameters = [p for optimiser in optimisers for group in optimiser.param_groups for p in group["params"]]
    gradients = list(torch.autograd.grad(loss, parameters))
    runtime.average_over_processes(gradients)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        # Fused optimisers take a gradient to lie in memory as its parameter does.
        parameter.grad = torch.empty_like(parameter).copy_(gradient)
    for optimiser in optimisers:
        optimiser.step()


def train_network(lesson: Lesson, job: str, budget: BudgetSettings, seed: int, share: float = 1.0) -> int:
    """Trains for `share` of the budget's time, or for all its steps. Returns the number of steps.

    Every process must begin with the same weights. `job` describes the data, network and settings:
    only the same job resumes from a checkpoint.
    """
    digest = hashlib.sha256(repr((job, seed, budget.steps or budget.minutes * share)).encode()).hexdigest()
    checkpoint = Path(budget.checkpoints, f"{digest[:24]}.safetensors") if budget.checkpoints else None
    step, done = _resume(lesson, checkpoint) if checkpoint and checkpoint.exists() else (0, 0.0)
    groups = [group for optimiser in lesson.optimisers for group in optimiser.param_groups]
    rates = [group["lr"] for group in groups]
    device = next(lesson.networks.parameters()).device
    if runtime.of_first_process(step, device) != step:
        raise InputError(f'The processes find different checkpoints in "{budget.checkpoints}". Name a shared folder.')
    lesson.networks.train()
    saved = before = time.monotonic()
    while done < 1:
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * min(0.1 + done / WARM_UP, 1 - done)
        if lesson.networks.training and done >= SETTLED:
            runtime.average_over_processes([b for b in lesson.networks.buffers() if b.is_floating_point()])
            lesson.networks.eval()
        lesson.step(np.random.default_rng([seed, runtime.rank(), step]))
        step, now = step + 1, time.monotonic()
        done = step / budget.steps if budget.steps else done + (now - before) / (60 * budget.minutes * share)
        # All processes must stop at the same step.
        done, before = runtime.of_first_process(done, device), now
        if checkpoint and runtime.rank() == 0 and (done >= 1 or now - saved >= CHECKPOINT_SECONDS):
            _save(lesson, checkpoint, step, done)
            saved = now
        progress.report(done)
    lesson.networks.eval()
    if not all(parameter.isfinite().all() for parameter in lesson.networks.parameters()):
        raise InputError("The network's training diverged. Check the training images, or try another seed.")
    return step


def _save(lesson: Lesson, path: Path, step: int, done: float) -> None:
    tensors = {"position": torch.tensor([step, done], dtype=torch.float64)}
    tensors |= {f"network/{name}": tensor for name, tensor in lesson.networks.state_dict().items()}
    for number, optimiser in enumerate(lesson.optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    with new_output(path, overwrite=True) as draft:
        # `save_file` would hide a full disk in an error of its own.
        draft.write_bytes(safetensors.torch.save({name: one.cpu().contiguous() for name, one in tensors.items()}))


def _resume(lesson: Lesson, path: Path) -> tuple[int, float]:
    try:
        tensors = safetensors.torch.load(path.read_bytes())  # Windows cannot replace a file that is mapped.
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f'Checkpoint "{path}" is damaged. Delete it to train that network afresh.') from error
    lesson.networks.load_state_dict({name: tensors[f"network/{name}"] for name in lesson.networks.state_dict()})
    for number, optimiser in enumerate(lesson.optimisers):
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        states: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            if key.startswith(f"{number}/"):
                _, index, name = key.split("/")
                like = parameters[int(index)]
                states[int(index)][name] = (
                    torch.empty_like(like).copy_(tensor) if tensor.shape == like.shape else tensor
                )
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(states)})
    step, done = tensors["position"].tolist()
    return int(step), done
