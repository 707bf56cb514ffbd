"""Log-mel features of all clips: computed once on all cores, cached by content, memory-mapped."""

import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from earmark.audio.convert import convert
from earmark.audio.decode import Recording, Samples
from earmark.audio.frames import Framer
from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.clips import Clip, Indices
from earmark.datasets.reading import visit_readable_clips
from earmark.files import atomic_write
from earmark.models.spec import FrontEnd
from earmark.nn.logmel import LogMel
from earmark.training import cache

_LAYOUT_VERSION = 1  # Part of the cache key, to be raised when the stored values change.


@dataclass(frozen=True)
class Features:
    """The log-mel features of a list of clips."""

    frames: Samples
    """`(frames, channels, bands)` of all clips in a row, not normalised."""
    bounds: Indices
    """Clip `i` has the frames from `bounds[i]` to `bounds[i + 1]`: one window's worth or more."""


def load_features(
    clips: Sequence[Clip],
    stats: Sequence[ClipStats],
    front: FrontEnd,
    device: torch.device | str = "cpu",
) -> Features:
    """Compute the features of `clips`, unless they are cached.

    Args:
        clips: In the order of the result.
        stats: Each clip's length and digest.
        front: The front end.
        device: Where to compute them. The CPU stands in for MPS.

    Returns:
        The features, mapped from the cache.

    Raises:
        EarmarkError: A clip can no longer be read.
    """
    lengths = (
        round(clip_stats.samples * front.sample_rate / clip_stats.sample_rate)
        for clip_stats in stats
    )
    bounds = np.cumsum([0, *(max(n, front.window) // front.hop_length + 1 for n in lengths)])
    shape = (int(bounds[-1]), front.channels, front.bands)
    size = 4 * int(np.prod(shape))
    identity = repr((_LAYOUT_VERSION, front, [clip_stats.digest for clip_stats in stats]))
    path = cache.entry(hashlib.sha256(identity.encode()).hexdigest())
    while True:
        if not cache.is_intact(path, size):
            cache.evict(path.parent, size)
            with atomic_write(path, synced=False) as scratch:
                _write(scratch, clips, bounds, front, device)
                cache.append_checksum(scratch)
        # Another run may have made room in the meantime. Once mapped, the features stay.
        with suppress(FileNotFoundError):
            return Features(np.asarray(np.memmap(path, np.float32, "r", shape=shape)), bounds)


def _write(
    path: Path, clips: Sequence[Clip], bounds: Indices, front: FrontEnd, device: torch.device | str
) -> None:
    # Several threads compute at once, which crashes the process on MPS.
    device = "cpu" if torch.device(device).type == "mps" else device
    log_mel, lock = front.log_mel().to(device), threading.Lock()
    frame_bytes = 4 * front.channels * front.bands

    def write_clip(index: int, recording: Recording, blocks: Iterator[Samples]) -> None:
        audio = convert(blocks, recording.sample_rate, front.sample_rate, front.channels)
        position, end = bounds[index : index + 2].tolist()
        for frames in stream_features(log_mel, audio, front.channels, end - position):
            with lock:
                file.seek(position * frame_bytes)
                file.write(frames.data)
            position += len(frames)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The files are spread over the cores instead.
    try:
        with path.open("wb") as file:
            visit_readable_clips(clips, write_clip, "Computing features")
    finally:
        torch.set_num_threads(threads)


def stream_features(
    log_mel: LogMel, blocks: Iterable[Samples], channels: int, total: int
) -> Iterator[Samples]:
    """Yield the first `total` frames of a stream, in blocks `(frames, channels, bands)`.

    `blocks` are audio `(samples, channels)` at the rate of `log_mel`. If they end early, they are
    padded with silence.
    """
    length, hop = log_mel.fft_length, log_mel.hop_length
    framer = Framer(length, hop)
    missing = (total - 1) * hop + length
    waiting: list[Samples] = []
    for block in chain([np.zeros((length // 2, channels), np.float32)], blocks):
        waiting.append(block[:missing])
        missing -= len(waiting[-1])
        # Holding small blocks back makes a short clip one call instead of three.
        if sum(map(len, waiting)) >= 1 << 18:
            yield from _frames(log_mel, framer, waiting)
    waiting.append(np.zeros((missing, channels), np.float32))
    yield from _frames(log_mel, framer, waiting)


def _frames(log_mel: LogMel, framer: Framer, waiting: list[Samples]) -> Iterator[Samples]:
    run = framer.push(np.concatenate(waiting))
    waiting.clear()
    if len(run):
        features = log_mel.uncentred(torch.from_numpy(run).to(log_mel.taper.device).T)
        yield features.permute(2, 0, 1).contiguous().cpu().numpy()
