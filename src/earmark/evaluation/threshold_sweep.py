"""Running the detector over annotated recordings, at many thresholds at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from earmark.audio.decode import Recording
from earmark.datasets.clips import Clip, Dataset
from earmark.errors import EarmarkError
from earmark.evaluation import event_metrics
from earmark.evaluation.event_metrics import KINDS, Counts, Times, count_events, overlaps_any
from earmark.inference.detector import DetectOptions, Detector, closed
from earmark.inference.model_info import Floats
from earmark.inference.readouts import ChunkScores, ScoreReadout
from earmark.inference.runner import Runner
from earmark.inference.session import ModelSession
from earmark.messages import progress

THRESHOLDS = (1 / (1 + np.exp(-np.arange(-2, 6.1, 0.25)))).round(4)
_ENOUGH_EVENTS, _NEAR_BEST = 5, 0.01


@dataclass(frozen=True)
class ThresholdSweep:
    """Event `counts` of shape `(thresholds, classes, KINDS)`, over `hours` of audio."""

    counts: Counts
    hours: float

    def __add__(self, other: ThresholdSweep) -> ThresholdSweep:
        """Return the counts of both."""
        return ThresholdSweep(self.counts + other.counts, self.hours + other.hours)

    def at(self, thresholds: Sequence[float]) -> Counts:
        """Return `(classes, KINDS)`, each class at the nearest of `THRESHOLDS` to its own."""
        rows = np.abs(THRESHOLDS[:, None] - np.array(thresholds)).argmin(0)
        return self.counts[rows, np.arange(len(rows))]

    def best_thresholds(self, defaults: Sequence[float]) -> tuple[float, ...]:
        """Return each class's median near-best threshold by F1, or a rare class's default."""
        counts, chosen = self.counts, []
        merit = (
            event_metrics.segment_f1(counts)
            + event_metrics.f1(counts, event_metrics.ONSETS_MATCHED)
        ) / 2
        for own, true, default in zip(
            merit.T, counts[0, :, event_metrics.TRUE], defaults, strict=True
        ):
            good = THRESHOLDS[own >= own.max() - _NEAR_BEST]
            wanted = good[len(good) // 2] if true >= _ENOUGH_EVENTS and own.any() else default
            chosen.append(float(THRESHOLDS[np.abs(THRESHOLDS - wanted).argmin()]))
        return tuple(chosen)

    def thresholds_for(self, precision: float) -> list[float | None]:
        """Return each class's lowest threshold that reaches `precision`."""
        enough = event_metrics.precision(self.counts[: len(THRESHOLDS)]) >= precision
        return [float(THRESHOLDS[own.argmax()]) if own.any() else None for own in enough.T]


def empty_sweep(classes: int, rows: int = len(THRESHOLDS)) -> ThresholdSweep:
    """Return the counts of no audio."""
    return ThresholdSweep(np.zeros((rows, classes, KINDS), np.int64), 0.0)


def annotated_files(dataset: Dataset, clips: Iterable[int]) -> list[Path]:
    """Return the fully annotated recordings that these clips come from."""
    paths = dict.fromkeys(dataset.clips[index].path for index in clips)
    return [path for path in paths if path in dataset.annotated]


def sweep_thresholds(
    runner: Runner, dataset: Dataset, files: Sequence[Path], with_own: bool = False
) -> ThresholdSweep:
    """Count right and wrong detections in annotated recordings, at each of `THRESHOLDS`.

    Args:
        runner: The model's.
        dataset: It holds the annotations.
        files: The recordings.
        with_own: Whether to add a last row, for the model's own thresholds.

    Returns:
        The counts over all recordings.
    """
    info = runner.session.info
    rows = np.repeat(THRESHOLDS[:, None], len(info.labels), axis=1)
    if with_own:
        rows = np.vstack([rows, DetectOptions().thresholds(info)])
    total = empty_sweep(len(info.labels), len(rows))
    channels = {path: set[int | None]() for path in files}
    for clip in dataset.clips:
        channels.get(clip.path, set()).add(clip.channel)
    for channel in {channel for own in channels.values() for channel in own}:
        chosen = [path for path in files if channel in channels[path]]
        results = runner.run_files(_SweepTask(dataset.annotated, rows, channel), chosen)
        for result in progress(results, "Finding events", len(chosen)):
            if isinstance(result, EarmarkError):
                raise result
            total += result
    return total


@dataclass(frozen=True)
class _SweepTask:
    annotated: Mapping[Path, Sequence[Clip]]
    rows: Floats
    channel: int | None
    readout = ScoreReadout(with_steps=True)

    def __call__(
        self, session: ModelSession, recording: Recording, parts: Iterator[ChunkScores]
    ) -> ThresholdSweep:
        boxes = self.annotated[Path(recording.name)]
        boxes = [
            box for box in boxes if self.channel is None or box.channel in (None, self.channel)
        ]
        return _sweep_one(session, recording, parts, boxes, self.rows)


def _sweep_one(
    session: ModelSession,
    recording: Recording,
    parts: Iterator[ChunkScores],
    boxes: Sequence[Clip],
    rows: Floats,
) -> ThresholdSweep:
    labels = session.info.labels
    each = (dict(zip(labels, row, strict=True)) for row in rows.tolist())
    detectors = [Detector(session, DetectOptions(class_thresholds=own)) for own in each]
    found: list[dict[str, list[tuple[float, float]]]] = [{} for _ in rows]
    for part in chain(parts, [None]):
        for own, detector in zip(found, detectors, strict=True):
            changes = detector.push(part) if part else detector.finish(recording.duration_s)
            for event in closed(changes):
                own.setdefault(event.label, []).append((event.start, event.end))
    unsure = _times((b.start_s, b.end_s) for b in boxes if not b.labels and b.negatives == ())
    counts = np.zeros((*rows.shape, KINDS), np.int64)
    for column, label in enumerate(labels):
        true = _times((box.start_s, box.end_s) for box in boxes if label in box.labels)
        for row, own in enumerate(found):
            times = _times(own.get(label, []))
            # A box that is marked as unsure makes a detection neither right nor wrong.
            judged = overlaps_any(times, true) | ~overlaps_any(times, unsure)
            counts[row, column] = count_events(true, times[judged])
    return ThresholdSweep(counts, recording.duration_s / 3600)


def _times(pairs: Iterable[tuple[float, float | None]]) -> Times:
    return np.array(sorted(pairs), float).reshape(-1, 2)
