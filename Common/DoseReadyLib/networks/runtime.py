"""Where and in what precision a network runs, alone or as one of `torchrun`'s processes."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from DoseReadyLib.errors import InputError


def torch_device(requested: str = "auto") -> torch.device:
    fault = "" if requested == "cpu" else _cuda_fault()
    if requested == "cuda" and fault:
        raise InputError(f"The CUDA device cannot be used: {fault}. Choose the device cpu or auto.")
    if requested == "cpu" or fault:
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the processor has instructions for it. Emulated, it is slower than single precision."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Joins the other processes, if `torchrun` started this one."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    distributed.init_process_group("nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def process_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def of_first_process(value: float, device: torch.device) -> float:
    if not distributed.is_initialized():
        return value
    shared = torch.tensor(value, dtype=torch.float64, device=device)
    distributed.broadcast(shared, 0)
    return shared.item()


def average_over_processes(tensors: list[torch.Tensor]) -> None:
    if distributed.is_initialized() and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / distributed.get_world_size()
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


@functools.cache
def _cuda_fault() -> str:
    """Why CUDA fails, or nothing. A build of torch can list a GPU that it has no kernels for, so one is run."""
    if not torch.cuda.is_available():
        return "no NVIDIA GPU was found, or this build of torch has no CUDA"
    try:
        ones = torch.ones(1, 1, 3, 3, device="cuda")
        return "" if torch.conv2d(ones, ones).item() == 9 else "it gave a wrong result in a trial"
    except RuntimeError:
        return "a trial failed"
