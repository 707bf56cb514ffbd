"""Less confidence for a sound that is unlike those the model learned from."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEAST, _TRACE, _VETO = 0.02, 1e-6, 20.0
_NOISY_CLASS = 0.1
_NEVER = -3.0
# Where a class's clips are all but equal, a new one need not be.
_ALIKE = 0.8
# Rain comes as near to noise as `_SAME`; past `_PLAIN`, a clip is noise itself.
_SAME, _PLAIN, _MARGIN = 0.9, 0.94, 0.005


class OpenSetGate(nn.Module):
    """Compares an embedding with each class's mean, and with those of plain noise.

    A single-label model's logits shrink as the likeness to the nearest class falls, which keeps
    their order. Any model gives no class to a sound that is nearest to noise. Until it is fitted,
    it changes nothing.
    """

    centre: Tensor
    classes: Tensor
    noises: Tensor
    noise_offsets: Tensor
    noise_limits: Tensor
    """Beyond every training clip's likeness to each noise."""
    typical: Tensor
    """The likeness of a training clip to its class; empty for a multi-label model."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("centre", "classes", "noises", "noise_offsets", "noise_limits", "typical"):
            self.register_buffer(name, torch.zeros(0))

    def fit(
        self, embeddings: Tensor, present: Tensor, noises: Tensor, heeded: Tensor, multi_label: bool
    ) -> None:
        """`present` is `(clips, classes)`. A noise that is not `heeded` vetoes only its equals."""
        self.centre = torch.cat([embeddings, noises]).mean(0)
        clips, members = self._directions(embeddings), present.to(embeddings.dtype)
        self.classes = functional.normalize(clips.T @ members, dim=0)
        self.noises = self._directions(noises).T.contiguous()
        likeness = (clips @ self.classes).amax(1)
        to_noises = clips @ self.noises
        captured = (to_noises > likeness[:, None]).to(members.dtype)
        is_a_class = (members.T @ captured > _NOISY_CLASS * members.sum(0)[:, None]).any(0)
        plain = (to_noises.amax(1) > _PLAIN).to(members.dtype)
        has_plain_class = (members.T @ plain > members.sum(0) / 2).any()
        is_taught = has_plain_class & (to_noises.amax(0) > _SAME)
        self.noise_offsets = _NEVER * (is_a_class | is_taught | ~heeded).to(members.dtype)
        self.noise_limits = (to_noises.amax(0) + _MARGIN).clamp_min(_SAME) - _NEVER * is_taught
        self.typical = (
            likeness[:0] if multi_label else likeness.median().clamp(_LEAST, _ALIKE)[None]
        )

    def forward(self, logits: Tensor, embeddings: Tensor) -> Tensor:
        if not self.centre.numel():
            return logits
        directions = self._directions(embeddings)
        likeness = (directions @ self.classes).amax(-1, keepdim=True)
        bars = torch.minimum(likeness - self.noise_offsets, self.noise_limits)
        vetoed = _past(directions @ self.noises, bars)
        if not self.typical.numel():
            return logits - _VETO * vetoed
        familiar = (likeness / self.typical).clamp(_LEAST**0.5, 1.0) ** 2
        # Calibration can lift a faint lead, so next to nothing is left of a vetoed one.
        return logits * familiar * (1 - vetoed + _TRACE * vetoed)

    def penalty(self, embeddings: Tensor) -> Tensor:
        """What to take from any logit, where a sound is more like plain noise than any clip was."""
        if not self.centre.numel():
            return torch.zeros_like(embeddings[..., :1])
        return _VETO * _past(self._directions(embeddings) @ self.noises, self.noise_limits)

    def _directions(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings - self.centre, dim=-1)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # The earliest weights of format 1 have no limits, which is to say that none is reached.
        if (offsets := state.get(prefix + "noise_offsets")) is not None:
            state.setdefault(prefix + "noise_limits", torch.full_like(offsets, 1 - _NEVER))
        for name, own in list(self.named_buffers()):
            setattr(self, name, torch.empty_like(state.get(prefix + name, own)))
        super()._load_from_state_dict(state, prefix, *rest)


def _past(likenesses: Tensor, bars: Tensor) -> Tensor:
    """From 0 to 1 on a steep ramp, not a step, so that rounding cannot flip an answer."""
    return (50 * (likenesses - bars).amax(-1, keepdim=True)).clamp(0.0, 1.0)
