"""The windows of labelled clips that a backbone learns from."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from earmark.audio.decode import Recording, Samples
from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.clips import Clip, Indices, Targets, strata_of
from earmark.datasets.reading import visit_readable_clips
from earmark.embeddings.augment import coloured
from earmark.inference.chunks import WindowSpec, resampled_chunks

_MOST_WINDOWS, _MOST_COPIES = 16, 8
_LEVEL_FRAME_S = 0.032


def visit_windows[Result](
    sample_rate: int,
    window: int,
    clips: Sequence[Clip],
    stats: Sequence[ClipStats],
    visitor: Callable[[int, Samples, list[int]], Result],
    description: str,
) -> list[Result]:
    """Call `visitor(index, windows, starts)` for each of `clips`, whose lengths are in `stats`.

    The windows are `(number, 1, window)` at `sample_rate`, and their starts are in samples. They
    are those that prediction would use, so the two share the cache. A long clip gives the loudest
    window of each of a few stretches. `description` labels the progress bar.
    """
    spec = WindowSpec.half_overlapping(window, channels=1)

    def visit(index: int, recording: Recording, blocks: Iterator[Samples]) -> Result:
        windows = (
            (chunk.start + number * spec.hop, audio)
            for chunk in resampled_chunks(blocks, recording.sample_rate, sample_rate, spec)
            for number, audio in enumerate(chunk.model_input(spec))
        )
        each = stats[index].duration_s * sample_rate / spec.hop // _MOST_WINDOWS + 1
        stretches = groupby(enumerate(windows), lambda pair: pair[0] // each)
        loudest = (max((w for _, w in own), key=lambda w: w[1].var()) for _, own in stretches)
        starts, chosen = zip(*((start, audio.copy()) for start, audio in loudest), strict=True)
        return visitor(index, np.stack(chosen), list(starts))

    return visit_readable_clips(clips, visit, description)


def windows_in(stats: ClipStats, window_s: float) -> int:
    """Return about how many windows of `window_s` `visit_windows` takes from a clip's `stats`."""
    return int(np.clip(math.ceil(2 * stats.duration_s / window_s - 1), 1, _MOST_WINDOWS))


def copies_for(targets: Targets, fill_to: int) -> int:
    """Return how many augmented copies give a typical class about `fill_to` examples."""
    clips = np.unique(strata_of(targets), return_counts=True)[1]
    return int(np.clip(round(fill_to / np.median(clips)) - 1, 0, _MOST_COPIES))


def row_weights(targets: Targets, rows: Indices) -> Samples:
    """Return weights for the `rows` of each clip, which count long clips and large classes less."""
    strata, clip_weights = strata_of(targets), np.sqrt(rows / rows.min())
    clip_weights /= np.bincount(strata, clip_weights)[strata]
    return np.repeat(clip_weights / rows * rows.sum() / clip_weights.sum(), rows).astype("f4")


def crest_db(windows: Samples, sample_rate: int) -> float:
    """Return how far the loudest frame lies over the median one, in dB."""
    frame = min(round(_LEVEL_FRAME_S * sample_rate), windows.size)
    powers = windows.ravel()[: windows.size // frame * frame].reshape(-1, frame).var(1) + 1e-20
    return float(10 * np.log10(powers.max() / np.median(powers)))


def plain_noises(window: int) -> Samples:
    """Return `(8, 1, window)` noises, from white to brown, loud and quiet."""
    white = np.random.default_rng(0).standard_normal(window, np.float32)
    colours = [coloured(white, pole) for pole in (0, 0.5, 0.9, 0.999)]
    return np.stack([level * noise for noise in colours for level in (0.2, 0.005)])[:, None]
