"""The windows of labelled clips that a backbone learns from."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from earmark.audio.decode import Recording, Samples
from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.clips import Clip, Indices, Targets, strata_of
from earmark.datasets.reading import visit_readable_clips
from earmark.embeddings.augment import coloured
from earmark.embeddings.encoder import Encoder
from earmark.inference.chunks import WindowSpec, resampled_chunks

_MOST_WINDOWS, _MOST_COPIES = 16, 8
_LEVEL_FRAME_S = 0.032


def visit_windows[Result](
    encoder: Encoder,
    clips: Sequence[Clip],
    stats: Sequence[ClipStats],
    visitor: Callable[[int, Samples], Result],
    description: str,
) -> list[Result]:
    """Call `visitor(index, windows)` for each clip, with windows `(number, 1, samples)`.

    They are windows that prediction would use, so the two share the cache. A long clip gives the
    loudest window of each of a few stretches.
    """
    window_spec = WindowSpec.half_overlapping(encoder.window, channels=1)

    def visit(index: int, recording: Recording, blocks: Iterator[Samples]) -> Result:
        chunks = resampled_chunks(blocks, recording.sample_rate, encoder.sample_rate, window_spec)
        windows = (one for chunk in chunks for one in chunk.model_input(window_spec))
        number = stats[index].duration_s * encoder.sample_rate / window_spec.hop
        stretches = groupby(
            enumerate(windows), lambda pair: pair[0] // (number // _MOST_WINDOWS + 1)
        )
        loudest = [max((one for _, one in own), key=np.var).copy() for _, own in stretches]
        return visitor(index, np.stack(loudest))

    return visit_readable_clips(clips, visit, description)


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
