"""One pass over all the audio, which gathers what splitting, set-up and the audit need."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from earmark.audio.bandwidth import upsampled_from_hz
from earmark.audio.convert import Mixer
from earmark.audio.decode import Recording, Samples
from earmark.datasets.clips import Dataset
from earmark.datasets.fingerprint import Codes, Fingerprinter
from earmark.datasets.reading import visit_clips
from earmark.datasets.spectrum import Decibels, PeakSpectrum
from earmark.errors import EarmarkError
from earmark.files import file_digest

_CLIPPING_AMPLITUDE = 0.999
_DIGEST_HEX_DIGITS = 16


@dataclass(frozen=True, slots=True)
class ClipStats:
    """What one pass over a clip's samples measures."""

    samples: int
    sample_rate: int
    channels: int
    peak: float
    """Half the distance from the lowest to the highest sample, so that an offset does not count."""
    clipped_share: float
    """The fraction of samples at full scale."""
    digest: str
    """A SHA-256 prefix of the clip's decoded samples."""
    file_digest: str
    """A SHA-256 prefix of its file's bytes."""
    spectrum: Decibels
    """`(bands,)`: the peak level in each band of `spectrum.EDGES_HZ`."""
    fingerprint: Codes
    top_hz: float
    """Half its sample rate or, if it was upsampled, half of the original rate."""
    is_truncated: bool

    @property
    def duration_s(self) -> float:
        """The length of the clip in seconds."""
        return self.samples / self.sample_rate


@dataclass(frozen=True)
class DatasetStats:
    """The clips that could be read, their statistics, and an error for each of the rest."""

    dataset: Dataset
    stats: tuple[ClipStats, ...]
    failures: tuple[str, ...]


def measure_clips(dataset: Dataset) -> DatasetStats:
    """Decode every clip once and measure it.

    Args:
        dataset: The clips to read.

    Returns:
        The readable clips in their order, with one `ClipStats` for each.
    """
    digest_of = functools.cache(file_digest)

    def measure(index: int, recording: Recording, blocks: Iterator[Samples]) -> ClipStats:
        return _measure(recording, blocks, digest_of(dataset.clips[index].path))

    with threadpool_limits(1, "blas"):
        results = visit_clips(dataset.clips, measure, "Reading audio")
    clips, stats, failures = [], [], []
    for clip, result in zip(dataset.clips, results, strict=True):
        if isinstance(result, EarmarkError):
            failures.append(str(result))
        elif result.samples == 0:
            failures.append(f"{clip}: starts after the end of the audio.")
        else:
            clips.append(clip)
            stats.append(result)
    readable = replace(dataset, clips=tuple(clips))
    return DatasetStats(readable, tuple(stats), tuple(dict.fromkeys(failures)))


def _measure(recording: Recording, blocks: Iterator[Samples], digest_of_file: str) -> ClipStats:
    rate = recording.sample_rate
    spectrum, fingerprint = PeakSpectrum(rate), Fingerprinter(rate)
    digest = hashlib.sha256(str(rate).encode())
    samples, clipped, channels, low, high = 0, 0, 1, np.inf, -np.inf
    mixer, top_hz = Mixer(), rate / 2
    for block in blocks:
        if not samples:
            top_hz = upsampled_from_hz(block, rate, top_hz) or top_hz
        samples, channels = samples + len(block), block.shape[1]
        digest.update(np.ascontiguousarray(block).data)
        clipped += int(np.count_nonzero(np.abs(block) >= _CLIPPING_AMPLITUDE))
        mono = np.ascontiguousarray(mixer.push(block)[:, 0])
        low, high = min(low, float(mono.min())), max(high, float(mono.max()))
        spectrum.push(mono)
        fingerprint.push(mono)
    return ClipStats(
        samples,
        rate,
        channels,
        peak=(high - low) / 2,
        clipped_share=clipped / max(samples * channels, 1),
        digest=digest.hexdigest()[:_DIGEST_HEX_DIGITS],
        file_digest=digest_of_file[:_DIGEST_HEX_DIGITS],
        spectrum=spectrum.finish(),
        fingerprint=fingerprint.finish(),
        top_hz=top_hz,
        is_truncated=recording.is_truncated,
    )
