"""`evaluate`: score a saved model on labelled data."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from earmark.datasets.clips import Indices
from earmark.datasets.corpus import Corpus
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.errors import EarmarkError, UsageError
from earmark.evaluation.clip_scoring import PREDICTION_COLUMNS
from earmark.evaluation.event_thresholds import thresholds_at_precision
from earmark.evaluation.saved_model import corpus_for, has_model_class, score_model, seen_clips
from earmark.evaluation.threshold_sweep import annotated_files, sweep_thresholds
from earmark.files import PathLike
from earmark.inference.classifier import Classifier, as_classifier
from earmark.inference.detector import DetectOptions
from earmark.messages import count, log
from earmark.outputs import run_folder
from earmark.outputs.run_folder import Run, RunFolder, csv_bytes
from earmark.report.details import render_report

_PRECISION = 0.9


def evaluate(
    model: PathLike | Classifier,
    data: Data,
    out: PathLike | None = None,
    *,
    precision: float | None = None,
    options: DataOptions | None = None,
    report_audio: bool = False,
    overwrite: bool = False,
) -> Run:
    """Score a saved model on labelled data, as `earmark evaluate` does.

    Clips that the model was fitted on, and others of their source, are left out. If the data has a
    test split, only that is scored. Fully annotated recordings also get event scores.

    Args:
        model: A loaded model, or what `earmark.load` takes.
        data: Class folders, annotated recordings or tables.
        out: A folder for the scores and a report.
        precision: The precision, from 0 to 1, for which to find thresholds. By default, 0.9.
        options: How to read the data.
        report_audio: Whether the report holds playable clips.
        overwrite: Whether to replace earlier scores.

    Returns:
        The scores.

    Raises:
        UsageError: An option would have no effect, or `out` may not be replaced.
        EarmarkError: The data cannot be read, or leaves no clip to score.

    Examples:
        >>> import earmark
        >>> earmark.evaluate("runs/birds", "new-clips").metrics["test_clips"]
        6
    """
    if report_audio and out is None:
        raise UsageError("There is no report without a folder for it. Add -o.")
    if precision is not None and not 0 < precision <= 1:
        raise UsageError(f"The precision is above 0 and at most 1, not {precision}.")
    with nullcontext() if out is None else RunFolder(out, overwrite, ()) as folder:
        classifier = as_classifier(model)
        corpus = corpus_for(classifier, data, options)
        fair, chosen, left_out, failures = _choose(corpus, classifier)
        files = annotated_files(corpus.dataset, fair)
        if precision is not None and not files:
            raise UsageError(
                "--precision needs recordings in which every event is annotated. Clips, reviews "
                "and partial tables do not show what a lower threshold would find."
            )
        scored = score_model(classifier, corpus, chosen)
        metrics: dict[str, Any] = {
            "model": classifier.info.name,
            **scored.metrics,
            "multi_label": classifier.info.multi_label,
            "left_out": left_out,
            "failures": failures,
        }
        if files:
            swept = sweep_thresholds(classifier.runner, corpus.dataset, files, with_own=True)
            events = metrics["events"] = swept.metrics(classifier.labels)
            events["wanted_precision"] = precision = precision or _PRECISION
            offered = thresholds_at_precision(swept.counts[:, :-1].sum(0), precision)
            for scores, threshold in zip(events["classes"].values(), offered, strict=True):
                scores["threshold_for_precision"] = threshold
            raised = swept.with_row_at(DetectOptions().thresholds(classifier.info).tolist())
            scored = replace(scored, false_alarms=raised.false_alarms)
        if folder is None:
            return Run(None, metrics)
        folder.protect(corpus)
        written = {
            run_folder.PREDICTIONS: csv_bytes(scored.rows, PREDICTION_COLUMNS),
            run_folder.REPORT: render_report(metrics, corpus, scored, [], report_audio),
        }
        return folder.write(metrics, written)


def _choose(
    corpus: Corpus, classifier: Classifier
) -> tuple[Indices, Indices, dict[str, int], list[str]]:
    """The unseen clips, those that can be scored, the counts left out, and the failures."""
    groups = corpus.groups.index
    failures = list(corpus.failures)
    narrow = np.zeros(len(groups), bool)
    for index, (clip, clip_stats) in enumerate(zip(corpus.clips, corpus.stats, strict=True)):
        try:
            classifier.runner.check_band(str(clip.path), clip_stats.top_hz)
        except EarmarkError as error:
            narrow[index] = True
            failures.append(str(error))
    for failure in dict.fromkeys(failures):
        log.error(failure)
    tested = np.array([clip.split == "test" for clip in corpus.clips])
    reasons = {
        "outside the test split": ~tested & tested.any(),
        "the model was fitted on them or on their source": seen_clips(classifier, corpus),
        "too low a sample rate": narrow,
        "not of the model's classes": ~has_model_class(classifier, corpus),
    }
    kept, left_out = np.ones(len(groups), bool), {}
    for reason, applies in reasons.items():
        if number := int((kept & applies).sum()):
            left_out[reason] = number
        fair, kept = np.flatnonzero(kept), kept & ~applies
    if not kept.any() and not annotated_files(corpus.dataset, fair):
        causes = "; ".join(f"{count(n, 'clip')}: {reason}" for reason, n in left_out.items())
        raise EarmarkError(
            f"No clip is left to score ({causes}). The held-out score of a training run is in "
            "its metrics.json."
        )
    return fair, np.flatnonzero(kept), left_out, list(dict.fromkeys(failures))
