"""Cutting annotated recordings into clips. All clips of one recording stay in one group."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from earmark.datasets.audio_info import AudioInfo, read_audio_info
from earmark.datasets.clips import Clip
from earmark.errors import file_failure
from earmark.messages import progress
from earmark.parallel import ordered_map

_MIN_WINDOW_S, _MAX_WINDOW_S, _POINT_WINDOW_S = 0.5, 10.0, 1.0
# The longest background clip, and its distance from any box, both in windows.
_MAX_BACKGROUND_WINDOWS, _MARGIN_WINDOWS = 8, 0.25


def window_for(boxes: Sequence[Clip]) -> float:
    """Return a window, in seconds, that holds nine in ten of the labelled `boxes` whole."""
    lengths = [length for box in boxes if box.labels and (length := _end(box) - box.start_s) > 0]
    typical = np.quantile(lengths, 0.9) if lengths else _POINT_WINDOW_S
    return round(float(np.clip(typical, _MIN_WINDOW_S, _MAX_WINDOW_S)), 2)


def band_for(bands_hz: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Return a `(low, high)` band in Hz that covers nearly all `bands_hz`, with a 30% margin."""
    lows, highs = np.transpose(bands_hz)
    return round(0.7 * np.quantile(lows, 0.02)), round(1.3 * np.quantile(highs, 0.98)) + 10


def cut_windows(
    boxes: Sequence[Clip],
    complete: Sequence[Clip],
    labels: Sequence[str],
    window_s: float,
    info_of: Callable[[Path], AudioInfo] = read_audio_info,
) -> tuple[list[Clip], list[str]]:
    """Cut a clip around each box, and background clips between the boxes.

    Args:
        boxes: The annotated events of all recordings.
        complete: The recordings in which every event has a box. Only they give background.
        labels: All classes.
        window_s: The shortest clip, in seconds.
        info_of: Measures a recording, or remembers an earlier measurement.

    Returns:
        The clips, and a message for each recording or box that could not be used.
    """
    by_file: dict[Path, list[Clip]] = defaultdict(list)
    for box in boxes:
        by_file[box.path].append(box)
    whole = {recording.path: recording for recording in complete}

    def cut_file(path: Path) -> tuple[list[Clip], list[str]]:
        try:
            duration_s, channels, _, _ = info_of(path)
        except Exception as error:
            return [], [str(file_failure(path, error))]
        listed = sorted(by_file.get(path, []), key=lambda box: box.start_s)
        late = [
            f"{box}: starts after the end of the audio."
            for box in listed
            if box.start_s >= duration_s
        ]
        inside = [
            replace(
                box, end_s=min(_end(box), duration_s), channel=box.channel if channels > 1 else None
            )
            for box in listed
            if box.start_s < duration_s
        ]
        clips = list(_around_boxes(inside, labels, window_s, duration_s))
        if path in whole:
            clips += _between_boxes(inside, whole[path], window_s, duration_s)
        return sorted(dict.fromkeys(clips), key=lambda clip: clip.start_s), late

    paths = list(dict.fromkeys([*by_file, *whole]))
    results = list(progress(ordered_map(cut_file, paths), "Cutting windows", len(paths)))
    return [c for clips, _ in results for c in clips], [f for _, found in results for f in found]


def _end(box: Clip) -> float:
    return box.start_s if box.end_s is None else box.end_s


def _around_boxes(
    boxes: list[Clip], labels: Sequence[str], window_s: float, duration_s: float
) -> Iterator[Clip]:
    starts, ends = np.array([(box.start_s, _end(box)) for box in boxes]).reshape(-1, 2).T.copy()
    reach = np.maximum.accumulate(ends)
    for box in boxes:
        if box.negatives == () and not box.labels:
            continue
        length_s = min(max(window_s, _end(box) - box.start_s), duration_s)
        start_s = min(max((box.start_s + _end(box) - length_s) / 2, 0.0), duration_s - length_s)
        end_s = start_s + length_s
        present = set(box.labels)
        unsure = set() if box.negatives is None else set(labels) - set(box.negatives)
        own = [box]
        first, last = reach.searchsorted(start_s), starts.searchsorted(end_s)
        for other in (boxes[first + n] for n in np.flatnonzero(ends[first:last] >= start_s)):
            shared_s = min(end_s, _end(other)) - max(start_s, other.start_s)
            other_s = _end(other) - other.start_s
            if other is box or (shared_s < 1e-3 and other_s > 0):
                continue
            # A long clip is learned from in crops, most of which would miss a short neighbour.
            fills = shared_s >= 0.5 * (length_s if length_s > window_s else min(other_s, length_s))
            if fills and other.channel == box.channel:
                present.update(other.labels)
            own += [other] if other.labels and other.channel == box.channel else []
            unsure.update(labels if other.negatives == () else other.labels)
        negatives = tuple(sorted(set(labels) - present - unsure)) if unsure - present else None
        yield replace(
            box,
            labels=tuple(sorted(present)),
            negatives=negatives,
            start_s=round(start_s, 6),
            end_s=round(end_s, 6),
            boxes_s=_relative_times(own, start_s) if present else (),
            band_hz=None,
        )


def _relative_times(boxes: list[Clip], start_s: float) -> tuple[tuple[float, float], ...]:
    """The boxes' times from `start_s`, or none if one is a point, whose length is unknown."""
    times = {(round(box.start_s - start_s, 6), round(_end(box) - start_s, 6)) for box in boxes}
    return tuple(sorted(times)) if all(start < end for start, end in times) else ()


def _between_boxes(
    boxes: list[Clip], recording: Clip, window_s: float, duration_s: float
) -> Iterator[Clip]:
    channels = sorted({box.channel for box in boxes}, key=lambda channel: channel or 0)
    # The end of the recording needs no margin.
    last_s = duration_s + _MARGIN_WINDOWS * window_s
    taken = [*((box.start_s, _end(box)) for box in boxes), (last_s, last_s)]
    for start_s, end_s in free_stretches(taken, window_s, min(window_s, duration_s) - 1e-9):
        for channel in channels or [recording.channel]:
            yield replace(recording, labels=(), start_s=start_s, end_s=end_s, channel=channel)


def gaps(covered: Sequence[tuple[float, float]], until_s: float) -> Iterator[tuple[float, float]]:
    """Yield each stretch before `until_s`, of over a millisecond, that is not `covered`."""
    reach_s = 0.0
    for start_s, end_s in [*sorted(covered), (until_s, until_s)]:
        if start_s > reach_s + 1e-3:
            yield reach_s, start_s
        reach_s = max(reach_s, end_s)


def free_stretches(
    taken: Sequence[tuple[float, float]], window_s: float, shortest_s: float
) -> Iterator[tuple[float, float]]:
    """Find the audio before and between events, at a margin from each.

    Args:
        taken: The start and end of each event, in seconds.
        window_s: The model's window, which sets the margin and the longest stretch.
        shortest_s: Shorter gaps are skipped.

    Yields:
        The start and end of each stretch, in seconds.
    """
    free_from, margin_s = 0.0, _MARGIN_WINDOWS * window_s
    for start_s, end_s in sorted(taken):
        if (gap_s := start_s - margin_s - free_from) >= shortest_s:
            pieces = math.ceil(gap_s / (window_s * _MAX_BACKGROUND_WINDOWS))
            yield from pairwise(
                np.linspace(free_from, free_from + gap_s, pieces + 1).round(6).tolist()
            )
        free_from = max(free_from, end_s + margin_s)
