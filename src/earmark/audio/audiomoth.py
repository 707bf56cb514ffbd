"""AudioMoth's triggered recordings (`T.WAV`), which leave out the silence between sounds.

In place of a silence stands one marker of 256 samples, aligned to 512 bytes in the file. Its first
32 samples are the bits (1 or -1, lowest first) of how many such stretches the silence lasted, and
the others are 0.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from earmark.audio.wav_header import WavHeader
from earmark.errors import EarmarkError

MARKER_SAMPLES, _COUNT_BITS = 256, 32
_SCAN_SAMPLES = MARKER_SAMPLES << 10
# An AudioMoth starts a new file before an expanded one would reach 4 GiB.
_MAX_SAMPLES = 1 << 32

Silences = list[tuple[int, int]]
"""For each marker, its position in the file and the length of its silence, both in samples."""


def find_silences(path: Path, pcm: soundfile.SoundFile, header: WavHeader) -> Silences:
    """List the silences that a recording leaves out. Other files have none, and are not read."""
    is_triggered = re.search(r"\dT\.WAV$", path.name, re.IGNORECASE) or re.search(
        r"AudioMoth.*(threshold|trigger)", header.texts.get(b"LIST", ""), re.IGNORECASE
    )
    if not is_triggered or pcm.subtype != "PCM_16" or pcm.channels != 1:
        return []
    silences: Silences = []
    start = pcm.seek(min(-header.data_offset // 2 % MARKER_SAMPLES, pcm.frames))
    while len(samples := pcm.read(_SCAN_SAMPLES, "int16")) >= MARKER_SAMPLES:
        rows = samples[: len(samples) - len(samples) % MARKER_SAMPLES].reshape(-1, MARKER_SAMPLES)
        bits = rows[:, :_COUNT_BITS]
        markers = np.flatnonzero((np.abs(bits) == 1).all(1) & ~rows[:, _COUNT_BITS:].any(1))
        lengths = MARKER_SAMPLES * ((bits[markers] > 0) @ (1 << np.arange(_COUNT_BITS)))
        found = zip((start + MARKER_SAMPLES * markers).tolist(), lengths.tolist(), strict=True)
        silences += [(position, length) for position, length in found if length]
        start += len(samples)
    pcm.seek(0)
    if sum(length for _, length in silences) > _MAX_SAMPLES:
        raise EarmarkError(f"{path}: its silences are longer than an AudioMoth can record.")
    return silences


def expanded_blocks(
    pcm: soundfile.SoundFile, silences: Silences, block_samples: int
) -> Iterator[np.ndarray]:
    """Yield float32 blocks `(samples, 1)` of the recording, with its silences put back."""
    for position, length in [*silences, (pcm.frames, 0)]:
        yield from pcm.blocks(
            block_samples, frames=position - pcm.tell(), dtype="float32", always_2d=True
        )
        pcm.seek(min(position + MARKER_SAMPLES, pcm.frames))
        for done in range(0, length, block_samples):
            yield np.zeros((min(block_samples, length - done), 1), np.float32)
