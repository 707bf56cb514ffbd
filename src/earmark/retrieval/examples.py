"""The examples of a search: what the user named, and the rows of each."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from earmark.audio.convert import convert
from earmark.audio.decode import Recording, Samples, open_recording
from earmark.audio.find import is_audio, visible_files
from earmark.datasets.clips import Clip
from earmark.datasets.options import DataOptions
from earmark.datasets.reading import visit_readable_clips
from earmark.errors import EarmarkError, UsageError, needs_extra
from earmark.files import PathLike
from earmark.inference.chunks import chunks_of
from earmark.inference.readouts import read_chunks
from earmark.messages import count, log, some
from earmark.retrieval.encoder import Encoder
from earmark.retrieval.index import Index
from earmark.retrieval.rows import Rows

_SECONDS = r"(\d+\.?\d*|\.\d+)"
_STRETCH = re.compile(rf"(.+)@{_SECONDS}-{_SECONDS}", re.DOTALL)


def read_examples(given: Sequence[PathLike], label: str | None, options: DataOptions) -> list[Clip]:
    """Turn what the user named into clips.

    Args:
        given: Audio files, stretches such as `a.wav@12.5-14`, folders of nothing but audio, and
            any labelled data.
        label: The class of all but the labelled data. By default, the name of the first.
        options: How to read the labelled data, and the channel.

    Raises:
        UsageError: There is no example, or a stretch is faulty.
        EarmarkError: A file is missing, or labels cannot be read.
    """
    if options.band_hz or options.fold_column or options.group_by:
        raise UsageError(
            "--band, --fold-column and --group-by would have no effect on a search. "
            "--rate sets its band."
        )
    plain, data, name = list[Clip](), list[Path](), label
    for path in map(Path, given):
        if (clips := _unlabelled(path)) is None:
            data.append(path)
        else:
            name = name or (path.resolve().name if path.is_dir() else clips[0].path.stem)
            plain += [replace(one, labels=(name,), channel=_channel(one, options)) for one in clips]
    if label is not None and not plain:
        raise UsageError("--label names examples that have no label, and all of these have one.")
    clips = plain + (_labelled(data, options) if data else [])
    if not any(clip.labels for clip in clips):
        raise UsageError("There is no example to search for. Name an audio file of the sound.")
    return clips


def _unlabelled(path: Path) -> list[Clip] | None:
    if path.is_dir():
        files = list(visible_files(path))
        is_plain = files and all(is_audio(file) and file.parent == path for file in files)
        return [Clip(file, ()) for file in files] if is_plain else None
    if path.exists():
        return [Clip(path, ())] if is_audio(path) else None
    if (stretch := _STRETCH.fullmatch(str(path))) is None:
        hint = " A stretch is written as FILE@12.5-14, in seconds." * ("@" in path.name)
        raise EarmarkError(f"{path}: no such file or folder.{hint}")
    start_s, end_s = float(stretch[2]), float(stretch[3])
    if not start_s < end_s < 1e9:
        raise UsageError(f"{path}: the end must come after the start.")
    return [Clip(Path(stretch[1]), (), start_s=start_s, end_s=end_s)]


def _channel(clip: Clip, options: DataOptions) -> int | None:
    """A mono example serves for any channel of the recordings."""
    if options.channel is None:
        return None
    with open_recording(clip.path) as recording:
        return options.channel if recording.channels > 1 else None


def _labelled(data: list[Path], options: DataOptions) -> list[Clip]:
    # Imported here, so that a search for plain files starts sooner.
    with needs_extra("search"):
        from earmark.datasets.load import load_data

    loaded = load_data(data, options)
    for doubt in loaded.provenance.doubts:
        log.warning(doubt)
    if failures := loaded.failures:
        log.warning(f"Left out {count(len(failures), 'example')}: {some(failures, 2)}")
    return list(loaded.dataset.clips)


def example_rows(clips: Sequence[Clip], index: Index) -> list[Rows]:
    """Return the whitened rows of each clip. Those of an indexed recording are not encoded again.

    Raises:
        EarmarkError: A clip cannot be read, is silent, or starts after the end of its recording.
    """
    found: dict[Clip, Rows] = {}
    for clip in clips:
        number = index.number_of.get(os.path.abspath(clip.path))
        if number is not None and clip.channel in (None, index.store.channel):
            _check_start(clip, index.entries[number].duration_s)
            found[clip] = index.rows.read(*index.span(number, clip.start_s, clip.end_s))
    others, encoder = [clip for clip in clips if clip not in found], index.store.encoder
    spec, rate = encoder.window_spec, encoder.info.sample_rate
    margin_s = (spec.context + spec.hop) / rate
    widened = [
        replace(c, start_s=max(c.start_s - margin_s, 0), end_s=c.end_s and c.end_s + margin_s)
        for c in others
    ]

    def encode(number: int, recording: Recording, blocks: Iterator[Samples]) -> Rows:
        clip, from_s = others[number], widened[number].start_s
        audio = convert(blocks, recording.sample_rate, rate, spec.channels)
        start = round((clip.start_s - from_s) * rate)
        stop = None if clip.end_s is None else round((clip.end_s - from_s) * rate)
        parts = [index.whitening.apply(rows) for rows in _encoded(encoder, audio, start, stop)]
        _check_start(clip, recording.duration_s)
        return np.concatenate(parts)

    if others:
        found |= zip(others, visit_readable_clips(widened, encode, "Examples"), strict=True)
    for clip in clips:
        if clip.labels and not found[clip]["peak"].any():
            raise EarmarkError(f"{clip}: holds only silence, so it is no example. Leave it out.")
    return [found[clip] for clip in clips]


def _check_start(clip: Clip, duration_s: float) -> None:
    if clip.start_s >= duration_s:
        raise EarmarkError(f"{clip}: starts after the end of the audio, at {duration_s:g} s.")


def _encoded(
    encoder: Encoder, blocks: Iterator[Samples], start: int, stop: int | None
) -> Iterator[Rows]:
    """The rows of the samples from `start` to `stop` of a stream, in constant memory."""
    spec, head, held = encoder.window_spec, list[Samples](), 0
    for block in blocks:
        head.append(block)
        if (held := held + len(block)) > 32 * (spec.context + spec.hop):
            first, rows = round(start / spec.hop), math.inf
            rows = rows if stop is None else round((stop - start) / spec.hop)
            break
    else:
        if held <= start:
            return
        # A short example is centred on its rows. Where it lacks context it is looped, since the
        # sudden silence around a cut would be its most striking feature.
        stop = min(held, stop or held)
        first, rows = spec.context // spec.hop, max(1, round((stop - start) / spec.hop))
        begin = (start + stop - (rows - 1) * spec.hop) // 2 - encoder.centre - spec.context
        places = begin + np.arange(spec.context + rows * spec.hop + spec.after)
        head = [np.concatenate(head).take(places, 0, mode="wrap")]
    position = 0
    for chunk in chunks_of(chain(head, blocks), spec):
        (part,) = read_chunks(encoder.runner.session, encoder.readout, [chunk])
        numbers = np.arange(position, position := position + len(part))
        yield part[(numbers >= first) & (numbers < first + rows)]
