"""From each partition's held-out predictions to the figures of `metrics.json`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from earmark.datasets.clips import PRESENT, Indices
from earmark.datasets.corpus import Corpus
from earmark.datasets.splits import SplitPlan, count_leaks
from earmark.evaluation.calibration import calibrate
from earmark.evaluation.clip_metrics import ClipPredictions, score_clips
from earmark.evaluation.clip_scoring import prediction_rows
from earmark.evaluation.event_thresholds import TARGET_PRECISION, choose_thresholds
from earmark.evaluation.held_out import HeldOutScores
from earmark.evaluation.threshold_sweep import NO_EVENTS
from earmark.inference.model_info import Calibration, Floats
from earmark.messages import count

_FEW_SOURCES = 10  # A median class with fewer than these prompts advice.
NO_SCORE: dict[str, Any] = {
    "accuracy": None,
    "balanced_accuracy": None,
    "macro_f1": None,
    "classes": {},
}


def calibration_for(
    held: HeldOutScores, partitions: Sequence[HeldOutScores], corpus: Corpus
) -> Calibration:
    """Calibrate the model of one partition, `held`, without using its test clips.

    Its own calibration clips are used or, if it has none, held-out clips of the other `partitions`
    of `corpus`.
    """
    sources = [(held, held.calibration)]
    if not len(held.partition.calibration):
        others = [other for other in partitions if other is not held]
        sources += [(other, part) for other in others for part in (other.calibration, other.test)]
    columns, events = [], NO_EVENTS
    # Two partitions may hold out the same clips, in different roles.
    for source, part in {part.clips.tobytes(): (one, part) for one, part in sources}.values():
        is_independent = ~np.isin(
            part.clips, np.union1d(held.partition.test, held.partition.purged)
        )
        answers = part.answers
        usable = (
            is_independent & answers.audible & _learnable(corpus, source.partition.fit, part.clips)
        )
        columns.append(
            (answers.logits[usable], answers.peaks[usable], corpus.targets[part.clips[usable]])
        )
        if is_independent.all():
            events += part.events
    logits, peaks, targets = map(np.concatenate, zip(*columns, strict=True))
    has_background = corpus.has_background(held.partition.fit)
    fitted = calibrate(logits, peaks, targets, corpus.multi_label, has_background)
    if not events.hours.any():
        return fitted
    return replace(
        fitted, event_thresholds=choose_thresholds(events.counts, fitted.event_thresholds)
    )


def _learnable(corpus: Corpus, fit: Indices, clips: Indices) -> np.ndarray:
    """Mask out the `clips` whose classes are all missing from `fit`, as they test nothing."""
    present = corpus.targets[clips] == PRESENT
    trained = (corpus.targets[fit] == PRESENT).any(0)
    learnable: np.ndarray = (present & trained).any(1) | ~present.any(1)
    return learnable


@dataclass(frozen=True)
class Evaluation:
    """The result of scoring held-out clips."""

    metrics: dict[str, Any]
    """The scores, as `metrics.json` holds them."""
    rows: list[dict[str, object]]
    """The rows of `predictions.csv`."""
    outcomes: ClipPredictions | None
    """`None` if no clip could be tested."""
    clips: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    """For each row, its clip's index in the corpus."""
    false_alarms: Floats = field(default_factory=lambda: NO_EVENTS.false_alarms)
    """The worst ones in annotated recordings, as `ThresholdSweep` has them."""


def score_partitions(
    corpus: Corpus, repeats: Sequence[Sequence[HeldOutScores]], by_fold: bool
) -> Evaluation:
    """Calibrate each partition's model, and score all of their test clips together.

    Args:
        corpus: The clips and their labels.
        repeats: For each seed, the held-out scores of every partition of one plan.
        by_fold: Whether the headline figures are means over folds. Otherwise clips are pooled.
    """
    parts: list[tuple[np.ndarray, ...]] = []
    folds: list[dict[str, Any]] = []
    events = NO_EVENTS
    for partitions in repeats:
        for held in partitions:
            kept = _learnable(corpus, held.partition.fit, held.partition.test)
            if kept.any():
                calibration = calibration_for(held, partitions, corpus)
                scores, answers = held.test.answers.decided(calibration, corpus.multi_label)
                events += held.test.events.with_row_at(calibration.event_thresholds)
                number = np.full(kept.sum(), len(parts))
                parts.append((held.partition.test[kept], scores[kept], answers[kept], number))
                folds.append({"fold": held.partition.name, "fit_clips": len(held.partition.fit)})
    if not parts:
        return Evaluation(dict(NO_SCORE), [], None)
    clips, scores, answers, numbers = map(np.concatenate, zip(*parts, strict=True))
    outcomes = ClipPredictions(
        corpus.targets[clips], scores, answers, corpus.groups.index[clips], numbers
    )
    sizes, hits = np.bincount(numbers), np.bincount(numbers, outcomes.hits)
    for fold, size, right in zip(folds, sizes.tolist(), hits.tolist(), strict=True):
        fold.update(test_clips=size, accuracy=right / size)
    metrics = score_clips(outcomes, corpus.labels, corpus.multi_label, by_fold)
    metrics |= {"test_clips": len(np.unique(clips)), "folds": folds}
    if events.hours.any():
        metrics["events"] = {**events.metrics(corpus.labels), "aimed_precision": TARGET_PRECISION}
    if untrained := len(
        np.setdiff1d(np.concatenate([h.partition.test for h in repeats[0]]), clips)
    ):
        metrics["left_out"] = {"their class has no training clip": untrained}
    names = [folds[number]["fold"] for number in numbers]
    rows = prediction_rows([corpus.clips[i] for i in clips], names, outcomes, corpus.labels)
    return Evaluation(metrics, rows, outcomes, clips, events.false_alarms)


def advice(corpus: Corpus, suggests_yamnet: bool) -> list[str]:
    """Return a tip if `corpus` has few sources, and another if the caller `suggests_yamnet`."""
    present = (corpus.targets == PRESENT).T
    sources = np.median([len(np.unique(corpus.groups.index[own])) for own in present])
    found = []
    if sources < _FEW_SOURCES:
        found.append(
            f"A typical class has {count(int(sources), 'source')}, so the score is rough. "
            "New recordings help more than further cuts of these."
        )
    if suggests_yamnet:
        found.append(
            "On everyday sounds, --backbone yamnet is usually a few points more accurate, in a "
            "larger and slower model. It downloads 4 MB once."
        )
    return found


def split_summary(corpus: Corpus, plan: SplitPlan, method: str) -> dict[str, Any]:
    """Describe for `metrics.json` how `plan` splits `corpus` by `method`, and whether it leaks."""
    groups, clips = count_leaks(plan.partitions, corpus.groups.index)
    return {
        "multi_label": corpus.multi_label,
        "split": {
            "method": method,
            "scored_on": plan.description,
            "groups": corpus.groups.description,
            "leaky": method == "random" or groups > 0,
            "leaking_groups": groups,
            "leaking_test_clips": clips,
            "purged_clips": len(np.unique(np.concatenate([one.purged for one in plan.partitions]))),
            "shared_sources": corpus.groups.shared_sources,
        },
        "single_source_classes": corpus.single_source_classes,
        "failures": list(corpus.failures),
    }
