"""Open-set recognition: lower confidence for a sound that is unlike the training clips."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_MIN_SCALE = 0.02  # The smallest factor on the logits of an unfamiliar sound.
_REJECTED_SCALE = 1e-6  # The factor on single-label logits of a sound that is rejected as noise.
_PENALTY = 20.0  # Subtracted from multi-label and step logits of such a sound.
# A class resembles a noise if this share of its clips is nearer to that than to any class mean.
_NOISY_CLASS_SHARE = 0.1
# The rest are cosine similarities.
_DISABLED = -3.0  # An offset that puts a limit out of reach.
_MAX_TYPICAL = 0.8  # New clips may vary more than near-identical training clips do.
_MIN_NOISE_LIMIT = 0.9  # Natural sounds such as rain can be this similar to synthetic noise.
_PURE_NOISE = 0.94  # A training clip that is more similar to a noise counts as noise itself.
_MARGIN = 0.005  # The gap between a noise's limit and the training clip nearest to it.


class OpenSetGate(nn.Module):
    """Lowers logits by an embedding's cosine similarity to class means and synthetic noises.

    A single-label model's logits shrink as the similarity to the nearest class mean falls, which
    keeps their order. In any model, a sound that is nearest to a noise is rejected and gets no
    class. Until the gate is fitted, it changes nothing.
    """

    centre: Tensor
    classes: Tensor
    noises: Tensor
    noise_offsets: Tensor
    noise_limits: Tensor
    """For each noise, a similarity that no training clip reaches."""
    typical: Tensor
    """The median similarity of a training clip to its nearest class; empty if multi-label."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("centre", "classes", "noises", "noise_offsets", "noise_limits", "typical"):
            self.register_buffer(name, torch.zeros(0))

    def fit(
        self,
        embeddings: Tensor,
        present: Tensor,
        noises: Tensor,
        misclassified: Tensor,
        multi_label: bool,
    ) -> None:
        """Store the class means and the limits for rejecting noise.

        Args:
            embeddings: Of training clips, `(clips, width)`.
            present: Their labels, as booleans `(clips, classes)`.
            noises: The embeddings of synthetic noises, `(noises, width)`.
            misclassified: For each noise, whether the network takes it for a class. Any other noise
                rejects only sounds that are nearly identical to it.
            multi_label: Whether a clip can have several classes.
        """
        self.centre = torch.cat([embeddings, noises]).mean(0)
        clips, members = self._directions(embeddings), present.to(embeddings.dtype)
        self.classes = functional.normalize(clips.T @ members, dim=0)
        self.noises = self._directions(noises).T.contiguous()
        similarity = (clips @ self.classes).amax(1)
        to_noises = clips @ self.noises
        nearer_to_noise = (to_noises > similarity[:, None]).to(members.dtype)
        resembles_a_class = (
            members.T @ nearer_to_noise > _NOISY_CLASS_SHARE * members.sum(0)[:, None]
        ).any(0)
        is_pure_noise = (to_noises.amax(1) > _PURE_NOISE).to(members.dtype)
        has_noise_class = (members.T @ is_pure_noise > members.sum(0) / 2).any()
        is_in_training = has_noise_class & (to_noises.amax(0) > _MIN_NOISE_LIMIT)
        self.noise_offsets = _DISABLED * (resembles_a_class | is_in_training | ~misclassified).to(
            members.dtype
        )
        self.noise_limits = (to_noises.amax(0) + _MARGIN).clamp_min(
            _MIN_NOISE_LIMIT
        ) - _DISABLED * is_in_training
        self.typical = (
            similarity[:0]
            if multi_label
            else similarity.median().clamp(_MIN_SCALE, _MAX_TYPICAL)[None]
        )

    def forward(self, logits: Tensor, embeddings: Tensor) -> Tensor:
        """Return `logits` `(..., classes)`, lowered according to `embeddings` `(..., width)`."""
        if not self.centre.numel():
            return logits
        directions = self._directions(embeddings)
        similarity = (directions @ self.classes).amax(-1, keepdim=True)
        limits = torch.minimum(similarity - self.noise_offsets, self.noise_limits)
        rejected = _soft_exceeds(directions @ self.noises, limits)
        if not self.typical.numel():
            return logits - _PENALTY * rejected
        scale = (similarity / self.typical).clamp(_MIN_SCALE**0.5, 1.0) ** 2
        # Calibration can magnify small logits, so those of a rejected sound must be nearly 0.
        return logits * scale * (1 - rejected + _REJECTED_SCALE * rejected)

    def penalty(self, embeddings: Tensor) -> Tensor:
        """Return `(..., 1)` to subtract from logits, where `embeddings` exceed a noise's limit."""
        if not self.centre.numel():
            return torch.zeros_like(embeddings[..., :1])
        return _PENALTY * _soft_exceeds(
            self._directions(embeddings) @ self.noises, self.noise_limits
        )

    def _directions(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings - self.centre, dim=-1)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # Stored weights may lack `noise_limits`, and then get limits that cannot be reached.
        if (offsets := state.get(prefix + "noise_offsets")) is not None:
            state.setdefault(prefix + "noise_limits", torch.full_like(offsets, 1 - _DISABLED))
        for name, own in list(self.named_buffers()):
            setattr(self, name, torch.empty_like(state.get(prefix + name, own)))
        super()._load_from_state_dict(state, prefix, *rest)


def _soft_exceeds(similarities: Tensor, limits: Tensor) -> Tensor:
    """Return 1 if any limit is exceeded, on a steep ramp so that rounding cannot flip it."""
    return (50 * (similarities - limits).amax(-1, keepdim=True)).clamp(0.0, 1.0)
