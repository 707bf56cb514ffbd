"""`evaluate`: score a saved model on labelled data."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from earmark.datasets.clips import Indices, targets_of
from earmark.datasets.corpus import Corpus, read_corpus
from earmark.datasets.load import Data
from earmark.datasets.options import MAX_WINDOW_S, DataOptions
from earmark.datasets.seen import find_seen
from earmark.errors import EarmarkError, UsageError
from earmark.evaluation.clip_metrics import ClipPredictions, score_clips
from earmark.evaluation.clip_scoring import PREDICTION_COLUMNS, logits_of_clips, prediction_rows
from earmark.evaluation.cross_validation import NO_SCORE, Evaluation
from earmark.evaluation.event_metrics import score_events
from earmark.evaluation.threshold_sweep import annotated_files, sweep_thresholds
from earmark.files import PathLike
from earmark.inference.classifier import Classifier, as_classifier
from earmark.messages import count, log, some
from earmark.outputs import run_folder
from earmark.outputs.run_folder import Run, RunFolder, csv_bytes
from earmark.report.details import report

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
    """Score `model` on `data`, or on its test split if it has one; `out` saves the result.

    Clips that the model was fitted on, and others of their source, are left out. Annotated
    recordings also get event scores, with the thresholds that would reach `precision`.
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
            events = metrics["events"] = score_events(
                swept.counts[-1], swept.hours, classifier.labels
            )
            events["wanted_precision"] = precision = precision or _PRECISION
            for scores, threshold in zip(
                events["classes"].values(), swept.thresholds_for(precision), strict=True
            ):
                scores["threshold_for_precision"] = threshold
        if folder is None:
            return Run(None, metrics)
        folder.protect(corpus)
        written = {
            run_folder.PREDICTIONS: csv_bytes(scored.rows, PREDICTION_COLUMNS),
            run_folder.REPORT: report(metrics, corpus, scored, [], report_audio),
        }
        return folder.write(metrics, written)


def corpus_for(classifier: Classifier, data: Data, options: DataOptions | None) -> Corpus:
    info, options = classifier.info, options or DataOptions()
    if options.band_hz is not None:
        raise UsageError("A saved model keeps the band that it was trained on. Leave out --band.")
    window_s = options.window_s or min(info.window / info.sample_rate, MAX_WINDOW_S)
    corpus = read_corpus(data, replace(options, window_s=window_s), known=info.labels)
    if corpus.labels and set(corpus.labels).isdisjoint(info.labels):
        raise EarmarkError(
            f"The data's classes ({some(corpus.labels)}) are not the model's "
            f"({some(info.labels)}). Rename them with --classes model_name=data_name."
        )
    return corpus


def score_model(classifier: Classifier, corpus: Corpus, chosen: Indices) -> Evaluation:
    if not len(chosen):
        return Evaluation(dict(NO_SCORE), [], None)
    info, clips = classifier.info, [corpus.clips[index] for index in chosen]
    answers = logits_of_clips(classifier.session, clips).decided(info.calibration, info.multi_label)
    targets, groups = targets_of(clips, info.labels), corpus.groups.index[chosen]
    outcomes = ClipPredictions(targets, *answers, groups, np.zeros_like(groups))
    metrics = score_clips(outcomes, info.labels, info.multi_label, by_fold=False)
    rows = prediction_rows(clips, [clip.fold or "" for clip in clips], outcomes, info.labels)
    return Evaluation({**metrics, "test_clips": len(clips)}, rows, outcomes, chosen)


def has_model_class(classifier: Classifier, corpus: Corpus) -> np.ndarray:
    """For a multi-label model other clips are fair tests too: it should answer none."""
    known, any_will_do = set(classifier.labels), classifier.info.multi_label
    return np.array([any_will_do or not known.isdisjoint(clip.labels) for clip in corpus.clips])


def seen_clips(classifier: Classifier, corpus: Corpus) -> np.ndarray:
    """Mark the clips whose audio, or whose group, the model was fitted or calibrated on."""
    groups = corpus.groups.index
    return np.isin(groups, groups[find_seen(classifier.session.metadata, corpus.stats)])


def _choose(
    corpus: Corpus, classifier: Classifier
) -> tuple[Indices, Indices, dict[str, int], list[str]]:
    """The clips that are fair, those of them that can be scored as clips, how many cannot for each
    reason, and the files that failed."""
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
