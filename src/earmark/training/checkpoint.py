"""Checkpoints from which an interrupted run resumes. Nothing is pickled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim import Optimizer

from earmark import distributed
from earmark.files import atomic_write


@dataclass(frozen=True)
class Checkpoint:
    """Named tensors in the safetensors file at `path`, which only the process of rank 0 opens."""

    path: Path

    def read(self) -> dict[str, Tensor]:
        """Return the tensors in every process, or none if the file is missing or damaged."""
        content = (
            self.path.read_bytes() if distributed.is_rank_zero() and self.path.exists() else b""
        )
        try:
            return load(distributed.broadcast(content))
        except SafetensorError:
            return {}

    def write(self, tensors: Mapping[str, Tensor]) -> None:
        """Replace the file with `tensors`, atomically."""
        if distributed.is_rank_zero():
            with atomic_write(self.path) as scratch:
                scratch.write_bytes(tensor_bytes(tensors))

    def remove(self) -> None:
        """Delete the file, if it exists."""
        if distributed.is_rank_zero():
            self.path.unlink(missing_ok=True)


def tensor_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    """Serialise `tensors` in the safetensors format."""
    return save({name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()})


def state_of(model: nn.Module, optimizers: Sequence[Optimizer]) -> dict[str, Tensor]:
    """Return the weights of `model` and the state of its `optimizers`, by name."""
    state = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, weight in model.named_parameters():
        for optimizer in optimizers:
            state |= {f"{name}/{key}": v for key, v in optimizer.state.get(weight, {}).items()}
    return state


def restore(model: nn.Module, optimizers: Sequence[Optimizer], state: Mapping[str, Tensor]) -> None:
    """Load a `state` from `state_of` into `model` and its `optimizers`."""

    def tensors_under(prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): v for n, v in state.items() if n.startswith(prefix)}

    model.load_state_dict(tensors_under("model/"))
    names = {weight: name for name, weight in model.named_parameters()}
    for optimizer in optimizers:
        for weight in optimizer.param_groups[0]["params"]:
            # A fused optimiser takes for granted that its state is laid out like the weight.
            optimizer.state[weight] = {
                key: value.to(weight.device)
                if key == "step"
                else torch.empty_like(weight).copy_(value)
                for key, value in tensors_under(f"{names[weight]}/").items()
            }
