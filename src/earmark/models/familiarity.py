"""Less confidence for a sound that is unlike those the model learned from."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEAST, _VETO = 0.02, 20.0
_NOISY_CLASS = 0.1
_NEVER = -3.0
# Where a class's clips are all but equal, a new one need not be.
_ALIKE = 0.8


class Familiarity(nn.Module):
    """Compares an embedding with each class's mean, and with those of plain noise.

    A single-label model's logits shrink as the likeness to the nearest class falls, which keeps
    their order. Any model gives no class to a sound that is nearest to noise. Until it is fitted,
    it changes nothing.
    """

    centre: Tensor
    classes: Tensor
    noises: Tensor
    noise_offsets: Tensor
    typical: Tensor
    """The likeness of a training clip to its class; empty for a multi-label model."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("centre", "classes", "noises", "noise_offsets", "typical"):
            self.register_buffer(name, torch.zeros(0))

    def fit(
        self, embeddings: Tensor, present: Tensor, noises: Tensor, heeded: Tensor, multi_label: bool
    ) -> None:
        """`present` is `(clips, classes)`. Only the `heeded` noises can ever veto a class."""
        self.centre = torch.cat([embeddings, noises]).mean(0)
        clips, members = self._directions(embeddings), present.to(embeddings.dtype)
        self.classes = functional.normalize(clips.T @ members, dim=0)
        self.noises = self._directions(noises).T.contiguous()
        likeness = (clips @ self.classes).amax(1)
        captured = (clips @ self.noises > likeness[:, None]).to(members.dtype)
        is_a_class = (members.T @ captured > _NOISY_CLASS * members.sum(0)[:, None]).any(0)
        self.noise_offsets = _NEVER * (is_a_class | ~heeded).to(members.dtype)
        self.typical = (
            likeness[:0] if multi_label else likeness.median().clamp(_LEAST, _ALIKE)[None]
        )

    def forward(self, logits: Tensor, embeddings: Tensor) -> Tensor:
        if not self.centre.numel():
            return logits
        directions = self._directions(embeddings)
        likeness = (directions @ self.classes).amax(-1, keepdim=True)
        noisiness = (directions @ self.noises + self.noise_offsets).amax(-1, keepdim=True)
        # A steep ramp, not a step, so that rounding cannot flip the answer.
        kept = (1 - 50 * (noisiness - likeness)).clamp(0, 1)
        if not self.typical.numel():
            return logits - _VETO * (1 - kept)
        return logits * (kept * likeness / self.typical).clamp(_LEAST**0.5, 1) ** 2

    def _directions(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings - self.centre, dim=-1)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, own in list(self.named_buffers()):
            setattr(self, name, torch.empty_like(state.get(prefix + name, own)))
        super()._load_from_state_dict(state, prefix, *rest)
