"""The Audio Spectrogram Transformer (Gong, Chung and Glass, 2021), without its padding."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.embeddings.transformer import RATE, Block, Transformer

_FRAME, _HOP, _FFT = 400, 160, 512
_PRE_EMPHASIS, _LOW_HZ = 0.97, 20.0
_MARKERS = 2


class KaldiLogMel(nn.Module):
    """Kaldi's filter bank. All that it does to a frame before squaring is one convolution."""

    basis: Tensor
    filters: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        centred = torch.eye(_FRAME, dtype=torch.float64) - 1 / _FRAME
        emphasised = centred - _PRE_EMPHASIS * centred[:, [0, *range(_FRAME - 1)]]
        taper = torch.hann_window(_FRAME, periodic=False, dtype=torch.float64)
        spectra = torch.fft.rfft(emphasised * taper, _FFT).T
        self.register_buffer("basis", torch.cat([spectra.real, spectra.imag])[:, None].float())
        hz = torch.tensor([_LOW_HZ, *torch.fft.rfftfreq(_FFT, 1 / RATE)], dtype=torch.float64)
        low, *_, high = mels = torch.log1p(hz / 700)
        places = (mels[1:] - low) / (high - low) * (bands + 1)
        distances = (places - torch.arange(1, bands + 1)[:, None]).abs()
        self.register_buffer("filters", (1 - distances).clamp_min(0).float())

    def forward(self, audio: Tensor) -> Tensor:
        """Return `(batch, bands, frames)` for audio `(batch, samples)`."""
        parts = functional.conv1d(audio[:, None], self.basis, stride=_HOP)
        real, imaginary = (parts * parts).split(_FFT // 2 + 1, dim=1)
        return (self.filters @ (real + imaginary)).clamp_min(torch.finfo().eps).log()


class SpectrogramTransformer(Transformer):
    """The blocks of the model that `config` describes, up to `layers`."""

    names: ClassVar = {
        r"^audio_spectrogram_transformer\.": "",
        r"^embeddings\.(patch_embeddings\.)?": "",
        r"^encoder\.layer": "blocks",
        r"layernorm_before": "attention_norm",
        r"layernorm_after": "feed_norm",
        r"attention\.attention\.": "",
        r"attention\.output\.dense": "out",
        r"intermediate\.dense": "widen",
        r"output\.dense": "narrow",
    }
    more_configs = ("preprocessor_config.json",)

    def __init__(self, config: Mapping[str, Any], layers: int) -> None:
        super().__init__(config, layers)
        width, patch = config["hidden_size"], config["patch_size"]
        sizes = config["num_mel_bins"], config["max_length"]
        strides = config["frequency_stride"], config["time_stride"]
        self.grid = [(size - patch) // step + 1 for size, step in zip(sizes, strides, strict=True)]
        self.longest = _FRAME + _HOP * (config["max_length"] - 1)
        self.log_mel, self.mean, self.std = KaldiLogMel(sizes[0]), config["mean"], config["std"]
        self.width, self.bands, self.nats_per_unit = width, sizes[0], 2 * self.std
        self.patch, self.time_stride = patch, strides[1]
        self.projection = nn.Conv2d(1, width, patch, strides)
        self.cls_token, self.distillation_token, self.position_embeddings = (
            nn.Parameter(torch.zeros(1, number, width))
            for number in (1, 1, _MARKERS + self.grid[0] * self.grid[1])
        )
        block = width, config["num_attention_heads"], config["intermediate_size"]
        self.blocks = nn.ModuleList(
            Block(*block, config["layer_norm_eps"], key_bias=True)
            for _ in range(config["num_hidden_layers"])[: layers or None]
        )

    def features(self, audio: Tensor) -> Tensor:
        """Return the normalised log-mel bands, as the model was trained on them."""
        with torch.autocast(audio.device.type, enabled=False):
            return (self.log_mel(audio) - self.mean) / (2 * self.std)

    def tokens(self, features: Tensor) -> Tensor:
        """Return the embedded features, with their positions added."""
        patches = self.projection(features[:, None]).permute(0, 2, 3, 1)
        positions = self.position_embeddings
        # For a shorter input, the authors take the middle of the positions in time.
        steps = patches.shape[2]
        first = self.grid[1] // 2 - steps // 2
        placed = positions[:, _MARKERS:].reshape(1, *self.grid, -1)[:, :, first : first + steps]
        markers = torch.cat([self.cls_token, self.distillation_token], 1) + positions[:, :_MARKERS]
        return torch.cat(
            [markers.expand(features.shape[0], -1, -1), (patches + placed).flatten(1, 2)], 1
        )

    def frames_to_tokens(self, by_frame: Tensor) -> Tensor:
        """Return each token's value."""
        loudest = functional.max_pool1d(by_frame[:, None], self.patch, self.time_stride)[:, 0]
        markers = loudest.amax(1, keepdim=True)
        return torch.cat([markers] * _MARKERS + [loudest] * self.grid[0], dim=1)
