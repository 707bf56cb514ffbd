"""Running the detector over annotated recordings, at many thresholds at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio.decode import Recording
from earmark.datasets.clips import Clip, Dataset
from earmark.errors import EarmarkError
from earmark.evaluation.event_metrics import (
    COUNTS_LENGTH,
    DETECTIONS,
    Counts,
    Times,
    count_events,
    event_intervals,
    overlaps_any,
    precision,
    recall,
    score_events,
)
from earmark.evaluation.event_thresholds import ENOUGH_EVENTS, THRESHOLDS
from earmark.inference.detector import DetectOptions, Detector, closed
from earmark.inference.model_info import Floats
from earmark.inference.readouts import ChunkScores, ScoreReadout
from earmark.inference.runner import Runner
from earmark.inference.session import ModelSession
from earmark.messages import progress

# Recordings are dealt into this many sets, whose differences give the intervals.
_SETS = 20
_KEPT_FALSE_ALARMS = 12
_UNDETECTED_RECALL = 0.1


@dataclass(frozen=True)
class ThresholdSweep:
    """Right and wrong detections at each threshold.

    Attributes:
        counts: `(sets, thresholds, classes, COUNTS_LENGTH)`. Without audio, there are no sets.
        hours: `(sets,)`: the length of each set of recordings.
        false_alarms: The most confident ones, as rows of the recording's index among the annotated
            ones, the start and end in seconds, the class and the confidence.
    """

    counts: Counts
    hours: Floats
    false_alarms: Floats

    def __add__(self, other: ThresholdSweep) -> ThresholdSweep:
        """Return the counts of both."""
        if not (self.hours.any() and other.hours.any()):
            return self if self.hours.any() else other
        worst = _most_confident(np.vstack([self.false_alarms, other.false_alarms]))
        return ThresholdSweep(self.counts + other.counts, self.hours + other.hours, worst)

    def with_row_at(self, thresholds: Sequence[float]) -> "ThresholdSweep":
        """Return a copy with a last row in which each class has its own of `thresholds`."""
        if not self.hours.any():
            return self
        rows = np.abs(THRESHOLDS[:, None] - np.array(thresholds)).argmin(0)
        own = self.counts[:, rows, np.arange(len(rows))]
        *_, classes, confidences = self.false_alarms.T
        raised = self.false_alarms[confidences >= np.array(thresholds)[classes.astype(int)]]
        return ThresholdSweep(np.concatenate([self.counts, own[:, None]], 1), self.hours, raised)

    def metrics(self, labels: Sequence[str]) -> dict[str, Any]:
        """Return the `events` of `metrics.json`, at the thresholds of the last row."""
        own, pooled = self.counts[:, -1], self.counts[:, : len(THRESHOLDS)].sum((0, 2))
        scores = score_events(own.sum(0), float(self.hours.sum()), labels)
        curve = zip(
            THRESHOLDS, precision(pooled), recall(pooled), pooled[:, DETECTIONS], strict=True
        )
        return {
            **scores,
            **event_intervals(own.sum(1), self.hours),
            "curve": [list(map(float, point)) for *point, found in curve if found],
            "undetected": [
                label
                for label, one in scores["classes"].items()
                if one["events"] >= ENOUGH_EVENTS and one["recall"] < _UNDETECTED_RECALL
            ],
        }


NO_EVENTS = ThresholdSweep(
    np.zeros((0, 0, 0, COUNTS_LENGTH), np.int64), np.zeros(0), np.zeros((0, 5))
)


def _most_confident(false_alarms: Floats) -> Floats:
    """Keep one for each recording and class, so that one song does not fill the list."""
    ranked = false_alarms[np.argsort(-false_alarms[:, 4], kind="stable")]
    firsts = np.unique(ranked[:, [0, 3]], axis=0, return_index=True)[1]
    return ranked[np.sort(firsts)[:_KEPT_FALSE_ALARMS]]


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
    if not files:
        return NO_EVENTS
    numbers = {path: number for number, path in enumerate(dataset.annotated)}
    counts, hours = np.zeros((_SETS, *rows.shape, COUNTS_LENGTH), np.int64), np.zeros(_SETS)
    channels, worst = {path: set[int | None]() for path in files}, NO_EVENTS.false_alarms
    for clip in dataset.clips:
        channels.get(clip.path, set()).add(clip.channel)
    for channel in {channel for own in channels.values() for channel in own}:
        chosen = [path for path in files if channel in channels[path]]
        results = runner.run_files(_SweepTask(dataset.annotated, rows, channel), chosen)
        for path, result in zip(
            chosen, progress(results, "Finding events", len(chosen)), strict=True
        ):
            if isinstance(result, EarmarkError):
                raise result
            own_counts, duration_s, false_alarms = result
            counts[numbers[path] % _SETS] += own_counts
            hours[numbers[path] % _SETS] += duration_s / 3600
            worst = _most_confident(
                np.vstack([worst, np.insert(false_alarms, 0, numbers[path], 1)])
            )
    return ThresholdSweep(counts, hours, worst)


@dataclass(frozen=True)
class _SweepTask:
    """Gives a recording's counts, its duration, and its false alarms at the lowest threshold."""

    annotated: Mapping[Path, Sequence[Clip]]
    rows: Floats
    channel: int | None
    readout = ScoreReadout(with_steps=True)

    def __call__(
        self, session: ModelSession, recording: Recording, parts: Iterator[ChunkScores]
    ) -> tuple[Counts, float, Floats]:
        boxes = [
            box
            for box in self.annotated[Path(recording.name)]
            if self.channel is None or box.channel in (None, self.channel)
        ]
        found = self._detections(session, recording, parts)
        unsure = _times((b.start_s, b.end_s) for b in boxes if not b.labels and b.negatives == ())
        counts = np.zeros((*self.rows.shape, COUNTS_LENGTH), np.int64)
        false_alarms = [np.zeros((0, 4))]
        for column, label in enumerate(session.info.labels):
            true = _times((box.start_s, box.end_s) for box in boxes if label in box.labels)
            counts[:, column] = count_events(true, true[:0])
            for row, own in enumerate(found):
                if label not in own:
                    continue
                events = np.array(own[label])
                is_true, is_unsure = (overlaps_any(events[:, :2], one) for one in (true, unsure))
                # A box that is marked as unsure makes a detection neither right nor wrong.
                counts[row, column] = count_events(true, events[is_true | ~is_unsure, :2])
                if row == 0:
                    false_alarms.append(np.insert(events[~is_true & ~is_unsure], 2, column, 1))
        return counts, recording.duration_s, np.vstack(false_alarms)

    def _detections(
        self, session: ModelSession, recording: Recording, parts: Iterator[ChunkScores]
    ) -> list[dict[str, list[tuple[float, float, float]]]]:
        """For each row of thresholds and each class, the starts, ends and confidences."""
        each = (dict(zip(session.info.labels, row, strict=True)) for row in self.rows.tolist())
        detectors = [Detector(session, DetectOptions(class_thresholds=own)) for own in each]
        found: list[dict[str, list[tuple[float, float, float]]]] = [{} for _ in detectors]
        track = detectors[0].track
        for part in chain(parts, [None]):
            steps = track.push(part) if part else track.finish()
            for own, one in zip(found, detectors, strict=True):
                changes = one.push(part, steps) if part else one.finish(recording.duration_s, steps)
                for event in closed(changes):
                    own.setdefault(event.label, []).append(
                        (event.start, event.end, event.confidence)
                    )
        return found


def _times(pairs: Iterable[tuple[float, float | None]]) -> Times:
    return np.array(sorted(pairs), float).reshape(-1, 2)
