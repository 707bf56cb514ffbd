"""One embedding for a window, from statistics of all of a transformer's layers."""

import torch
from torch import Tensor, nn

from earmark.embeddings.encoder import EmbeddingModule, FeatureGroups
from earmark.embeddings.transformer import Transformer

# The weights of a layer's mean, deviation and mean change, and of the log-mel bands and the level.
_STATISTIC_WEIGHTS = (0.66, 0.17, 0.17)
_SPECTRUM_WEIGHT, _LEVEL_WEIGHT = 0.03, 0.02
# A moment 40 dB under the loudest counts a tenth as much, so silence cannot drown a short sound.
_LOUDNESS_POWER = 0.25


class LayerPooling(EmbeddingModule):
    """Audio `(batch, 1, samples)` to `(batch, features)`.

    The transformer gets each window at full scale, so a recorder's gain reaches only the last
    two features.
    """

    def __init__(self, net: Transformer) -> None:
        super().__init__()
        self.net = net

    def config_for_cache_key(self) -> str:
        """Return the transformer's published configuration."""
        return repr(self.net.config)

    def blocks(self) -> list[nn.Module]:
        """Return the transformer's blocks."""
        return list(self.net.blocks)

    def feature_groups(self) -> FeatureGroups:
        """Return three statistics of each layer and of the bands, and then the level."""
        layers = len(self.net.blocks)
        return [
            *[(self.net.width, weight / layers) for weight in _STATISTIC_WEIGHTS] * layers,
            *[(self.net.bands, _SPECTRUM_WEIGHT / 3)] * 3,
            (2, _LEVEL_WEIGHT),
        ]

    def forward(self, audio: Tensor) -> Tensor:
        """Return the embeddings."""
        mono = audio[:, 0] - audio[:, 0].mean(1, keepdim=True)
        peak = mono.abs().amax(1, keepdim=True).clamp_min(1e-7)
        scaled = mono / peak
        features = self.net.features(scaled)
        by_frame = (features * self.net.nats_per_unit).logsumexp(1)
        by_token = self.net.frames_to_tokens(by_frame)
        pooled = [_statistics(state, by_token) for state in self.net(features)]
        power = scaled.square().mean(1, keepdim=True).clamp_min(1e-7)
        level = torch.cat([peak, peak * power.sqrt()], dim=1).log()
        return torch.cat([*pooled, _statistics(features.transpose(1, 2), by_frame), level], dim=1)


def _statistics(states: Tensor, log_energies: Tensor) -> Tensor:
    """The mean, deviation and mean change of `(batch, steps, width)`, weighted by loudness."""
    states, weights = states.float(), (_LOUDNESS_POWER * log_energies).softmax(1)[:, None]
    with torch.autocast(states.device.type, enabled=False):
        mean = weights @ states
        centred = states - mean
        deviation = (weights @ (centred * centred) + 1e-10).sqrt()
        change = weights[..., 1:] @ (states[:, 1:] - states[:, :-1]).abs()
    return torch.cat([mean, deviation, change], dim=2)[:, 0]
