"""The log-mel front end, shared by training and the exported model."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_ENERGY = 1e-20  # The floor that keeps the log of silence finite.
_TAPERS = {"hann": torch.hann_window, "hamming": torch.hamming_window}


class LogMel(nn.Module):
    """A log-mel spectrogram, in natural logs, that can be exported to ONNX.

    Before the log, the values are those of `librosa.feature.melspectrogram`: centred frames, zero
    padding, a periodic window and Slaney's area-normalised filters.

    Args:
        sample_rate: Of the audio, in Hz.
        frame_length: The length of the analysis window, in samples.
        hop_length: The distance between frames, in samples.
        bands: The number of mel bands.
        fft_length: In samples. By default, `frame_length`.
        low_hz: The lower edge of the lowest band.
        high_hz: The upper edge of the highest band. By default, half the sample rate.
        knee_hz: The mel scale is linear below this frequency, and logarithmic above it.
        taper: The window function, `hann` or `hamming`.
        power: 2 for energy, or 1 for magnitude.
        htk: Use TensorFlow's filters instead, as YAMNet does: triangles of height 1 on HTK's mel
            scale, `log(1 + hz / knee_hz)`. HTK's own knee is 700 Hz.

    Examples:
        >>> layer = LogMel(16000, frame_length=512, hop_length=160, bands=64)
        >>> layer(torch.randn(2, 16000)).shape
        torch.Size([2, 64, 101])
    """

    taper: Tensor
    filters: Tensor

    def __init__(
        self,
        sample_rate: int,
        frame_length: int,
        hop_length: int,
        bands: int,
        *,
        fft_length: int | None = None,
        low_hz: float = 0.0,
        high_hz: float | None = None,
        knee_hz: float = 1000.0,
        taper: str = "hann",
        power: float = 2.0,
        htk: bool = False,
    ) -> None:
        super().__init__()
        self.fft_length = fft_length or frame_length
        self.hop_length = hop_length
        self.power = power
        spare = self.fft_length - frame_length
        padded = functional.pad(_TAPERS[taper](frame_length), (spare // 2, spare - spare // 2))
        self.register_buffer("taper", padded)
        bins = torch.fft.rfftfreq(self.fft_length, 1 / sample_rate, dtype=torch.float64)
        edges = mel_edges(bands, low_hz, high_hz or sample_rate / 2, knee_hz, htk)
        if htk:
            filters = _triangles((edges / knee_hz).log1p(), (bins / knee_hz).log1p())
        else:
            filters = _triangles(edges, bins) * 2 / (edges[2:] - edges[:-2])[:, None]
        self.register_buffer("filters", filters.float(), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        """Turn `audio` `(..., samples)` into `(..., bands, samples // hop_length + 1)`."""
        half = self.fft_length // 2
        return self.uncentred(functional.pad(audio, (half, self.fft_length - half)))

    def uncentred(self, audio: Tensor) -> Tensor:
        """Compute only the frames that lie wholly inside `audio`, as a stream needs."""
        with torch.autocast(audio.device.type, enabled=False):
            if torch.onnx.is_in_onnx_export():
                energy = self._energy_by_products(audio)
            else:
                spectrum = torch.fft.rfft(
                    audio.unfold(-1, self.fft_length, self.hop_length) * self.taper
                )
                energy = (spectrum * spectrum.conj()).real.transpose(-1, -2)
            if self.power == 1:  # ONNX Runtime's root is much faster than its power.
                energy = energy.clamp_min(MIN_ENERGY**2).sqrt()
            elif self.power != 2:
                energy = energy.clamp_min(MIN_ENERGY**2) ** (self.power / 2)
            return (self.filters @ energy).clamp_min(MIN_ENERGY).log()

    def _energy_by_products(self, audio: Tensor) -> Tensor:
        """Compute the power spectrum by a Cooley-Tukey FFT of two matrix products.

        ONNX Runtime runs these several times faster than its STFT. Samples are indexed as `a *
        inner + b`, and bins as `k + outer * j`.
        """
        length = self.fft_length
        inner = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
        outer = length // inner
        half = outer // 2 + 1  # The other bins mirror these.
        # `arange`, derived from a buffer so that the exporter does not store the DFT matrices.
        counts = (0 * self.taper + 1).cumsum(0) - 1

        def cos_and_sin(phase_steps: Tensor, period: int) -> tuple[Tensor, Tensor]:
            angles = torch.fmod(phase_steps, period) * (2 * math.pi / period)
            return angles.cos(), angles.sin()

        first = torch.stack(cos_and_sin(counts[:half, None] * counts[:outer], outer), 1).flatten(
            0, 1
        )
        bins = counts[:half, None, None] + outer * counts[:inner, None]
        cos, sin = cos_and_sin(bins * counts[:inner], length)
        frames = self._frames(audio) * self.taper[:, None]
        batch = frames.shape[0]
        partial = (first @ frames.reshape(batch, outer, -1)).reshape(batch, half, 2 * inner, -1)
        real, imaginary = (torch.cat(pair, 2) @ partial for pair in ([cos, -sin], [sin, cos]))
        mirrored = (k if k % outer < half else length - k for k in range(length // 2 + 1))
        order = torch.tensor([k % outer * inner + k // outer for k in mirrored])
        energy = (real * real + imaginary * imaginary).flatten(1, 2).index_select(1, order)
        return energy.reshape(*audio.shape[:-1], len(order), -1)

    def _frames(self, audio: Tensor) -> Tensor:
        """Return `(batch, fft_length, frames)` by slicing, as the exporter has no fast `unfold`."""
        length, hop = self.fft_length, self.hop_length
        frames, spanned = (audio.shape[-1] - length) // hop + 1, -(-length // hop)
        flat = functional.pad(audio.reshape(-1, audio.shape[-1]), (0, hop))
        hops = (
            flat[:, : (frames + spanned - 1) * hop].reshape(flat.shape[0], -1, hop).transpose(1, 2)
        )
        return torch.cat([hops[:, : length - n * hop, n : n + frames] for n in range(spanned)], 1)


def mel_edges(
    bands: int, low_hz: float, high_hz: float, knee_hz: float = 1000.0, htk: bool = False
) -> Tensor:
    """Return `bands + 2` frequencies from `low_hz` to `high_hz`, evenly spaced in mels.

    Band `i` rises from edge `i`, peaks at `i + 1` and ends at `i + 2`. The scale is Slaney's, which
    is linear below `knee_hz` and logarithmic above it, or else that of `htk`.
    """
    if htk:
        low, high = (math.log1p(hz / knee_hz) for hz in (low_hz, high_hz))
        return knee_hz * torch.linspace(low, high, bands + 2, dtype=torch.float64).expm1()
    mels_below_knee, log_step = 15.0, math.log(6.4) / 27

    def to_mel(hz: float) -> float:
        if hz < knee_hz:
            return mels_below_knee * hz / knee_hz
        return mels_below_knee + math.log(hz / knee_hz) / log_step

    mels = torch.linspace(to_mel(low_hz), to_mel(high_hz), bands + 2, dtype=torch.float64)
    above = mels - mels_below_knee
    return knee_hz * torch.where(above < 0, mels / mels_below_knee, (above * log_step).exp())


def _triangles(edges: Tensor, bins: Tensor) -> Tensor:
    low, peak, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    slopes = torch.minimum((bins - low) / (peak - low), (high - bins) / (high - peak))
    return slopes.clamp_min(0)
