"""The log-mel front end, shared by training and the exported model."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_ENERGY = 1e-20
_TAPERS = {"hann": torch.hann_window, "hamming": torch.hamming_window}


class LogMel(nn.Module):
    """Audio `(..., samples)` to the natural log of mel energies `(..., bands, frames)`.

    The values are those of `librosa.feature.melspectrogram`: centred frames, zero padding, a
    periodic taper and Slaney's area-normalised filters. Lengths are in samples. `power` is 2 for
    energy and 1 for magnitude. The scale is linear below `knee_hz` and logarithmic above it.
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
    ) -> None:
        super().__init__()
        self.fft_length = fft_length or frame_length
        self.hop_length = hop_length
        self.power = power
        spare = self.fft_length - frame_length
        padded = functional.pad(_TAPERS[taper](frame_length), (spare // 2, spare - spare // 2))
        self.register_buffer("taper", padded)
        edges = mel_edges(bands, low_hz, high_hz or sample_rate / 2, knee_hz)
        bins = torch.fft.rfftfreq(self.fft_length, 1 / sample_rate, dtype=torch.float64)
        self.register_buffer("filters", _triangles(edges, bins).float(), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        half = self.fft_length // 2
        return self.uncentred(functional.pad(audio, (half, self.fft_length - half)))

    def uncentred(self, audio: Tensor) -> Tensor:
        """The frames that lie wholly inside `audio`, for working through a stream."""
        with torch.autocast(audio.device.type, enabled=False):
            if torch.onnx.is_in_onnx_export():
                energy = self._energy_by_products(audio)
            else:
                spectrum = torch.fft.rfft(
                    audio.unfold(-1, self.fft_length, self.hop_length) * self.taper
                )
                energy = (spectrum * spectrum.conj()).real.transpose(-1, -2)
            if self.power != 2:
                energy = energy.clamp_min(MIN_ENERGY**2) ** (self.power / 2)
            return (self.filters @ energy).clamp_min(MIN_ENERGY).log()

    def _energy_by_products(self, audio: Tensor) -> Tensor:
        """Cooley and Tukey's transform as two matrix products, which ONNX Runtime runs several
        times faster than its STFT. Sample `a * inner + b` meets bin `k + outer * j`."""
        length = self.fft_length
        inner = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
        outer = length // inner
        half = outer // 2 + 1  # The other bins mirror these.
        # Counted from a stored weight, or the exporter would store the matrices.
        counts = (0 * self.taper + 1).cumsum(0) - 1

        def waves(turns: Tensor, period: int) -> tuple[Tensor, Tensor]:
            angles = torch.fmod(turns, period) * (2 * math.pi / period)
            return angles.cos(), angles.sin()

        first = torch.stack(waves(counts[:half, None] * counts[:outer], outer), 1).flatten(0, 1)
        bins = counts[:half, None, None] + outer * counts[:inner, None]
        cos, sin = waves(bins * counts[:inner], length)
        frames = self._frames(audio) * self.taper[:, None]
        batch = frames.shape[0]
        partial = (first @ frames.reshape(batch, outer, -1)).reshape(batch, half, 2 * inner, -1)
        real, imaginary = (torch.cat(pair, 2) @ partial for pair in ([cos, -sin], [sin, cos]))
        mirrored = (k if k % outer < half else length - k for k in range(length // 2 + 1))
        order = torch.tensor([k % outer * inner + k // outer for k in mirrored])
        energy = (real * real + imaginary * imaginary).flatten(1, 2).index_select(1, order)
        return energy.reshape(*audio.shape[:-1], len(order), -1)

    def _frames(self, audio: Tensor) -> Tensor:
        """`(batch, fft_length, frames)`, from whole rows, as the exporter has no quick unfold."""
        length, hop = self.fft_length, self.hop_length
        frames, spanned = (audio.shape[-1] - length) // hop + 1, -(-length // hop)
        flat = functional.pad(audio.reshape(-1, audio.shape[-1]), (0, hop))
        hops = (
            flat[:, : (frames + spanned - 1) * hop].reshape(flat.shape[0], -1, hop).transpose(1, 2)
        )
        return torch.cat([hops[:, : length - n * hop, n : n + frames] for n in range(spanned)], 1)


def mel_edges(bands: int, low_hz: float, high_hz: float, knee_hz: float = 1000.0) -> Tensor:
    """`bands + 2` frequencies: band `i` rises from edge `i`, peaks at `i + 1`, ends at `i + 2`."""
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
    return slopes.clamp_min(0) * 2 / (high - low)
