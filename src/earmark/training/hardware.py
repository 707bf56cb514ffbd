"""The device and the precision that this computer trains fastest with."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from earmark.errors import UsageError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def __str__(self) -> str:
        return f"{self.device} in {str(self.dtype).removeprefix('torch.')}"


def moved(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Without waiting for the device, and with floats in single precision."""
    tensor = torch.as_tensor(values)
    tensor = tensor.float() if tensor.is_floating_point() else tensor
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def choose_hardware(device: str | None, precision: str) -> Hardware:
    if device is None:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        device = accelerator.type if accelerator and accelerator.type in ("cuda", "mps") else "cpu"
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
