"""The device and the precision that this computer trains fastest with."""

from dataclasses import dataclass

import numpy as np
import psutil
import torch
from torch import Tensor

from earmark import distributed
from earmark.errors import UsageError


@dataclass(frozen=True)
class Hardware:
    """The `device` to train on, and the `dtype` of its mixed-precision arithmetic."""

    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        """Return a context that enables mixed precision if `dtype` is bfloat16."""
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    @property
    def memory_bytes(self) -> int:
        """The size of the device's memory."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        return psutil.virtual_memory().total

    def __str__(self) -> str:
        return f"{self.device} in {str(self.dtype).removeprefix('torch.')}"


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy `values` to `device` without blocking, with floats as float32."""
    tensor = torch.as_tensor(values)
    tensor = tensor.float() if tensor.is_floating_point() else tensor
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def choose_hardware(device: str | None, precision: str) -> Hardware:
    """Choose where and how precisely to train.

    Args:
        device: Such as `cpu`, `cuda:1` or `mps`, or `None` for the fastest that can be used.
        precision: `float32`, `bfloat16`, or `auto` for bfloat16 where it is faster.

    Returns:
        The device and the type of its floats.

    Raises:
        UsageError: The device cannot be used.
    """
    # No backend of torch.distributed can exchange tensors that are on MPS.
    usable = ("cuda", "mps") if distributed.size() == 1 else ("cuda",)
    if device is None:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        device = accelerator.type if accelerator and accelerator.type in usable else "cpu"
    if device.startswith("mps") and "mps" not in usable:
        raise UsageError("Several processes cannot train on mps. Leave out torchrun or --device.")
    if device.startswith("cuda") and not torch.backends.cuda.is_built():
        raise UsageError(
            f"The device '{device}' is not available, as this torch was built without CUDA. "
            "Install a CUDA build from https://pytorch.org, or use cpu."
        )
    try:
        chosen = torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"The device '{device}' is not available. Try cpu, cuda or mps."
        ) from error
    fast = precision == "bfloat16" or (precision == "auto" and _is_fast_at_bfloat16(chosen))
    return Hardware(chosen, torch.bfloat16 if fast else torch.float32)


def _is_fast_at_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(abilities.get(name) for name in ("amx_bf16", "avx512_bf16"))
