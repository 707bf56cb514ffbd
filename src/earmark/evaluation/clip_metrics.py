"""Scores of held-out clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from earmark.datasets.clips import ABSENT, MASKED, PRESENT, Indices, Targets, strata_of
from earmark.evaluation.intervals import Floats, difference_interval, proportion_interval


@dataclass(frozen=True)
class ClipPredictions:
    """A model's predictions for test clips. A clip that was tested twice has two rows."""

    targets: Targets
    """`(clips, classes)`: PRESENT, ABSENT or MASKED."""
    scores: Floats
    """Calibrated probabilities, `(clips, classes)`."""
    answers: NDArray[np.bool_]
    """`(clips, classes)`: the best class or, with several labels, all that pass their threshold."""
    groups: Indices
    """Each clip's source group."""
    folds: Indices
    """The number of the fold in which each clip was tested."""

    @property
    def best(self) -> Indices:
        """For each clip, the predicted class with the highest score, or -1 if there is none."""
        ranked = np.where(self.answers, self.scores, -1).argmax(1)
        return np.where(self.answers.any(1), ranked, -1)

    @property
    def hits(self) -> Floats:
        """1 if the best answer is among a clip's labels; without labels, if no answer is wrong."""
        present = self.targets == PRESENT
        is_correct = (self.best >= 0) & present[np.arange(len(present)), self.best]
        has_no_false_alarm = ~(self.answers & (self.targets == ABSENT)).any(1)
        return np.where(present.any(1), is_correct, has_no_false_alarm).astype(float)


def score_clips(
    outcomes: ClipPredictions, labels: Sequence[str], multi_label: bool, by_fold: bool
) -> dict[str, Any]:
    """Compute the clip metrics of `metrics.json`, as shares from 0 to 1.

    Args:
        outcomes: The predictions.
        labels: The classes' names.
        multi_label: Whether to give average precision, in place of the calibration error.
        by_fold: Whether the headline figures are means over folds. Otherwise clips are pooled.
    """
    hits = outcomes.hits
    folds = outcomes.folds if by_fold else np.zeros_like(outcomes.folds)
    clip_weights = _equal_shares(folds)
    balanced = _balanced_weights(folds, strata_of(outcomes.targets))
    classes = _per_class(outcomes.targets, outcomes.answers)
    fold_f1 = [
        np.nanmean(_per_class(outcomes.targets[rows], outcomes.answers[rows])["f1"])
        for rows in (folds == fold for fold in np.unique(folds))
        if (outcomes.targets[rows] == PRESENT).any()
    ]
    scores: dict[str, Any] = {
        "accuracy": _mean(hits, clip_weights),
        "accuracy_interval": proportion_interval(hits, clip_weights, outcomes.groups),
        "balanced_accuracy": _mean(hits, balanced),
        "balanced_accuracy_interval": proportion_interval(hits, balanced, outcomes.groups),
        "macro_f1": float(np.mean(fold_f1)) if fold_f1 else None,
    }
    scores["trivial"] = _trivial_scores(
        outcomes.targets, clip_weights, balanced, scores, multi_label
    )
    if multi_label:
        classes["average_precision"] = precisions = _average_precisions(outcomes)
        known = precisions[~np.isnan(precisions)]
        scores["mean_average_precision"] = float(known.mean()) if len(known) else None
    else:
        scores["calibration_error"] = calibration_error(outcomes.scores.max(1), hits)
    scores["classes"] = {
        label: {
            name: None if np.isnan(v[index]) else v[index].item() for name, v in classes.items()
        }
        for index, label in enumerate(labels)
    }
    return scores


def _trivial_scores(
    targets: Targets,
    clip_weights: Floats,
    balanced: Floats,
    scores: dict[str, Any],
    multi_label: bool,
) -> dict[str, Any]:
    """Score the best constant prediction, and list the metrics in which it is not beaten."""
    present = targets == PRESENT
    unlabelled = ~present.any(1, keepdims=True)
    hits = np.hstack([present | (unlabelled & (targets != ABSENT)), unlabelled & multi_label])
    best = {
        name: round(float((weights @ hits).max() / weights.sum()), 12)
        for name, weights in (("balanced_accuracy", balanced), ("accuracy", clip_weights))
    }
    # The interval's lower end is compared, since a random model beats the baseline half the time.
    reached = {**scores, "balanced_accuracy": scores["balanced_accuracy_interval"][0]}
    # Where every test clip has one answer, nothing could do better.
    return {**best, "not_beaten_in": [name for name in best if reached[name] <= best[name] < 1]}


def reliability(confidences: Floats, hits: Floats, bins: int = 10) -> Floats:
    """Return a reliability diagram of each clip's `confidences` and `hits` (1 or 0).

    Each row is one of up to `bins` bins of equal mass: mean confidence, accuracy, share of clips.
    """
    parts = np.array_split(np.argsort(confidences, kind="stable"), min(bins, len(hits)))
    return np.array([(confidences[p].mean(), hits[p].mean(), len(p) / len(hits)) for p in parts])


def calibration_error(confidences: Floats, hits: Floats) -> float:
    """Return the expected calibration error of `confidences` against `hits` (1 or 0)."""
    confidence, accuracy, shares = reliability(confidences, hits).T
    return float(np.abs(confidence - accuracy) @ shares)


def paired_difference(outcomes: ClipPredictions, baseline: ClipPredictions) -> dict[str, Any]:
    """Return the accuracy of `outcomes` minus `baseline` on the same clips, with its interval."""
    differences, weights = outcomes.hits - baseline.hits, _equal_shares(outcomes.folds)
    return {
        "difference": _mean(differences, weights),
        "interval": difference_interval(differences, weights, outcomes.groups),
    }


def _mean(values: Floats, weights: Floats) -> float:
    # Rounded, so that 95 of 100 is 0.95 and not a hair under it.
    return round(float(np.average(values, weights=weights)), 12)


def _equal_shares(keys: Indices) -> Floats:
    """Weights that add up to 1 for each key."""
    shares: Floats = 1 / np.bincount(keys)[keys]
    return shares


def _balanced_weights(folds: Indices, strata: Indices) -> Floats:
    within = _equal_shares(folds * (strata.max() + 1) + strata)
    weights: Floats = within / np.bincount(folds, within)[folds]
    return weights


def _per_class(targets: Targets, answers: NDArray[np.bool_]) -> dict[str, np.ndarray]:
    """Counted here because scikit-learn's metrics have no mask. Untested classes get NaN."""
    clips = (targets == PRESENT).sum(0)
    right = (answers & (targets == PRESENT)).sum(0)
    answered = (answers & (targets != MASKED)).sum(0)
    tested = np.where(clips > 0, 1.0, np.nan)
    return {
        "clips": clips,
        "precision": tested * right / np.maximum(answered, 1),
        "recall": tested * right / np.maximum(clips, 1),
        "f1": tested * 2 * right / np.maximum(clips + answered, 1),
    }


def _average_precisions(outcomes: ClipPredictions) -> np.ndarray:
    return np.array(
        [
            average_precision_score(truth[truth != MASKED], scores[truth != MASKED])
            if PRESENT in truth
            else np.nan
            for truth, scores in zip(outcomes.targets.T, outcomes.scores.T, strict=True)
        ]
    )
